import type { Node } from "../../core/graph/graph.js";
import type { RunName, RunRecord, Versioned } from "../../core/records/records.js";
import { runLabel, storeKeys } from "../../core/records/store-keys.js";
import { earlierAfterMove } from "../../core/runs/definitions.js";
import { isUntouched, termsOf } from "../../core/runs/restoring.js";
import { nodesToRerun } from "../../core/runs/selection.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import type { AppContext } from "../context.js";
import { type CancelPreviews, type Previewed, previewOf, previewRefusal } from "../previews/preview.js";
import { withReserve } from "../with-reserve.js";
import { finalizeUnserved } from "./finalize.js";
import { noSuchRunMessage, readRun } from "./find.js";
import { changeRun, operate, type Receipt, recordRequest, type WrittenRun, writeRun } from "./operation.js";

export interface CancelEffect extends CancelPreviews {
  /** The nodes that are running. */
  readonly stopped: readonly string[];
  /** The other nodes that have not ended. */
  readonly unstarted: readonly string[];
  /** The nodes of `unstarted` that are waiting for an approval, a sensor, a source or a retry. */
  readonly waiting: readonly string[];
}

/** Returns an active run's record, or a refusal. It reads no blob, so a run with missing blobs can be cancelled. */
async function activeRun(app: AppContext, name: RunName): Promise<Versioned<RunRecord> | string> {
  const stored = await app.records.runs.get(storeKeys.run(name));
  if (!stored || stored.value.state === "expired") return noSuchRunMessage(app, name);
  return stored.value.state === "active" ? stored : `${runLabel(name)} is already ${stored.value.state}`;
}

async function effectOn(app: AppContext, name: RunName, { id, epoch }: RunRecord): Promise<CancelEffect> {
  const view = await readRun(app, name).catch(ignoreUnreadable);
  const open = view?.graph.nodes.filter((node) => view.isUnfinished(node)) ?? [];
  const isRunning = (node: Node): boolean => Boolean(view?.running.has(node) || view?.openTaskStateOf(node)?.mapping);
  const names = (test: (node: Node) => boolean): string[] => open.filter(test).map((node) => node.name);
  const [stopped, unstarted] = [names(isRunning), names((node) => !isRunning(node))];
  return {
    stopped,
    unstarted,
    waiting: names((node) => !isRunning(node) && view?.openTaskStateOf(node)?.state === "waiting"),
    preview: previewOf("cancel", id, epoch, stopped, unstarted),
    preview_at_any_point: previewOf("cancel", id, epoch),
  };
}

/** Returns what a cancel would do, or why it would be refused, without changing anything. */
export async function cancelEffect(app: AppContext, name: RunName): Promise<CancelEffect | string> {
  const stored = await activeRun(app, name);
  return typeof stored === "string" ? stored : effectOn(app, name, stored.value);
}

/** Writes a cancelled run. One that has moved to another definition, and has started nothing there, moves back. */
async function writeCancelled(
  app: AppContext,
  name: RunName,
  { value: run, revision }: Versioned<RunRecord>,
): Promise<WrittenRun | undefined> {
  const fields = { state: "cancelled", settled_at_ms: app.platform.clock.now(), cancels: run.cancels + 1 } as const;
  const { before, definition } = run;
  if (before && before.terms.definition !== definition) {
    const graph = await app.records.definitions.tryGet(before.terms.definition);
    const view = await readRun(app, name).catch(ignoreUnreadable);
    if (graph && view?.revision === revision && isUntouched(view, before)) {
      const back = { ...termsOf(before), earlier: earlierAfterMove(run) };
      return changeRun(app, view, { ...back, ...fields }, nodesToRerun(view, graph, true, {}));
    }
  }
  return writeRun(app, name, { ...run, ...fields, epoch: run.epoch + 1 }, revision);
}

/** Cancels a run at once. Workers then stop its attempts, and a scheduler ends its queued tasks. */
export async function cancel(original: AppContext, name: RunName, options: Previewed = {}): Promise<Receipt> {
  const app = withReserve(original);
  const request = { kind: "cancel", graph: name.graph, partition: name.partition } as const;
  return operate(app, request, async () => {
    const stored = await activeRun(app, name);
    if (typeof stored === "string") return stored;
    const refusal = await previewRefusal(options, runLabel(name), () => effectOn(app, name, stored.value));
    if (refusal) return refusal;
    const written = await writeCancelled(app, name, stored);
    return written && recordRequest(app, request, { kind: "cancelled" }, written);
  });
}

/** Cancels a run, and records the cancelled nodes too if no process serves it. */
export async function cancelAndFinalize(app: AppContext, name: RunName, options?: Previewed): Promise<Receipt> {
  const receipt = await cancel(app, name, options);
  if (receipt.outcome.kind === "cancelled") await finalizeUnserved(app, [name]);
  return receipt;
}
