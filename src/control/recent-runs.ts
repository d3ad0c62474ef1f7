// Reads the recent runs by which a graph's health is judged. Their number is bounded, so reports say where it ends.

import { inBatches } from "../model/batched-reads.js";
import type { Graph } from "../model/graph.js";
import { afterTimes, keyOf, timeOf } from "../model/keyed.js";
import { keysAt } from "../records/key-sets.js";
import type { Control } from "./control.js";
import { type ListedRun, newestRuns } from "./find.js";
import { costOf, type Trouble, troublesIn } from "./run-troubles.js";

export const runsLookedAt = 400;
const recordsLookedAt = 20_000;

export interface RecentRuns {
  /** The runs, latest time first. Partitions with custom names come last. */
  readonly runs: readonly ListedRun[];
  /** True if the graph has more runs than these. */
  readonly isCut: boolean;
}

/**
 * Returns a graph's recent runs. With partition keys, it adds room for two whole times, so no key's failure is missed.
 */
export async function recentRuns(control: Control, graph: string): Promise<RecentRuns> {
  const [timed] = await newestRuns(control, graph, 1, afterTimes);
  const [newest] = timed ? [timed] : await newestRuns(control, graph, 1);
  const set = newest && keyOf(newest.partition) && (await keysAt(control.records, graph, timeOf(newest.partition)));
  const reach = runsLookedAt + (set ? 2 * set.keys.length : 0);
  const listed = await newestRuns(control, graph, reach + 1);
  const named = listed.filter(({ partition }) => partition > afterTimes);
  // Custom names sort after every time, and must not crowd the times out.
  const dated =
    timed && named.length > 0 ? await newestRuns(control, graph, reach + 1, afterTimes) : listed.slice(named.length);
  const isUsual = ({ partition }: ListedRun): boolean => timeOf(partition) === "none";
  const runs = [...dated, ...named.filter(isUsual), ...named.filter((run) => !isUsual(run))];
  return { runs: runs.slice(0, reach), isCut: runs.length > reach };
}

/** Returns as many of the runs as fit a budget of reads, and at least one. */
export function affordable({ runs, isCut }: RecentRuns, reads: number, cost: (run: ListedRun) => number): RecentRuns {
  let left = reads;
  const end = runs.findIndex((run, at) => {
    left -= cost(run);
    return left < 0 && at > 0;
  });
  return end === -1 ? { runs, isCut } : { runs: runs.slice(0, end), isCut: true };
}

/** Returns the number of examined runs, or undefined if all runs were examined. */
export const countIfCut = ({ runs, isCut }: RecentRuns): number | undefined => (isCut ? runs.length : undefined);

export interface PlacedTrouble extends Trouble {
  readonly listed: ListedRun;
  /** True if the run is of the latest time that has one. */
  readonly isNewest: boolean;
}

export interface RecentTroubles extends RecentRuns {
  /** Each node's problems, in the order of the runs. */
  readonly byNode: ReadonlyMap<string, readonly PlacedTrouble[]>;
}

export async function troublesAmong({ records }: Control, graph: Graph, recent: RecentRuns): Promise<RecentTroubles> {
  const looked = affordable(recent, recordsLookedAt, (run) => costOf(graph, run));
  const newest = timeOf(looked.runs[0]?.partition ?? "");
  const byNode = new Map<string, PlacedTrouble[]>();
  const found = await inBatches(looked.runs, async (listed) => [listed, await troublesIn(records, listed)] as const);
  for (const [listed, troubles] of found) {
    for (const [node, trouble] of troubles) {
      const placed = { ...trouble, listed, isNewest: timeOf(listed.partition) === newest };
      if (!byNode.get(node)?.push(placed)) byNode.set(node, [placed]);
    }
  }
  return { ...looked, byNode };
}
