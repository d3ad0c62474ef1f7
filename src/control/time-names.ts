import type { Graph } from "../model/graph.js";
import { timeOf } from "../model/keyed.js";
import { keys } from "../model/keys.js";
import { falseTimeError, isFalseTime } from "../model/time-names.js";
import { keysAt } from "../records/key-sets.js";
import type { Control } from "./control.js";

/**
 * Refuses a name that looks like a time but is not one of the graph's. A name that has runs passes, since an earlier
 * release created runs under names such as `yesterday`.
 * @throws UsageError
 */
export async function checkTimeName({ records }: Control, graph: Graph, partition: string): Promise<void> {
  if (!isFalseTime(partition, graph.partitioning)) return;
  if (await records.runs.get(keys.run({ graph: graph.name, partition }))) return;
  if (!(await keysAt(records, graph.name, timeOf(partition)))) throw falseTimeError(partition, graph.partitioning);
}
