import { NotFoundError, UserError } from "../model/errors.js";
import { keys } from "../model/keys.js";
import type { BackfillRecord, RunName, Versioned } from "../model/records.js";
import { clauses, quote } from "../model/text.js";
import { backfillStatus } from "./backfill-status.js";
import { receiptOf } from "./backfills.js";
import { cancel } from "./cancel.js";
import type { Control } from "./control.js";
import { activeRuns } from "./find.js";
import { type CancelPreviews, changedSincePreview, differs, type Previewed, previewOf } from "./preview.js";
import { urgently } from "./urgently.js";
import { leaveReceipt, refuse } from "./verb.js";

/** Returns the active runs that a backfill started or changed. */
async function runsOf(control: Control, id: string, graph: string): Promise<RunName[]> {
  return (await activeRuns(control, graph)).filter(
    ({ run }) => run.backfill?.id === id && run.backfill.epoch === run.epoch,
  );
}

/** Cancels a backfill's active runs, and returns their names. */
export async function cancelRunsOf(control: Control, id: string, graph: string): Promise<RunName[]> {
  const runs = await runsOf(control, id, graph);
  await Promise.all(runs.map((name) => cancel(control, name)));
  return runs;
}

/** @throws NotFoundError */
async function findBackfill({ records }: Control, id: string): Promise<Versioned<BackfillRecord>> {
  const stored = /^\w{1,64}$/.test(id) ? await records.backfills.get(keys.backfill(id)) : undefined;
  if (stored) return stored;
  throw new NotFoundError(clauses(`there is no backfill ${quote(id)}`, '"freshet backfill list" shows them'));
}

export interface BackfillCancelEffect extends CancelPreviews {
  /** The partitions of the backfill's active runs. */
  readonly stopped: readonly string[];
  /** How many runs the backfill would never start. */
  readonly unstarted: number;
}

/** @throws UserError if the backfill has ended. */
async function cancelEffectOn(control: Control, id: string, record: BackfillRecord): Promise<BackfillCancelEffect> {
  if (record.state !== "active") throw new UserError(`the backfill ${id} is already ${record.state}`);
  const stopped = (await runsOf(control, id, record.graph)).map(({ partition }) => partition).sort();
  const { total, active, complete, failed, cancelled } = backfillStatus(id, record);
  const unstarted = total - active - complete - failed - cancelled;
  return { stopped, unstarted, preview: previewOf(id, stopped, unstarted), preview_at_any_point: previewOf(id) };
}

/** Returns what cancelling a backfill would do, without changing anything. @throws UserError */
export async function backfillCancelEffect(control: Control, id: string): Promise<BackfillCancelEffect> {
  return cancelEffectOn(control, id, (await findBackfill(control, id)).value);
}

/** Ends a backfill and cancels its active runs. Returns their names. @throws UserError */
export async function cancelBackfill(asker: Control, id: string, asked: Previewed = {}): Promise<RunName[]> {
  const control = urgently(asker);
  const { records, world } = control;
  for (;;) {
    const stored = await findBackfill(control, id);
    const { graph, state, open, settled } = stored.value;
    // An earlier cancel may have been interrupted before it cancelled every run.
    const left = state === "cancelled" ? await cancelRunsOf(control, id, graph) : [];
    if (left.length > 0) return left;
    if (state !== "active") throw new UserError(`the backfill ${id} is already ${state}`);
    const request = receiptOf("cancel_backfill", stored.value, id);
    const now = asked.preview === undefined ? undefined : await cancelEffectOn(control, id, stored.value);
    if (now && differs(asked, now.preview, now.preview_at_any_point)) {
      const reason = changedSincePreview(`the backfill ${id}`);
      await refuse(control, request, reason);
      throw new UserError(reason);
    }
    const record = {
      ...stored.value,
      state: "cancelled",
      settled_at_ms: world.clock.now(),
      open: [],
      settled: { ...settled, cancelled: settled.cancelled + open.length },
    } as const;
    if ((await records.backfills.update(keys.backfill(id), record, stored.revision)) === "conflict") continue;
    await leaveReceipt(control, request, { kind: "cancelled" });
    return cancelRunsOf(control, id, graph);
  }
}
