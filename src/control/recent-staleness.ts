// Finds the stale results in a graph's recent runs.
import { timeOf } from "../model/keyed.js";
import { withoutSpentHandlers } from "../model/spent-handlers.js";
import { unlessUnreadable } from "../records/definitions.js";
import type { Control } from "./control.js";
import { Planner } from "./plan.js";
import { affordable, type RecentRuns } from "./recent-runs.js";
import { withRecentSightings } from "./sightings.js";
import { storedToday } from "./today.js";

export interface Staleness {
  /** Why each stale node is stale, upstreams first. */
  readonly results: ReadonlyMap<string, string>;
  /** The nodes that have no result. */
  readonly unmade: readonly string[];
}

export interface RecentStaleness extends RecentRuns {
  /** The partitions that are not up to date, in the order of the runs. */
  readonly byPartition: ReadonlyMap<string, Staleness>;
}

/** Lower bounds than for failures, since a plan is expensive. Runs of the latest time do not count towards `runs`. */
const bounds = { runs: 120, results: 10_000 };

/** Judges partitions as the grid does: by the published definition, or else by that of the first partition's run. */
export async function stalenessOf(
  control: Control,
  graph: string,
  partitions: readonly string[],
): Promise<Map<string, Staleness>> {
  const found = new Map<string, Staleness>();
  const [partition] = partitions;
  const today = partition === undefined ? undefined : await storedToday(control, { graph, partition });
  if (!today) return found;
  const planner = new Planner(withRecentSightings(control), today.graph, today.places);
  for await (const [partition, whole, stored] of planner.planEach(partitions.toSorted(), {})) {
    const plan = withoutSpentHandlers(whole);
    const [results, unmade] = [new Map<string, string>(), [] as string[]];
    for (const [node, { kind, reason }] of plan) {
      if (kind !== "missing" && stored(node)?.status === "succeeded") results.set(node.name, reason);
      else unmade.push(node.name);
    }
    if (plan.size > 0) found.set(partition, { results, unmade });
  }
  return found;
}

export async function stalenessAmong(
  control: Control,
  graph: string,
  nodes: number,
  recent: RecentRuns,
): Promise<RecentStaleness> {
  const newest = timeOf(recent.runs[0]?.partition ?? "");
  const few = affordable(recent, bounds.runs, ({ partition }) => (timeOf(partition) === newest ? 0 : 1));
  const looked = affordable(few, bounds.results, () => nodes);
  const partitions = looked.runs.flatMap(({ partition, run }) => (run.state === "expired" ? [] : partition));
  const found = await stalenessOf(control, graph, partitions).catch(unlessUnreadable);
  if (!found) return { runs: [], isCut: true, byPartition: new Map() };
  const entries = partitions.flatMap((partition) => {
    const staleness = found.get(partition);
    return staleness ? [[partition, staleness] as const] : [];
  });
  return { ...looked, byPartition: new Map(entries) };
}
