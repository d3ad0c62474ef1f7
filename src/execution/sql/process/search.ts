// Searches the text in Parquet files, so that a table that holds a secret is not stored.

import type { DuckDBConnection } from "@duckdb/node-api";
import { sqlName } from "../../../core/sql/query.js";
import type { Column } from "../../../core/tables/description.js";
import type { FoundText } from "../../../core/tables/ports.js";
import { rowsOf } from "../database.js";
import { literalPath } from "../scan.js";

/** Returns any match of a regular expression in the columns that hold text, however deeply it is nested. */
export async function findText(
  connection: DuckDBConnection,
  paths: readonly string[],
  columns: readonly Column[],
  pattern: string,
): Promise<FoundText | undefined> {
  const searched = columns.filter(({ type }) => /VARCHAR|JSON|BLOB/.test(type));
  if (searched.length === 0) return undefined;
  const cells = searched.map(({ name }) => `${sqlName(name)}::VARCHAR`);
  const matches = cells.map((cell) => `regexp_extract(${cell}, $1)`).join(", ");
  const isFound = cells.map((cell) => `regexp_matches(${cell}, $1)`).join(" OR ");
  const query = `SELECT ${matches} FROM read_parquet([${paths.map(literalPath)}], hive_partitioning = false) WHERE ${isFound} LIMIT 1`;
  const [row = []] = await rowsOf(connection, query, [pattern]);
  const at = row.findIndex(Boolean);
  const column = searched[at]?.name;
  return column === undefined ? undefined : { column, text: String(row[at]) };
}
