// Splits the table of a batch into a file for each of its partitions.

import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { copyFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import type { DuckDBConnection } from "@duckdb/node-api";
import { columnsOfParts } from "../../../core/batches/output.js";
import { timeOf } from "../../../core/partitions/partition-keys.js";
import { sqlName, sqlText } from "../../../core/sql/query.js";
import type { Column } from "../../../core/tables/description.js";
import type { FoundText, SplitPlan, SplitRequest } from "../../../core/tables/ports.js";
import { makeFolder, makePrivateFolder } from "../../../platform/folders.js";
import { mapConcurrently } from "../../../util/async/map-concurrently.js";
import { TaskError } from "../../../util/errors.js";
import { plural, quote } from "../../../util/text.js";
import { tryOr } from "../../../util/try-or.js";
import { rowsOf, type Values } from "../database.js";
import { scanOfFile } from "../scan.js";
import { arrowSchemaKey, arrowSchemaOf, withoutColumn } from "./arrow-schema.js";
import { mislabelled, outside, splittingColumn, withPositions } from "./row-positions.js";
import { describeFile, moveFile } from "./seal.js";
import { findText } from "./search.js";

const movedAtOnce = 16;
const labelError =
  'its column "_partition" has other times than the batch\'s partitions, and would be lost, since it is not stored; ' +
  "rename it, as in: select _partition as day";

/** A query whose rows are to be split. The connection must have the graph's time zone. */
interface Rows {
  readonly sql: string;
  readonly values?: Values;
  readonly columns: readonly Column[];
  readonly isUnordered: boolean;
  readonly arrowSchema?: string;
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
    [this.position, this.number] = [`p${padding}`, `n${padding}`];
    this.stored = columnsOfParts(columns);
    const dropped = columns.findIndex((column) => !this.stored.includes(column));
    const note =
      dropped === -1
        ? arrowSchema
        : tryOr(() => arrowSchema && withoutColumn(arrowSchema, dropped, columns.length), undefined);
    this.format = `FORMAT parquet${note ? `, KV_METADATA {${sqlText(arrowSchemaKey)}: ${sqlText(note)}}` : ""}`;
    this.kept = this.stored.map(({ name }) => sqlName(name)).join(", ");
    const label = plan.isCheck ? undefined : columns[dropped];
    this.rows = withPositions(sql, plan, { by: this.column, label, position: this.position });
  }

  /** Writes the files, and returns each by the position of its partition. @throws TaskError for a row outside. */
  async writeInto(folder: string): Promise<Map<number, string>> {
    const files = await (this.source.isUnordered ? this.writeAtOnce(folder) : this.writeInOrder(folder));
    if (files.has(outside)) throw await this.outsideError();
    if (files.has(mislabelled)) throw new TaskError(labelError);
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
    for (const [at, path] of files.has(outside) || files.has(mislabelled) ? [] : files)
      await this.copy(`SELECT ${kept} FROM "sorted rows" WHERE ${position} = ${at}`, path);
    return files;
  }

  private async copy(query: string, path: string, values?: Values, option = "USE_TMP_FILE false"): Promise<void> {
    await rowsOf(this.connection, `COPY (${query}) TO ${sqlText(path)} (${this.format}, ${option})`, values);
  }

  private async outsideError(): Promise<TaskError> {
    const { name } = this.column;
    const [first, last] = [0, -1].map((at) => timeOf(this.plan.partitions.at(at)?.partition ?? ""));
    // A secret that was cut short here could not be masked.
    const found = `SELECT count(*), CAST(min(${sqlName(name)}) AS VARCHAR) FROM (${this.rows}) WHERE ${this.position} = ${outside}`;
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
