import type { RunRecord } from "../../core/records/records.js";
import { runLabel } from "../../core/records/store-keys.js";
import { ownAssets } from "../assets/owners.js";
import type { JobContext } from "../job-context.js";
import { publishedDirs } from "../publishing/directories.js";
import { type RunRequest, submitRun } from "../runs/submit.js";
import { Planner } from "../staleness/planner.js";

/** Brings a run up to date after a source changed, as `backfill --stale` would. Returns false if nothing changed. */
export async function refreshRun(
  context: JobContext,
  definition: RunRequest["definition"],
  {
    partition,
    run,
    changedName,
  }: { readonly partition: string; readonly run: RunRecord; readonly changedName: string },
): Promise<boolean> {
  const { graph, hash } = definition;
  await ownAssets(context, graph, false);
  const dirs = await publishedDirs(context, graph, hash);
  const update = dirs && { stale: true, only: run.only, planner: new Planner(context, graph, dirs) };
  const request = { definition, partition, backfill: { id: "refresh" }, ...update };
  const wants = (now: RunRecord): boolean => now.id === run.id && now.state !== "cancelled";
  if (!(await submitRun(context, request, { kind: "refresh", by: "daemon" }, wants))) return false;
  const name = { graph: graph.name, partition };
  context.log("info", "refreshed", `refreshing ${runLabel(name)}: its source ${changedName} was made again`, name);
  return true;
}
