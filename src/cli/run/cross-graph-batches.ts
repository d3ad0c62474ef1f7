// Decides how the runs of a plan across graphs are opened, so that they fill their graphs' batches.

import { largestBatch } from "../../core/batches/waves.js";
import { limits } from "../../core/limits.js";
import type { CrossGraphPlan } from "../../features/cross-graph/plan.js";
import { groupBy } from "../../util/collections/get-or-create.js";
import { reachable } from "../../util/collections/reachable.js";

/**
 * Returns the graphs with batches whose runs may all be open at once. Their batches wait for `all` of those runs, or
 * only for those that are `due`, if some of the runs need the results of others.
 */
export function batchingIn({ groups }: CrossGraphPlan): Map<string, "all" | "due"> {
  const byGraph = groupBy(
    groups.flatMap(({ steps }) => steps),
    ({ run }) => run.name.graph,
  );
  const readBy = (graph: string): string[] =>
    (byGraph.get(graph) ?? []).flatMap(({ awaits }) => awaits.map(({ run }) => run.name.graph));
  const batching = new Map<string, "all" | "due">();
  for (const [graph, steps] of byGraph)
    if (steps[0] && largestBatch(steps[0].run.linked.graph) > 1 && steps.length <= limits.activeRuns)
      batching.set(graph, reachable(readBy(graph), readBy).has(graph) ? "due" : "all");
  return batching;
}
