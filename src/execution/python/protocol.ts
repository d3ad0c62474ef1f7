// The messages between a worker and a Python runner, one in each of the launcher's frames. The runner's side is in
// `python/freshet/_runner/`.

import type { BatchPartition } from "../../core/batches/range.js";
import type { PythonFunctionCode } from "../../core/graph/graph.js";
import type { Pairs } from "../../core/graph/table.js";
import type { Vars } from "../../core/graph/vars.js";
import type { Bounds } from "../../core/partitions/partition.js";
import type { Environment } from "../../core/platform.js";
import type { StagedTable } from "../../core/tables/description.js";
import type { PythonBundle } from "../../definition/python/modules.js";
import type { Parameter, PythonDocument } from "../../definition/python/parameters.js";
import type { CallSite } from "../../definition/script/call-sites.js";
import type { InterpreterFacts } from "../../platform/python/installation.js";

/** A graph is loaded from its `file`, or from stored `modules`. With neither, only `hash` imports anything. */
export interface LoadCommand extends Partial<PythonBundle> {
  readonly file?: string;
  /** `graph.dir`, and the folder from which the graph was published. */
  readonly folder: string;
  readonly origin: string;
  /** A private folder that the runner may create. */
  readonly scratch?: string;
}

/** Names a node's function: by `function` if it has the operator `python`, and otherwise by its place in the graph. */
export interface FunctionName {
  readonly graph: string;
  readonly node: string;
  readonly function?: string;
}

export interface PythonCall extends FunctionName {
  readonly partition: string;
  readonly by?: string;
  readonly partitionItem?: string;
  readonly bounds?: Bounds;
  /** The partitions of a batch. `partition` and `bounds` then span them. */
  readonly partitions?: readonly BatchPartition[];
  readonly timezone: string;
  readonly vars?: Vars;
  readonly attempt: number;
  readonly taskId: string;
  readonly idempotencyKey: string;
  /** JSON by name. Absent for a member that has the same inputs as the runner's previous task. */
  readonly inputs?: Pairs<string>;
  readonly parts?: Pairs<string>;
  readonly aliases?: Pairs<string>;
  readonly item?: string;
  /** An operator's output to validate with the node's schema. No function is called. */
  readonly output?: string;
  /** How the paths of the tables that the function returns start. */
  readonly tableStart?: string;
  readonly isCheck?: boolean;
  /** Asks for the report `started`. */
  readonly reportsStart?: boolean;
  readonly isNative?: boolean;
  /** The file to which the task's child processes append their traces. */
  readonly trace?: string;
}

export interface StateRequest {
  readonly method: "get" | "keys" | "put" | "create" | "update" | "delete" | "lock" | "watch" | "next" | "close";
  readonly key: string;
  /** JSON text. */
  readonly value?: string;
  readonly revision?: number;
  readonly ttlMs?: number;
  /** The number of a lock or a watch. */
  readonly handle?: number;
}

export type StateAnswer = { readonly value: unknown } | { readonly error: string; readonly kind: string };

interface SetUp {
  /** The environment variables that the runner must add. */
  readonly variables: Environment | undefined;
  /** The length of an output's JSON beyond which the runner does not send it. */
  readonly outputLengthMax: number;
}

export type PythonCommand =
  /** `marker` goes to the runner's output before each of its reports. `hasPipe` accepts the pipe that it offered. */
  | ({ readonly type: "load"; readonly marker: string; readonly hasPipe: boolean } & SetUp & LoadCommand)
  | { readonly type: "hash"; readonly nodes: readonly (FunctionName & { readonly produces: readonly string[] })[] }
  | { readonly type: "start"; readonly call: PythonCall }
  | ({ readonly type: "answer"; readonly id: number } & StateAnswer);

export interface PythonFailure {
  readonly message: string;
  readonly hint?: string | null;
  readonly site?: CallSite;
}

/** A line of a trace, as `platform/tracing/reports.ts` describes it. */
export type TraceLine = readonly string[];

interface Holding {
  /** The reads whose content the runner now has in memory. */
  readonly holds?: readonly TraceLine[];
}

export interface LoadedReport extends Holding {
  readonly type: "loaded";
  readonly main: string | null;
  readonly graphs: readonly {
    readonly document: PythonDocument;
    /** The file and line of each builder call, by the first step of a finding's path. */
    readonly sites: Readonly<Record<string, readonly (readonly [path: string, line: number])[]>>;
  }[];
}

export interface HashedCode extends Omit<PythonFunctionCode, "loads" | "mentions"> {
  /** The texts in the code that may hold paths. */
  readonly strings?: readonly string[];
}

export interface HashedNode {
  readonly failure?: PythonFailure;
  /** The node's index in `codes`. */
  readonly place?: number;
  /** The values that the function holds, and a hash of its code without the code that computed them. */
  readonly values?: string;
  readonly apart?: string;
  readonly parameters?: readonly Parameter[];
  /** A variable of the loop that created the function, which has its last value in every call. */
  readonly loopVariable?: string | null;
}

export interface HashedReport extends Holding, Pick<PythonBundle, "modules"> {
  readonly type: "hashed";
  readonly codes: readonly HashedCode[];
  readonly nodes: readonly HashedNode[];
}

export type PythonResult =
  | {
      readonly kind: "succeeded";
      readonly output: string;
      readonly skips?: string;
      readonly usedVars: string[];
      readonly tables?: readonly StagedTable[];
    }
  | { readonly kind: "too_large" }
  | { readonly kind: "later"; readonly after: string; readonly error: string }
  | {
      readonly kind: "failed";
      readonly error: string;
      readonly cause: "transient" | "final";
      readonly usedVars?: string[];
    };

export interface EndedReport extends Holding {
  readonly type: "ended";
  readonly result: PythonResult;
  readonly lines?: readonly TraceLine[];
  /** What the function can reach that was read while a module loaded, and by an earlier task. */
  readonly loaded?: readonly TraceLine[];
  readonly cached?: readonly TraceLine[];
  /** The values of the variables that a function with a native reader can reach, as far as they may be paths. */
  readonly values?: readonly string[];
  /** True if the process must run no further task. */
  readonly isSpent?: boolean;
}

export type PythonReport =
  /** The first report, which has no marker. `pipe` is the descriptor from which its output can be read instead. */
  | ({ readonly type: "hello"; readonly pid: number; readonly pipe: number } & InterpreterFacts)
  | LoadedReport
  | HashedReport
  | EndedReport
  | { readonly type: "failed"; readonly failure: PythonFailure }
  /** The function's module is loaded, and its timeout begins. */
  | { readonly type: "started" }
  | { readonly type: "variables"; readonly pairs: Pairs<string> }
  /** The function waits in `ctx.throttle`, or has had the turn of that call. */
  | { readonly type: "throttle"; readonly id: number; readonly pool: string }
  | { readonly type: "used"; readonly id: number }
  | { readonly type: "state"; readonly id: number; readonly request: StateRequest };
