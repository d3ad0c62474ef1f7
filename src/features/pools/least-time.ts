// Says how long rates will hold up the tasks of a plan.
import type { Graph, Node } from "../../core/graph/graph.js";
import { readPoolRules } from "../../storage/records/pool-rules.js";
import type { Records } from "../../storage/records/records.js";
import { formatDuration } from "../../util/time/duration.js";

/** Returns a note for each rate that cannot start the tasks at once. `nodes` has a node for each of its runs. */
export async function rateNotes(records: Records, graph: Graph, nodes: readonly Node[]): Promise<string[]> {
  const rules = await readPoolRules(records);
  const tasks = new Map<string, number>();
  for (const node of nodes) for (const pool of node.pools) tasks.set(pool, (tasks.get(pool) ?? 0) + 1);
  return [...tasks].flatMap(([pool, total]) =>
    rules.termsOf(pool, graph.pools).rates.flatMap(({ text, count, periodMs }) => {
      const ms = (Math.ceil(total / count) - 1) * periodMs;
      return ms > 0 ? `the pool ${pool} has the rate ${text}, so this takes at least ${formatDuration(ms)}` : [];
    }),
  );
}
