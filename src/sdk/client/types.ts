import type { GraphStatus, MissingRun, RunStatus, RunSummary } from "../../core/statuses.js";
import type { NatsOptions } from "../../storage/nats-options.js";

export type { GraphStatus, MissingRun, NodeStatus, RunStatus, RunSummary } from "../../core/statuses.js";

/** The options of `open`. */
export interface OpenOptions {
  /** The store: a folder, which is created if missing, `nats://host:4222` or `s3://bucket/prefix`. The default is the CLI's. */
  readonly store?: string | undefined;
  /** Credentials and other connection settings for a NATS store. */
  readonly nats?: NatsOptions | undefined;
}

/** The options of `run`, which match the flags of `freshet run`. */
export interface RunOptions {
  /** The partition to run, as `TIME=KEY` if the graph has keys. The default is the latest partition that has ended. */
  readonly partition?: string | undefined;
  /** Values for the variables. An existing run takes them only with `stale`, `retryFailed`, `rerun` or `all`. */
  readonly vars?: Readonly<Record<string, unknown>> | undefined;
  /** The name of the graph to run, if the file exports several. */
  readonly graph?: string | undefined;
  /** The number of tasks that run at once in each pool. The default is the limit that a graph declares, or 4. */
  readonly concurrency?: number | undefined;
  /** The number of tasks that run at once in particular pools, by pool name. */
  readonly pools?: Readonly<Record<string, number>> | undefined;
  /** Runs only these nodes and their upstreams. */
  readonly only?: readonly string[] | undefined;
  /** Updates the run to the file's current definition, and runs the stale, failed, cancelled and missing nodes. */
  readonly stale?: boolean | undefined;
  /** Updates the run to the file's current definition, and reruns the nodes that failed or were cancelled. */
  readonly retryFailed?: boolean | undefined;
  /** Updates the run to the file's current definition, and reruns these nodes and everything downstream of them. */
  readonly rerun?: readonly string[] | undefined;
  /** Updates the run to the file's current definition, and reruns every node. */
  readonly all?: boolean | undefined;
  /** Takes over assets that another graph owns. */
  readonly takeAssets?: boolean | undefined;
  /** Runs the file even if a daemon serves the graph and the published code is different. */
  readonly force?: boolean | undefined;
  /** Stops the tasks as Ctrl-C does, and rejects with the signal's reason. The next `run` resumes the run. */
  readonly signal?: AbortSignal | undefined;
}

/**
 * A connection to a store. A method rejects where the matching command prints an error. A run that fails is not such an
 * error: check its status.
 */
export interface Client {
  /** Runs or resumes the graph in a TOML, TypeScript or JavaScript file. Returns the run's final status. */
  run(file: string, options?: RunOptions): Promise<RunStatus>;
  /** Starts runs of a published graph, for a daemon to execute. Returns the partitions that had no run yet. */
  start(
    graph: string,
    partitions?: string | readonly string[],
    options?: Pick<RunOptions, "stale" | "vars">,
  ): Promise<string[]>;
  /** Requests a rerun of a node from the process that serves the run. Returns the new task's id. */
  rerun(
    graph: string,
    partition: string,
    node: string,
    options?: Pick<RunOptions, "vars"> & { readonly latest?: boolean | undefined },
  ): Promise<string>;
  /** Cancels an active run, and stops its tasks. */
  cancel(graph: string, partition: string): Promise<void>;
  /** Returns the status of every graph. */
  status(): Promise<GraphStatus[]>;
  /** Returns a graph's last 20 partitions: their runs, and the ticks that its schedule missed. */
  status(graph: string): Promise<(RunSummary | MissingRun)[]>;
  /** Returns the status of one run and its nodes. */
  status(graph: string, partition: string): Promise<RunStatus>;
  /**
   * Returns a node's whole output, or that of an earlier rerun. If the node's latest task failed or was cancelled, it
   * returns the last good output. An integer outside the safe range is a `bigint`, and a table is a `Table`.
   */
  output<T = unknown>(
    graph: string,
    partition: string,
    node: string,
    options?: { readonly rerun?: number | undefined },
  ): Promise<T>;
  /** Closes the store, so that the process can exit. This client's runs are stopped, and can be resumed later. */
  close(): Promise<void>;
}
