// A graph's runs, as `status` and the API list them.

import { timeOf } from "../../core/partitions/partition-keys.js";
import type { MissingRun, RunSummary } from "../../core/statuses.js";
import { mapConcurrently } from "../../util/async/map-concurrently.js";
import { NotFoundError } from "../../util/errors.js";
import type { AppContext } from "../context.js";
import { warningsIn } from "../health/run-problems.js";
import { missingRuns } from "../schedules/missing-runs.js";
import { type ListedRun, newestRuns, noRunsMessage } from "./find.js";
import { runSummaryOf } from "./status.js";

/** Summarizes runs for a list. A list shows no nodes, so each summary names the checks that warned. */
export const listedSummaries = ({ records }: AppContext, runs: readonly ListedRun[]): Promise<RunSummary[]> =>
  mapConcurrently(runs, async (listed) => {
    const warned = await warningsIn(records, listed);
    return { ...runSummaryOf(listed, listed.run), warned: warned.length > 0 ? warned : undefined };
  });

/** Lists the last `limit` runs at or after `from`, oldest first, with the scheduled partitions that have no run. */
export async function partitionSummaries(
  app: AppContext,
  graph: string,
  from: string | undefined,
  limit: number,
): Promise<(RunSummary | MissingRun)[]> {
  const record = await app.records.getGraph(graph);
  const runs = await newestRuns(app, graph, limit);
  const timesWithRuns = new Set(runs.map(({ partition }) => timeOf(partition)));
  // Runs older than a full page were not read, so partitions before it must not be reported as missing.
  const oldest = [from ?? "", runs[limit - 1]?.partition ?? ""].sort().at(-1);
  const missing = record ? await missingRuns(app, graph, record, { existing: timesWithRuns, from: oldest, limit }) : [];
  const shown = runs.filter(({ partition }) => partition >= (from ?? "")).reverse();
  const summaries = await listedSummaries(app, shown);
  if (missing.length > 0)
    return [...summaries, ...missing].sort((a, b) => (a.partition < b.partition ? -1 : 1)).slice(-limit);
  if (runs.length === 0) throw new NotFoundError(await noRunsMessage(app, graph));
  if (shown.length === 0)
    throw new NotFoundError(`${graph} has no run at or after ${from}; its newest is ${runs[0]?.partition}`);
  return summaries;
}

/** Summarizes runs for the API, without their variables, which could make a list arbitrarily large. */
export const summariesWithoutVars = async (app: AppContext, runs: readonly ListedRun[]): Promise<RunSummary[]> =>
  (await listedSummaries(app, runs)).map((run) => ({ ...run, vars: undefined }));

/** Reads the runs of those partitions that have one. */
export async function runsAt(
  { records }: AppContext,
  graph: string,
  partitions: readonly string[],
): Promise<ListedRun[]> {
  const read = async (partition: string): Promise<ListedRun[]> => {
    const run = await records.getRun({ graph, partition });
    return run ? [{ graph, partition, run }] : [];
  };
  return (await Promise.all(partitions.map(read))).flat();
}
