// Finalizes provisional runs, which are those that began before their partition ended.
import { hasHad } from "../model/firing-work.js";
import { keys } from "../model/keys.js";
import { beganEarly, provisionalNodes } from "../model/provisional.js";
import type { RunName, RunRecord } from "../model/records.js";
import { hasEnded } from "../model/staleness.js";
import type { Control } from "./control.js";
import { readRun } from "./find.js";
import { ownAssets } from "./owners.js";
import { publishedPlaces } from "./places.js";
import { Planner } from "./plan.js";
import { type RunRequest, submitRun } from "./prepare-run.js";
import type { Asker } from "./verb.js";

/** Checks whether a run still has provisional results although its partition has ended. */
export async function isOutdated(control: Control, name: RunName, run: RunRecord): Promise<boolean> {
  if (!beganEarly(run) || !hasEnded(run.bounds, control.world.clock.now())) return false;
  // The first release kept no index of provisional runs, and its results count as final.
  if (!(await control.records.provisional.get(keys.provisional(name)))) return false;
  const view = await readRun(control, name);
  return view !== undefined && provisionalNodes(view).length > 0;
}

/**
 * Brings a provisional run up to date from the published definition, at most once for `atMs`. A cancelled or unfinished
 * run is included, since it takes the place of the final one. Returns false if nothing changed.
 */
export async function remakeEarlyRun(
  control: Control,
  request: Pick<RunRequest, "definition" | "partition">,
  run: RunRecord,
  { atMs, asker }: { readonly atMs: number; readonly asker: Asker },
): Promise<boolean> {
  const { graph, hash } = request.definition;
  const wants = (now: RunRecord): boolean => now.id === run.id && !hasHad(now, atMs, control.world.clock.now());
  if (!beganEarly(run) || run.state === "expired" || !wants(run)) return false;
  const name = { graph: graph.name, partition: request.partition };
  const isFinished = run.state === "complete" || run.state === "failed";
  if (isFinished && !(await isOutdated(control, name, run))) return false;
  const places = await publishedPlaces(control, graph, hash);
  if (!places) return false;
  await ownAssets(control, graph, false);
  const update = { stale: true, only: run.only, firedAtMs: atMs, planner: new Planner(control, graph, places) };
  return (await submitRun(control, { ...request, ...update }, asker, wants)) !== undefined;
}
