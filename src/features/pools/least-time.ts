// Says how long rates will hold up the tasks of a plan.
import type { Graph } from "../../core/graph/graph.js";
import { partitionKeyOf } from "../../core/partitions/partition-keys.js";
import { readPoolRules } from "../../storage/records/pool-rules.js";
import type { Records } from "../../storage/records/records.js";
import { groupBy } from "../../util/collections/get-or-create.js";
import { formatDuration } from "../../util/time/duration.js";

type PlannedTask = Readonly<Record<"node" | "partition", string>>;

/** Returns a note for each rate that cannot start the tasks at once. */
export async function rateNotes(records: Records, graph: Graph, planned: readonly PlannedTask[]): Promise<string[]> {
  const rules = await readPoolRules(records);
  const tasks = new Map<string, number>();
  for (const [name, ofNode] of groupBy(planned, ({ node }) => node)) {
    const { pools = [], batch } = graph.byName.get(name) ?? {};
    // A batch takes one turn, and holds partitions of one key.
    const byKey = [...groupBy(ofNode, ({ partition }) => partitionKeyOf(partition)).values()];
    const turns = byKey.reduce((sum, { length }) => sum + Math.ceil(length / (batch ?? 1)), 0);
    for (const pool of pools) tasks.set(pool, (tasks.get(pool) ?? 0) + turns);
  }
  return [...tasks].flatMap(([pool, total]) =>
    rules.termsOf(pool, graph.pools).rates.flatMap(({ text, count, periodMs }) => {
      const ms = (Math.ceil(total / count) - 1) * periodMs;
      return ms > 0 ? `the pool ${pool} has the rate ${text}, so this takes at least ${formatDuration(ms)}` : [];
    }),
  );
}
