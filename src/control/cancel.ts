import type { Node } from "../model/graph.js";
import { keys, runLabel } from "../model/keys.js";
import type { RunName, RunRecord, Versioned } from "../model/records.js";
import { unlessUnreadable } from "../records/definitions.js";
import type { Control } from "./control.js";
import { noSuchRun, readRun } from "./find.js";
import { type CancelPreviews, changedSincePreview, differs, type Previewed, previewOf } from "./preview.js";
import { urgently } from "./urgently.js";
import { leaveReceipt, type Receipt, refuse, writeRun } from "./verb.js";

export interface CancelEffect extends CancelPreviews {
  readonly stopped: readonly string[];
  readonly unstarted: readonly string[];
  /** The nodes of `unstarted` that are waiting for an approval, a sensor, a source or a retry. */
  readonly waiting: readonly string[];
}

/** Returns an active run's record, or a refusal. It reads no blob, so a run whose blobs are lost can be cancelled. */
async function activeRun(control: Control, name: RunName): Promise<Versioned<RunRecord> | string> {
  const stored = await control.records.runs.get(keys.run(name));
  if (!stored || stored.value.state === "expired") return noSuchRun(control, name);
  return stored.value.state === "active" ? stored : `${runLabel(name)} is already ${stored.value.state}`;
}

async function effectOn(control: Control, name: RunName, { id, epoch }: RunRecord): Promise<CancelEffect> {
  const view = await readRun(control, name).catch(unlessUnreadable);
  const open = view?.graph.nodes.filter((node) => view.isUnfinished(node)) ?? [];
  const isRunning = (node: Node): boolean => Boolean(view?.running.has(node) || view?.openClaimOf(node)?.mapping);
  const stopped = open.filter(isRunning).map((node) => node.name);
  const unstarted = open.filter((node) => !isRunning(node)).map((node) => node.name);
  return {
    stopped,
    unstarted,
    waiting: open
      .filter((node) => !isRunning(node) && view?.openClaimOf(node)?.state === "waiting")
      .map((node) => node.name),
    preview: previewOf("cancel", id, epoch, stopped, unstarted),
    preview_at_any_point: previewOf("cancel", id, epoch),
  };
}

/** Returns what a cancel would do, or why it would be refused, without changing anything. */
export async function cancelEffect(control: Control, name: RunName): Promise<CancelEffect | string> {
  const stored = await activeRun(control, name);
  return typeof stored === "string" ? stored : effectOn(control, name, stored.value);
}

/** Cancels a run at once. Workers then stop its attempts, and a scheduler ends its queued tasks. */
export async function cancel(asker: Control, name: RunName, asked: Previewed = {}): Promise<Receipt> {
  const control = urgently(asker);
  const request = { kind: "cancel", graph: name.graph, partition: name.partition } as const;
  for (;;) {
    const stored = await activeRun(control, name);
    if (typeof stored === "string") return refuse(control, request, stored);
    const now = asked.preview === undefined ? undefined : await effectOn(control, name, stored.value);
    if (now && differs(asked, now.preview, now.preview_at_any_point))
      return refuse(control, request, changedSincePreview(runLabel(name)));
    const { cancels, epoch } = stored.value;
    const settled_at_ms = control.world.clock.now();
    const run = { ...stored.value, state: "cancelled", settled_at_ms, cancels: cancels + 1, epoch: epoch + 1 } as const;
    if (await writeRun(control, name, run, stored.revision))
      return leaveReceipt(control, request, { kind: "cancelled" }, { run, raised: new Map() });
  }
}
