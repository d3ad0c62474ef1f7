// Caches long ranges of skipped partitions in a graph's own past, which every later run would otherwise walk over. A
// skip holds until its run's record changes, and the store reports which records have.
import type { Graph } from "../model/graph.js";
import { keyOf, timeOf, withKey } from "../model/keyed.js";
import { lastName, patterns } from "../model/keys.js";
import { Recent } from "../model/recent.js";
import { isScheduled, partitionsIn } from "../model/timeline.js";
import { lastRemoval } from "./run-index.js";
import { readPart, type StoreAndClock, type Traits } from "./source-parts.js";

interface Row {
  readonly from: string;
  readonly to: string;
  /** The first of its times that ran since the upgrade from the first release. */
  readonly upgradedAt: string | undefined;
  /** The whole range was read at this revision or later. */
  readonly revision: number;
  readonly removals: number;
}

const rowsOfGraph = 10_000;
/** By the graph object of one connection, and then by asset and partition key. */
const rows = new WeakMap<Graph, Recent<string, Row>>();

/** Returns where the range of passed-over partitions that ends at `newest` begins, if there is such a range. */
export async function skipRowUpTo(
  store: StoreAndClock,
  graph: Graph,
  asset: string,
  newest: string,
): Promise<{ readonly from: string; readonly traits: Traits } | undefined> {
  const [to, key] = [timeOf(newest), keyOf(newest)];
  const ofGraph = rows.get(graph) ?? new Recent<string, Row>(rowsOfGraph);
  rows.set(graph, ofGraph);
  const [kept, removals] = [ofGraph.get(withKey(asset, key)), await lastRemoval(store.records)];
  const known = kept?.removals === removals ? kept : undefined;
  const { keys, revision } = await store.records.runs.changedSince(patterns.runs(graph.name), known?.revision);
  const changed = keys.map(lastName).flatMap((each) => (keyOf(each) === key ? timeOf(each) : []));
  const [firstChanged] = changed.filter((time) => known && time >= known.from).sort();

  let [from, upgradedAt]: (string | undefined)[] = [];
  for (const time of partitionsIn(graph, { from: graph.start ?? to, to }, true)) {
    if (known && time >= known.from && time <= known.to && (firstChanged === undefined || time < firstChanged)) {
      from = known.from;
      if (known.upgradedAt !== undefined && known.upgradedAt <= time) upgradedAt = known.upgradedAt;
      break;
    }
    const part = await readPart(store, graph, asset, withKey(time, key));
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
  return { from, traits: { isSinceUpgrade: upgradedAt !== undefined } };
}
