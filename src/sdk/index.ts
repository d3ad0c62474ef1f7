// The entry point of `freshet`. Everything exported here is public API.
import type { Client, OpenOptions } from "./client/types.js";

export type { DbtOptions } from "../dbt/import/options.js";
export type { BatchContext, Context, PartitionKind, TimePartition } from "../execution/functions/context.js";
export type { NewTable, Table, TableColumn } from "../execution/functions/tables/types.js";
export { dbt } from "./builder/dbt.js";
export { PermanentError, RetryLater, type RetryLaterOptions } from "./builder/errors.js";
export { graph } from "./builder/graph.js";
export * from "./builder/operators.js";
export { type TableOptions, table } from "./builder/table.js";
export type { Graph, GraphOptions, NodeSettings, SourceOptions } from "./builder/types.js";
export type {
  Client,
  GraphStatus,
  MissingRun,
  NodeStatus,
  OpenOptions,
  RunOptions,
  RunStatus,
  RunSummary,
} from "./client/types.js";

/**
 * Opens a store, and returns a client with which an application can run graphs and read their status.
 *
 * ```ts
 * const freshet = await open({ store: "./data" });
 * const { state } = await freshet.run("graph.ts", { partition: "2026-09-15" });
 * await freshet.close();
 * ```
 */
export async function open(options?: OpenOptions): Promise<Client> {
  // Most programs only build graphs, so the engine is loaded on demand.
  return (await import("./client/client.js")).openClient(options);
}
