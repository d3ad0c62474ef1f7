// Parses a query that a person has typed, and refuses any that could write.
import type { DuckDBConnection } from "@duckdb/node-api";
import { tokensOf } from "../../../core/sql/query.js";
import { pushTo } from "../../../util/collections/get-or-create.js";
import { UserError } from "../../../util/errors.js";
import {
  characterOffset,
  isFileName,
  isOfCatalogue,
  nameOfTable,
  nodesIn,
  pivotHint,
  relationsIn,
  type Syntax,
  syntaxOf,
} from "../process/syntax.js";
import { clockWords } from "./filters.js";

/** An error at an offset in a query's text, if that is known. */
export class QueryError extends UserError {
  constructor(
    message: string,
    readonly offset?: number,
    readonly hint?: string,
  ) {
    super(message);
  }
}

export interface Statement {
  /** The text, without its final semicolons. */
  readonly sql: string;
  readonly syntax: Syntax;
  /** The places that name each table, by its name in lower case. */
  readonly tables: ReadonlyMap<string, readonly Syntax[]>;
  /** True if it asks which tables there are. */
  readonly listsTables: boolean;
  /** True if a column of its own, or of a file, may have a name such as `current_date`. */
  readonly mayHideClock: boolean;
}

/** Other table functions write files, as `enable_logging` does, or name a table where the parse does not show it. */
const readingFunction =
  /^(read_\w+|parquet_\w+|sniff_csv|glob|range|generate_series|unnest|repeat(_row)?|json_(each|tree)|pg_timezone_names|duckdb_(tables|views|columns|functions|keywords|types|settings))$/i;
const readingNodes = ["SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"];
const onlySelect = "a query must be one SELECT, which changes nothing";

export function offsetIn(sql: string, { query_location: bytes }: Syntax): number | undefined {
  return bytes <= Buffer.byteLength(sql) ? characterOffset(sql, bytes) : undefined;
}

/** @throws QueryError */
export async function parseStatement(connection: DuckDBConnection, text: string): Promise<Statement> {
  const last = tokensOf(text).at(-1);
  if (!last) throw new QueryError("the query is empty");
  const sql = text.slice(0, last.offset + last.text.length);
  const syntax = await syntaxOf(connection, sql);
  if (syntax.error_type === "parser")
    throw new QueryError(syntax.error_message, characterOffset(sql, Number(syntax.position ?? Buffer.byteLength(sql))));
  if (syntax.error || syntax.statements.length !== 1) throw new QueryError(onlySelect, 0, pivotHint(sql));
  const nodes = [...nodesIn(syntax)];
  if (nodes.some(({ type, cte_map }) => cte_map && !readingNodes.includes(type))) throw new QueryError(onlySelect, 0);
  const { tables: named, functions } = relationsIn(syntax);
  const refused = functions.find(({ function_name }) => !readingFunction.test(function_name));
  if (refused) throw new QueryError(`a query cannot call ${refused.function_name}`, offsetIn(sql, refused));
  const own = named.filter((table) => !isFileName(table) && !isOfCatalogue(table));
  const tables = new Map<string, Syntax[]>();
  for (const table of own) pushTo(tables, nameOfTable(table), table);
  const definesClockWord = (node: Syntax): boolean =>
    [node.alias ?? [], node.column_name_alias ?? [], node.aliases ?? []]
      .flat()
      .some((name) => clockWords.includes(String(name).toLowerCase()));
  return {
    sql,
    syntax,
    tables,
    listsTables:
      named.some(isOfCatalogue) ||
      functions.some(({ function_name }) => /^duckdb_(views|columns)$/i.test(function_name)) ||
      nodes.some(({ type, query }) => type === "SHOW_REF" && !query),
    mayHideClock:
      functions.length > 0 ||
      own.length < named.length ||
      nodes.some((node) => node.type === "PIVOT" || definesClockWord(node)),
  };
}
