import type { Graph } from "../../core/graph/graph.js";
import { timeOf } from "../../core/partitions/partition-keys.js";
import { isMistakenTime, mistakenTimeError } from "../../core/partitions/time-names.js";
import { storeKeys } from "../../core/records/store-keys.js";
import { keysAt } from "../../engine/sources/partition-keys.js";
import type { AppContext } from "../context.js";

/**
 * Refuses a name that looks like a time but is not one of the graph's. A name that has runs passes, since an earlier
 * release created runs under names such as `yesterday`.
 * @throws UsageError
 */
export async function checkTimeName({ records }: AppContext, graph: Graph, partition: string): Promise<void> {
  if (!isMistakenTime(partition, graph.partitioning)) return;
  if (await records.runs.get(storeKeys.run({ graph: graph.name, partition }))) return;
  if (!(await keysAt(records, graph.name, timeOf(partition)))) throw mistakenTimeError(partition, graph.partitioning);
}
