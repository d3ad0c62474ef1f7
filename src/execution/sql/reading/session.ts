// Runs DuckDB inside a command that only reads tables, so that rows go straight from it to the output.
import type { DuckDBConnection, DuckDBInstance } from "@duckdb/node-api";
import type { Environment } from "../../../core/platform.js";
import { sqlName, sqlText } from "../../../core/sql/query.js";
import { nullType } from "../../../core/tables/combine.js";
import {
  type Column,
  type CombinedColumn,
  keyColumn,
  type LocalTable,
  type PartLabels,
  partitionColumn,
} from "../../../core/tables/description.js";
import { UserError } from "../../../util/errors.js";
import { openDatabase, rowsOf } from "../database.js";
import { failureOf } from "../process/errors.js";
import { characterOffset, type Syntax, selectionOf } from "../process/syntax.js";
import { scanOfFile, selectFrom } from "../scan.js";
import { type Span, spanOf } from "./filters.js";
import { parseStatement, QueryError, type Statement } from "./statement.js";

/** The columns that a file has. */
type Part = { readonly columns: readonly Column[] };

export interface Rows {
  readonly columns: readonly (Column & { readonly isNumber: boolean })[];
  /** Each cell is exact text, or null. */
  readonly batches: AsyncIterable<readonly (readonly (string | null)[])[]>;
}

/** DuckDB could not work out a filter. The query itself will fail, or else must read everything. */
export class FilterError extends Error {}

export class UnknownColumnError extends QueryError {}

const numberType = /^(U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|BIGNUM|FLOAT|DOUBLE|DECIMAL\([\d, ]+\))$/;

/** Selects columns from a source that has only some of them. `nameIn` gives a column's name there, if it has one. */
function padded(
  columns: readonly CombinedColumn[],
  nameIn: (column: CombinedColumn) => string | undefined,
  source: string,
): string {
  const selected = columns.map((column) => {
    const [{ name, type }, found] = [column, nameIn(column)];
    const value = found === undefined ? "NULL" : sqlName(found);
    return `${type === nullType ? value : `CAST(${value} AS ${type})`} AS ${sqlName(name)}`;
  });
  return `SELECT ${selected.join(", ")} FROM ${source}`;
}

function asQueryError(error: unknown, sql?: string): QueryError {
  const { message, type, subtype, offset } = failureOf(error);
  const place = sql === undefined || offset === undefined ? undefined : characterOffset(sql, offset);
  if (type !== "Binder") return new QueryError(`${type} error: ${message}`, place);
  const isUnknown = subtype === "COLUMN_NOT_FOUND" || /column/i.test(message);
  return new (isUnknown ? UnknownColumnError : QueryError)(message, place);
}

export class ReadingSession {
  private constructor(
    private readonly database: DuckDBInstance,
    private readonly connection: DuckDBConnection,
  ) {}

  static async open(env: Environment): Promise<ReadingSession> {
    const database = await openDatabase(env);
    const connection = await database.connect();
    await connection.run("SET errors_as_json = true");
    return new ReadingSession(database, connection);
  }

  close(): void {
    this.connection.closeSync();
    this.database.closeSync();
  }

  /** @throws QueryError */
  parse(text: string): Promise<Statement> {
    return parseStatement(this.connection, text);
  }

  /** Begins a transaction, in which filters and the query see the same `now()`. */
  async begin(timezone: string): Promise<void> {
    await this.connection.run(`SET TimeZone = ${sqlText(timezone)}; BEGIN`);
  }

  /** Ends the transaction, and drops its tables. */
  async reset(): Promise<void> {
    await this.connection.run("ROLLBACK");
  }

  /** Returns the span of `_partition`, of a type, that a filter allows. A date counts as UTC. @throws FilterError */
  spanOf(filter: Syntax, type: string): Promise<Span> {
    return spanOf(filter, async (value) => {
      const sql = `SELECT TRY(epoch_ms(CAST((${await this.sqlOf(value)}) AS ${type})))`;
      const [[ms] = []] = await this.evaluate(sql);
      return ms === null ? undefined : Number(ms);
    });
  }

  /** Returns the positions of the labels that may meet a filter. @throws FilterError */
  async matching(filter: Syntax, columns: readonly Column[], labels: readonly PartLabels[]): Promise<number[]> {
    const fields = `STRUCT(place INTEGER, ${partitionColumn} VARCHAR, ${keyColumn} VARCHAR)`;
    const list = `SELECT unnest(CAST(CAST($1 AS JSON) AS ${fields}[]), recursive := true)`;
    const selected = columns.map(({ name, type }) => `CAST(${name} AS ${type}) AS ${name}`);
    const rows = await this.evaluate(
      `SELECT place FROM (SELECT place, ${selected.join(", ")} FROM (${list}))
       WHERE TRY(CAST((${await this.sqlOf(filter)}) AS BOOLEAN)) IS NOT FALSE ORDER BY place`,
      [
        JSON.stringify(
          labels.map(({ partition = null, key = null }, place) => ({
            place,
            [partitionColumn]: partition,
            [keyColumn]: key,
          })),
        ),
      ],
    );
    return rows.map(([at]) => Number(at));
  }

  /** Lets the query see a table. `files` say which of its columns some file has. @throws QueryError */
  async addTable(name: string, table: Pick<LocalTable, "columns" | "parts">, files: readonly Part[]): Promise<void> {
    const stored = new Set(files.flatMap(({ columns }) => columns.map((column) => column.name)));
    if (table.parts[0]?.partition !== undefined) stored.add(partitionColumn);
    if (table.parts[0]?.key !== undefined) stored.add(keyColumn);
    const present = table.columns.filter((column) => files.length === 0 || stored.has(column.stored ?? column.name));
    const scan = selectFrom({ columns: present, parts: table.parts });
    const query =
      present.length < table.columns.length
        ? padded(table.columns, (each) => (present.includes(each) ? each.name : undefined), `(${scan})`)
        : scan;
    await this.connection.run(`CREATE TEMP VIEW ${sqlName(name)} AS ${query}`).catch((error) => {
      throw new QueryError(`cannot read ${name}: ${failureOf(error).message}`);
    });
  }

  /** Starts a query, whose cells come as text or as JSON. @throws QueryError, also while its rows are read */
  async rows({ sql }: Statement, asJson: boolean): Promise<Rows> {
    const { connection } = this;
    const prepared = await connection.prepare(sql).catch((error) => Promise.reject(asQueryError(error, sql)));
    if (prepared.parameterCount > 0) throw new QueryError("a query cannot have parameters; write their values");
    const columns = Array.from({ length: prepared.columnCount }, (_, at) => {
      const type = String(prepared.columnType(at));
      return { name: prepared.columnName(at), type, isNumber: numberType.test(type) };
    });
    const cells = columns.map((_, at) => `CAST(${asJson ? `to_json(#${at + 1})` : `#${at + 1}`} AS VARCHAR)`);
    async function* batches() {
      try {
        const result = await connection.stream(`SELECT ${cells.join(", ")} FROM (\n${sql}\n)`);
        for (let chunk = await result.fetchChunk(); chunk?.rowCount; chunk = await result.fetchChunk())
          yield chunk.getRows() as (string | null)[][];
      } catch (error) {
        throw asQueryError(error);
      }
    }
    return { columns, batches: batches() };
  }

  /** Writes a file again with other columns. @throws UserError */
  async rewrite(part: Part & { readonly path: string }, columns: readonly Column[], target: string): Promise<void> {
    const nameIn = ({ name, stored = name }: CombinedColumn) => part.columns.find((each) => each.name === stored)?.name;
    const query = padded(columns, nameIn, scanOfFile(part.path));
    await this.connection.run(`COPY (${query}) TO ${sqlText(target)} (FORMAT parquet)`).catch((error) => {
      throw new UserError(`cannot export ${part.path}: ${failureOf(error).message}`);
    });
  }

  private async evaluate(sql: string, values?: string[]): Promise<unknown[][]> {
    return rowsOf(this.connection, sql, values).catch((cause) => {
      throw new FilterError(failureOf(cause).message, { cause });
    });
  }

  /** Has DuckDB write an expression of its parse as SQL. */
  private async sqlOf(expression: Syntax): Promise<string> {
    const json = await selectionOf(this.connection, expression);
    const [[sql] = []] = await this.evaluate("SELECT json_deserialize_sql(CAST($1 AS JSON))", [json]);
    return String(sql).slice("SELECT ".length);
  }
}
