// Reads dates in file paths, to tell a partition's own files from those that all partitions share.

import { dayMs } from "../../util/time/zones.js";
import { type Bounds, firstIsoMonday } from "../partitions/partition.js";
import { isCodeFile } from "./file-kinds.js";

/** A span of wall time, from `start` up to but not including `end`. */
interface WallSpan {
  readonly start: number;
  readonly end: number;
}

const hourMs = 3_600_000;
/** How far before its own partition a task may plausibly read. */
const windowMs = 31 * dayMs;

const year = "(?<!\\d)((?:19|20)\\d\\d)";
const part = (name: string, digits: string): string => `(?:[-_./]${name}=(\\d\\d?)|[-_./T ]?(${digits}))`;
/** Matches a day. Two digits followed by more are no day: in `2026/09/2026.csv` they start a year. */
const day = "(?:[-_./](?:day|d)=(\\d\\d?)|[-_./ ]([0-3]\\d)(?!\\d)|([0-3]\\d))";
const yearFirst = new RegExp(
  `${year}${part("(?:month|m)", "0[1-9]|1[0-2]")}(?:${day}(?:${part("(?:hour|h)", "[0-2]\\d")}\\d{0,4})?)?(?!\\d)`,
  "g",
);
const yearLast = /(?<!\d)(\d\d)[-_.](\d\d)[-_.]((?:19|20)\d\d)(?!\d)/g;
const week = new RegExp(`${year}-?W(\\d\\d)(?!\\d)`, "g");

function spanOf(year: number, month: number, day?: number, hour?: number): WallSpan {
  const start = Date.UTC(year, month - 1, day ?? 1, hour ?? 0);
  return { start, end: day === undefined ? Date.UTC(year, month) : start + (hour === undefined ? dayMs : hourMs) };
}

/** The cached dates of each path, because a plan checks every file in a folder for every partition. */
const spansByPath = new Map<string, WallSpan[]>();
const cachedPathsMax = 100_000;

/** Returns the finest dates in a path, since a folder may name the month of a file that names its day. */
function finestIn(path: string): WallSpan[] {
  if (spansByPath.size > cachedPathsMax) spansByPath.clear();
  let spans = spansByPath.get(path);
  if (spans) return spans;
  spans = spansIn(path);
  const finest = Math.min(...spans.map((span) => span.end - span.start));
  spans = spans.filter((span) => span.end - span.start === finest);
  spansByPath.set(path, spans);
  return spans;
}

function spansIn(path: string): WallSpan[] {
  const spans: WallSpan[] = [];
  for (const [, ...groups] of path.matchAll(yearFirst)) {
    const [year = 0, month = 1, day, hour] = groups.flatMap((digits) => (digits === undefined ? [] : Number(digits)));
    spans.push(spanOf(year, month, day, hour));
  }
  for (const match of path.matchAll(yearLast)) {
    const [, first = 0, second = 0, year = 0] = match.map(Number);
    // Either the day or the month may come first.
    if (second <= 12) spans.push(spanOf(year, second, first));
    if (first <= 12) spans.push(spanOf(year, first, second));
  }
  for (const [, year, number] of path.matchAll(week)) {
    const start = firstIsoMonday(Number(year)) + (Number(number) - 1) * 7 * dayMs;
    spans.push({ start, end: start + 7 * dayMs });
  }
  return spans;
}

/** The last date that was parsed, since many paths are compared with one partition. */
let lastDate = { text: "", ms: 0 };

/** Returns a partition's span in wall time. Hours and minutes are in UTC, and longer partitions in the graph's zone. */
function wallSpanOf({ start_ms, end_ms, date }: Bounds): WallSpan {
  if (end_ms - start_ms < 23 * hourMs) return { start: start_ms, end: end_ms };
  if (date !== lastDate.text) lastDate = { text: date, ms: Date.parse(date) };
  const start = lastDate.ms;
  return { start, end: start + Math.round((end_ms - start_ms) / dayMs) * dayMs };
}

/** A path's date, relative to a partition. `recent` is shortly before it, or the day after, as exports are dated. */
type PathDate = "own" | "recent" | "earlier" | "later";

/**
 * Compares the date in a path with a partition. Returns undefined for code, or if either has no date. With a `graceMs`
 * of 0, the day after is `later`.
 */
export function comparePathDate(path: string, bounds: Bounds | undefined, graceMs = 1): PathDate | undefined {
  const dates = bounds && !isCodeFile(path) ? finestIn(path) : [];
  if (!bounds || dates.length === 0) return undefined;
  const { start, end } = wallSpanOf(bounds);
  if (dates.some((span) => span.start < end && start < span.end)) return "own";
  if (dates.some((span) => span.start < end + graceMs && start - windowMs < span.end)) return "recent";
  return dates.some((span) => span.start < start) ? "earlier" : "later";
}

/** Returns a span that overlaps every partition for which a dated path is `own` or `recent`, in any time zone. */
export function spanNear(path: string): WallSpan {
  const dates = finestIn(path);
  return {
    start: Math.min(...dates.map(({ start }) => start)) - 2 * dayMs,
    end: Math.max(...dates.map(({ end }) => end)) + windowMs + 2 * dayMs,
  };
}

export const isOtherPartition = (pathDate: PathDate | undefined): boolean =>
  pathDate !== undefined && pathDate !== "own";

export const hasDateInPath = (path: string): boolean => finestIn(path).length > 0;
