import type { GraphStatus, MissingRun, RunStatus, RunSummary } from "../model/statuses.js";
import type { NatsOptions } from "../store/nats-options.js";

export type { GraphStatus, MissingRun, NodeStatus, RunStatus, RunSummary } from "../model/statuses.js";

/** What `open` takes. */
export interface OpenOptions {
  /** A folder, which is made if it is missing, or `nats://host:4222`. The default is that of the commands. */
  readonly store?: string | undefined;
  /** Credentials and the like, for a NATS store. */
  readonly nats?: NatsOptions | undefined;
}

/** The flags of `freshet run`. */
export interface RunOptions {
  /** The default is the latest that has ended. For a graph with keys, `TIME=KEY`. */
  readonly partition?: string | undefined;
  /** Values for the graph's variables. A run that exists takes them only with one of the options that move it. */
  readonly vars?: Readonly<Record<string, unknown>> | undefined;
  /** For a file that has several. */
  readonly graph?: string | undefined;
  /** Tasks at a time in each pool: 4 by default. */
  readonly concurrency?: number | undefined;
  /** Tasks at a time in the pools that it names. */
  readonly pools?: Readonly<Record<string, number>> | undefined;
  /** Make these nodes and what they need. */
  readonly only?: readonly string[] | undefined;
  /** Move the run to the file, and make what is stale, failed, cancelled or missing. */
  readonly stale?: boolean | undefined;
  /** Move the run to the file, and make what failed or was cancelled again. */
  readonly retryFailed?: boolean | undefined;
  /** Move the run to the file, and make these nodes and their dependents again. */
  readonly rerun?: readonly string[] | undefined;
  /** Move the run to the file, and make every node again. */
  readonly all?: boolean | undefined;
  /** Move assets from the graph that owns them. */
  readonly takeAssets?: boolean | undefined;
  /** Run other code than is published, though a daemon serves the graph. */
  readonly force?: boolean | undefined;
  /** Stops the tasks, as Ctrl-C does, and rejects with its reason. The next `run` resumes. */
  readonly signal?: AbortSignal | undefined;
}

/** The commands' verbs. Each rejects where its command would print an error; a run that fails is not one. */
export interface Client {
  /** Runs or resumes the graph of a file, TOML or a script, and gives its status once it has settled. */
  run(file: string, options?: RunOptions): Promise<RunStatus>;
  /** Starts runs of a published graph, for another process to make. It gives the partitions that had none. */
  start(
    graph: string,
    partitions?: string | readonly string[],
    options?: Pick<RunOptions, "stale" | "vars">,
  ): Promise<string[]>;
  /** Has a node made again, by whichever process serves the run. It gives the new task's id. */
  rerun(
    graph: string,
    partition: string,
    node: string,
    options?: Pick<RunOptions, "vars"> & { readonly latest?: boolean | undefined },
  ): Promise<string>;
  /** Cancels an active run, and stops its tasks. */
  cancel(graph: string, partition: string): Promise<void>;
  /** Every graph. */
  status(): Promise<GraphStatus[]>;
  /** A graph's last 20 partitions: its runs, and what its schedule missed. */
  status(graph: string): Promise<(RunSummary | MissingRun)[]>;
  /** One run, with its nodes. */
  status(graph: string, partition: string): Promise<RunStatus>;
  /** A node's whole output, or that of an earlier rerun. An integer past the safe ones is a `bigint`. */
  output<T = unknown>(
    graph: string,
    partition: string,
    node: string,
    options?: { readonly rerun?: number | undefined },
  ): Promise<T>;
  /** Stops the runs that this client is making, which can be resumed, and lets the process exit. */
  close(): Promise<void>;
}
