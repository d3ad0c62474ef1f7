import { requiredOf } from "../../core/graph/sources.js";
import type { RunName } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import type { RunView } from "../../core/runs/run-view.js";
import { isServed } from "../../engine/coordination/lease-holders.js";
import type { AppContext } from "../context.js";
import { readRun } from "../runs/find.js";
import { sourceBlocker } from "../triggers/source-status.js";

/** Returns what an active run waits for, if it waits only for sources that no process is working towards. */
export async function whyStalled(
  app: AppContext,
  view: RunView,
  seen = new Set<string>(),
): Promise<string | undefined> {
  const { graph, ref, run } = view;
  seen.add(storeKeys.run(ref));
  const ready = graph.nodes.filter((node) => view.stateOf(node) === "ready");
  const states = ready.map((node) => view.openTaskStateOf(node));
  if (run.state !== "active" || !states.every((state) => state?.state === "waiting" && state.for === "source"))
    return undefined;
  let reason: string | undefined;
  for (const { sources } of ready) {
    const blocker = await sourceBlocker(app, graph, requiredOf(sources), ref.partition);
    if (!blocker) return undefined;
    const problem = blocker.at && blocker.hasFinished === false ? await whyNoProgress(app, blocker.at, seen) : "";
    if (problem === undefined) return undefined;
    reason ??= `its source ${blocker.source}: ${blocker.problem}${problem}`;
  }
  return reason;
}

/** Returns the end of a sentence about an active run, or undefined if that run is making progress. */
async function whyNoProgress(app: AppContext, name: RunName, seen: Set<string>): Promise<string | undefined> {
  const waits = ", and waits for a source too";
  if (seen.has(storeKeys.run(name))) return waits;
  const view = await readRun(app, { graph: name.graph, partition: name.partition });
  if (view?.run.state !== "active") return undefined;
  if (!(await isServed(app.records, app.platform, name, view.run))) return ", and no process is running it";
  return (await whyStalled(app, view, seen)) && waits;
}
