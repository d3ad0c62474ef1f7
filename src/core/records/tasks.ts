// Records about a task: its state and its outcome.
import type { Json } from "../../util/json/text.js";
import type { Fingerprint } from "./fingerprints.js";
import type { AcceptanceRecord, ResultId } from "./results.js";

export type Status = "succeeded" | "failed" | "cancelled";

export interface BlobRef {
  readonly name: string;
  readonly bytes: number;
}

/** Identifies the result that holds an output, and the store key at which it was read. */
export interface OutputLocation {
  readonly id: ResultId;
  readonly key: string;
  readonly bytes: number;
  readonly hasTables?: true;
}

export interface StoredOutput {
  /** Replaces `output` in a record that is trimmed in memory. It is not stored. */
  readonly output_in?: OutputLocation;
  readonly output?: Json;
  readonly output_blob?: BlobRef & { readonly has_tables?: true };
}

/** The partitions whose tasks shared an attempt. */
export interface BatchSpan {
  readonly first: string;
  readonly last: string;
  readonly size: number;
  /** The id under which the attempt ran, once it has ended. */
  readonly task_id?: string;
}

export interface Outcome extends StoredOutput {
  readonly status: Status;
  readonly terminated_at_ms: number;
  readonly error?: string;
  /** Set if `mark` gave this outcome and nothing ran. */
  readonly marked?: true;
  /** Set if the task had nothing to do. Its dependents are skipped too. */
  readonly skipped?: true;
  readonly skip_reason?: string;
  /** Set if this repeats the outcome of an earlier task with the same fingerprint. */
  readonly reused?: true;
  /** Set if the task was cancelled before it started, and this repeats the result of the task with that count. */
  readonly restored?: { readonly rerun: number; readonly epoch: number; readonly run_id: string };
  readonly accepted?: readonly AcceptanceRecord[];
  readonly batch?: BatchSpan;
  readonly fingerprint?: Fingerprint;
  /** The version that dependents fingerprint. A task state has it only if it differs from `plainVersion`. */
  readonly version?: string;
}

export interface Mapping {
  readonly members: number;
  /** The rerun count from which members that succeeded with the same inputs are kept. */
  readonly keep_from: number;
}

/** The fields that a task state keeps through all its phases. */
export interface TaskProgress {
  readonly rerun: number;
  readonly definition: string;
  readonly epoch: number;
  readonly cancels: number;
  /** The number of the latest attempt; 0 before the first. */
  readonly attempt: number;
  /** Attempts that used up a retry. */
  readonly failures: number;
  /** Attempts in a row whose worker died. */
  readonly losses: number;
  readonly first_started_at_ms?: number;
  /** The start of the latest attempt. */
  readonly started_at_ms?: number;
  /** The start and end of the latest attempts that used up a retry. A member has none. */
  readonly retried?: readonly (readonly [fromMs: number, toMs: number])[];
  /** The blob that fixes the inputs of a handler, a mapped node or a member. */
  readonly inputs?: string;
  readonly mapping?: Mapping;
  /** Set before the first attempt, if a task at a lower count began and was overtaken before it had an outcome. */
  readonly interrupted?: true;
}

export interface StateKey {
  readonly bucket: string;
  readonly key: string;
}

export type TaskPhase =
  /** Submitted and free to claim: a new handler, or an attempt that its worker released. */
  | { readonly state: "queued" }
  | { readonly state: "running"; readonly worker: string; readonly batch?: BatchSpan }
  | {
      readonly state: "waiting";
      readonly for: "retry" | "sensor" | "source";
      readonly until_ms: number;
      readonly reason: string;
      /** A State key that ends the wait early when it gets a value. */
      readonly wake?: StateKey;
    }
  /** A mapped node whose members are under way. */
  | { readonly state: "mapping" }
  | ({ readonly state: "ended" } & Outcome)
  /** A handler that must not run in this epoch. Writing this keeps a scheduler that is behind from submitting it. */
  | { readonly state: "idle" };

/** The state of a node or member, in one record for all attempts and reruns. It changes only by compare-and-set. */
export type TaskState = TaskProgress & TaskPhase;

export type EndedTaskState = Extract<TaskState, { state: "ended" }>;
