// Checks a Parquet file that a task has written, makes it durable, and compares it with the table that it replaces.

import { createHash } from "node:crypto";
import { closeSync, constants, fchmodSync, fstatSync, openSync, read } from "node:fs";
import { copyFile, rename, rm } from "node:fs/promises";
import { dirname } from "node:path";
import { promisify } from "node:util";
import type { DuckDBConnection } from "@duckdb/node-api";
import { digitsMax } from "../../../core/sql/numbers.js";
import { sqlName } from "../../../core/sql/query.js";
import type { Column } from "../../../core/tables/description.js";
import { guessedTypes, wideIntegers } from "../../../core/tables/guessed-types.js";
import type { Sealed, SealRequest } from "../../../core/tables/ports.js";
import { makeFolder } from "../../../platform/folders.js";
import { LruCache } from "../../../util/collections/lru-cache.js";
import { errorCode, TaskError } from "../../../util/errors.js";
import { quote } from "../../../util/text.js";
import { columnsOf, rowsOf } from "../database.js";
import { checkNames } from "../exact-types.js";
import { literalPath, scanOfFile } from "../scan.js";
import { distinctionsOf } from "./comparable.js";
import { syncFile, syncPath } from "./durable.js";
import { failureOf } from "./errors.js";
import { type Footer, footerOf, haveOtherRanges } from "./footer.js";
import { findText } from "./search.js";

const readAt = promisify(read);
/** The partitions of an asset mostly have one schema. */
const columnsBySchema = new LruCache<string, readonly Column[]>(200);

const copy = (path: string, target: string): Promise<void> => copyFile(path, target, constants.COPYFILE_FICLONE);

export async function moveFile(path: string, target: string): Promise<void> {
  await rename(path, target).catch((error) => {
    if (errorCode(error) !== "EXDEV") throw error;
    return copy(path, target).then(() => rm(path));
  });
}

async function place({ path, target, isBorrowed }: SealRequest): Promise<void> {
  if (path === target) return;
  makeFolder(dirname(target));
  await (isBorrowed ? copy : moveFile)(path, target);
}

/** Hashes each piece of a file while the next is being read. */
async function hashOf(descriptor: number, size: number): Promise<string> {
  const [hash, length] = [createHash("sha256"), Math.min(size, 1 << 20)];
  let [buffer, spare] = [Buffer.allocUnsafe(length), Buffer.allocUnsafe(length)];
  let reading = readAt(descriptor, buffer, 0, length, 0);
  for (let position = 0; ; [buffer, spare] = [spare, buffer]) {
    const { bytesRead } = await reading;
    position += bytesRead;
    const isLast = position >= size || bytesRead === 0;
    if (!isLast) reading = readAt(descriptor, spare, 0, length, position);
    hash.update(buffer.subarray(0, bytesRead));
    if (isLast) return hash.digest("hex");
  }
}

/** Checks what DuckDB would read inexactly or under another name. Only a column that it may have changed needs a look. */
async function checkSchema(connection: DuckDBConnection, path: string, columns: readonly Column[]): Promise<void> {
  if (!columns.some(({ name, type }) => /_\d+$|^C\d+$/.test(name) || type.includes("DOUBLE"))) return;
  const fields = `SELECT name, num_children, precision FROM parquet_schema(${literalPath(path)})`;
  const names: string[] = [];
  let nested = 0;
  for (const [name, children, digits] of (await rowsOf(connection, fields)).slice(1)) {
    if (nested === 0) names.push(String(name));
    else nested--;
    nested += Number(children ?? 0);
    if (Number(digits) > digitsMax)
      throw new TaskError(
        `its column ${quote(names.at(-1) ?? "")} has decimals of ${digits} digits; use at most ${digitsMax}`,
      );
  }
  checkNames(names);
}

/** Refuses DuckDB's time 24:00:00, which Parquet does not allow. Arrow reads it as midnight, and polars as null. */
async function checkTimes(connection: DuckDBConnection, path: string, columns: readonly Column[]): Promise<void> {
  for (const { name } of columns.filter(({ type }) => /\bTIME(_NS)?($|[,)[])/.test(type))) {
    const late = `SELECT 1 FROM ${scanOfFile(path)} WHERE contains(CAST(${sqlName(name)} AS VARCHAR), '24:00:00')`;
    if ((await rowsOf(connection, `${late} LIMIT 1`)).length > 0)
      throw new TaskError(
        `its column ${quote(name)} has the time 24:00:00, which Parquet cannot hold; cast it to VARCHAR`,
      );
  }
}

/** Notes what `mergeColumns` must know of the values, since it sees no file. */
function valuesIn(footer: Footer, columns: readonly Column[]): Pick<Sealed, "blank" | "large"> {
  const namesOf = (test: (column: Column) => boolean): string[] | undefined => {
    const names = columns.filter(test).map(({ name }) => name);
    return names.length > 0 ? names : undefined;
  };
  return {
    blank: namesOf(({ name, type }) => guessedTypes.includes(type) && footer.isBlank(name)),
    large: namesOf(({ name, type }) => wideIntegers.includes(type) && !footer.fitsDouble(name)),
  };
}

async function describe(
  connection: DuckDBConnection,
  path: string,
  descriptor: number,
  size: number,
): Promise<Pick<Sealed, "rows" | "columns" | "blank" | "large">> {
  try {
    const footer = footerOf(descriptor, size);
    let columns = columnsBySchema.get(footer.schema);
    if (!columns) {
      columns = await columnsOf(connection, `FROM ${scanOfFile(path)}`);
      await checkSchema(connection, path, columns);
      columnsBySchema.set(footer.schema, columns);
    }
    return { rows: footer.rows, columns, ...valuesIn(footer, columns) };
  } catch (error) {
    if (error instanceof TaskError) throw error;
    throw new TaskError(
      `its table is not a whole Parquet file with columns: ${failureOf(error).message.replaceAll(path, "…")}`,
    );
  }
}

/** @throws TaskError if the file is no table that can be kept. */
export async function describeFile(
  connection: DuckDBConnection,
  path: string,
): Promise<Pick<Sealed, "rows" | "columns">> {
  const descriptor = openSync(path, "r");
  return describe(connection, path, descriptor, fstatSync(descriptor).size).finally(() => closeSync(descriptor));
}

async function haveSameRows(
  connection: DuckDBConnection,
  a: string,
  b: string,
  columns: readonly Column[],
  isUnordered: boolean,
): Promise<boolean> {
  if (haveOtherRanges(a, b)) return false;
  // Arrow keeps a time zone or an index here, which a consumer in Python gets back.
  const notes = (path: string): string =>
    `(SELECT list(value) FROM parquet_kv_metadata(${literalPath(path)}) WHERE key = 'ARROW:schema')`;
  const distinctions = columns
    .flatMap(({ name, type }) => distinctionsOf({ sql: sqlName(name), type }))
    .map(({ sql }) => sql);
  const cells = (path: string): string => `(SELECT ${["*", ...distinctions].join(", ")} FROM ${scanOfFile(path)})`;
  // A sum of hashes shows nearly every difference in one pass, whereas the exact comparison holds a table in memory.
  const sum = (path: string): string => `(SELECT sum(hash(*COLUMNS(*))) FROM ${cells(path)})`;
  const alike = [notes, sum].map((of) => `${of(a)} IS NOT DISTINCT FROM ${of(b)}`);
  const [[seemSame] = []] = await rowsOf(connection, `SELECT ${alike.join(" AND ")}`);
  const rows = (path: string): string => `SELECT row(*COLUMNS(*)) AS r FROM ${cells(path)}`;
  const difference = isUnordered
    ? `FROM ${cells(a)} EXCEPT ALL FROM ${cells(b)}`
    : `SELECT 1 FROM (${rows(a)}) a POSITIONAL JOIN (${rows(b)}) b WHERE a.r IS DISTINCT FROM b.r`;
  return seemSame === true && (await rowsOf(connection, `SELECT 1 FROM (${difference}) LIMIT 1`)).length === 0;
}

/** Describes a file, and makes it durable. */
async function inspect(connection: DuckDBConnection, path: string): Promise<Omit<Sealed, "isIdentical">> {
  const descriptor = openSync(path, "r");
  try {
    // A consumer that is given the path must not change the table by mistake.
    fchmodSync(descriptor, 0o444);
    const { size } = fstatSync(descriptor);
    const steps = [
      describe(connection, path, descriptor, size),
      hashOf(descriptor, size),
      syncFile(descriptor),
      syncPath(path),
    ] as const;
    // The descriptor must stay open until all have ended.
    await Promise.allSettled(steps);
    const [shape, sha256] = await Promise.all(steps);
    return { ...shape, bytes: size, sha256 };
  } finally {
    closeSync(descriptor);
  }
}

export async function sealTable(connection: DuckDBConnection, request: SealRequest): Promise<Sealed> {
  const { target, previous, refused, isUnordered = false } = request;
  try {
    await place(request);
    const { sha256, ...shape } = await inspect(connection, target);
    await checkTimes(connection, target, shape.columns);
    const found = refused === undefined ? undefined : await findText(connection, [target], shape.columns, refused);
    if (found) {
      await rm(target);
      return { ...shape, sha256, isIdentical: false, found };
    }
    const isAlike = previous?.rows === shape.rows && JSON.stringify(previous.columns) === JSON.stringify(shape.columns);
    // A previous file that is damaged is not identical, and must not fail its replacement.
    const isIdentical =
      isAlike &&
      (previous.sha256 === sha256 ||
        (await haveSameRows(connection, previous.path, target, shape.columns, isUnordered).catch(() => false)));
    return { ...shape, sha256, isIdentical };
  } catch (error) {
    await rm(target, { force: true });
    throw error;
  }
}
