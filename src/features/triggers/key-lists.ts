// Goes through the lists of keys that a trigger has yet to follow. A list may hold only what is recent, so each one
// counts: those of earlier periods, and those that were replaced while no daemon was looking.

import type { Graph } from "../../core/graph/graph.js";
import type { ListedItems } from "../../core/partitions/key-list.js";
import { afterAllTimes } from "../../core/partitions/partition-keys.js";
import { sleep } from "../../core/platform.js";
import { keyPatterns, lastKeyPart, storeKeys } from "../../core/records/store-keys.js";
import { boundsIn } from "../../core/schedules/timeline.js";
import { replacedVersionsSince } from "../../engine/sources/checked-version.js";
import { itemsIn, type KeyList, NoKeysError } from "../../engine/sources/partition-keys.js";
import { readPartition, type SourceResult } from "../../engine/sources/source-partition.js";
import { noSync } from "../../storage/records/records.js";
import { fullOutput, ignoreRemoved } from "../../storage/records/trimmed-records.js";
import { type JobContext, logFailure } from "../job-context.js";
import { alertAboutKeys } from "../partition-keys/alerting-keys.js";
import { isWithinCatchup } from "./refresh.js";

export type MadeList = Required<Pick<KeyList, "items" | "origin">>;

/** The partitions of the list's asset that have changed, or `all` if any may have. */
type Changed = ReadonlySet<string> | "all";

/** Returns the changed partitions before the newest list's that `catchup` reaches, oldest first. */
async function earlierPartitions(
  { records, platform }: JobContext,
  { catchupMs }: Graph,
  { producer, assetId, partition }: MadeList["origin"],
  changed: Changed,
): Promise<string[]> {
  const stored =
    changed === "all" ? (await records.outcomes.keys(keyPatterns.asset(assetId))).map(lastKeyPart) : [...changed];
  const counts = (each: string): boolean =>
    each < partition &&
    each < afterAllTimes &&
    boundsIn(producer, each) !== undefined &&
    isWithinCatchup({ ...producer, catchupMs }, each, platform.clock.now());
  return stored.filter(counts).sort();
}

/** Reads a list of the past. A bad one must not stop the keys of all later ones, so it is reported and passed over. */
async function pastItems(
  context: JobContext,
  graph: Graph,
  result: SourceResult,
  origin: MadeList["origin"],
): Promise<ListedItems> {
  try {
    const output = await fullOutput(context.records, result).catch(ignoreRemoved);
    return output === undefined ? new Map() : itemsIn(graph, output, origin);
  } catch (error) {
    if (!(error instanceof NoKeysError)) throw error;
    logFailure(context, "firing_failed", `${graph.name} passes over a list of ${origin.partition}`)(error);
    await alertAboutKeys(context, graph, error);
    return new Map();
  }
}

/** Passes each list to `follow`, oldest first and `newest` last. A key has the item of the newest list, if it is there. */
export async function followEachList(
  context: JobContext,
  graph: Graph,
  newest: MadeList,
  changed: Changed,
  follow: (list: MadeList) => Promise<void>,
): Promise<void> {
  const { records, platform, signal } = context;
  const { producer, assetId } = newest.origin;
  const cursor = (await records.cursors.read(storeKeys.cursor(graph.name)))?.fired_at_ms;
  const followedMs = cursor ?? (await records.getGraph(graph.name))?.adopted_at_ms ?? Infinity;
  const sinceMs = Math.max(followedMs, platform.clock.now() - (graph.catchupMs ?? Infinity));
  let lastMs = Math.max(followedMs, newest.origin.atMs);
  for (const partition of [...(await earlierPartitions(context, graph, newest.origin, changed)), undefined]) {
    const results: SourceResult[] = await replacedVersionsSince(
      records,
      assetId,
      partition ?? newest.origin.partition,
      sinceMs,
    );
    const latest = partition && (await readPartition(context, producer, assetId, partition));
    if (latest && !("problem" in latest) && !latest.skipped) results.push(latest);
    for (const result of results) {
      if (signal.aborted) return;
      const origin = { ...newest.origin, ...(partition && { partition }), atMs: result.terminated_at_ms };
      const items = [...(await pastItems(context, graph, result, origin))];
      await follow({ items: new Map(items.map(([key, item]) => [key, newest.items.get(key) ?? item])), origin });
      lastMs = Math.max(lastMs, origin.atMs);
      // Reads alone never yield to the event loop, so tasks would starve.
      await sleep(platform.clock, 0);
    }
  }
  await follow(newest);
  if (lastMs !== cursor && !signal.aborted)
    await records.cursors.put(storeKeys.cursor(graph.name), { fired_at_ms: lastMs }, noSync);
}
