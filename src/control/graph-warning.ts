import { keyOf, timeOf } from "../model/keyed.js";
import { keys } from "../model/keys.js";
import type { GraphStatus } from "../model/statuses.js";
import { unlessUnreadable } from "../records/definitions.js";
import type { Control } from "./control.js";
import { keyedRuns } from "./find.js";
import { listedSummaries } from "./run-lists.js";
import { warnChecksOf } from "./run-troubles.js";

/** Adds a failed `warn` check of the latest time to a graph's status, since such a run still counts as complete. */
export async function withWarning(control: Control, status: GraphStatus): Promise<GraphStatus> {
  const { records } = control;
  const name = status.latest && { graph: status.graph, partition: status.latest.partition };
  const run = name && (await records.runs.get(keys.run(name)))?.value;
  const graph = run?.state === "complete" && (await records.definitions.get(run.definition).catch(unlessUnreadable));
  if (!name || !run || !graph || warnChecksOf(graph).length === 0) return status;
  const isKeyed = keyOf(name.partition) !== undefined;
  const runs = isKeyed ? await keyedRuns(control, name.graph, { time: timeOf(name.partition) }) : [{ ...name, run }];
  return {
    ...status,
    warned_partition: (await listedSummaries(control, runs)).find(({ warned }) => warned)?.partition,
  };
}
