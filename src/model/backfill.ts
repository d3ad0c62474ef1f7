// What a backfill asks of each partition in its range.
import type { BackfillRecord, RunRecord } from "./records.js";
import type { Selection } from "./remake.js";
import type { Terms } from "./statuses.js";

export type BackfillAim = Pick<BackfillRecord, "stale" | "failed" | "all" | "rerun" | "only" | "vars">;

/** Start a run, make the rest of a partial one, retry what failed or was cancelled, remake what is stale, or make nodes again. */
export type BackfillAction = "start" | "finish" | "retry" | "update" | "remake";

export const wasCancelled = ({ state, ended_as = state }: RunRecord): boolean => ended_as === "cancelled";
export const hasFailed = ({ state, ended_as = state }: RunRecord): boolean => ended_as === "failed";

/** Undefined where the run is to be left as it is. */
export function backfillAction(aim: BackfillAim, run: RunRecord | undefined): BackfillAction | undefined {
  if (!run) return "start";
  if (aim.all || aim.rerun?.length) return "remake";
  if (aim.failed && (hasFailed(run) || wasCancelled(run))) return "retry";
  if (aim.stale && run.state !== "expired") return "update";
  // It is a hole in the range, and nothing says that making it would fail.
  if (wasCancelled(run)) return "retry";
  const lacks = run.only && (aim.only?.some((node) => !run.only?.includes(node)) ?? true);
  return lacks ? "finish" : undefined;
}

export const selectionOf = ({ stale, failed, all, rerun, only, vars }: BackfillAim): Selection => ({
  isBackfill: true,
  vars,
  stale,
  retryFailed: failed,
  all,
  rerun,
  only,
});

/** A later verb makes the run its own, and no longer one that gives way. */
export function backfillOf({ backfill, epoch }: RunRecord): RunRecord["backfill"] {
  return backfill?.epoch === epoch ? backfill : undefined;
}

/** Keeps a list of backfills, and a receipt, small. */
const keysShown = 20;

export function termsOf({
  stale,
  failed,
  all,
  only,
  rerun,
  vars,
  keys,
}: BackfillAim & Pick<BackfillRecord, "keys">): Terms {
  return {
    stale,
    retry_failed: failed,
    all,
    only,
    rerun,
    vars,
    keys: keys?.slice(0, keysShown),
    key_count: keys?.length,
  };
}
