// Reads DuckDB's parse of a query: the tables and the files that it names.
import { type DuckDBConnection, LIST, listValue, VARCHAR } from "@duckdb/node-api";
import {
  type CompiledQuery,
  compileQuery,
  type QueryFacts,
  tokensOf,
  withoutComments,
} from "../../../core/sql/query.js";
import { parseTemplate } from "../../../core/templates/parse.js";

// biome-ignore lint/suspicious/noExplicitAny: DuckDB's tree has no published type.
export type Syntax = any;

/** Parses queries in one statement, since a statement costs more than a parse. */
async function syntaxesOf(connection: DuckDBConnection, queries: readonly string[]): Promise<Syntax[]> {
  const statement = "SELECT json_serialize_sql(unnest($1))";
  const result = await connection.runAndReadAll(statement, [listValue(queries)], [LIST(VARCHAR)]);
  return result.getRows().map(([text]) => JSON.parse(String(text)));
}

export const syntaxOf = async (connection: DuckDBConnection, sql: string): Promise<Syntax> =>
  (await syntaxesOf(connection, [sql]))[0];

/** Returns the parse of a query that selects an expression, as JSON for `json_deserialize_sql`. */
export async function selectionOf(connection: DuckDBConnection, expression: Syntax): Promise<string> {
  const syntax = await syntaxOf(connection, "SELECT 1");
  syntax.statements[0].node.select_list = [expression];
  // An unknown place is a number that JavaScript cannot hold.
  return JSON.stringify(syntax, (key, value) => (key.startsWith("query_location") ? undefined : value));
}

/** Converts DuckDB's offset in bytes. */
export const characterOffset = (sql: string, bytes: number): number =>
  Buffer.from(sql).toString("utf8", 0, bytes).length;

export function* nodesIn(root: Syntax): Generator<Syntax> {
  for (const stack = [root]; stack.length > 0; ) {
    const node = stack.pop();
    if (typeof node !== "object" || node === null) continue;
    yield node;
    for (const key in node) stack.push(node[key]);
  }
}

export interface Relations {
  /** The tables that no `with` defines. */
  readonly tables: Syntax[];
  readonly functions: Syntax[];
}

export function relationsIn(root: Syntax): Relations {
  const found: Relations = { tables: [], functions: [] };
  function visit(node: Syntax, outer: ReadonlySet<string>): void {
    if (typeof node !== "object" || node === null) return;
    const defined = node.cte_map?.map?.length > 0 || node.cte_name ? new Set(outer) : (outer as Set<string>);
    // A definition sees the earlier ones, and sees itself only if it is recursive.
    for (const { key, value } of node.cte_map?.map ?? []) {
      visit(value, new Set(defined));
      defined.add(key.toLowerCase());
    }
    if (node.cte_name) defined.add(node.cte_name.toLowerCase());
    if (node.type === "BASE_TABLE" && (node.schema_name || !defined.has(node.table_name.toLowerCase())))
      found.tables.push(node);
    if (node.type === "TABLE_FUNCTION") found.functions.push({ ...node.function, query_location: node.query_location });
    for (const key in node) if (key !== "cte_map") visit(node[key], defined);
  }
  visit(root, new Set());
  return found;
}

/** Checks for `from 'orders.csv'`, which DuckDB parses as a table of that name. */
export const isFileName = ({ table_name }: Syntax): boolean => /[./]/.test(table_name);

export const isOfCatalogue = ({ schema_name }: Syntax): boolean =>
  /^(information_schema|pg_catalog)$/i.test(schema_name ?? "");

export const nameOfTable = ({ schema_name, table_name }: Syntax): string =>
  [schema_name, table_name].filter(Boolean).join(".").toLowerCase();

export const pivotHint = (sql: string): string | undefined =>
  /\bpivot\b/i.test(sql) ? "a pivot must list its values, as in: on year in (2025, 2026)" : undefined;

export const isFileReader = ({ function_name }: Syntax): boolean =>
  /^(read_\w+|\w+_scan|parquet_\w+|sniff_csv|glob|st_read)$/i.test(function_name);

function problemOf({ error_type, error_message }: Syntax, sql: string): { message: string; hint?: string } {
  if (error_type === "parser") return { message: `its query is not SQL: ${error_message}` };
  const hint =
    pivotHint(sql) ?? "freshet stores its result; to change a database, call that from a function or a program";
  return { message: "its query must be a SELECT", hint };
}

function factsOf(text: string, { sql, writtenOffset, misplaced }: CompiledQuery, syntax: Syntax): QueryFacts {
  const offsetOf = (bytes: unknown): number => writtenOffset(characterOffset(sql, Number(bytes ?? 0)));
  const refusal = (message: string, hint: string | undefined, offset = 0): QueryFacts => ({
    tables: [],
    problem: { message, hint, offset },
  });
  if (misplaced !== undefined)
    return refusal("a reference cannot be part of a name", "put it by itself, or between single quotes", misplaced);
  // A written `$1` would get the value of the first reference.
  const parameter = tokensOf(text).find((token) => token.text === "$");
  if (parameter)
    return refusal("its query has a parameter", "write a reference, such as {{ vars.x }}", parameter.offset);
  if (syntax.error) {
    const { message, hint } = problemOf(syntax, sql);
    const isPath = /\b(from|join)\s*$/i.test(
      sql.slice(0, characterOffset(sql, Number(syntax.position))).replace(/\('.*/s, ""),
    );
    const advice = isPath && sql.includes("$") ? "a path with a reference needs a function, as in read_csv('…')" : hint;
    return refusal(message, advice, offsetOf(syntax.position));
  }
  const [statement, second] = syntax.statements;
  if (!statement) return refusal("its query is empty", "write a SELECT");
  if (second) return refusal("its query has several statements", "write one SELECT, with a WITH for each step");
  const relations = relationsIn(statement);
  const hidden = relations.functions.find(({ function_name }) =>
    /^(query|query_table|histogram(_values)?|json_execute_serialized_sql)$/i.test(function_name),
  );
  if (hidden)
    return refusal(
      `${hidden.function_name} hides what its query reads`,
      "name the tables in the query itself",
      offsetOf(hidden.query_location),
    );
  const readsFiles = relations.tables.some(isFileName) || relations.functions.some(isFileReader) || undefined;
  const tables = relations.tables.filter((table) => !isFileName(table) && !isOfCatalogue(table));
  const named = tables.map((table) => [nameOfTable(table), offsetOf(table.query_location)] as const);
  const sorts = ({ modifiers }: Syntax): boolean => modifiers?.some(({ type }: Syntax) => type === "ORDER_MODIFIER");
  const isOrdered = [...nodesIn(statement)].some(sorts) || undefined;
  return { tables: named, isOrdered, readsFiles };
}

export async function parseQueries(connection: DuckDBConnection, texts: readonly string[]): Promise<QueryFacts[]> {
  const queries = texts.map((text) => {
    const template = parseTemplate(withoutComments(text), () => {});
    return { text, compiled: compileQuery(template, () => []) };
  });
  const syntaxes = await syntaxesOf(
    connection,
    queries.map(({ compiled }) => compiled.sql),
  );
  return queries.map(({ text, compiled }, at) => factsOf(text, compiled, syntaxes[at]));
}
