import type { State } from "../state/types.js";

/** How a graph's time is cut. */
export type PartitionKind = "none" | "minutely" | "hourly" | "daily" | "weekly" | "monthly";

/** The partition of a graph that has none. */
export interface KeyPartition {
  /** `none`, unless another key was given by hand. */
  readonly key: string;
}

/** The slice of time that a run is for. */
export interface TimePartition {
  /** As in `20260915` or `20260915T02`. It can be part of a file's name, whatever the run's key. */
  readonly key: string;
  /** Its first instant. */
  readonly start: Date;
  /** The first instant after it. */
  readonly end: Date;
  /** The day of `start`, as in `2026-09-15`. */
  readonly date: string;
}

type Partitions = Record<"none", KeyPartition> & Record<Exclude<PartitionKind, "none">, TimePartition>;

type Write = (...values: unknown[]) => void;

/** Writes a line to the task's log, as `console.log` would. `warn` and `error` put their name before it. */
export interface Log extends Write {
  readonly debug: Write;
  readonly info: Write;
  readonly warn: Write;
  readonly error: Write;
}

/** What a function gets. */
export interface Context<
  Kind extends PartitionKind = PartitionKind,
  Inputs = Record<string, unknown>,
  Item = undefined,
  Vars = Record<string, unknown>,
  Keyed = unknown,
> {
  /** In a graph with keys it has `by`, the run's key. */
  readonly partition: Partitions[Kind] & Keyed;
  /** The run's variables. Those that a function reads are part of its fingerprint. */
  readonly vars: Readonly<Vars>;
  /** Ends the task as having nothing to do. What is made from it is skipped too. Write `return skip(reason)`. */
  skip(reason?: string): never;
  /** The outputs of its direct upstreams, by name. They are frozen: copy one before you sort or change it. */
  readonly inputs: Inputs;
  /** With `each`: the item that this member is for. It is frozen too. */
  readonly item: Item;
  /** From 1. */
  readonly attempt: number;
  /** For people, as in `sales-20260915-orders-r0`. The members of a node share it. */
  readonly taskId: string;
  /** The same for every attempt of this task or member, and new for each rerun. */
  readonly idempotencyKey: string;
  /** Aborts at the `timeout`, or when the run is cancelled or interrupted. Pass it to whatever may take long. */
  readonly signal: AbortSignal;
  readonly log: Log;
  /** This graph's own State, across its runs: for cursors, locks and once-only acts. Its keys may expire. */
  // biome-ignore lint/suspicious/noExplicitAny: one state holds keys of many types, and a caller may narrow it.
  readonly state: State<any>;
}
