// The types that pass between the scheduler, a worker and an operator.
import type { DbtLink } from "./dbt-link.js";
import type { Node } from "./graph.js";
import type { Json } from "./json.js";
import type { TaskName } from "./keys.js";
import type { Pairs, Params } from "./params.js";
import type { Bounds } from "./partition.js";
import type { Places, Progress, RunName, StateKey, Status, StoredOutput } from "./records.js";
import type { StopSignal } from "./stop.js";
import { joinTraces, type Trace } from "./trace.js";
import type { Vars } from "./vars.js";

/** A source, or a direct upstream that had a record when the task was submitted. */
export interface Upstream extends StoredOutput {
  readonly node: string;
  readonly status: Status;
  readonly error?: string | undefined;
  readonly version: string;
  /** A skipped upstream has no output. */
  readonly skipped?: true | undefined;
}

export interface RunRef extends RunName {
  readonly id: string;
  readonly bounds?: Bounds | undefined;
  readonly vars?: Vars | undefined;
}

/** A ready task in a queue. It is only a hint: a repeated or stale offer fails when the worker claims the task. */
export interface Offer extends TaskName {
  readonly run: RunRef;
  readonly places: Places;
  /** The revision of the task state that this offer may replace; 0 for none. */
  readonly revision: number;
  /** The task state for the worker to write, with the number of the new attempt. */
  readonly progress: Progress;
  /** True for a sensor's next poll, which continues the earlier attempt. */
  readonly resumes: boolean;
  readonly upstreams: readonly Upstream[];
  readonly item?: Json | undefined;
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

export interface Script {
  /** The hash of its bundle. */
  readonly bundle: string;
  readonly places: Places;

  read(): Promise<Uint8Array>;
}

/** The results of a task's direct upstreams. */
export interface TaskInputs {
  readonly upstreams: readonly Upstream[];
  /** An object from upstream name to output. */
  readonly json: Json;
}

/** One try of a task, as an operator sees it. */
export interface Attempt<P extends Params = Params> extends RunName {
  readonly node: string;
  readonly taskId: string;
  readonly idempotencyKey: string;
  readonly number: number;
  readonly firstStartedAtMs: number;
  readonly params: P;
  readonly cwd: string;
  readonly inputs: TaskInputs;
  readonly item: Json | undefined;
  readonly bounds: Bounds | undefined;
  readonly vars: Vars | undefined;
  readonly parts: Node["parts"];
  /** The script, if the node has a function or a schema. */
  readonly script: Script | undefined;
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
  readState(place: StateKey): Promise<string | undefined>;
  /** The link to the worker, for a task of `freshet dbt`. */
  readonly dbt?: DbtLink | undefined;
}

export type Ending =
  | {
      readonly kind: "succeeded";
      readonly output: Json;
      /** Why there was nothing to do, if the task skipped. */
      readonly skips?: string | undefined;
      /** The vars that a function has read. */
      readonly usedVars?: readonly string[] | undefined;
      readonly trace?: Trace | undefined;
    }
  /** `retry_on = "any"` also retries a permanent failure. Nothing retries a final one. */
  | {
      readonly kind: "failed";
      readonly error: string;
      readonly cause: "transient" | "permanent" | "final";
      /** The wait that a server asked for. A retry waits at least this long. */
      readonly retryAfterMs?: number | undefined;
      readonly trace?: Trace | undefined;
    }
  | { readonly kind: "not_yet"; readonly againMs: number; readonly reason: string; readonly wake?: StateKey }
  /** The attempt was cut off from outside. It runs again without using a retry. */
  | { readonly kind: "lost" };

export const withTrace = (ending: Ending, trace: Trace | undefined): Ending =>
  trace && (ending.kind === "succeeded" || ending.kind === "failed")
    ? { ...ending, trace: joinTraces(trace, ending.trace) }
    : ending;

/** Runs one attempt. It resolves only when everything that the attempt started has stopped. */
export type Execute = (attempt: Attempt) => Promise<Ending>;
