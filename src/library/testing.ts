// `freshet/testing`. What is exported here is promised to keep working.
import type { Context, PartitionKind } from "../authoring/context.js";
import type { Graph } from "../authoring/types.js";
import { runInMemory } from "./in-memory.js";

// biome-ignore lint/suspicious/noExplicitAny: a node's edges, and so its inputs, are not in its graph's type.
type StubContext<Kind extends PartitionKind> = Context<Kind, any, any>;

/** An output, or a function to run in the body's place. On a mapped node the function runs for each item. */
type Stub<Kind extends PartitionKind, Output> =
  (unknown extends Output ? NonNullable<unknown> | null : Output) | ((context: StubContext<Kind>) => unknown);

/** What `runGraph` takes. */
export interface TestOptions<Kind extends PartitionKind, Nodes, Vars = object> {
  /** In place of their defaults. */
  readonly vars?: Partial<Vars> | undefined;
  /** The default is the latest that has ended, with the first of the graph's `keys`. */
  readonly partition?: string | undefined;
  /** Stand-ins for the bodies of nodes, by name. Operators without one run for real. */
  readonly stubs?: { readonly [Name in keyof Nodes]?: Stub<Kind, Nodes[Name]> } | undefined;
}

/** How a graph ran. */
export interface TestResult<Nodes> {
  readonly status: "complete" | "failed";
  /** The output of each node that succeeded. */
  readonly outputs: Partial<Nodes>;
  /** The nodes that had nothing to do. */
  readonly skipped: readonly (keyof Nodes)[];
  /** The error of each node that failed. */
  readonly errors: { readonly [Name in keyof Nodes]?: string };
}

/**
 * Runs a graph in this process, on the real engine and a store in memory. Retries do not wait, and `state` starts empty.
 *
 * ```ts
 * const { status, outputs } = await runGraph(sales, { partition: "2026-09-15", stubs: { orders: [] } });
 * ```
 *
 * It rejects if the graph has faults. A node that fails is in `errors`.
 */
export function runGraph<Kind extends PartitionKind, Assets, Nodes, Vars extends object = object>(
  graph: Graph<Kind, Assets, Nodes, Vars>,
  options?: NoInfer<TestOptions<Kind, Nodes, Vars>>,
): Promise<TestResult<Nodes>> {
  return runInMemory(graph, options) as Promise<TestResult<Nodes>>;
}
