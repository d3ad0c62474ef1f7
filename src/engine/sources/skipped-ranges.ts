// Caches long ranges of skipped partitions in a graph's own past, which every later run would otherwise walk over. A
// skip holds until its run's record changes, and the store reports which records have.

import type { Graph } from "../../core/graph/graph.js";
import { partitionKeyOf, timeOf, withKey } from "../../core/partitions/partition-keys.js";
import { keyPatterns, lastKeyPart } from "../../core/records/store-keys.js";
import { isScheduled, partitionsIn } from "../../core/schedules/timeline.js";
import { lastRemoval } from "../../storage/records/run-index.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import { LruCache } from "../../util/collections/lru-cache.js";
import { type ResultFlags, readPartition, type StoreAndClock } from "./source-partition.js";

interface SkippedRange {
  readonly from: string;
  readonly to: string;
  /** The first of its times that ran since the upgrade from the first release. */
  readonly upgradedAt: string | undefined;
  /** The whole range was read at this revision or later. */
  readonly revision: number;
  readonly removals: number;
}

const rangesPerGraph = 10_000;
/** By the graph object of one connection, and then by asset and partition key. */
const ranges = new WeakMap<Graph, LruCache<string, SkippedRange>>();

/** Returns where the range of passed-over partitions that ends at `newest` begins, if there is such a range. */
export async function skippedRangeUpTo(
  store: StoreAndClock,
  graph: Graph,
  asset: string,
  newest: string,
): Promise<{ readonly from: string; readonly flags: ResultFlags } | undefined> {
  const [to, key] = [timeOf(newest), partitionKeyOf(newest)];
  const ofGraph = getOrCreate(ranges, graph, () => new LruCache(rangesPerGraph));
  const [cached, removals] = [ofGraph.get(withKey(asset, key)), await lastRemoval(store.records)];
  const known = cached?.removals === removals ? cached : undefined;
  const { keys, revision } = await store.records.runs.changedSince(keyPatterns.runs(graph.name), known?.revision);
  const changed = keys.map(lastKeyPart).flatMap((each) => (partitionKeyOf(each) === key ? timeOf(each) : []));
  const [firstChanged] = changed.filter((time) => known && time >= known.from).sort();

  let [from, upgradedAt]: (string | undefined)[] = [];
  for (const time of partitionsIn(graph, { from: graph.start ?? to, to }, true)) {
    if (known && time >= known.from && time <= known.to && (firstChanged === undefined || time < firstChanged)) {
      from = known.from;
      if (known.upgradedAt !== undefined && known.upgradedAt <= time) upgradedAt = known.upgradedAt;
      break;
    }
    const part = await readPartition(store, graph, asset, withKey(time, key));
    // A partition that is provisional, or left out by a trigger, can change without a write to this graph's runs.
    const isPassedOver =
      "problem" in part
        ? part.hasNoRun && graph.schedule && !isScheduled(graph, time)
        : part.skipped && !part.isProvisional;
    if (!isPassedOver) break;
    from = time;
    if (!("problem" in part) && part.isSinceUpgrade) upgradedAt = time;
  }
  if (from === undefined) return undefined;
  ofGraph.set(withKey(asset, key), { from, to, upgradedAt, revision, removals }, 1);
  ofGraph.trim();
  return { from, flags: { isSinceUpgrade: upgradedAt !== undefined } };
}
