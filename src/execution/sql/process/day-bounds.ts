// Node and DuckDB each have their own rules for time zones, and one may be out of date. A day's bounds come from Node's,
// so where DuckDB's differ, `day >= {{ partition.start }}` would select the wrong date.
import type { DuckDBConnection } from "@duckdb/node-api";
import type { BoundValue } from "../../../core/sql/query.js";
import { wallTime } from "../../../util/time/zones.js";
import { rowsOf } from "../database.js";
import type { QueryRequest } from "../protocol.js";

/** Returns a query's values, with the bounds of whole days where the connection's zone has them. */
export async function withDayBounds(
  connection: DuckDBConnection,
  { values, timezone, isOfDays }: QueryRequest,
): Promise<readonly BoundValue[]> {
  if (!isOfDays || timezone === "UTC") return values;
  const moved: BoundValue[] = [];
  for (const value of values) {
    const { text, types } = value;
    if (text === null || types[0] !== "TIMESTAMPTZ") moved.push(value);
    else {
      const wall = wallTime(Date.parse(text), timezone);
      const sql =
        "SELECT epoch_ms($1::TIMESTAMPTZ::TIMESTAMP) = $2::BIGINT, epoch_ms(epoch_ms($2::BIGINT)::TIMESTAMPTZ)";
      const [[agrees, instant] = []] = await rowsOf(connection, sql, [text, String(wall)]);
      moved.push(agrees ? value : { types, text: new Date(Number(instant)).toISOString() });
    }
  }
  return moved;
}
