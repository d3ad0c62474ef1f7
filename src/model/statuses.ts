// What `status` gives. These shapes are its JSON and the client's types, so a field is never renamed.

export const runStates = ["active", "complete", "failed", "cancelled"] as const;
export type RunState = (typeof runStates)[number];

/** `ready` also covers queued and running. `omitted` is outside a partial run. */
export type NodeState = "succeeded" | "failed" | "cancelled" | "ready" | "waiting" | "blocked" | "skipped" | "omitted";

export interface GraphStatus extends Record<RunState, number> {
  readonly graph: string;
  /** The published definition. */
  readonly definition: string | undefined;
  latest: { readonly partition: string; readonly state: RunState } | undefined;
}

export interface RunSummary {
  readonly graph: string;
  readonly partition: string;
  readonly state: RunState;
  readonly partial: boolean;
  readonly requested_at: string;
  readonly settled_at: string | undefined;
  readonly definition: string;
}

type Instance = "pending" | "scheduled" | "running" | "cancelling";

export interface NodeStatus {
  readonly node: string;
  readonly asset: string | undefined;
  readonly pool: string;
  readonly state: NodeState;
  readonly instance?: Instance | undefined;
  readonly members?: { readonly ended: number; readonly total: number } | undefined;
  readonly task_id?: string | undefined;
  readonly attempts?: number | undefined;
  readonly terminated_at?: string | undefined;
  /** Of the last attempt, or of the running one so far. */
  readonly duration_ms?: number | undefined;
  readonly error?: string | undefined;
  readonly waits_for?: string | undefined;
}

export interface RunStatus extends RunSummary {
  /** On an active run: whether a process is making it. */
  readonly served: boolean | undefined;
  readonly nodes: readonly NodeStatus[];
}
