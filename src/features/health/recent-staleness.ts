// Finds the stale results in a graph's recent runs.
import { timeOf } from "../../core/partitions/partition-keys.js";
import { withoutFinishedHandlers } from "../../core/staleness/finished-handlers.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import type { AppContext } from "../context.js";
import { currentStored } from "../staleness/current-definition.js";
import { withCachedMetadata } from "../staleness/metadata-cache.js";
import { Planner } from "../staleness/planner.js";
import { type RecentRuns, withinBudget } from "./recent-runs.js";

export interface RunStaleness {
  /** Why each stale node is stale, upstreams first. */
  readonly results: ReadonlyMap<string, string>;
  /** The nodes that have no result. */
  readonly missing: readonly string[];
}

export interface RecentStaleness extends RecentRuns {
  /** The partitions that are not up to date, in the order of the runs. */
  readonly byPartition: ReadonlyMap<string, RunStaleness>;
}

/** Lower bounds than for failures, since a plan is expensive. Runs of the latest time do not count towards `runs`. */
const bounds = { runs: 120, results: 10_000 };

/** Judges partitions as the grid does: by the published definition, or else by that of the first partition's run. */
export async function stalenessOf(
  app: AppContext,
  graph: string,
  partitions: readonly string[],
): Promise<Map<string, RunStaleness>> {
  const found = new Map<string, RunStaleness>();
  const [partition] = partitions;
  const current = partition === undefined ? undefined : await currentStored(app, { graph, partition });
  if (!current) return found;
  const planner = new Planner(withCachedMetadata(app), current.graph, current.dirs);
  for await (const [partition, whole, stored] of planner.planEach(partitions.toSorted(), {})) {
    const plan = withoutFinishedHandlers(whole);
    const [results, missing] = [new Map<string, string>(), [] as string[]];
    for (const [node, { kind, reason }] of plan) {
      if (kind !== "missing" && stored(node)?.status === "succeeded") results.set(node.name, reason);
      else missing.push(node.name);
    }
    if (plan.size > 0) found.set(partition, { results, missing });
  }
  return found;
}

export async function stalenessAmong(
  app: AppContext,
  graph: string,
  nodes: number,
  recent: RecentRuns,
): Promise<RecentStaleness> {
  const newest = timeOf(recent.runs[0]?.partition ?? "");
  const few = withinBudget(recent, bounds.runs, ({ partition }) => (timeOf(partition) === newest ? 0 : 1));
  const examined = withinBudget(few, bounds.results, () => nodes);
  const partitions = examined.runs.flatMap(({ partition, run }) => (run.state === "expired" ? [] : partition));
  const found = await stalenessOf(app, graph, partitions).catch(ignoreUnreadable);
  if (!found) return { runs: [], isCut: true, byPartition: new Map() };
  const entries = partitions.flatMap((partition) => {
    const staleness = found.get(partition);
    return staleness ? [[partition, staleness] as const] : [];
  });
  return { ...examined, byPartition: new Map(entries) };
}
