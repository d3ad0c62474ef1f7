// Turns a function's `RetryLater` into an attempt result.
import type { AttemptResult } from "../core/runs/task.js";
import { parseDate } from "../platform/network/retry-after.js";
import { quote } from "../util/text.js";
import { parseDuration } from "../util/time/duration.js";

/** Parses seconds, a duration, or a date with a time, as in `Retry-After`. A moment that has passed is no wait. */
function waitMs(after: string, nowMs: number): number | undefined {
  if (/^-?\d+(\.\d+)?(e[+-]?\d+)?$/.test(after)) return Math.max(0, Math.ceil(Number(after) * 1000));
  const atMs = /\d\d:\d\d:\d\d/.test(after) ? parseDate(after) : Number.NaN;
  return Number.isNaN(atMs) ? parseDuration(after) : Math.max(0, atMs - nowMs);
}

/** `after` is the text of the option. A bad one fails the attempt like any other error, so that somebody sees it. */
export function retryLaterResult(after: string, error: string, nowMs: number): AttemptResult {
  const retryAfterMs = after.trim() === "" ? 0 : waitMs(after.trim(), nowMs);
  if (retryAfterMs !== undefined) return { kind: "failed", error, cause: "later", retryAfterMs };
  const hint = 'give seconds, a duration such as "90s", a time, or the text of a Retry-After header';
  return { kind: "failed", error: `"after" cannot be ${quote(after)}; ${hint}\n${error}`, cause: "transient" };
}
