// Reads the bounded number of recent runs by which a graph's health is judged.

import type { Graph } from "../../core/graph/graph.js";
import { type Calendar, isDayOff } from "../../core/partitions/calendar.js";
import { afterAllTimes, partitionKeyOf, timeOf } from "../../core/partitions/partition-keys.js";
import { keysAt } from "../../engine/sources/partition-keys.js";
import { mapConcurrently } from "../../util/async/map-concurrently.js";
import { pushTo } from "../../util/collections/get-or-create.js";
import type { AppContext } from "../context.js";
import { type ListedRun, newestRuns } from "../runs/find.js";
import { costOf, type NodeProblem, problemsIn } from "./run-problems.js";

export const runsExamined = 400;
const recordsExamined = 20_000;

export interface RecentRuns {
  /** The runs, latest period first. Partitions with custom names come last. */
  readonly runs: readonly ListedRun[];
  /** True if the graph has more runs than these. */
  readonly isCut: boolean;
}

/**
 * Returns a graph's recent runs. With partition keys it reads two more periods, to miss no key's failure. It leaves out
 * days off, so that adding a holiday to the calendar ends that day's failure.
 */
export async function recentRuns(app: AppContext, graph: string, calendar: Calendar = {}): Promise<RecentRuns> {
  const [timed] = await newestRuns(app, graph, 1, afterAllTimes);
  const [newest] = timed ? [timed] : await newestRuns(app, graph, 1);
  const set =
    newest && partitionKeyOf(newest.partition) && (await keysAt(app.records, graph, timeOf(newest.partition)));
  const limit = runsExamined + (set ? 2 * set.keys.length : 0);
  const listed = await newestRuns(app, graph, limit + 1);
  const named = listed.filter(({ partition }) => partition > afterAllTimes);
  // Custom names sort after every period, and must not crowd the periods out.
  const dated =
    timed && named.length > 0 ? await newestRuns(app, graph, limit + 1, afterAllTimes) : listed.slice(named.length);
  const isUsual = ({ partition }: ListedRun): boolean => timeOf(partition) === "none";
  const runs = [...dated, ...named.filter(isUsual), ...named.filter((run) => !isUsual(run))];
  const exists = ({ partition }: ListedRun): boolean => !isDayOff(calendar, timeOf(partition));
  return { runs: runs.slice(0, limit).filter(exists), isCut: runs.length > limit };
}

/** Returns as many of the runs as fit a budget of reads, and at least one. */
export function withinBudget({ runs, isCut }: RecentRuns, reads: number, cost: (run: ListedRun) => number): RecentRuns {
  let left = reads;
  const end = runs.findIndex((run, at) => {
    left -= cost(run);
    return left < 0 && at > 0;
  });
  return end === -1 ? { runs, isCut } : { runs: runs.slice(0, end), isCut: true };
}

/** Returns the number of examined runs, or undefined if all runs were examined. */
export const countIfCut = ({ runs, isCut }: RecentRuns): number | undefined => (isCut ? runs.length : undefined);

export interface RecentProblem extends NodeProblem {
  readonly listed: ListedRun;
  /** True if the run is of the latest period that has one. */
  readonly isNewest: boolean;
}

export interface RecentProblems extends RecentRuns {
  /** Each node's problems, in the order of the runs. */
  readonly byNode: ReadonlyMap<string, readonly RecentProblem[]>;
}

export async function problemsAmong(
  { records }: AppContext,
  graph: Graph,
  recent: RecentRuns,
): Promise<RecentProblems> {
  const examined = withinBudget(recent, recordsExamined, (run) => costOf(graph, run));
  const newest = timeOf(examined.runs[0]?.partition ?? "");
  const byNode = new Map<string, RecentProblem[]>();
  const found = await mapConcurrently(examined.runs, (listed) => problemsIn(records, listed));
  for (const [at, listed] of examined.runs.entries())
    for (const [node, problem] of found[at] ?? [])
      pushTo(byNode, node, { ...problem, listed, isNewest: timeOf(listed.partition) === newest });
  return { ...examined, byNode };
}
