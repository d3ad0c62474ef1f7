import type { BackfillRecord, RunName, Versioned } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import { NotFoundError, UserError } from "../../util/errors.js";
import { clauses, quote } from "../../util/text.js";
import type { AppContext } from "../context.js";
import { type CancelPreviews, type Previewed, previewOf, previewRefusal } from "../previews/preview.js";
import { cancel } from "../runs/cancel.js";
import { activeRuns } from "../runs/find.js";
import { recordRequest, refusalError } from "../runs/operation.js";
import { withReserve } from "../with-reserve.js";
import { backfillRequestOf } from "./request.js";
import { backfillStatus, runsBegun } from "./status.js";

/** Returns the active runs that a backfill started or changed. */
async function runsOf(app: AppContext, id: string, graph: string): Promise<RunName[]> {
  return (await activeRuns(app, graph)).filter(
    ({ run }) => run.backfill?.id === id && run.backfill.epoch === run.epoch,
  );
}

/** Cancels a backfill's active runs, and returns their names. */
export async function cancelRunsOf(app: AppContext, id: string, graph: string): Promise<RunName[]> {
  const runs = await runsOf(app, id, graph);
  await Promise.all(runs.map((name) => cancel(app, name)));
  return runs;
}

/** @throws NotFoundError */
async function findBackfill({ records }: AppContext, id: string): Promise<Versioned<BackfillRecord>> {
  const stored = /^\w{1,64}$/.test(id) ? await records.backfills.get(storeKeys.backfill(id)) : undefined;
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
async function cancelEffectOn(app: AppContext, id: string, record: BackfillRecord): Promise<BackfillCancelEffect> {
  if (record.state !== "active") throw new UserError(`the backfill ${id} is already ${record.state}`);
  const stopped = (await runsOf(app, id, record.graph)).map(({ partition }) => partition).sort();
  const unstarted = backfillStatus(id, record).total - runsBegun(record);
  return { stopped, unstarted, preview: previewOf(id, stopped, unstarted), preview_at_any_point: previewOf(id) };
}

/** Returns what cancelling a backfill would do, without changing anything. @throws UserError */
export async function backfillCancelEffect(app: AppContext, id: string): Promise<BackfillCancelEffect> {
  return cancelEffectOn(app, id, (await findBackfill(app, id)).value);
}

/** Ends a backfill and cancels its active runs. Returns their names. @throws UserError */
export async function cancelBackfill(original: AppContext, id: string, asked: Previewed = {}): Promise<RunName[]> {
  const app = withReserve(original);
  const { records, platform } = app;
  for (;;) {
    const stored = await findBackfill(app, id);
    const { graph, state, open, settled } = stored.value;
    // An earlier cancel may have been interrupted before it cancelled every run.
    const left = state === "cancelled" ? await cancelRunsOf(app, id, graph) : [];
    if (left.length > 0) return left;
    if (state !== "active") throw new UserError(`the backfill ${id} is already ${state}`);
    const request = backfillRequestOf("cancel_backfill", stored.value, id);
    const refusal = await previewRefusal(asked, `the backfill ${id}`, () => cancelEffectOn(app, id, stored.value));
    if (refusal) throw await refusalError(app, request, refusal);
    const record = {
      ...stored.value,
      state: "cancelled",
      settled_at_ms: platform.clock.now(),
      open: [],
      settled: { ...settled, cancelled: settled.cancelled + open.length },
    } as const;
    if ((await records.backfills.update(storeKeys.backfill(id), record, stored.revision)) === "conflict") continue;
    await recordRequest(app, request, { kind: "cancelled" });
    return cancelRunsOf(app, id, graph);
  }
}
