// Writes the SQL that reads a table's files.

import { sqlName, sqlText } from "../../core/sql/query.js";
import { nullType } from "../../core/tables/combine.js";
import {
  type Column,
  type CombinedColumn,
  keyColumn,
  type LocalTable,
  partitionColumn,
} from "../../core/tables/description.js";

/** DuckDB takes every path for a pattern. */
export const literalPath = (path: string): string => sqlText(path.replace(/[*?[]/g, "[$&]"));

/**
 * A file's least and greatest values leave out NaN. Without `can_have_nan`, DuckDB trusts them, and so a filter drops or
 * keeps the wrong rows of a file from Arrow or polars.
 */
const exactly = "hive_partitioning = false, can_have_nan = true";

export const scanOfFile = (path: string): string => `read_parquet(${literalPath(path)}, ${exactly})`;

/** Returns a query without rows that has some columns. */
export function emptyTable(columns: readonly Column[]): string {
  const selected = columns.map(
    ({ name, type }) => `${type === nullType ? "NULL" : `CAST(NULL AS ${type})`} AS ${sqlName(name)}`,
  );
  return `SELECT ${selected.join(", ")} WHERE false`;
}

/**
 * Returns the option that reads several files as one. DuckDB's own union would take a mixed column through text, which
 * is slow and drops the seconds of a zone's offset.
 */
function unionOf(columns: readonly CombinedColumn[]): string {
  if (!columns.some(({ mixed }) => mixed)) return "union_by_name = true";
  const fields = columns.map(({ name, type, stored = name }) => {
    const text = sqlText(stored);
    return `${text}: {name: ${text}, type: ${sqlText(type)}, default_value: NULL}`;
  });
  return `schema = MAP {${fields.join(", ")}}`;
}

/** Returns a query for all rows of a table, in the order of its parts. */
export function selectFrom({ columns, parts }: Pick<LocalTable, "columns" | "parts">): string {
  const [first, second] = parts;
  if (!first) return emptyTable(columns);
  const labels = new Map<string, (string | undefined)[]>();
  if (parts.some(({ partition }) => partition !== undefined))
    labels.set(
      partitionColumn,
      parts.map(({ partition }) => partition),
    );
  if (parts.some(({ key }) => key !== undefined))
    labels.set(
      keyColumn,
      parts.map(({ key }) => key),
    );
  if (!second && labels.size === 0) return `SELECT * FROM ${scanOfFile(first.path)}`;

  const paths = parts.map(({ path }) => path);
  // The name of the column for each row's file must be no other column's.
  const file = `file_${"_".repeat(Math.max(...columns.map(({ name }) => name.length)))}`;
  const selected = columns.map(({ name, type, stored = name }) => {
    const values = labels.get(name)?.map((value) => (value === undefined ? "NULL" : sqlText(value)));
    if (!values)
      return `${type === nullType ? sqlName(stored) : `CAST(${sqlName(stored)} AS ${type})`} AS ${sqlName(name)}`;
    const byFile = `MAP([${paths.map(sqlText).join(", ")}], CAST([${values.join(", ")}] AS ${type}[]))`;
    return `${byFile}[${file}] AS ${name}`;
  });
  const options = `${unionOf(columns.filter(({ name }) => !labels.has(name)))}, ${exactly}, filename = ${sqlText(file)}`;
  return `SELECT ${selected.join(", ")} FROM read_parquet([${paths.map(literalPath).join(", ")}], ${options})`;
}

/** More than the rows of any file. */
const placesInFile = 2n ** 40n;

/**
 * Returns a query for a table's rows, or for those at some places. Its columns are `c0`, `c1`, … and `place`, a number
 * by which a row can be read again without the rest.
 */
export function numberedRows(table: Pick<LocalTable, "columns" | "parts">, places?: readonly string[]): string {
  const cells = table.columns.map(({ name, type }, at) =>
    type === nullType ? `NULL AS c${at}` : `CAST(t.${sqlName(name)} AS ${type}) AS c${at}`,
  );
  const only = (rows: string): string => (places ? `FROM (${rows}) WHERE place IN (${places})` : rows);
  // A column of one of these names hides DuckDB's own. Counting the rows is slower, since one thread has to do it.
  if (table.columns.some(({ name }) => /^file_(index|row_number)$/i.test(name)))
    return only(`SELECT ${cells}, row_number() OVER () AS place FROM (${selectFrom(table)}) t`);
  const paths = table.parts.map(({ path }) => literalPath(path));
  const scan = `read_parquet([${paths}], ${paths.length > 1 ? unionOf(table.columns) : "union_by_name = false"}, ${exactly}) t`;
  const place = `CAST(file_index AS BIGINT) * ${placesInFile} + file_row_number AS place`;
  const near = places ? `WHERE file_row_number IN (${places.map((each) => BigInt(each) % placesInFile)})` : "";
  return only(`SELECT ${cells}, ${place} FROM ${scan} ${near}`);
}
