// Finds the files that a query reads by itself, which count for its staleness.
import { homedir } from "node:os";
import { extname, resolve } from "node:path";
import type { DuckDBConnection } from "@duckdb/node-api";
import type { FileAccess } from "../../../core/staleness/trace.js";
import { pathKind } from "../../../platform/folders.js";
import { listingOf } from "../../../platform/tracing/reports.js";
import { stampAt } from "../../../platform/tracing/stamps.js";
import { rowsOf, type Values } from "../database.js";
import { isFileName, isFileReader, nodesIn, relationsIn, type Syntax, selectionOf, syntaxOf } from "./syntax.js";

/** Computes a function's first argument, which may be an expression of the query's values. */
async function pathsGivenTo(connection: DuckDBConnection, call: Syntax, values: Values): Promise<unknown[]> {
  const [first] = call.children ?? call.arguments ?? [];
  const select = await selectionOf(connection, first.expression ?? first);
  const [[text] = []] = await rowsOf(connection, "SELECT json_deserialize_sql(CAST($1 AS JSON))", [select]);
  // DuckDB insists on a use of every value.
  const uses = values.map((_, at) => `, CAST($${at + 1} AS VARCHAR)`).join("");
  const [[paths] = []] = await rowsOf(connection, `SELECT (${text})${uses}`, values);
  return [paths].flat();
}

/** Reads a path as DuckDB does, for which it may be a `file:` URL or start from the home folder. */
const localPath = (given: string): string =>
  given.replace(/^file:(\/\/(localhost)?)?(?=\/)/, "").replace(/^~/, () => homedir());

/** `extension` is that of the files which the reader takes from a folder. */
async function accessesOf(connection: DuckDBConnection, pattern: string, extension?: string): Promise<FileAccess[]> {
  const read = (path: string): FileAccess => ({ use: "read", path, stamp: stampAt(path) });
  if (extension && pathKind(pattern) === "folder")
    return accessesOf(connection, `${pattern}/**/*.${extension}`.replace("//**", "/**"));
  if (!/[*?[]/.test(pattern)) return [read(resolve(pattern))];
  const matches = await rowsOf(connection, "SELECT file FROM glob($1)", [pattern]);
  const listing = listingOf(process.cwd(), pattern);
  return [
    // These characters are plain to DuckDB, but not to freshet's own matching.
    { ...listing, reach: "all", pattern: listing.pattern?.replace(/^!|[(){}|]/g, "\\$&") },
    ...matches.map(([path]) => read(resolve(String(path)))),
  ];
}

const formatIn = (name: string): string | undefined => /csv|json|parquet/.exec(name.toLowerCase())?.[0];

/** Call it before the query runs, so that a file that changes meanwhile is noticed. */
export async function filesReadBy(connection: DuckDBConnection, sql: string, values: Values): Promise<FileAccess[]> {
  const { tables, functions } = relationsIn(await syntaxOf(connection, sql));
  const accesses: FileAccess[] = [];
  const add = async (paths: readonly unknown[], extension?: string): Promise<void> => {
    for (const path of new Set(paths.filter((each) => typeof each === "string").map(localPath)))
      if (!/^\w+:\/\//.test(path)) accesses.push(...(await accessesOf(connection, path, extension)));
  };
  for (const { table_name: name } of tables.filter(isFileName)) await add([name], formatIn(extname(name)));
  for (const call of functions.filter(isFileReader))
    await add(await pathsGivenTo(connection, call, values), formatIn(call.function_name));
  return accesses;
}

/**
 * Checks that a row of a query's result can only come from rows that have the same value in `column`. A join, a subquery
 * or a window may bring in others, and so may anything that takes the column's name.
 */
export async function keepsRowsApart(connection: DuckDBConnection, sql: string, column: string): Promise<boolean> {
  const isColumn = (name: unknown): boolean => typeof name === "string" && name.toLowerCase() === column.toLowerCase();
  const mixes = (node: Syntax): boolean =>
    /^(WINDOW|SUBQUERY)$/.test(node.class) ||
    /^(JOIN|PIVOT|SET_OPERATION_NODE|RECURSIVE_CTE_NODE)$/.test(node.type) ||
    [node.alias, node.key, node.column_name_alias, node.aliases].flat().some(isColumn) ||
    node.rename_list?.length > 0 ||
    node.function_name === "unnest" ||
    [node.alias, node.column_names].flat().includes("hive_partitioning");
  return ![...nodesIn(await syntaxOf(connection, sql))].some(mixes);
}
