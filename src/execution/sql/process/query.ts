// Runs a node's query, or binds it without running it.
import { chmodSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import type { DuckDBConnection } from "@duckdb/node-api";
import { type CompiledQuery, compileQuery, sqlName, sqlText } from "../../../core/sql/query.js";
import type { Column, LocalTable } from "../../../core/tables/description.js";
import { makeFolder } from "../../../platform/folders.js";
import { LruCache } from "../../../util/collections/lru-cache.js";
import { columnsOf, rowsOf, type Values } from "../database.js";
import { exactQuery, storedType } from "../exact-types.js";
import type { BindRequest, QueryInput, QueryRequest, QueryResult } from "../protocol.js";
import { emptyTable, selectFrom } from "../scan.js";
import { withDayBounds } from "./day-bounds.js";
import { failureOf, SqlError } from "./errors.js";
import { filesReadBy, keepsRowsApart } from "./files-read.js";
import { addJsonInput } from "./json-input.js";
import { jsonRows } from "./json-output.js";
import { splitRows } from "./split.js";
import { characterOffset } from "./syntax.js";

const sampleRows = 5;
const describe = "DESCRIBE ";
/** Binding takes a third of the time of a small query, and gives the same for most partitions. */
const columnsByQuery = new LruCache<string, Column[]>(500);
const keyLengthMax = 50_000;

function compile({ query, values }: Pick<QueryRequest, "query" | "values">): CompiledQuery & { values: Values } {
  const compiled = compileQuery(query, (at) => values[at]?.types ?? []);
  // Inside a string, null is the text that it is in any other template.
  return { ...compiled, values: values.map(({ text }, at) => text ?? (compiled.inStrings.has(at) ? "null" : null)) };
}

/** Returns a query's columns. @throws SqlError with its place in the written query. */
async function bound(connection: DuckDBConnection, query: ReturnType<typeof compile>): Promise<Column[]> {
  try {
    return await columnsOf(connection, query.sql, query.values);
  } catch (error) {
    const { offset: bytes, ...failure } = failureOf(error);
    const offset = bytes === undefined ? undefined : characterOffset(query.sql, bytes - describe.length);
    throw new SqlError({ ...failure, offset: offset === undefined ? undefined : query.writtenOffset(offset) });
  }
}

export async function bindQuery(connection: DuckDBConnection, request: BindRequest): Promise<Column[]> {
  for (const [name, columns] of request.tables)
    await connection.run(`CREATE TEMP VIEW ${sqlName(name)} AS ${emptyTable(columns)}`);
  const columns = await bound(connection, compile(request));
  return columns.map((column) => ({ name: column.name, type: storedType(column) }));
}

async function addInput(connection: DuckDBConnection, input: QueryInput): Promise<void> {
  const name = sqlName(input.name);
  if ("table" in input) return void (await connection.run(`CREATE TEMP VIEW ${name} AS ${selectFrom(input.table)}`));
  await addJsonInput(connection, input.name, input.json);
  if (input.isEmpty) await connection.run(`DELETE FROM ${name}`);
}

async function write(connection: DuckDBConnection, query: string, target: string, values?: Values): Promise<void> {
  makeFolder(dirname(target));
  try {
    await rowsOf(connection, `COPY (${query}) TO ${sqlText(target)} (FORMAT parquet, USE_TMP_FILE false)`, values);
  } catch (error) {
    rmSync(target, { force: true });
    throw error;
  }
}

async function findRows(connection: DuckDBConnection, sql: string, values: Values, columns: readonly Column[]) {
  const [[count] = []] = await rowsOf(connection, `SELECT count(*) FROM (${sql})`, values);
  const rows = Number(count);
  const first = `SELECT coalesce(CAST(COLUMNS(*) AS VARCHAR), 'NULL') FROM (${sql}) LIMIT ${sampleRows}`;
  const sample = rows > 0 ? await rowsOf(connection, first, values) : [];
  return { rows, sample: [columns.map(({ name }) => name), ...sample.map((row) => row.map(String))] };
}

export async function runQuery(connection: DuckDBConnection, request: QueryRequest): Promise<QueryResult> {
  // A query must give the same result on every machine.
  await connection.run(`SET TimeZone = ${sqlText(request.timezone)}`);
  const query = compile({ query: request.query, values: await withDayBounds(connection, request) });
  const [{ sql, values }, { split }] = [query, request];
  for (const input of request.inputs) await addInput(connection, input);
  const schemas = request.inputs.map((input) => "table" in input && [input.name, input.table.columns]);
  const key = request.readsFiles || schemas.includes(false) ? undefined : JSON.stringify([sql, values, schemas]);
  const columns = (key && columnsByQuery.get(key)) || (await bound(connection, query));
  if (key && key.length < keyLengthMax) columnsByQuery.set(key, columns);
  const accesses = request.readsFiles ? await filesReadBy(connection, sql, values) : [];
  if (request.asJson)
    return { accesses, json: await jsonRows(connection, { sql, values, columns, ...request.asJson }) };
  if (request.target === undefined) return { accesses, found: await findRows(connection, sql, values, columns) };
  const exact = exactQuery(sql, columns);
  if (split) {
    const rows = { sql: exact, values, columns, isUnordered: split.isUnordered };
    const isDated = request.readsFiles && (await keepsRowsApart(connection, sql, split.by));
    return { accesses, datedBy: isDated ? split.by : undefined, refused: await splitRows(connection, rows, split) };
  }
  await write(connection, exact, request.target, values);
  return { accesses };
}

export async function mergeParts(
  connection: DuckDBConnection,
  { table, target }: { readonly table: LocalTable; readonly target: string },
): Promise<null> {
  await write(connection, selectFrom(table), target);
  // The members of a node share the file.
  chmodSync(target, 0o444);
  return null;
}
