// The entry point of `freshet/testing`. Everything exported here is public API.
import type { Context, PartitionKind } from "../execution/functions/context.js";
import type { NewTable, Table } from "../execution/functions/tables/types.js";
import type { Graph } from "./builder/types.js";
import { runDraft } from "./testing/in-memory.js";

// biome-ignore lint/suspicious/noExplicitAny: a node's edges, and so its inputs, are not in its graph's type.
type StubContext<Kind extends PartitionKind> = Context<Kind, any, any>;

/** An output in which `table(…)` may stand for each table. */
type Given<Output> =
  Output extends Table<unknown>
    ? Output | NewTable<unknown>
    : Output extends object
      ? { [Key in keyof Output]: Given<Output[Key]> }
      : Output;

/** Checks for an output of no known type. Only that of an optional source is a number and a table at once. */
type IsUntyped<Output> = unknown extends Output
  ? true
  : [Extract<Output, number & Table<unknown>>] extends [never]
    ? false
    : true;

/** A node's output, or a function that replaces its body. In a node with `each`, the function runs for each item. */
type Stub<Kind extends PartitionKind, Output> =
  | (IsUntyped<Output> extends true ? NonNullable<unknown> | null : Given<Output>)
  | ((context: StubContext<Kind>) => unknown);

/** The options of `runGraph`. */
export interface TestOptions<Kind extends PartitionKind, Nodes, Vars = object> {
  /** Values that replace the defaults of the graph's variables. */
  readonly vars?: Partial<Vars> | undefined;
  /** The partition to run. The default is the latest one that has ended, with the first of the graph's `keys`. */
  readonly partition?: string | undefined;
  /** The value of `partition.item`, in a graph with `keysFrom`. Its `id` is the run's partition key. */
  readonly partitionItem?: { readonly id: string | number; readonly [name: string]: unknown } | undefined;
  /** Replacements for the bodies of nodes, by name. A node without a stub really runs, even if it is an operator. */
  readonly stubs?: { readonly [Name in keyof Nodes]?: Stub<Kind, Nodes[Name]> } | undefined;
}

/** The result of `runGraph`. */
export interface TestResult<Nodes> {
  readonly status: "complete" | "failed";
  /** The output of each node that succeeded. */
  readonly outputs: Partial<Nodes>;
  /** The nodes that were skipped. */
  readonly skipped: readonly (keyof Nodes)[];
  /** The error of each node that failed. */
  readonly errors: { readonly [Name in keyof Nodes]?: string };
}

/**
 * Runs a graph in this process, with an in-memory store. Retries, `RetryLater` and rates cause no delay, and `state` starts empty.
 *
 * ```ts
 * const { status, outputs } = await runGraph(sales, { partition: "2026-09-15", stubs: { orders: [] } });
 * ```
 *
 * The promise rejects if the graph is invalid. If a node fails, the promise resolves, with the node's error in `errors`.
 */
export function runGraph<Kind extends PartitionKind, Assets, Nodes, Vars extends object = object>(
  graph: Graph<Kind, Assets, Nodes, Vars>,
  options?: NoInfer<TestOptions<Kind, Nodes, Vars>>,
): Promise<TestResult<Nodes>> {
  return runDraft(graph, options) as Promise<TestResult<Nodes>>;
}
