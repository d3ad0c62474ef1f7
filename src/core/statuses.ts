// The shapes that `status` returns. They are both its JSON and the client's types, so a field is never renamed.

export type RunState = "active" | "complete" | "failed" | "cancelled" | "expired";

/** `ready` includes queued and running nodes. `omitted` means that a partial run leaves the node out. */
export type NodeState = "succeeded" | "failed" | "cancelled" | "ready" | "waiting" | "blocked" | "skipped" | "omitted";

export interface GraphStatus extends Record<RunState, number> {
  readonly graph: string;
  /** The published definition. */
  readonly definition: string | undefined;
  latest: { readonly partition: string; readonly state: RunState } | undefined;
  /** A partition of the latest period in which a `warn` check failed. */
  readonly warned_partition?: string | undefined;
  /** How many scheduled partitions have no run, and will not get one automatically. */
  missed?: number | undefined;
  /** The schedule's next tick. @format date-time */
  readonly next_firing?: string | undefined;
  readonly paused?: true | undefined;
}

/** A partition whose tick has passed but which has no run. A daemon would still start it if it is `due`. */
export interface MissingRun {
  readonly graph: string;
  readonly partition: string;
  readonly state: "missed" | "due";
  readonly due_at: string;
}

export interface RunSummary {
  readonly graph: string;
  readonly partition: string;
  readonly state: RunState;
  /** The state that the run had before it expired. */
  readonly ended_as?: RunState | undefined;
  readonly partial: boolean;
  readonly requested_at: string;
  readonly settled_at: string | undefined;
  readonly definition: string;
  /** The value of each variable. */
  readonly vars?: Readonly<Record<string, unknown>> | undefined;
  /** The `warn` checks that failed in the run. Only lists have this field. */
  readonly warned?: readonly string[] | undefined;
}

type Instance = "pending" | "scheduled" | "running" | "cancelling";

/** The latest success with data, which stays readable whatever becomes of a rerun. */
export interface LastGood {
  readonly task_id: string;
  readonly terminated_at: string;
}

/** The adjacent partitions that one attempt processed. */
export interface BatchStatus {
  readonly first: string;
  readonly last: string;
  readonly size: number;
}

export interface NodeStatus {
  readonly node: string;
  readonly asset: string | undefined;
  /** The assets of a node that produces several. */
  readonly assets?: readonly string[] | undefined;
  readonly owner?: string | undefined;
  readonly tags?: readonly string[] | undefined;
  readonly pool: string;
  /** All of its pools, if it has several. `pool` is the first. */
  readonly pools?: readonly string[] | undefined;
  readonly state: NodeState;
  /** Why the node skipped itself. */
  readonly skip_reason?: string | undefined;
  /** After a success, the node reruns only when it is named. */
  readonly once?: true | undefined;
  readonly instance?: Instance | undefined;
  readonly members?: { readonly ended: number; readonly total: number } | undefined;
  readonly task_id?: string | undefined;
  /** The partitions that shared its attempt, if the node has `batch`. */
  readonly batch?: BatchStatus | undefined;
  readonly attempts?: number | undefined;
  readonly terminated_at?: string | undefined;
  /** The duration of the last attempt, or of the running attempt so far. */
  readonly duration_ms?: number | undefined;
  readonly error?: string | undefined;
  readonly marked?: true | undefined;
  /** The previous result was kept, because the fingerprint was unchanged. */
  readonly reused?: true | undefined;
  /** The asset that this node checks, if it is a check. */
  readonly checks?: string | undefined;
  readonly severity?: "error" | "warn" | undefined;
  readonly waits_for?: string | undefined;
  /** The node's last good result, if a rerun of it has failed, was cancelled, is blocked or has yet to end. */
  readonly last_good?: LastGood | undefined;
}

export interface RunStatus extends RunSummary {
  /** For an active run: whether a process is running it. */
  readonly served: boolean | undefined;
  /** The object that was listed for its partition key, as JSON text. */
  readonly item?: string | undefined;
  readonly nodes: readonly NodeStatus[];
}

/** The options of a request, apart from its partitions. */
export interface RequestedOptions {
  readonly stale?: boolean | undefined;
  /** A backfill's `failed` option. In a backfill's status, `failed` is a count. */
  readonly retry_failed?: boolean | undefined;
  readonly all?: boolean | undefined;
  readonly only?: readonly string[] | undefined;
  readonly rerun?: readonly string[] | undefined;
  /** The variables that were given. */
  readonly vars?: Readonly<Record<string, unknown>> | undefined;
  /** The first of the partition keys that were named. */
  readonly keys?: readonly string[] | undefined;
  /** How many partition keys were named. */
  readonly key_count?: number | undefined;
}

export interface BackfillStatus extends RequestedOptions {
  readonly backfill: string;
  readonly graph: string;
  readonly from: string;
  readonly to: string;
  readonly state: Exclude<RunState, "expired">;
  /** How many runs the backfill covers. The next four fields count the runs that it has started. */
  readonly total: number;
  readonly active: number;
  readonly complete: number;
  readonly failed: number;
  readonly cancelled: number;
  readonly by: string;
  readonly requested_at: string;
  readonly settled_at: string | undefined;
  readonly error: string | undefined;
}

export interface QueuedTask {
  readonly pool: string;
  /** All of its pools, if it has several. `pool` is the first. */
  readonly pools?: readonly string[] | undefined;
  readonly graph: string;
  readonly partition: string;
  readonly node: string;
  readonly member: number | undefined;
  readonly task_id: string;
  /** More than one for the unclaimed members of a mapped node. */
  readonly count: number;
  readonly attempts: number;
  readonly state: "pending" | "scheduled" | "running";
  readonly worker?: string;
  /** Set for a running batch, which is listed once. */
  readonly batch?: BatchStatus | undefined;
  /** When the running attempt started. @format date-time */
  readonly since?: string;
  readonly until?: string | undefined;
}

export interface PoolStatus extends Record<QueuedTask["state"], number> {
  readonly pool: string;
  /** The total slots of the live processes that serve the pool. */
  readonly slots: number;
  /** The lowest limit that a graph or `freshet pool` gives it. */
  readonly limit: number | undefined;
  /** As in `20/s`. */
  readonly rate: string | undefined;
}

export interface WorkerStatus {
  readonly id: string;
  readonly role: string;
  readonly state: "working" | "scheduling" | "standby" | "draining";
  readonly host: string;
  readonly pid: number;
  readonly concurrency: number | undefined;
  readonly pools: Readonly<Record<string, number>> | undefined;
  readonly running: number;
  readonly started_at: string;
}

/** The states of a check, worst first. */
export const checkStates = ["failed", "cancelled", "pending", "marked", "skipped", "passed"] as const;

export interface CheckStatus {
  readonly check: string;
  readonly severity: "error" | "warn";
  /** The one exit status that counts as a warning. Any other failure is an error. @double */
  readonly warn_on?: number | undefined;
  readonly state: (typeof checkStates)[number];
  readonly error?: string | undefined;
  /** With partition keys, unless the check passed: a run in this state. */
  readonly partition?: string | undefined;
  /** With partition keys, unless the check passed: how many keys are in this state. */
  readonly keys?: number | undefined;
}

export interface AssetStatus {
  readonly asset: string;
  readonly graph: string;
  readonly node: string;
  readonly description: string | undefined;
  readonly owner?: string | undefined;
  readonly tags?: readonly string[] | undefined;
  /** The latest partition with data. Among the keys of one period, it is the one that was materialized last. */
  readonly partition: string | undefined;
  readonly made_at: string | undefined;
  /** The latest partition with a result, if it failed. */
  readonly failed_partition: string | undefined;
  /** The latest partition with a result, if it was skipped. */
  readonly skipped_partition?: string | undefined;
  readonly fresh_within: string | undefined;
  readonly freshness: "fresh" | "late" | undefined;
  /** When the asset becomes, or became, late. @format date-time */
  readonly fresh_until?: string | undefined;
  /** The partition key that is, or will be, late first. */
  readonly worst_key?: string | undefined;
  /** The checks for the period of `partition`. */
  readonly checks: readonly CheckStatus[];
  /** The assets directly upstream, in any graph. */
  readonly upstream: readonly string[];
  readonly downstream: readonly string[];
}

/** The states of an asset, worst first. */
export const assetStates = [
  "failed",
  "blocked",
  "late",
  "warning",
  "stale",
  "cancelled",
  "skipped",
  "fresh",
  "made",
  "missing",
] as const;
export type AssetState = (typeof assetStates)[number];

export interface Blocker {
  readonly graph: string;
  readonly partition: string;
  readonly node: string;
}

/** A check across recent runs. If it failed or was cancelled, `partition` names the latest run in the worst state. */
export interface CheckHealth extends CheckStatus {
  /** `failed` or `cancelled` if the check is so in any run that was examined, or else `newest_state`. */
  readonly state: CheckStatus["state"];
  /** The state for the newest period that has data. */
  readonly newest_state: CheckStatus["state"];
  readonly failed_partitions?: number | undefined;
  /** The assets, in any graph, that are blocked because this check failed or was cancelled. */
  readonly holds_up?: readonly string[] | undefined;
}

/** An asset's status, with what the recent runs of its graph add to it. */
export interface AssetHealth extends AssetStatus {
  /** The worst state of any partition that was examined. */
  readonly state: AssetState;
  /** The latest partition that failed, if `failed_partition` is absent. */
  readonly earlier_failed_partition: string | undefined;
  readonly failed_partitions: number | undefined;
  /** A cancelled partition of the latest period. */
  readonly cancelled_partition: string | undefined;
  /** The last good result of the partition that failed, or else of the one that was cancelled. */
  readonly last_good?: (LastGood & { readonly partition: string }) | undefined;
  /** A failed node or a cancelled check that blocks the asset. */
  readonly blocked_by: Blocker | undefined;
  /** Why `stale_partition` is stale. */
  readonly stale: string | undefined;
  /** The latest partition that is stale. */
  readonly stale_partition: string | undefined;
  readonly stale_partitions: number | undefined;
  readonly checks: readonly CheckHealth[];
  /** How many of the graph's latest runs were examined. Absent if all were. */
  readonly runs_examined: number | undefined;
  readonly runs_examined_for_staleness: number | undefined;
}
