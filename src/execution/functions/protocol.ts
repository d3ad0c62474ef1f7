// The messages between a worker and a runner, in the launcher's frames. Each frame is one event-loop turn's batch.

import type { Pairs } from "../../core/graph/table.js";
import type { Vars } from "../../core/graph/vars.js";
import type { Bounds } from "../../core/partitions/partition.js";
import type { Attempt, AttemptResult } from "../../core/runs/task.js";
import type { Capture } from "../../definition/typescript/reach/script-hashes.js";
import type { StoreAddress } from "../../storage/location.js";
import type { FunctionTexts } from "./draft.js";

/** The runner's socket for commands, and its pipe for reports, whose writes block so that a crash loses none. */
export const commandsDescriptor = 3;
export const reportsDescriptor = 4;

/** JSON text, or the number of a large value that the runner already has. */
export type Input = string | number;

export interface FunctionCall {
  /** The graph's name in the bundle, and its id, under which its State is kept. */
  readonly graph: string;
  readonly graphId: string;
  readonly node: string;
  readonly partition: string;
  readonly partitionItem?: string;
  readonly bounds?: Bounds;
  readonly partitions?: Attempt["partitions"];
  readonly vars?: Vars;
  readonly parts?: Attempt["parts"];
  readonly attempt: number;
  readonly taskId: string;
  readonly idempotencyKey: string;
  readonly inputs: readonly (readonly [node: string, value: Input])[];
  readonly item?: Input;
  readonly tableStart: Attempt["tableStart"];
  readonly hasStartTurns?: boolean;
  /** An operator's output to validate with the node's schema. No function is called. */
  readonly output?: string;
}

export interface LoadCommand {
  /** The installed bundle. */
  readonly path: string;
  /** The TypeScript graph's file (the script), which may no longer exist. */
  readonly file: string;
  readonly ownModules: readonly string[];
  readonly store: StoreAddress | undefined;
  /** Asks the runner to report the script's graphs. */
  readonly inspects: boolean;
}

export type RunnerCommand =
  | ({ readonly type: "load" } & LoadCommand)
  | { readonly type: "start"; readonly task: number; readonly call: FunctionCall }
  | { readonly type: "abort"; readonly task: number; readonly timeout?: string }
  /** Takes State and locks away from a function that ignores its signal and cannot be stopped. */
  | { readonly type: "abandon"; readonly task: number }
  /** Answers a call of `throttle`. */
  | { readonly type: "turn"; readonly task: number; readonly call: number; readonly error?: string }
  /** Drops a large value, which arrived as a data frame under its number. */
  | { readonly type: "forget"; readonly value: number }
  | { readonly type: "capture"; readonly graph: number; readonly wanted: Parameters<Capture>[1] }
  | { readonly type: "locate"; readonly graph: number; readonly calls: readonly BuilderCall[] };

/** Identifies a call of the builder. `null` is the call of `graph` itself. */
export type BuilderCall = readonly ["nodes" | "sources" | "alerts", number] | null;

export type EndedReport = Extract<RunnerReport, { type: "ended" }>;

export interface LoadFailure {
  readonly message: string;
  readonly stack: string;
  readonly hint?: string;
  /** Whether loading again would fail again. */
  readonly isFinal?: boolean;
}

/** A message from a runner. A task's log comes as data frames under its number, and other output under 0. */
export type RunnerReport =
  | { readonly type: "loaded"; readonly documents: readonly string[]; readonly functions: readonly FunctionTexts[] }
  | { readonly type: "failed"; readonly failure: LoadFailure }
  /** Answers `capture` with values, or `locate` with stack traces. */
  | { readonly type: "answer"; readonly values: readonly (string | null)[] }
  /** The script's variables have content that was read from these files, when they had these stamps. */
  | { readonly type: "holds"; readonly files: readonly (readonly [path: string, stamp: string])[] }
  /** The script has set these environment variables. */
  | { readonly type: "variables"; readonly pairs: Pairs<string> }
  /** A function waits in `throttle`, or has had the turn of that call. The call 0 is the task's start. */
  | { readonly type: "throttle"; readonly task: number; readonly call: number; readonly pool: string }
  | { readonly type: "used"; readonly task: number; readonly call: number }
  /** The runner has read another batch, and is about to act on it. */
  | { readonly type: "ack" }
  /**
   * The function has returned. If it was aborted, `busyMs` is how long the process had computed by then, for any task.
   */
  | { readonly type: "ended"; readonly task: number; readonly result: AttemptResult; readonly busyMs?: number }
  /** The task has failed, though its function may not have returned. */
  | { readonly type: "broke"; readonly task: number; readonly result: AttemptResult }
  /** The runner is about to exit. `task` is the task that caused this, if any. */
  | { readonly type: "exiting"; readonly task: number | undefined; readonly why: string };
