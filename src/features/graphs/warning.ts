import { partitionKeyOf, timeOf } from "../../core/partitions/partition-keys.js";
import { storeKeys } from "../../core/records/store-keys.js";
import type { GraphStatus } from "../../core/statuses.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import type { AppContext } from "../context.js";
import { warnChecksOf } from "../health/run-problems.js";
import { keyedRuns } from "../runs/find.js";
import { listedSummaries } from "../runs/run-lists.js";

/** Adds a failed `warn` check of the latest time to a graph's status, since such a run still counts as complete. */
export async function withWarning(app: AppContext, status: GraphStatus): Promise<GraphStatus> {
  const { records } = app;
  const name = status.latest && { graph: status.graph, partition: status.latest.partition };
  const run = name && (await records.runs.get(storeKeys.run(name)))?.value;
  const graph = run?.state === "complete" && (await records.definitions.get(run.definition).catch(ignoreUnreadable));
  if (!name || !run || !graph || warnChecksOf(graph).length === 0) return status;
  const isKeyed = partitionKeyOf(name.partition) !== undefined;
  const runs = isKeyed ? await keyedRuns(app, name.graph, { time: timeOf(name.partition) }) : [{ ...name, run }];
  return {
    ...status,
    warned_partition: (await listedSummaries(app, runs)).find(({ warned }) => warned)?.partition,
  };
}
