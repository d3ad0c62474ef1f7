// The types that pass between the scheduler, a worker and an operator.

import type { StopSignal } from "../../util/async/stop-controller.js";
import type { Json } from "../../util/json/text.js";
import type { BatchPartition } from "../batches/range.js";
import type { DbtLink } from "../dbt/link.js";
import type { Graph, Node, PythonFunctionCode } from "../graph/graph.js";
import type { Params } from "../graph/operators.js";
import type { Pairs } from "../graph/table.js";
import type { Vars } from "../graph/vars.js";
import type { Bounds, Partitioning } from "../partitions/partition.js";
import type { Directories, RunName, StateKey, Status, StoredOutput, TaskProgress } from "../records/records.js";
import type { TaskName } from "../records/store-keys.js";
import { joinTraces, type Trace } from "../staleness/trace.js";
import type { StagedTable } from "../tables/description.js";
import type { FoundText, SplitPlan } from "../tables/ports.js";

/** A source, or a direct upstream that had a record when the task was submitted. */
export interface Upstream extends StoredOutput {
  /** The id of the node or source. `loadInputs` replaces it with the name, which is what a task sees. */
  readonly node: string;
  readonly status: Status;
  readonly error?: string;
  readonly version: string;
  /** A skipped upstream has no output. */
  readonly skipped?: true;
  /** For a source of a batch: that every task reads the same, or how to label the partitions by which `output` is kept. */
  readonly inBatch?: "shared" | { readonly partitioning: Partitioning; readonly hasKeys: boolean };
  /** Set if the output only shows a query the columns of an optional source that has not come. */
  readonly isSample?: true;
}

export interface RunRef extends RunName {
  readonly id: string;
  /** The graph's id, for a task that may outlast the graph's name. */
  readonly graphId?: string;
  readonly bounds?: Bounds;
  readonly vars?: Vars;
  readonly item?: Json;
  /** Set if this stands for the runs of a batch, whose partitions `partition` and `bounds` then span. */
  readonly partitions?: readonly BatchPartition[];
}

/** A ready task in a queue. It is only a hint: a repeated or stale offer fails when the worker claims the task. */
export interface Offer extends TaskName {
  readonly run: RunRef;
  readonly dirs: Directories;
  /** The revision of the task state that this offer may replace; 0 for none. */
  readonly revision: number;
  /** The task state for the worker to write, with the number of the new attempt. */
  readonly progress: TaskProgress;
  /** True for a sensor's next poll, which continues the earlier attempt. */
  readonly resumes: boolean;
  readonly upstreams: readonly Upstream[];
  readonly item?: Json;
  /** Set for a batch: the offers of its later partitions. */
  readonly rest?: readonly Offer[];
}

export interface TaskLog {
  write(bytes: Uint8Array | string): void;
  /** Returns a promise while the store is far behind. A writer that can wait should await it. */
  backlog(): Promise<void> | undefined;
  /** Returns the last few hundred bytes, with secrets masked. */
  tail(): string;
  /** Returns a longer tail, enough for a long stack trace. */
  recent(): string;
}

/** The code of a TypeScript graph. */
export interface Script {
  readonly bundle: string;
  /** The graph's name in the bundle, which a rename does not change. */
  readonly graph: string;
  readonly dirs: Directories;

  read(): Promise<Uint8Array>;
}

/** The Python code of a node. */
export interface PythonTask extends Script {
  /** The graph's option `python`. */
  readonly interpreter: string | undefined;
  readonly code: PythonFunctionCode;
}

export interface TaskInputs {
  readonly upstreams: readonly Upstream[];
  /** An object from upstream name to output. */
  readonly json: Json;
}

/**
 * A task's turns under the rates of pools. `where` stands for the process or client that makes the request. One that is
 * new or unknown is given more time for it.
 */
export interface Throttle {
  /** True if the task took turns in order to start. Its operator must then call `started`. */
  readonly hasStartTurns: boolean;
  /**
   * Call it before a wait for something that another task holds, since that one may need this task's turns in order to
   * end. The function that it returns must be awaited after the wait.
   */
  pause?(): (signal: StopSignal) => Promise<void>;
  /** Waits for new turns, for a task whose code had begun and is about to run again. */
  restart?(signal: StopSignal): Promise<void>;
  /** Says that the task's own code has begun. */
  started(where?: object): void;
  /** Waits for a turn, for the function's call of `throttle` with this number. Resolves to an error, if there is one. */
  take(call: number, pool: string, log: TaskLog): Promise<string | undefined>;
  /** Says that the function has had the turn of a call, or no longer waits for it. */
  used(call: number, where?: object): void;
}

/** One try of a task, as an operator sees it. */
export interface Attempt<P extends Params = Params> extends RunName {
  readonly graphId: string;
  readonly node: string;
  readonly branch?: string;
  readonly taskId: string;
  readonly idempotencyKey: string;
  readonly number: number;
  readonly firstStartedAtMs: number;
  readonly params: P;
  readonly cwd: string;
  readonly inputs: TaskInputs;
  readonly item: Json | undefined;
  /** The value of `partition.item`, in a graph with partition keys. */
  readonly partitionItem?: Json;
  readonly bounds: Bounds | undefined;
  readonly partitions?: RunRef["partitions"];
  readonly vars: Vars | undefined;
  readonly parts: Node["parts"];
  /** The assets that the node consumes whose nodes have other names, each with that name. */
  readonly aliases: Pairs<string>;
  /** The assets of a node that has several. */
  readonly assets: readonly string[] | undefined;
  readonly isCheck: boolean;
  readonly timezone: string;
  /** How the paths of the attempt's tables start, if the store has a place for them. See `tablePath`. */
  readonly tableStart: string | undefined;
  /** Set for the query of a batch, which writes each partition's file itself, without one for the whole range. */
  readonly split?: { readonly plan: SplitPlan; refusal(found: FoundText): Error };
  /** Set if the node has a function or a schema in TypeScript, and `python` if it has one in Python. */
  readonly script: Script | undefined;
  readonly python: PythonTask | undefined;
  /** True if no retry is left. */
  readonly isLast: boolean;
  readonly log: TaskLog;
  /** Aborts when the attempt must stop, with the reason `cancelled` if it will not run again. Its result is ignored. */
  readonly signal: StopSignal;
  /** Masks secrets. Call it before cutting text short for an error, since a cut secret cannot be found later. */
  mask(text: string): string;
  /** Adds variables that the task's own code has set, so that their secrets are masked too. */
  addVariables(pairs: Pairs<string>): void;
  /** Returns the text at a State key. @throws TaskError for a key that is invalid or may not be read. */
  readState(stateKey: StateKey): Promise<string | undefined>;
  readonly throttle: Throttle;
  /** The link to the worker, for a task of `freshet dbt`. */
  readonly dbt?: DbtLink;
}

export type AttemptResult =
  | {
      readonly kind: "succeeded";
      readonly output: Json;
      /** Why there was nothing to do, if the task skipped. */
      readonly skips?: string;
      readonly usedVars?: readonly string[];
      /** The files that the task wrote for the tables in its output. */
      readonly tables?: readonly StagedTable[];
      readonly trace?: Trace;
    }
  /**
   * A failure. `retry_on = "any"` also retries a permanent one, and nothing retries a final one. `later` is a server's
   * wish, which is met without using a retry.
   */
  | {
      readonly kind: "failed";
      readonly error: string;
      readonly cause: "transient" | "permanent" | "final" | "later";
      /** The wait that a server asked for. A retry waits at least this long. */
      readonly retryAfterMs?: number;
      readonly usedVars?: readonly string[];
      readonly trace?: Trace;
    }
  | { readonly kind: "not_yet"; readonly againMs: number; readonly reason: string; readonly wake?: StateKey }
  /** The attempt was cut off from outside. It runs again without using a retry. */
  | { readonly kind: "lost" };

export const withTrace = (result: AttemptResult, trace: Trace | undefined): AttemptResult =>
  trace && (result.kind === "succeeded" || result.kind === "failed")
    ? { ...result, trace: joinTraces(trace, result.trace) }
    : result;

/** Runs one attempt. It resolves only when everything that the attempt started has stopped. */
export type Execute = (attempt: Attempt) => Promise<AttemptResult>;

export interface BranchTask {
  readonly graph: Graph;
  readonly node: Node;
  readonly run: RunRef;
  readonly dirs: Directories;
}

/** Keeps a branch's tasks out of production's working folders. */
export interface BranchTasks {
  /** Returns a task's directories, with the branch's folder. */
  place(task: BranchTask): Promise<Directories>;
  /** Returns the function that runs a task which `place` has placed. */
  around(task: BranchTask, execute: Execute): Execute;
}
