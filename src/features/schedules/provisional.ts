// Finalizes provisional runs, which are those that began before their partition ended.

import type { RunName, RunRecord } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import { isProvisionalRun, provisionalNodes } from "../../core/runs/provisional.js";
import { hasEnded } from "../../core/staleness/staleness.js";
import { ownAssets } from "../assets/owners.js";
import type { AppContext, HashedGraph } from "../context.js";
import { type ListedRun, readRun } from "../runs/find.js";
import type { Requester } from "../runs/operation.js";
import { submitRun } from "../runs/submit.js";
import { publishedPlanners } from "../staleness/planner.js";
import { hasAppliedTick } from "./tick-work.js";

/** Checks whether a run still has provisional results although its partition has ended. */
export async function needsFinalizing(app: AppContext, name: RunName, run: RunRecord): Promise<boolean> {
  if (!isProvisionalRun(run) || !hasEnded(run.bounds, app.platform.clock.now())) return false;
  // A run that is not in the index counts as final.
  if (!(await app.records.provisional.get(storeKeys.provisional(name)))) return false;
  const view = await readRun(app, name);
  return view !== undefined && provisionalNodes(view).length > 0;
}

/**
 * Brings a provisional run up to date from the published definition, at most once for `atMs`. A cancelled or unfinished
 * run is included, since it takes the place of the final one. Returns false if nothing changed.
 */
export async function finalizeProvisionalRun(
  app: AppContext,
  definition: HashedGraph,
  { run, ...name }: ListedRun,
  atMs: number,
  requester: Requester,
): Promise<boolean> {
  const wants = (now: RunRecord): boolean => now.id === run.id && !hasAppliedTick(now, atMs, app.platform.clock.now());
  if (!isProvisionalRun(run) || run.state === "expired" || !wants(run)) return false;

  const isFinished = run.state === "complete" || run.state === "failed";
  if (isFinished && !(await needsFinalizing(app, name, run))) return false;
  const planner = (await publishedPlanners(app, definition))?.();
  if (!planner) return false;
  await ownAssets(app, definition.graph);
  const request = { definition, partition: name.partition, stale: true, only: run.only, firedAtMs: atMs, planner };
  return (await submitRun(app, request, requester, wants)) !== undefined;
}
