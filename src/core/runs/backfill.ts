// Decides what a backfill does with each partition in its range.

import type { Graph } from "../graph/graph.js";
import type { BackfillRecord, RunRecord } from "../records/records.js";
import type { RequestedOptions } from "../statuses.js";
import type { Selection } from "./selection.js";

export type BackfillOptions = Pick<BackfillRecord, "stale" | "failed" | "all" | "rerun" | "only" | "vars">;

/** What to do: start a run, complete a partial one, retry failures and cancels, rerun stale nodes, or rerun anyway. */
export type BackfillAction = "start" | "finish" | "retry" | "update" | "remake";

export const wasCancelled = ({ state, ended_as = state }: RunRecord): boolean => ended_as === "cancelled";
export const hasFailed = ({ state, ended_as = state }: RunRecord): boolean => ended_as === "failed";

/** Returns the action for one partition, or undefined to leave its run alone. `only` holds ids here. */
export function backfillAction(options: BackfillOptions, run: RunRecord | undefined): BackfillAction | undefined {
  if (!run) return "start";
  if (options.all || options.rerun?.length) return "remake";
  if (options.failed && (hasFailed(run) || wasCancelled(run))) return "retry";
  if (options.stale && run.state !== "expired") return "update";
  // A cancelled run is a hole in the range, and there is no reason to expect it to fail.
  if (wasCancelled(run)) return "retry";
  const lacks = run.only && (options.only?.some((node) => !run.only?.includes(node)) ?? true);
  return lacks ? "finish" : undefined;
}

export const backfillSelection = ({ stale, failed, all, rerun, only, vars }: BackfillOptions): Selection => ({
  isBackfill: true,
  vars,
  stale,
  retryFailed: failed,
  all,
  rerun,
  only,
});

/** Returns a backfill's options with the nodes' ids, or with the names that they have in `graph`. */
export function backfillOptionsOf(record: BackfillRecord, graph?: Graph): BackfillOptions {
  const ids = new Map(record.node_ids);
  const nodeOf = (name: string): string => {
    const id = ids.get(name) ?? name;
    return graph ? (graph.byId.get(id)?.name ?? name) : id;
  };
  return { ...record, only: record.only?.map(nodeOf), rerun: record.rerun?.map(nodeOf) };
}

/** Returns the backfill that owns the run, which it does until a later operation changes the run. */
export function backfillOf({ backfill, epoch }: RunRecord): RunRecord["backfill"] {
  return backfill?.epoch === epoch ? backfill : undefined;
}

/** How many partition keys a backfill's status and request record list. */
const keysShown = 20;

export function backfillTerms(backfill: BackfillOptions & Pick<BackfillRecord, "keys">): RequestedOptions {
  const { stale, failed: retry_failed, all, only, rerun, vars, keys } = backfill;
  return { stale, retry_failed, all, only, rerun, vars, keys: keys?.slice(0, keysShown), key_count: keys?.length };
}
