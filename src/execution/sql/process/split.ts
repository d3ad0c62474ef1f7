// Splits the table of a batch into a file for each of its partitions.

import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { copyFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import type { DuckDBConnection } from "@duckdb/node-api";
import { columnsOfParts } from "../../../core/batches/output.js";
import type { BatchPartition } from "../../../core/batches/range.js";
import { timeOf } from "../../../core/partitions/partition-keys.js";
import { safePartition } from "../../../core/runs/ids.js";
import { sqlName, sqlText } from "../../../core/sql/query.js";
import { nullType } from "../../../core/tables/combine.js";
import type { Column } from "../../../core/tables/description.js";
import type { FoundText, SplitPlan, SplitRequest } from "../../../core/tables/ports.js";
import { makeFolder, makePrivateFolder } from "../../../platform/folders.js";
import { mapConcurrently } from "../../../util/async/map-concurrently.js";
import { TaskError } from "../../../util/errors.js";
import { clauses, didYouMean, plural, quote, someOf } from "../../../util/text.js";
import { tryOr } from "../../../util/try-or.js";
import { rowsOf, type Values } from "../database.js";
import { scanOfFile } from "../scan.js";
import { arrowSchemaKey, arrowSchemaOf, withoutColumn } from "./arrow-schema.js";
import { describeFile, moveFile } from "./seal.js";
import { findText } from "./search.js";

/** The position that a row gets if it belongs to no partition. */
const outside = -1;
const movedAtOnce = 16;

/** A query whose rows are to be split. The connection must have the graph's time zone. */
interface Rows {
  readonly sql: string;
  readonly values?: Values;
  readonly columns: readonly Column[];
  readonly isUnordered: boolean;
  readonly arrowSchema?: string;
}

/** @throws TaskError if the table has no such column, or it cannot tell the partitions apart. */
function splittingColumn({ by, needsTimes }: SplitPlan, columns: readonly Column[]): Column {
  const names = columns.map(({ name }) => name);
  const column = columns.find(({ name }) => name.toLowerCase() === by.toLowerCase());
  if (!column) {
    const hint = didYouMean(by, names) ?? `its columns are ${someOf(names, 8)}`;
    throw new TaskError(clauses(`its table has no column ${quote(by)}, which "partition_by" names`, hint));
  }
  const { name, type } = column;
  if (/^(TIMESTAMP[\w ]*|VARCHAR)$/.test(type) || type === nullType || (type === "DATE" && !needsTimes)) return column;
  const wanted = needsTimes ? "a timestamp" : "a date or a timestamp";
  throw new TaskError(`"partition_by" names the column ${quote(name)} of the type ${type}; name or add ${wanted}`);
}

/** Returns SQL for a cell's time in microseconds. One without a zone is in the graph's, as it is in a comparison. */
function instantOf({ name, type }: Column, partitions: readonly BatchPartition[]): string {
  const cell = sqlName(name);
  // A cast from nanoseconds may round, and so move a row to the next partition.
  const micros = `epoch_ns(${cell}) // 1000`;
  if (type === "TIMESTAMPTZ_NS") return micros;
  const time = type === "TIMESTAMP_NS" ? `make_timestamp(${micros})` : cell;
  const instant = `epoch_us(TRY_CAST(${time} AS TIMESTAMPTZ))`;
  if (type !== "VARCHAR") return instant;
  const starts = new Map(
    partitions.flatMap(({ partition, bounds }) =>
      [timeOf(partition), safePartition(partition)].map((text) => [sqlText(text), bounds.start_ms * 1000] as const),
    ),
  );
  const named = `enum_code(TRY_CAST(${cell} AS ENUM(${[...starts.keys()]})))`;
  return `coalesce([${[...starts.values()]}][CAST(${named} AS BIGINT) + 1], ${instant})`;
}

/** Returns SQL that finds the position of an instant's partition by halving. The partitions may have gaps. */
function positionOf(instant: string, partitions: readonly BatchPartition[], offset = 0): string {
  const half = partitions.length >> 1;
  const { start_ms, end_ms } = (partitions[half] as BatchPartition).bounds;
  if (half === 0)
    return `CASE WHEN ${instant} >= ${start_ms * 1000} AND ${instant} < ${end_ms * 1000} THEN ${offset} ELSE ${outside} END`;
  const [earlier, later] = [partitions.slice(0, half), partitions.slice(half)];
  return `CASE WHEN ${instant} < ${start_ms * 1000} THEN ${positionOf(instant, earlier, offset)} ELSE ${positionOf(instant, later, offset + half)} END`;
}

/** Makes a folder among DuckDB's temporary files, which are removed even if this process is killed. */
async function scratchFolder(connection: DuckDBConnection): Promise<string> {
  const [[spill] = []] = await rowsOf(connection, "SELECT current_setting('temp_directory')");
  const within = (folder: string): string => {
    makePrivateFolder(folder);
    return mkdtempSync(join(folder, "split-"));
  };
  return tryOr(() => within(String(spill)), undefined) ?? mkdtempSync(join(tmpdir(), "freshet-split-"));
}

class Splitter {
  /** The columns that the parts keep. */
  readonly stored: readonly Column[];
  private readonly column: Column;
  /** The names of the added columns, which are longer than any of the table's. */
  private readonly position: string;
  private readonly number: string;
  private readonly kept: string;
  private readonly rows: string;
  private readonly format: string;

  constructor(
    private readonly connection: DuckDBConnection,
    private readonly source: Rows,
    private readonly plan: SplitPlan,
  ) {
    const { sql, columns, arrowSchema } = source;
    this.column = splittingColumn(plan, columns);
    const padding = "_".repeat(Math.max(...columns.map(({ name }) => name.length)));
    const instant = `t${padding}`;
    [this.position, this.number] = [`p${padding}`, `n${padding}`];
    this.stored = columnsOfParts(columns);
    const dropped = columns.findIndex((column) => !this.stored.includes(column));
    const note =
      dropped === -1
        ? arrowSchema
        : tryOr(() => arrowSchema && withoutColumn(arrowSchema, dropped, columns.length), undefined);
    this.format = `FORMAT parquet${note ? `, KV_METADATA {${sqlText(arrowSchemaKey)}: ${sqlText(note)}}` : ""}`;
    this.kept = this.stored.map(({ name }) => sqlName(name)).join(", ");
    const timed = `SELECT *, ${instantOf(this.column, plan.partitions)} AS ${instant} FROM (${sql})`;
    this.rows = `SELECT *, ${positionOf(instant, plan.partitions)} AS ${this.position} FROM (${timed})`;
  }

  /** Writes the files, and returns each by the position of its partition. @throws TaskError for a row outside. */
  async writeInto(folder: string): Promise<Map<number, string>> {
    const files = await (this.source.isUnordered ? this.writeAtOnce(folder) : this.writeInOrder(folder));
    if (files.has(outside)) throw await this.outsideError();
    return files;
  }

  async writeEmpty(path: string): Promise<string> {
    await this.copy(`SELECT ${this.kept} FROM (${this.source.sql}) LIMIT 0`, path, this.source.values);
    return path;
  }

  private async writeAtOnce(folder: string): Promise<Map<number, string>> {
    const { kept, position, rows } = this;
    await this.copy(
      `SELECT ${kept}, ${position} FROM (${rows})`,
      folder,
      this.source.values,
      `PARTITION_BY ${position}`,
    );
    const files = new Map<number, string>();
    for (const name of readdirSync(folder)) {
      const paths = readdirSync(join(folder, name)).map((file) => join(folder, name, file));
      const whole = join(folder, `${name}.parquet`);
      // DuckDB starts another file for a partition whose first it had to close.
      if (paths.length > 1) await this.copy(paths.map((path) => `FROM ${scanOfFile(path)}`).join(" UNION ALL "), whole);
      files.set(Number(name.slice(position.length + 1)), paths.length > 1 ? whole : (paths[0] as string));
    }
    return files;
  }

  /** A partitioned write loses the order of the rows. Once they are sorted, each file reads only its own. */
  private async writeInOrder(folder: string): Promise<Map<number, string>> {
    const { connection, kept, position, number, rows } = this;
    const numbered = `SELECT *, row_number() OVER () AS ${number} FROM (${rows})`;
    const sorted = `SELECT ${kept}, ${position} FROM (${numbered}) ORDER BY ${position}, ${number}`;
    // No input can have this name.
    await rowsOf(connection, `CREATE TEMP TABLE "sorted rows" AS ${sorted}`, this.source.values);
    const found = await rowsOf(connection, `SELECT DISTINCT ${position} FROM "sorted rows"`);
    const files = new Map(found.map(([at]) => [Number(at), join(folder, `${at}.parquet`)]));
    for (const [at, path] of files.has(outside) ? [] : files)
      await this.copy(`SELECT ${kept} FROM "sorted rows" WHERE ${position} = ${at}`, path);
    return files;
  }

  private async copy(query: string, path: string, values?: Values, option = "USE_TMP_FILE false"): Promise<void> {
    await rowsOf(this.connection, `COPY (${query}) TO ${sqlText(path)} (${this.format}, ${option})`, values);
  }

  private async outsideError(): Promise<TaskError> {
    const { name } = this.column;
    const [first, last] = [0, -1].map((at) => timeOf(this.plan.partitions.at(at)?.partition ?? ""));
    const found = `SELECT count(*), left(CAST(min(${sqlName(name)}) AS VARCHAR), 60) FROM (${this.rows}) WHERE ${this.position} = ${outside}`;
    const [[count, example] = []] = await rowsOf(this.connection, found, this.source.values);
    const range = first === last ? first : `${first} to ${last}`;
    return new TaskError(
      `its table has ${plural(Number(count), "row")} in none of the batch's partitions (${range}), ` +
        `such as one whose ${quote(name)} is ${example ?? "null"}; keep only the rows of those partitions`,
    );
  }
}

/** Writes each partition's rows to its target, unless they hold refused text, which is then returned. */
export async function splitRows(
  connection: DuckDBConnection,
  rows: Rows,
  plan: SplitPlan,
): Promise<FoundText | undefined> {
  const { targets, refused } = plan;
  const splitter = new Splitter(connection, rows, plan);
  const folder = await scratchFolder(connection);
  try {
    const files = await splitter.writeInto(folder);
    const isSearched = refused !== undefined && files.size > 0;
    const found = isSearched ? await findText(connection, [...files.values()], splitter.stored, refused) : undefined;
    if (found) return found;
    const empty = files.size < targets.length ? await splitter.writeEmpty(join(folder, "empty.parquet")) : "";
    const place = async ([at, target]: [number, string]): Promise<void> => {
      const file = files.get(at);
      makeFolder(dirname(target));
      await (file ? moveFile(file, target) : copyFile(empty, target));
    };
    await mapConcurrently([...targets.entries()], place, movedAtOnce);
    return undefined;
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

/** Splits a file that a task has written, and removes it. */
export async function splitTable(connection: DuckDBConnection, request: SplitRequest): Promise<FoundText | null> {
  const { path, isBorrowed, isUnordered = false, timezone } = request;
  try {
    const { columns } = await describeFile(connection, path);
    await connection.run(`SET TimeZone = ${sqlText(timezone)}`);
    const rows = {
      sql: `FROM ${scanOfFile(path)}`,
      columns,
      isUnordered,
      arrowSchema: await arrowSchemaOf(connection, path),
    };
    return (await splitRows(connection, rows, request)) ?? null;
  } finally {
    if (!isBorrowed) rmSync(path, { force: true });
  }
}
