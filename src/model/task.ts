// What passes between the scheduler, a worker and an operator.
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
  /** It then has no output. */
  readonly skipped?: true | undefined;
}

export interface RunRef extends RunName {
  readonly id: string;
  readonly bounds?: Bounds | undefined;
  readonly vars?: Vars | undefined;
}

/** An invitation to write a task's claim. It is only a hint: a repeated or stale one fails at that write. */
export interface Offer extends TaskName {
  readonly run: RunRef;
  readonly places: Places;
  /** The revision of the claim that this offer may replace; 0 for none. */
  readonly revision: number;
  /** The claim that a worker is to write, with the number of the attempt that it will make. */
  readonly progress: Progress;
  /** A sensor's next look goes on with the attempt that began before. */
  readonly resumes: boolean;
  readonly upstreams: readonly Upstream[];
  readonly item?: Json | undefined;
}

export interface TaskLog {
  write(bytes: Uint8Array | string): void;
  /** Only while the store is far behind: resolves once it has caught up. A writer that can wait does. */
  backlog(): Promise<void> | undefined;
  /** The last few hundred bytes, with secrets masked. */
  tail(): string;
  /** As `tail`, but enough to hold a long stack trace. */
  recent(): string;
}

export interface Script {
  /** The hash of its bundle. */
  readonly bundle: string;
  readonly places: Places;

  read(): Promise<Uint8Array>;
}

/** What a task's direct upstreams gave. */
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
  /** As on its node. */
  readonly parts: Node["parts"];
  /** For a node of a script that has a function or a schema. */
  readonly script: Script | undefined;
  /** No retry is left, so no other attempt of this task can follow a failure. */
  readonly isLast: boolean;
  readonly log: TaskLog;
  /** Aborts when the attempt is to stop, with the reason `cancelled` if it is not to run again. Its ending is then ignored. */
  readonly signal: StopSignal;
  /** For text that is cut short before it goes into an error: a cut secret could not be found later. */
  mask(text: string): string;
  /** For variables that the task's own code has set, whose secrets then count too. */
  addVariables(pairs: Pairs<string>): void;
  /** The text that a key of State holds. @throws TaskError for a key that cannot be, or may not be read. */
  readState(place: StateKey): Promise<string | undefined>;
  /** For a task of `freshet dbt`. */
  readonly dbt?: DbtLink | undefined;
}

export type Ending =
  | {
      readonly kind: "succeeded";
      readonly output: Json;
      /** Why there was nothing to do. */
      readonly skips?: string | undefined;
      /** The variables that a function has read. */
      readonly usedVars?: readonly string[] | undefined;
      readonly trace?: Trace | undefined;
    }
  /** `retry_on = "any"` also retries a permanent failure. Nothing retries a final one. */
  | {
      readonly kind: "failed";
      readonly error: string;
      readonly cause: "transient" | "permanent" | "final";
      /** How long a server asked to be left alone. A retry waits at least this long. */
      readonly retryAfterMs?: number | undefined;
      readonly trace?: Trace | undefined;
    }
  | { readonly kind: "not_yet"; readonly againMs: number; readonly reason: string; readonly wake?: StateKey }
  /** Cut off through no fault of the task. It is made again, using no retry. */
  | { readonly kind: "lost" };

export const withTrace = (ending: Ending, trace: Trace | undefined): Ending =>
  trace && (ending.kind === "succeeded" || ending.kind === "failed")
    ? { ...ending, trace: joinTraces(trace, ending.trace) }
    : ending;

/** Resolves only when all that the attempt started has stopped. */
export type Execute = (attempt: Attempt) => Promise<Ending>;
