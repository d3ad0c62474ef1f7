// Finds a branch's results whose inputs production has replaced since. Their differences are not the branch's work alone.

import { groupBy } from "../../util/collections/get-or-create.js";
import type { BranchResult } from "../branches/results.js";
import type { AppContext } from "../context.js";
import { publishedDirs } from "../publishing/published.js";
import { Planner } from "../staleness/planner.js";

/** `app` must show the branch. */
export async function countOutdated(app: AppContext, results: readonly BranchResult[]): Promise<number> {
  let count = 0;
  const made = results.filter(({ head }) => head.status === "succeeded");
  for (const [graph, some] of groupBy(made, (result) => result.graph)) {
    const record = await app.records.getGraph(graph.name);
    const dirs = record && (await publishedDirs(app, graph, record.definition));
    if (!dirs) continue;
    const byPartition = groupBy(some, ({ partition }) => partition);
    for await (const [partition, plan] of new Planner(app, graph, dirs).planEach([...byPartition.keys()], {})) {
      for (const { node } of byPartition.get(partition) ?? []) {
        const own = plan.get(node);
        const root = own?.kind === "upstream" ? plan.get(own.root) : own;
        if (root?.kind === "input" || root?.kind === "source") count++;
      }
    }
  }
  return count;
}
