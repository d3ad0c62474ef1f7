import type { State } from "../../state/types.js";

/** The period that one run of a graph processes. With `none`, the graph is not partitioned by time. */
export type PartitionKind = "none" | "minutely" | "hourly" | "daily" | "weekly" | "monthly";

/** The partition of a run of a graph that is not partitioned by time. */
export interface KeyPartition {
  /** The partition's name. It is `none`, unless the run was started with another name. */
  readonly key: string;
}

/** The period that a run processes. */
export interface TimePartition {
  /** The partition's name, such as `20260915` or `20260915T02`. It is always safe to use in a file name. */
  readonly key: string;
  /** The first instant of the partition. */
  readonly start: Date;
  /** The first instant after the partition. */
  readonly end: Date;
  /** The date of `start` in the graph's time zone, such as `2026-09-15`. */
  readonly date: string;
}

type Partitions = Record<"none", KeyPartition> & Record<Exclude<PartitionKind, "none">, TimePartition>;

type Write = (...values: unknown[]) => void;

/** Writes a line to the task's log, like `console.log`. `warn` and `error` prefix the line with the level. */
export interface Log extends Write {
  readonly debug: Write;
  readonly info: Write;
  readonly warn: Write;
  readonly error: Write;
}

/** The argument of a node's function. */
export interface Context<
  Kind extends PartitionKind = PartitionKind,
  Inputs = Record<string, unknown>,
  Item = undefined,
  Vars = Record<string, unknown>,
  Keyed = unknown,
> {
  /** The partition that this run processes. In a graph with `keys`, `partition.by` is the run's partition key. */
  readonly partition: Partitions[Kind] & Keyed;
  /** The partitions that this task processes, in order. There is one, unless the node has `batch`. */
  readonly partitions: readonly (Partitions[Kind] & Keyed)[];
  /** The run's variables. The node becomes stale when a variable that its function read has a new value. */
  readonly vars: Readonly<Vars>;
  /** Ends the task as skipped, which also skips the nodes that consume it. Write `return skip(reason)`. */
  skip(reason?: string): never;
  /** The outputs of the node's direct upstreams, by name. They are frozen, so copy one before you sort or change it. */
  readonly inputs: Inputs;
  /** The item that this call processes, in a node with `each`. It is frozen. */
  readonly item: Item;
  /** The branch that the task runs on, or undefined in production. A result that depends on it is not promoted. */
  readonly branch: string | undefined;
  /** The number of this attempt, starting at 1. */
  readonly attempt: number;
  /** A readable name for the task, such as `sales-20260915-orders-r0`. All items of a node with `each` share it. */
  readonly taskId: string;
  /** An id for deduplicating side effects. Retries keep it, while each rerun and each item of `each` gets its own. */
  readonly idempotencyKey: string;
  /** Aborts when the `timeout` passes, or when the run is cancelled or interrupted. Pass it to slow calls. */
  readonly signal: AbortSignal;
  /**
   * Waits for a turn under a pool's `rate`. Write `await throttle("api")` just before each request. The first call uses
   * the turn with which the task started. It rejects when `signal` aborts.
   */
  readonly throttle: (pool: string) => Promise<void>;
  readonly log: Log;
  /** A key-value store that all runs of this graph share, for cursors, locks and flags. Its keys can have an expiry. */
  // biome-ignore lint/suspicious/noExplicitAny: one state holds keys of many types, and a caller may narrow it.
  readonly state: State<any>;
}

/** The argument of the function of a node with `batch`. */
export interface BatchContext<
  Kind extends PartitionKind = PartitionKind,
  Inputs = Record<string, unknown>,
  Vars = Record<string, unknown>,
  Keyed = unknown,
> extends Omit<Context<Kind, Inputs, undefined, Vars, Keyed>, "partition"> {
  /** The span of all of `partitions`. Its `key` names the first and the last, as in `20260101-20260331`. */
  readonly partition: Omit<TimePartition, "date"> & Keyed;
}
