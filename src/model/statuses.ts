// What `status` gives. These shapes are its JSON and the client's types, so a field is never renamed.

export type RunState = "active" | "complete" | "failed" | "cancelled" | "expired";

/** `ready` also covers queued and running. `omitted` is outside a partial run. */
export type NodeState = "succeeded" | "failed" | "cancelled" | "ready" | "waiting" | "blocked" | "skipped" | "omitted";

export interface GraphStatus extends Record<RunState, number> {
  readonly graph: string;
  /** The published definition. */
  readonly definition: string | undefined;
  latest: { readonly partition: string; readonly state: RunState } | undefined;
  /** A run of the latest time in which a `warn` check has failed. */
  readonly warned_partition?: string | undefined;
  /** Of a published schedule: how many of its partitions have no run, and will get none by themselves. */
  missed?: number | undefined;
  readonly next_firing?: string | undefined;
  readonly paused?: true | undefined;
}

/** A partition whose firing has passed, and which has no run. A daemon would still start one that is `due`. */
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
  /** The state that an expired run had. */
  readonly ended_as?: RunState | undefined;
  readonly partial: boolean;
  readonly requested_at: string;
  readonly settled_at: string | undefined;
  readonly definition: string;
  readonly vars?: Readonly<Record<string, unknown>> | undefined;
  /** In a list: the `warn` checks that have failed in it. */
  readonly warned?: readonly string[] | undefined;
}

type Instance = "pending" | "scheduled" | "running" | "cancelling";

export interface NodeStatus {
  readonly node: string;
  readonly asset: string | undefined;
  /** Of a node whose output is an object of assets. */
  readonly assets?: readonly string[] | undefined;
  readonly owner?: string | undefined;
  readonly tags?: readonly string[] | undefined;
  readonly pool: string;
  readonly state: NodeState;
  /** Why it skipped itself. */
  readonly skip_reason?: string | undefined;
  /** It runs again only when it is named. */
  readonly once?: true | undefined;
  readonly instance?: Instance | undefined;
  readonly members?: { readonly ended: number; readonly total: number } | undefined;
  readonly task_id?: string | undefined;
  readonly attempts?: number | undefined;
  readonly terminated_at?: string | undefined;
  /** Of the last attempt, or of the running one so far. */
  readonly duration_ms?: number | undefined;
  readonly error?: string | undefined;
  readonly marked?: true | undefined;
  /** Its earlier outcome stood, since its fingerprint came out the same. */
  readonly reused?: true | undefined;
  /** On a check. */
  readonly checks?: string | undefined;
  readonly severity?: "error" | "warn" | undefined;
  readonly waits_for?: string | undefined;
}

export interface RunStatus extends RunSummary {
  /** On an active run: whether a process is making it. */
  readonly served: boolean | undefined;
  readonly nodes: readonly NodeStatus[];
}

/** What a request asked for, besides its partitions. */
export interface Terms {
  readonly stale?: boolean | undefined;
  /** A backfill's `failed`, which in its status is a count. */
  readonly retry_failed?: boolean | undefined;
  readonly all?: boolean | undefined;
  readonly only?: readonly string[] | undefined;
  readonly rerun?: readonly string[] | undefined;
  /** The variables that were given. */
  readonly vars?: Readonly<Record<string, unknown>> | undefined;
  /** The first of the keys that were named, and how many were. */
  readonly keys?: readonly string[] | undefined;
  readonly key_count?: number | undefined;
}

export interface BackfillStatus extends Terms {
  readonly backfill: string;
  readonly graph: string;
  readonly from: string;
  readonly to: string;
  readonly state: Exclude<RunState, "expired">;
  /** How many runs it makes. The next four count those that it has begun. */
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
  readonly graph: string;
  readonly partition: string;
  readonly node: string;
  readonly member: number | undefined;
  readonly task_id: string;
  /** More than one for a mapped node's members that nobody has begun. */
  readonly count: number;
  readonly attempts: number;
  readonly state: "pending" | "scheduled" | "running";
  readonly worker?: string;
  readonly since?: string;
  readonly until?: string | undefined;
}

export interface PoolStatus extends Record<QueuedTask["state"], number> {
  readonly pool: string;
  /** Of the living processes that take its tasks. */
  readonly slots: number;
  readonly limit: number | undefined;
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

/** Worst first. */
export const checkStates = ["failed", "cancelled", "pending", "marked", "skipped", "passed"] as const;

export interface CheckStatus {
  readonly check: string;
  readonly severity: "error" | "warn";
  /** The one exit status that is a warning. Any other failure is an error. */
  readonly warn_on?: number | undefined;
  readonly state: (typeof checkStates)[number];
  readonly error?: string | undefined;
  /** With keys, unless it passed: a run that has this state, and for how many keys it has it. */
  readonly partition?: string | undefined;
  readonly keys?: number | undefined;
}

export interface AssetStatus {
  readonly asset: string;
  readonly graph: string;
  readonly node: string;
  readonly description: string | undefined;
  readonly owner?: string | undefined;
  readonly tags?: readonly string[] | undefined;
  /** The latest partition with data, and when that was made. Of the keys of one time, the one that was made last. */
  readonly partition: string | undefined;
  readonly made_at: string | undefined;
  /** The latest partition that has a record, if that failed. */
  readonly failed_partition: string | undefined;
  /** The same, if that skipped. */
  readonly skipped_partition?: string | undefined;
  readonly fresh_within: string | undefined;
  readonly freshness: "fresh" | "late" | undefined;
  /** It is, or was, late after this. */
  readonly fresh_until?: string | undefined;
  /** The key that is, or will be, late first. */
  readonly worst_key?: string | undefined;
  /** For the time of `partition`. */
  readonly checks: readonly CheckStatus[];
  /** The assets next to it, in any graph. */
  readonly upstream: readonly string[];
  readonly downstream: readonly string[];
}

/** Worst first. */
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

/** A node that failed, or a check that was cancelled. */
export interface Blocker {
  readonly graph: string;
  readonly partition: string;
  readonly node: string;
}

/** It is `failed` or `cancelled` while it is so in any recent run, and `partition` then names the latest of the worst. */
export interface CheckHealth extends CheckStatus {
  /** For the newest time that has data. */
  readonly newest_state: CheckStatus["state"];
  readonly failed_partitions?: number | undefined;
  /** The assets that its failures and cancels keep from being made, in any graph. */
  readonly holds_up?: readonly string[] | undefined;
}

/** With what its graph's recent runs say. */
export interface AssetHealth extends AssetStatus {
  readonly state: AssetState;
  /** The latest that failed, where `failed_partition` names none. */
  readonly earlier_failed_partition: string | undefined;
  readonly failed_partitions: number | undefined;
  /** Of the latest time. */
  readonly cancelled_partition: string | undefined;
  readonly blocked_by: Blocker | undefined;
  /** Why `stale_partition` is stale, which is the latest that is. */
  readonly stale: string | undefined;
  readonly stale_partition: string | undefined;
  readonly stale_partitions: number | undefined;
  readonly checks: readonly CheckHealth[];
  /** How many of the graph's latest runs were looked at, if it has more. */
  readonly runs_examined: number | undefined;
  readonly runs_examined_for_staleness: number | undefined;
}
