// Reads the `[pools]` table, which gives pools their limits and rates.
import type { Table } from "../../core/graph/table.js";
import { limits } from "../../core/limits.js";
import { parseRate } from "../../core/pools/rate.js";
import type { DeclaredPool } from "../../core/records/records.js";
import { quote } from "../../util/text.js";

const rateHint = `write a number from 1 to ${limits.rateCount} and a period of at most ${limits.rateDays}d, as in "20/s", "10/m", "1000/h" or "100/15m"`;

export function readPoolTerms(table: Table): Omit<DeclaredPool, "pool"> {
  const limit = table.integer("limit", 1, limits.slots, "The most tasks that run at once, in all processes together.");
  let rate = table.string("rate", 'The most starts and calls of throttle in any such period, as in "20/s".', rateHint);
  if (rate !== undefined && !parseRate(rate))
    rate = table.report(["rate"], `${table.label("rate")} cannot be ${quote(rate)}`, rateHint);
  table.finish();
  return { limit, rate };
}

export function readPools(top: Table): DeclaredPool[] {
  const pools = top.table("pools");
  if (!pools) return [];
  if (pools.keys.length > limits.pools)
    return top.report(["pools"], `it has ${pools.keys.length} pools, past the limit of ${limits.pools}`) ?? [];
  return pools.keys.flatMap((pool) => {
    const table = pools.table(pool);
    if (table?.keys.length === 0)
      pools.refuse([pool], `${pools.label(pool)} has neither a "limit" nor a "rate"`, "give it one, or remove it");
    return table ? { pool, ...readPoolTerms(table) } : [];
  });
}
