// Converts between time partitions, such as `20260915`, and the spans of time that they cover.

import { OptionError, UsageError } from "../../util/errors.js";
import { quote } from "../../util/text.js";
import { dayMs, firstInstant, wallTime } from "../../util/time/zones.js";
import { type Calendar, isDayOff, skipsDays, type Weekday, weekdays } from "./calendar.js";
import { partitionKeyHint, partitionKeyOf, partitionKeyPattern, timeOf, withKey } from "./partition-keys.js";

export const partitionKinds = ["none", "minutely", "hourly", "daily", "weekly", "monthly"] as const;
export type PartitionKind = (typeof partitionKinds)[number];
export type TimeKind = Exclude<PartitionKind, "none">;

export interface Partitioning extends Calendar {
  readonly kind: PartitionKind;
  readonly timezone: string;
}

/** A partition's span, from `start_ms` up to but not including `end_ms`. `date` is its first day, as `2026-09-15`. */
export interface Bounds {
  readonly start_ms: number;
  readonly end_ms: number;
  readonly date: string;
}

/** How one kind of partition divides time, in wall times. */
interface Scale {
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

function evenScale(lengthMs: number, example: string, shape: RegExp): Scale {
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

/** Returns the scale of weeks that start on a day. Each has the name of the ISO week that holds most of its days. */
function weeklyScale(first: Weekday): Scale {
  const shiftMs = (((weekdays.indexOf(first) + 3) % 7) - 3) * dayMs;
  return {
    example: "2026W38",
    shape: /^(\d{4})W(\d\d)$/,
    alwaysUtc: false,
    floor: (wall) => mondayOf(wall - shiftMs) + shiftMs,
    next: (start) => start + weekMs,
    format(start) {
      const monday = start - shiftMs;
      const year = new Date(monday + 3 * dayMs).getUTCFullYear();
      return `${year}W${String((monday - firstIsoMonday(year)) / weekMs + 1).padStart(2, "0")}`;
    },
    parse: ([year = 0, week = 0]) => firstIsoMonday(year) + (week - 1) * weekMs + shiftMs,
  };
}

function monthStart(wall: number, monthsLater: number): number {
  const date = new Date(wall);
  return Date.UTC(date.getUTCFullYear(), date.getUTCMonth() + monthsLater);
}

const scales: Readonly<Record<TimeKind, Scale>> = {
  minutely: evenScale(60_000, "20260915T0215", /^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)$/),
  hourly: evenScale(3_600_000, "20260915T02", /^(\d{4})(\d\d)(\d\d)T(\d\d)$/),
  daily: evenScale(dayMs, "20260915", /^(\d{4})(\d\d)(\d\d)$/),
  weekly: weeklyScale("mon"),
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

const scaleOf = (kind: TimeKind, weekStart: Weekday | undefined): Scale =>
  kind === "weekly" && weekStart ? weeklyScale(weekStart) : scales[kind];

function wallStartOf(partition: string, scale: Scale): number | undefined {
  const numbers = scale.shape.exec(partition)?.slice(1).map(Number);
  if (!numbers) return undefined;
  const start = scale.parse(numbers);
  return scale.format(start) === partition ? start : undefined;
}

const isRealTime = (partition: string): boolean =>
  Object.values(scales).some((scale) => wallStartOf(partition, scale) !== undefined);

export function examplePartition(kind: TimeKind): string {
  return scales[kind].example;
}

/** Returns a partition's bounds, or undefined if it is not a period of the graph's kind. A day off has bounds too. */
export function boundsOf(partition: string, { kind, timezone, weekStart }: Partitioning): Bounds | undefined {
  if (kind === "none") return undefined;
  const scale = scaleOf(kind, weekStart);
  const start = wallStartOf(timeOf(partition), scale);
  if (start === undefined) return undefined;
  const zone = scale.alwaysUtc ? "UTC" : timezone;
  const bounds = {
    start_ms: firstInstant(start, zone),
    end_ms: firstInstant(scale.next(start), zone),
    date: new Date(start).toISOString().slice(0, 10),
  };
  // A zone that crosses the date line can skip a whole day.
  return bounds.start_ms < bounds.end_ms ? bounds : undefined;
}

/** Returns the name of the period that contains an instant, even if that is a day off. */
export function partitionAt(instant: number, kind: TimeKind, timezone: string, weekStart?: Weekday): string {
  const scale = scaleOf(kind, weekStart);
  const zone = scale.alwaysUtc ? "UTC" : timezone;
  const start = scale.floor(wallTime(instant, zone));
  const next = scale.next(start);
  // Clocks that go back over midnight show yesterday's date when today has already begun.
  return scale.format(instant >= firstInstant(next, zone) ? next : start);
}

/** Returns the latest partition that has ended. */
export function latestPartition(partitioning: Partitioning, nowMs: number): string {
  const { kind, timezone, weekStart } = partitioning;
  if (kind === "none") return "none";
  const open = boundsOf(partitionAt(nowMs, kind, timezone, weekStart), partitioning);
  return nearestPartition(partitionAt((open?.start_ms ?? nowMs) - 1, kind, timezone, weekStart), partitioning, -1);
}

/** Returns the period itself, or for a day off the nearest partition before or after it. */
export function nearestPartition(time: string, partitioning: Partitioning, side: 1 | -1): string {
  if (!isDayOff(partitioning, time)) return time;
  const [found = time] =
    side === 1 ? eachPartition(time, "99991231", partitioning) : eachPartition("10000101", time, partitioning, true);
  return found;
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
  if (kind !== "none" && partition !== typed && wallStartOf(partition, scales[kind]) === undefined) {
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
  const { kind, timezone, weekStart } = partitioning;
  if (kind === "none")
    throw new OptionError(
      (option) => `${option("from")} and ${option("to")} need a graph with a time partition, and this has none`,
    );
  if (partition.includes("="))
    throw new OptionError(
      (option) => `a range takes times, such as ${timeOf(partition)}; choose keys with ${option("keys")}`,
    );
  if (wallStartOf(partition, scales[kind]) !== undefined) return partition;
  const [span] = partitionKinds.flatMap((other) => boundsOf(partition, { kind: other, timezone }) ?? []);
  if (span) return partitionAt(side === "first" ? span.start_ms : span.end_ms - 1, kind, timezone, weekStart);
  throw new UsageError(
    `${quote(partition)} cannot start or end a range, since it is not a month, week, day or hour; ${kind} partitions look like ${examplePartition(kind)}`,
  );
}

/** Returns a lower bound on the number of partitions in a range, without listing them. */
export function leastPartitions(from: string, to: string, partitioning: Partitioning): number {
  const { kind } = partitioning;
  if (kind === "none" || skipsDays(partitioning)) return 0;
  const scale = scales[kind];
  const [first = 0, last = 0] = [from, to].map((partition) => wallStartOf(partition, scale));
  // No month is longer than January, and no zone has skipped more than a few days.
  const january = scale.floor(0);
  return (last - first) / (scale.next(january) - january) - 10;
}

/** Yields every partition from `from` to `to`, which must be of the graph's kind. It leaves out days off. */
export function* eachPartition(
  from: string,
  to: string,
  partitioning: Partitioning,
  reverse = false,
): Generator<string> {
  const { kind, timezone, weekStart } = partitioning;
  if (kind === "none") return;
  const scale = scaleOf(kind, weekStart);
  const [first = Number.NaN, last = Number.NaN] = [from, to].map((partition) => wallStartOf(partition, scale));
  const step = (start: number): number => (reverse ? scale.floor(start - 1) : scale.next(start));
  for (let start = reverse ? last : first; start >= first && start <= last; start = step(start)) {
    const partition = scale.format(start);
    if (isDayOff(partitioning, partition)) continue;
    if (scale.alwaysUtc || timezone === "UTC" || boundsOf(partition, partitioning)) yield partition;
  }
}
