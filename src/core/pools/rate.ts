// A pool's rate, such as "20/s".
import { memoize } from "../../util/collections/memoize.js";
import { clauses, didYouMean, quote } from "../../util/text.js";
import { parseDuration } from "../../util/time/duration.js";
import { dayMs } from "../../util/time/zones.js";
import { limits } from "../limits.js";

/** Allows `count` turns in any stretch of `periodMs`. */
export interface Rate {
  readonly text: string;
  readonly count: number;
  readonly periodMs: number;
}

/** Parses `20/s`, `1000/h` or `100/15m`. Returns undefined for other text, and for a rate beyond the limits. */
export const parseRate = memoize((text: string): Rate | undefined => {
  const [, digits, period = ""] = /^(\d+) ?\/ ?(\S+)$/.exec(text) ?? [];
  const [count, periodMs = 0] = [Number(digits), parseDuration(/^\d/.test(period) ? period : `1${period}`)];
  const isValid = count >= 1 && count <= limits.rateCount && periodMs >= 1 && periodMs <= limits.rateDays * dayMs;
  return isValid ? { text, count, periodMs } : undefined;
});

export const isSameRate = (a: Rate | undefined, b: Rate | undefined): boolean =>
  a?.count === b?.count && a?.periodMs === b?.periodMs;

/** Returns the error of `throttle` for a pool that is not among those with a rate. */
export const noRateError = (pool: string, rated: readonly string[]): string =>
  clauses(
    `throttle cannot wait for the pool ${quote(pool)}, which has no rate`,
    didYouMean(pool, rated) ?? 'give it one in the graph\'s "pools", such as "20/s"',
  );
