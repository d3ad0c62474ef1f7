// Turns a query's rows into a list of objects, for `output = "json"`.
import type { DuckDBConnection } from "@duckdb/node-api";
import { formatBytes, limits } from "../../../core/limits.js";
import { sqlName } from "../../../core/sql/query.js";
import type { Column } from "../../../core/tables/description.js";
import { TaskError } from "../../../util/errors.js";
import { canonicalJson, type Json, JsonError, jsonArray } from "../../../util/json/text.js";
import type { Values } from "../database.js";
import { checkNames } from "../exact-types.js";

interface Rows {
  readonly sql: string;
  readonly values: Values;
  readonly columns: readonly Column[];
  readonly isOrdered: boolean;
}

function canonicalRow(text: string): Json {
  try {
    return canonicalJson(text);
  } catch (error) {
    if (!(error instanceof JsonError)) throw error;
    throw new TaskError("a row has a value that JSON cannot hold, such as NaN or infinity; replace it with null");
  }
}

/** Rows without an order are sorted, so that the same rows always give the same output. @throws TaskError */
export async function jsonRows(connection: DuckDBConnection, { sql, values, columns, isOrdered }: Rows): Promise<Json> {
  checkNames(columns.map(({ name }) => name));
  const fields = columns.map(({ name }, at) => `${sqlName(name)} := #${at + 1}`);
  const query = `SELECT CAST(to_json(struct_pack(${fields.join(", ")})) AS VARCHAR) FROM (${sql})`;
  const result = await connection.stream(query, values.length > 0 ? values : undefined);
  const rows: Json[] = [];
  let bytes = 1;
  for await (const batch of result.yieldRows())
    for (const [text] of batch) {
      const row = canonicalRow(String(text));
      bytes += Buffer.byteLength(row) + 1;
      if (bytes > limits.outputBytes)
        throw new TaskError(
          `its rows are past the limit of ${formatBytes(limits.outputBytes)}; output them as a table`,
        );
      rows.push(row);
    }
  return jsonArray(isOrdered ? rows : rows.sort());
}
