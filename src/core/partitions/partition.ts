// Converts between time partitions, such as `20260915`, and the spans of time that they cover.
import { OptionError, UsageError } from "../../util/errors.js";
import { quote } from "../../util/text.js";
import { dayMs, firstInstant, wallTime } from "../../util/time/zones.js";
import { partitionKeyHint, partitionKeyOf, partitionKeyPattern, timeOf, withKey } from "./partition-keys.js";

export const partitionKinds = ["none", "minutely", "hourly", "daily", "weekly", "monthly"] as const;
export type PartitionKind = (typeof partitionKinds)[number];
export type TimeKind = Exclude<PartitionKind, "none">;

export interface Partitioning {
  readonly kind: PartitionKind;
  readonly timezone: string;
}

/** A partition's span, from `start_ms` up to but not including `end_ms`. `date` is its first day, as `2026-09-15`. */
export interface Bounds {
  readonly start_ms: number;
  readonly end_ms: number;
  readonly date: string;
}

/** How one kind of partition divides the calendar, in wall times. */
interface Calendar {
  readonly example: string;
  readonly shape: RegExp;
  /** True for minutes and hours, which ignore the graph's zone so that none is missing or repeated. */
  readonly alwaysUtc: boolean;
  floor(wall: number): number;
  next(start: number): number;
  format(start: number): string;
  /** Returns a partition's start. An invalid date overflows, and `format` then returns another partition. */
  parse(numbers: readonly number[]): number;
}

const weekMs = 7 * dayMs;
const compact = (wall: number): string => new Date(wall).toISOString().replace(/[-:]/g, "");
const floorTo = (wall: number, lengthMs: number): number => Math.floor(wall / lengthMs) * lengthMs;
// 1 January 1970 was a Thursday.
const mondayOf = (wall: number): number => floorTo(wall + 3 * dayMs, weekMs) - 3 * dayMs;
export const firstIsoMonday = (year: number): number => mondayOf(Date.UTC(year, 0, 4));
const fromDate = ([year = 0, month = 1, day = 1, hour = 0, minute = 0]: readonly number[]): number =>
  Date.UTC(year, month - 1, day, hour, minute);

function evenCalendar(lengthMs: number, example: string, shape: RegExp): Calendar {
  return {
    example,
    shape,
    alwaysUtc: lengthMs < dayMs,
    floor: (wall) => floorTo(wall, lengthMs),
    next: (start) => start + lengthMs,
    format: (start) => compact(start).slice(0, example.length),
    parse: fromDate,
  };
}

function monthStart(wall: number, monthsLater: number): number {
  const date = new Date(wall);
  return Date.UTC(date.getUTCFullYear(), date.getUTCMonth() + monthsLater);
}

const calendars: Readonly<Record<TimeKind, Calendar>> = {
  minutely: evenCalendar(60_000, "20260915T0215", /^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)$/),
  hourly: evenCalendar(3_600_000, "20260915T02", /^(\d{4})(\d\d)(\d\d)T(\d\d)$/),
  daily: evenCalendar(dayMs, "20260915", /^(\d{4})(\d\d)(\d\d)$/),
  weekly: {
    example: "2026W38",
    shape: /^(\d{4})W(\d\d)$/,
    alwaysUtc: false,
    floor: mondayOf,
    next: (start) => start + weekMs,
    format(start) {
      const year = new Date(start + 3 * dayMs).getUTCFullYear();
      return `${year}W${String((start - firstIsoMonday(year)) / weekMs + 1).padStart(2, "0")}`;
    },
    parse: ([year = 0, week = 0]) => firstIsoMonday(year) + (week - 1) * weekMs,
  },
  monthly: {
    example: "202609",
    shape: /^(\d{4})(\d\d)$/,
    alwaysUtc: false,
    floor: (wall) => monthStart(wall, 0),
    next: (start) => monthStart(start, 1),
    format: (start) => compact(start).slice(0, 6),
    parse: fromDate,
  },
};

function wallStartOf(partition: string, calendar: Calendar): number | undefined {
  const numbers = calendar.shape.exec(partition)?.slice(1).map(Number);
  if (!numbers) return undefined;
  const start = calendar.parse(numbers);
  return calendar.format(start) === partition ? start : undefined;
}

const isRealTime = (partition: string): boolean =>
  Object.values(calendars).some((calendar) => wallStartOf(partition, calendar) !== undefined);

export function examplePartition(kind: TimeKind): string {
  return calendars[kind].example;
}

/** Returns a partition's bounds, or undefined if it is not a period of the graph's kind. */
export function boundsOf(partition: string, { kind, timezone }: Partitioning): Bounds | undefined {
  if (kind === "none") return undefined;
  const calendar = calendars[kind];
  const start = wallStartOf(timeOf(partition), calendar);
  if (start === undefined) return undefined;
  const zone = calendar.alwaysUtc ? "UTC" : timezone;
  const bounds = {
    start_ms: firstInstant(start, zone),
    end_ms: firstInstant(calendar.next(start), zone),
    date: new Date(start).toISOString().slice(0, 10),
  };
  // A zone that crosses the date line can skip a whole day.
  return bounds.start_ms < bounds.end_ms ? bounds : undefined;
}

export function partitionAt(instant: number, kind: TimeKind, timezone: string): string {
  const calendar = calendars[kind];
  const zone = calendar.alwaysUtc ? "UTC" : timezone;
  const start = calendar.floor(wallTime(instant, zone));
  const next = calendar.next(start);
  // Clocks that go back over midnight show yesterday's date when today has already begun.
  return calendar.format(instant >= firstInstant(next, zone) ? next : start);
}

/** Returns the latest partition that has ended. */
export function latestPartition(partitioning: Partitioning, nowMs: number): string {
  const { kind, timezone } = partitioning;
  if (kind === "none") return "none";
  const open = boundsOf(partitionAt(nowMs, kind, timezone), partitioning);
  return partitionAt((open?.start_ms ?? nowMs) - 1, kind, timezone);
}

const friendlySpelling = /^\d{4}-(?:W\d\d|\d\d(?:-\d\d(?:T\d\d(?::\d\d)?)?)?)$/i;

/** Normalizes a typed partition as far as is possible without the graph. `latest` is left as it is. */
export function normalizePartition(typed: string): string {
  const partitionKey = partitionKeyOf(typed);
  if (partitionKey !== undefined && !partitionKeyPattern.test(partitionKey))
    throw new UsageError(`${quote(typed)} is not a partition; after the =, ${partitionKeyHint}`);
  if (partitionKey !== undefined) return withKey(normalizePartition(timeOf(typed)), partitionKey);
  if (/^[A-Za-z0-9_]{1,16}$/.test(typed)) return typed;
  if (!friendlySpelling.test(typed)) {
    throw new UsageError(
      `${quote(typed)} is not a partition; write a time such as 2026-09-15, 2026-09-15T02, 2026-W38 or 2026-09, ` +
        "or latest, or a name of 1 to 16 letters, digits and _",
    );
  }
  const partition = typed.toUpperCase().replace(/[-:]/g, "");
  if (!isRealTime(partition)) throw new UsageError(`the partition ${quote(typed)} is not a real time`);
  return partition;
}

/** Normalizes a typed partition for a graph. @throws UsageError for a period of another kind. */
export function resolvePartition(typed: string, partitioning: Partitioning): string {
  const partition = normalizePartition(typed);
  if (partition.includes("=")) return withKey(resolvePartition(timeOf(typed), partitioning), partitionKeyOf(partition));
  const { kind } = partitioning;
  // swale accepts any partition on any graph, but never accepted a spelling with dashes.
  if (kind !== "none" && partition !== typed && wallStartOf(partition, calendars[kind]) === undefined) {
    throw new OptionError(
      (option) =>
        `${quote(typed)} is not one of this graph's ${kind} partitions, such as ${examplePartition(kind)}; ${option("from")} and ${option("to")} take a range of those`,
    );
  }
  if (kind !== "none" && /^\d+$/.test(partition) && !isRealTime(partition)) {
    throw new UsageError(
      `the partition ${quote(typed)} is not a real time; ${kind} partitions look like ${examplePartition(kind)}`,
    );
  }
  return partition;
}

/** Returns the graph's first or last partition within a period, which may be of a coarser or finer kind. */
export function edgePartition(partition: string, partitioning: Partitioning, side: "first" | "last"): string {
  const { kind, timezone } = partitioning;
  if (kind === "none")
    throw new OptionError(
      (option) => `${option("from")} and ${option("to")} need a graph with a time partition, and this has none`,
    );
  if (partition.includes("="))
    throw new OptionError(
      (option) => `a range takes times, such as ${timeOf(partition)}; choose keys with ${option("keys")}`,
    );
  if (wallStartOf(partition, calendars[kind]) !== undefined) return partition;
  const [span] = partitionKinds.flatMap((other) => boundsOf(partition, { kind: other, timezone }) ?? []);
  if (span) return partitionAt(side === "first" ? span.start_ms : span.end_ms - 1, kind, timezone);
  throw new UsageError(
    `${quote(partition)} cannot start or end a range, since it is not a month, week, day or hour; ${kind} partitions look like ${examplePartition(kind)}`,
  );
}

/** Returns a lower bound on the number of partitions in a range, without listing them. */
export function leastPartitions(from: string, to: string, { kind }: Partitioning): number {
  if (kind === "none") return 0;
  const calendar = calendars[kind];
  const [first = 0, last = 0] = [from, to].map((partition) => wallStartOf(partition, calendar));
  // No month is longer than January, and no zone has skipped more than a few days.
  const january = calendar.floor(0);
  return (last - first) / (calendar.next(january) - january) - 10;
}

/** Yields every partition from `from` to `to`, which must be of the graph's kind. */
export function* eachPartition(
  from: string,
  to: string,
  partitioning: Partitioning,
  reverse = false,
): Generator<string> {
  const { kind, timezone } = partitioning;
  if (kind === "none") return;
  const calendar = calendars[kind];
  const [first = Number.NaN, last = Number.NaN] = [from, to].map((partition) => wallStartOf(partition, calendar));
  const step = (start: number): number => (reverse ? calendar.floor(start - 1) : calendar.next(start));
  for (let start = reverse ? last : first; start >= first && start <= last; start = step(start)) {
    const partition = calendar.format(start);
    if (calendar.alwaysUtc || timezone === "UTC" || boundsOf(partition, partitioning)) yield partition;
  }
}
