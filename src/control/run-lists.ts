// A graph's runs, as `status` and the API list them.

import { inBatches } from "../model/batched-reads.js";
import { NotFoundError } from "../model/errors.js";
import { timeOf } from "../model/keyed.js";
import type { MissingRun, RunSummary } from "../model/statuses.js";
import type { Control } from "./control.js";
import { type ListedRun, newestRuns, noRunsOf } from "./find.js";
import { graphRecord } from "./published.js";
import { warningsIn } from "./run-troubles.js";
import { missingRuns } from "./schedules.js";
import { summaryOf } from "./status.js";

/** Summarizes runs for a list. A list shows no nodes, so each summary names the checks that warned. */
export const listedSummaries = ({ records }: Control, runs: readonly ListedRun[]): Promise<RunSummary[]> =>
  inBatches(runs, async (listed) => {
    const warned = await warningsIn(records, listed);
    return { ...summaryOf(listed, listed.run), warned: warned.length > 0 ? warned : undefined };
  });

/** Returns the last `limit` runs at or after `from`, oldest first. */
async function runSummaries(
  control: Control,
  graph: string,
  from: string | undefined,
  limit: number,
): Promise<RunSummary[]> {
  const newest = await newestRuns(control, graph, limit);
  if (newest.length === 0) throw new NotFoundError(await noRunsOf(control, graph));
  const shown = newest.filter(({ partition }) => partition >= (from ?? ""));
  if (shown.length === 0)
    throw new NotFoundError(`${graph} has no run at or after ${from}; its newest is ${newest[0]?.partition}`);
  return listedSummaries(control, shown.reverse());
}

/** Returns what `runSummaries` does, merged with the scheduled partitions that have no run. */
export async function partitionSummaries(
  control: Control,
  graph: string,
  from: string | undefined,
  limit: number,
): Promise<(RunSummary | MissingRun)[]> {
  const record = (await graphRecord(control, graph))?.value;
  const runs = await newestRuns(control, graph, limit);
  const made = new Set(runs.map(({ partition }) => timeOf(partition)));
  // Runs older than a full page were not read, so partitions before it must not be reported as missing.
  const oldest = [from ?? "", runs[limit - 1]?.partition ?? ""].sort().at(-1);
  const missing = record ? await missingRuns(control, graph, record, { made, from: oldest, limit }) : [];
  if (missing.length === 0) return runSummaries(control, graph, from, limit);
  const shown = await listedSummaries(
    control,
    runs.filter(({ partition }) => partition >= (from ?? "")),
  );
  return [...shown, ...missing].sort((a, b) => (a.partition < b.partition ? -1 : 1)).slice(-limit);
}
