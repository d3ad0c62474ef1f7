// Finds the sources that have changed since a run's nodes read them.
import { TaskError } from "../model/errors.js";
import type { AssetSource, Graph } from "../model/graph.js";
import { keys } from "../model/keys.js";
import type { NodeRecord, RunName, RunRecord } from "../model/records.js";
import { isCurrent } from "../model/reruns.js";
import { boundsIn } from "../model/timeline.js";
import { dayMs } from "../model/zone.js";
import { keysAt } from "../records/key-sets.js";
import { isSinceUpgrade } from "../records/source-parts.js";
import type { Ready, SourceReader } from "../records/sources.js";
import { loadCounts } from "../records/values.js";
import type { Control } from "./control.js";

/** Checks whether `catchup` lets a trigger or a refresh go back as far as this partition. */
export function isInReach(graph: Graph, partition: string, nowMs: number): boolean {
  if (graph.catchupMs === undefined) return true;
  return (boundsIn(graph, partition)?.end_ms ?? Infinity) >= nowMs - graph.catchupMs;
}

/** How far back the first release followed corrections in a graph without `catchup`. */
const formerReachMs = 30 * dayMs;

/** Returns a partition's ready sources by name. `hints` remembers where each window was blocked, to resume there. */
export async function readySources(
  reader: SourceReader,
  partition: string,
  hints?: Map<string, number>,
): Promise<Map<string, Ready>> {
  const run = { partition, bounds: boundsIn(reader.consumer, partition) };
  const ready = new Map<string, Ready>();
  for (const source of reader.consumer.sources) {
    // A partition with a custom name may match no partition of a source.
    const standing = await reader
      .standing(source, run, hints?.get(source.name))
      .catch((error) => (error instanceof TaskError ? undefined : Promise.reject(error)));
    if (standing && !("problem" in standing)) ready.set(source.name, standing);
    if (standing && "problem" in standing && standing.position > 0) hints?.set(source.name, standing.position);
    else hints?.delete(source.name);
  }
  return ready;
}

/** Checks for a change that the first release saw and ignored. Following it now would replay history on an upgrade. */
async function wasLeftAlone(
  { records, world }: Control,
  reader: SourceReader,
  { run, record, source, ready }: { run: RunRecord; record: NodeRecord; source: AssetSource; ready: Ready },
): Promise<boolean> {
  const isOld = (run.bounds?.end_ms ?? Infinity) < world.clock.now() - formerReachMs;
  if (!isOld || reader.consumer.catchupMs !== undefined || isSinceUpgrade(record) || ready.isSinceUpgrade) return false;
  const producer = await reader.producerOf(source);
  // A forgotten partition key leaves no result behind, and the first release did not count forgotten keys.
  for (const time of ready.times ?? [])
    if (producer && (await keysAt(records, producer.name, time))?.dropped) return false;
  return true;
}

/** Returns the name of a source that has changed since a node of the run read it. */
export async function movedSource(
  control: Control,
  reader: SourceReader,
  name: RunName,
  run: RunRecord,
  ready: ReadonlyMap<string, Ready>,
): Promise<string | undefined> {
  const { outcomes, blobs } = control.records;
  const counts = await loadCounts(blobs, run);
  const hasMoved = async (record: NodeRecord, source: AssetSource, now: Ready): Promise<boolean> => {
    const read = record.fingerprint?.sources?.[source.name];
    if (read === now.version || (await wasLeftAlone(control, reader, { run, record, source, ready: now })))
      return false;
    // A task that failed before it read anything is retried only once a source is newer than the failure.
    if (read === undefined) return now.records.some((each) => each.terminated_at_ms > record.terminated_at_ms);
    const reading = { partition: name.partition, bounds: boundsIn(reader.consumer, name.partition) };
    const stillHolds = await reader.stillHolds(source, reading, now);
    return !stillHolds?.(record);
  };
  for (const node of reader.consumer.nodes.filter(({ sources }) => sources.length > 0)) {
    if (!node.sources.every((source) => ready.has(source.name))) continue;
    const record = (await outcomes.get(keys.record(name, node)))?.value;
    if (!isCurrent(record, run.id, node, counts)) continue;
    for (const source of node.sources) {
      const now = ready.get(source.name);
      if (now && (await hasMoved(record, source, now))) return source.name;
    }
  }
  return undefined;
}
