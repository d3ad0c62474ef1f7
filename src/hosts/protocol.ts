// What a worker and a host say to each other, in the launcher's frames. A message is a batch: all of one turn's.

import type { FunctionTexts } from "../authoring/draft.js";
import type { Capture } from "../definition/script-code.js";
import type { Pairs } from "../model/params.js";
import type { Bounds } from "../model/partition.js";
import type { Attempt, Ending } from "../model/task.js";
import type { Vars } from "../model/vars.js";
import type { StoreAddress } from "../store/location.js";

/** The host reads the first as any socket, and writes the second with calls that block, so that a crash loses nothing. */
export const ordersDescriptor = 3;
export const reportsDescriptor = 4;

/** JSON text, or the number of a large value that the host has been given. */
export type Input = string | number;

export interface Call {
  readonly graph: string;
  readonly node: string;
  readonly partition: string;
  readonly bounds?: Bounds | undefined;
  readonly vars?: Vars | undefined;
  readonly parts?: Attempt["parts"] | undefined;
  readonly attempt: number;
  readonly taskId: string;
  readonly idempotencyKey: string;
  readonly inputs: readonly (readonly [node: string, value: Input])[];
  readonly item?: Input | undefined;
  /** An operator's output. It is to be put through the node's schema, and no function is called. */
  readonly output?: string | undefined;
}

export interface Load {
  /** The bundle, installed. */
  readonly path: string;
  /** The script, which may be gone. */
  readonly file: string;
  readonly ownModules: readonly string[];
  readonly store: StoreAddress | undefined;
  /** Say which graphs it has. */
  readonly inspects: boolean;
}

export type Order =
  | ({ readonly type: "load" } & Load)
  | { readonly type: "start"; readonly task: number; readonly call: Call }
  | { readonly type: "abort"; readonly task: number; readonly timeout?: string | undefined }
  /** Its function ignores its signal. It is to lose its state and locks, though it cannot be stopped. */
  | { readonly type: "abandon"; readonly task: number }
  /** A large value comes as a data frame under its number. */
  | { readonly type: "forget"; readonly value: number }
  | { readonly type: "capture"; readonly graph: number; readonly asked: Parameters<Capture>[1] }
  | { readonly type: "locate"; readonly graph: number; readonly calls: readonly BuilderCall[] };

/** `null` is the call of `graph` itself. */
export type BuilderCall = readonly ["nodes" | "sources" | "alerts", number] | null;

export type Ended = Extract<Report, { type: "ended" }>;

export interface LoadFailure {
  readonly message: string;
  readonly stack: string;
  readonly hint?: string | undefined;
  /** Loading again would fail again. */
  readonly isFinal?: boolean | undefined;
}

/** A task's log comes as data frames under its number, and what is no task's under 0. */
export type Report =
  | { readonly type: "loaded"; readonly documents: readonly string[]; readonly functions: readonly FunctionTexts[] }
  | { readonly type: "failed"; readonly failure: LoadFailure }
  | { readonly type: "captured"; readonly values: readonly (string | null)[] }
  | { readonly type: "located"; readonly stacks: readonly string[] }
  /** Its variables hold what it read from these files, when they had these stamps. */
  | { readonly type: "holds"; readonly files: readonly (readonly [path: string, stamp: string])[] }
  /** The script has set these in its environment. */
  | { readonly type: "variables"; readonly pairs: Pairs<string> }
  /** It has read another batch, and is about to act on it. */
  | { readonly type: "heard" }
  /** `busyMs` is there if its signal was aborted: for how long the process had been computing by then, for any task. */
  | { readonly type: "ended"; readonly task: number; readonly ending: Ending; readonly busyMs: number | undefined }
  /** The task has failed, though its function may not have returned. */
  | { readonly type: "broke"; readonly task: number; readonly ending: Ending }
  /** It is about to exit. `task` is the one that caused that, if one did. */
  | { readonly type: "exiting"; readonly task: number | undefined; readonly why: string };
