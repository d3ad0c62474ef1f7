import { ownAssets } from "../control/owners.js";
import { publishedPlaces } from "../control/places.js";
import { Planner } from "../control/plan.js";
import { type RunRequest, submitRun } from "../control/prepare-run.js";
import { runLabel } from "../model/keys.js";
import type { RunRecord } from "../model/records.js";
import type { Context } from "./context.js";

/** Brings a run up to date after a source changed, as `backfill --stale` would. Returns false if nothing changed. */
export async function refreshRun(
  context: Context,
  definition: RunRequest["definition"],
  { partition, run, moved }: { readonly partition: string; readonly run: RunRecord; readonly moved: string },
): Promise<boolean> {
  const { graph, hash } = definition;
  await ownAssets(context, graph, false);
  const places = await publishedPlaces(context, graph, hash);
  const update = places && { stale: true, only: run.only, planner: new Planner(context, graph, places) };
  const request = { definition, partition, backfill: { id: "refresh" }, ...update };
  const wants = (now: RunRecord): boolean => now.id === run.id && now.state !== "cancelled";
  if (!(await submitRun(context, request, { kind: "refresh", by: "daemon" }, wants))) return false;
  const name = { graph: graph.name, partition };
  context.log("info", "refreshed", `refreshing ${runLabel(name)}: its source ${moved} was made again`, name);
  return true;
}
