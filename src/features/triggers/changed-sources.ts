// Finds the sources that have changed since a run's nodes read them.

import type { AssetSource, Graph } from "../../core/graph/graph.js";
import type { NodeRecord, RunName, RunRecord } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import { isCurrentRecord } from "../../core/runs/reruns.js";
import { boundsIn } from "../../core/schedules/timeline.js";
import { keysAt } from "../../engine/sources/partition-keys.js";
import { isSinceUpgrade } from "../../engine/sources/source-partition.js";
import type { ReadySource, SourceReader } from "../../engine/sources/source-reader.js";
import { loadCounts } from "../../storage/records/blob-values.js";
import { TaskError } from "../../util/errors.js";
import { dayMs } from "../../util/time/zones.js";
import type { AppContext } from "../context.js";

/** Checks whether `catchup` lets a trigger or a refresh go back as far as this partition. */
export function isWithinCatchup(graph: Graph, partition: string, nowMs: number): boolean {
  if (graph.catchupMs === undefined) return true;
  return (boundsIn(graph, partition)?.end_ms ?? Infinity) >= nowMs - graph.catchupMs;
}

/** How far back the first release followed corrections in a graph without `catchup`. */
const firstReleaseCatchupMs = 30 * dayMs;

/** Returns a partition's ready sources by name. `hints` remembers where each window was blocked, to resume there. */
export async function readySources(
  reader: SourceReader,
  partition: string,
  hints?: Map<string, number>,
): Promise<Map<string, ReadySource>> {
  const run = { partition, bounds: boundsIn(reader.consumer, partition) };
  const ready = new Map<string, ReadySource>();
  for (const source of reader.consumer.sources) {
    // A partition with a custom name may match no partition of a source.
    const status = await reader
      .status(source, run, hints?.get(source.name))
      .catch((error) => (error instanceof TaskError ? undefined : Promise.reject(error)));
    if (status && !("problem" in status)) ready.set(source.name, status);
    if (status && "problem" in status && status.position > 0) hints?.set(source.name, status.position);
    else hints?.delete(source.name);
  }
  return ready;
}

/** Checks for a change that the first release saw and ignored. Following it now would replay history on an upgrade. */
async function wasIgnored(
  { records, platform }: AppContext,
  reader: SourceReader,
  { run, record, source, ready }: { run: RunRecord; record: NodeRecord; source: AssetSource; ready: ReadySource },
): Promise<boolean> {
  const isOld = (run.bounds?.end_ms ?? Infinity) < platform.clock.now() - firstReleaseCatchupMs;
  if (!isOld || reader.consumer.catchupMs !== undefined || isSinceUpgrade(record) || ready.isSinceUpgrade) return false;
  const producer = await reader.producerOf(source);
  // A forgotten partition key leaves no result behind, and the first release did not count forgotten keys.
  for (const time of ready.times ?? [])
    if (producer && (await keysAt(records, producer.name, time))?.dropped) return false;
  return true;
}

/** Returns the name of a source that has changed since a node of the run read it. */
export async function changedSource(
  app: AppContext,
  reader: SourceReader,
  name: RunName,
  run: RunRecord,
  ready: ReadonlyMap<string, ReadySource>,
): Promise<string | undefined> {
  const { outcomes, blobs } = app.records;
  const counts = await loadCounts(blobs, run);
  const hasChanged = async (record: NodeRecord, source: AssetSource, now: ReadySource): Promise<boolean> => {
    const read = record.fingerprint?.sources?.[source.name];
    if (read === now.version || (await wasIgnored(app, reader, { run, record, source, ready: now }))) return false;
    // A task that failed before it read anything is retried only once a source is newer than the failure.
    if (read === undefined) return now.records.some((each) => each.terminated_at_ms > record.terminated_at_ms);
    const reading = { partition: name.partition, bounds: boundsIn(reader.consumer, name.partition) };
    const stillHolds = await reader.validityTest(source, reading, now);
    return !stillHolds?.(record);
  };
  for (const node of reader.consumer.nodes.filter(({ sources }) => sources.length > 0)) {
    if (!node.sources.every((source) => ready.has(source.name))) continue;
    const record = (await outcomes.get(storeKeys.record(name, node)))?.value;
    if (!isCurrentRecord(record, run.id, node, counts)) continue;
    for (const source of node.sources) {
      const now = ready.get(source.name);
      if (now && (await hasChanged(record, source, now))) return source.name;
    }
  }
  return undefined;
}
