// Finds the sources that have changed since a run's nodes ended with them, and has the run follow.
import { ownAssets } from "../control/owners.js";
import { publishedPlaces } from "../control/places.js";
import { Planner } from "../control/plan.js";
import { type RunRequest, submitRun } from "../control/prepare-run.js";
import { TaskError } from "../model/errors.js";
import type { AssetSource } from "../model/graph.js";
import { keys, runLabel } from "../model/keys.js";
import type { NodeRecord, RunName, RunRecord } from "../model/records.js";
import { isCurrent } from "../model/reruns.js";
import { boundsIn } from "../model/timeline.js";
import { dayMs } from "../model/zone.js";
import { keysAt } from "../records/key-sets.js";
import { isSinceUpgrade } from "../records/source-parts.js";
import type { Ready, SourceReader } from "../records/sources.js";
import { loadCounts } from "../records/values.js";
import type { Context } from "./context.js";

/** Without `catchup`, the first release followed no correction to a partition that was older. */
const formerReachMs = 30 * dayMs;

/** By name. `hints` keeps, by source, the place of an obstacle in its window, where the next look begins. */
export async function readySources(
  reader: SourceReader,
  partition: string,
  hints?: Map<string, number>,
): Promise<Map<string, Ready>> {
  const run = { partition, bounds: boundsIn(reader.consumer, partition) };
  const ready = new Map<string, Ready>();
  for (const source of reader.consumer.sources) {
    // A key given by hand may pick no partition of a source.
    const standing = await reader
      .standing(source, run, hints?.get(source.name))
      .catch((error) => (error instanceof TaskError ? undefined : Promise.reject(error)));
    if (standing && !("problem" in standing)) ready.set(source.name, standing);
    if (standing && "problem" in standing && standing.position > 0) hints?.set(source.name, standing.position);
    else hints?.delete(source.name);
  }
  return ready;
}

/** A change that the first release saw and left alone. To follow it now would replay history at an upgrade. */
async function wasLeftAlone(
  { records, world }: Context,
  reader: SourceReader,
  { run, record, source, ready }: { run: RunRecord; record: NodeRecord; source: AssetSource; ready: Ready },
): Promise<boolean> {
  const isOld = (run.bounds?.end_ms ?? Infinity) < world.clock.now() - formerReachMs;
  if (!isOld || reader.consumer.catchupMs !== undefined || isSinceUpgrade(record) || ready.isSinceUpgrade) return false;
  const producer = await reader.producerOf(source);
  // A key that was forgotten leaves no record, and only this release counts those.
  for (const time of ready.times ?? [])
    if (producer && (await keysAt(records, producer.name, time))?.dropped) return false;
  return true;
}

/** The name of a source that has changed since a node of the run ended with it. */
export async function movedSource(
  context: Context,
  reader: SourceReader,
  name: RunName,
  run: RunRecord,
  ready: ReadonlyMap<string, Ready>,
): Promise<string | undefined> {
  const { outcomes, blobs } = context.records;
  const counts = await loadCounts(blobs, run);
  const hasMoved = async (record: NodeRecord, source: AssetSource, now: Ready): Promise<boolean> => {
    const read = record.fingerprint?.sources?.[source.name];
    if (read === now.version || (await wasLeftAlone(context, reader, { run, record, source, ready: now })))
      return false;
    // A task that failed before it read anything is tried again only once something is newer than its failure.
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

/** Brings the run up to date, as `backfill --stale` would. False if that changed nothing. */
export async function refreshRun(
  context: Context,
  definition: RunRequest["definition"],
  { partition, run, moved }: { readonly partition: string; readonly run: RunRecord; readonly moved: string },
): Promise<boolean> {
  const { graph, hash } = definition;
  await ownAssets(context, graph, false);
  const places = await publishedPlaces(context, graph, hash);
  const update = places && { stale: true, only: run.only, planner: new Planner(context, graph, places) };
  const request = { definition, partition, backfill: { id: "refresh" }, ...update };
  const wants = (now: RunRecord): boolean => now.id === run.id && now.state !== "cancelled";
  if (!(await submitRun(context, request, { kind: "refresh", by: "daemon" }, wants))) return false;
  const name = { graph: graph.name, partition };
  context.log("info", "refreshed", `refreshing ${runLabel(name)}: its source ${moved} was made again`, name);
  return true;
}
