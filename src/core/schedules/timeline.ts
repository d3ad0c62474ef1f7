// Works out which partitions a graph has, and which of them each tick of its schedule runs.

import { OptionError, UsageError, UserError } from "../../util/errors.js";
import { limits } from "../limits.js";
import { dayOffReason, isDayOff } from "../partitions/calendar.js";
import {
  type Bounds,
  boundsOf,
  eachPartition,
  edgePartition,
  latestPartition,
  leastPartitions,
  nearestPartition,
  normalizePartition,
  type Partitioning,
  partitionAt,
  resolvePartition,
} from "../partitions/partition.js";
import { partitionKeyOf, timeOf, withKey } from "../partitions/partition-keys.js";
import { isMistakenTime, mistakenTimeError, refuseShortDate } from "../partitions/time-names.js";
import type { Cron } from "./cron.js";
import { type Occurrence, occurrencesAfter, occurrencesUpTo } from "./occurrences.js";

export interface Timeline {
  readonly partitioning: Partitioning;
  readonly schedule: Cron | undefined;
  readonly start: string | undefined;
  /** True if a tick runs the partition that is still open, and not the one that has ended. */
  readonly isCurrent?: boolean;
}

export interface Tick {
  readonly atMs: number;
  readonly partition: string;
}

/** A range of partitions that includes both ends. */
export interface PartitionRange {
  readonly from: string;
  readonly to: string;
}

/** The partitions at which a search back in time ends. */
export const earliestPartitions = {
  minutely: "19700101T0000",
  hourly: "19700101T00",
  daily: "19700101",
  weekly: "1970W02",
  monthly: "197001",
} as const;

export function firstOf<T>(values: Iterable<T>): T | undefined {
  for (const value of values) return value;
  return undefined;
}

/** Returns an occurrence's partition. One that a clock change pushes past midnight stays in its own day. */
function partitionOf({ partitioning }: Timeline, { atMs, wall }: Occurrence): string | undefined {
  const { kind, timezone, weekStart } = partitioning;
  if (kind === "none") return "none";
  if (kind === "minutely" || kind === "hourly") return partitionAt(atMs, kind, "UTC");
  const name = partitionAt(wall, kind, "UTC", weekStart);
  return timezone === "UTC" || boundsOf(name, partitioning) ? name : undefined;
}

/**
 * Returns the partition that an occurrence runs: that of the occurrence before it, or with `current` its own. In place
 * of a day off it takes the next day that has ended, and with `current` the day that the last tick left open.
 */
function partitionRunBy(timeline: Timeline, before: Occurrence, own: Occurrence): string | undefined {
  const { partitioning, isCurrent } = timeline;
  const usual = partitionOf(timeline, isCurrent ? own : before);
  if (usual === undefined || !isDayOff(partitioning, usual)) return usual;
  const other = partitionOf(timeline, isCurrent ? before : own);
  if (other === undefined) return undefined;
  if (isCurrent) return isDayOff(partitioning, other) ? undefined : other;
  const next = nearestPartition(usual, partitioning, 1);
  return next < other ? next : undefined;
}

/** Yields the ticks after `ms` in order. An occurrence that has no partition to run is not a tick. */
export function* ticksAfter(timeline: Timeline, ms: number): Generator<Tick> {
  const { schedule, partitioning, start, isCurrent } = timeline;
  if (!schedule) return;
  const from = Math.max(ms, ((start && boundsOf(start, partitioning)?.start_ms) || -Infinity) - (isCurrent ? 1 : 0));
  let before = firstOf(occurrencesUpTo(schedule, partitioning.timezone, from));
  if (!before) return;
  for (const occurrence of occurrencesAfter(schedule, partitioning.timezone, from)) {
    const partition = partitionRunBy(timeline, before, occurrence);
    if (partition !== undefined && partition >= (start ?? "")) yield { atMs: occurrence.atMs, partition };
    before = occurrence;
  }
}

/** Yields the ticks at or before `ms`, latest first. */
export function* ticksUpTo(timeline: Timeline, ms: number): Generator<Tick> {
  const { schedule, partitioning, start = "" } = timeline;
  if (!schedule) return;
  let later: Occurrence | undefined;
  for (const occurrence of occurrencesUpTo(schedule, partitioning.timezone, ms)) {
    const partition = later && partitionRunBy(timeline, occurrence, later);
    if (partition !== undefined && partition < start) return;
    if (later && partition !== undefined) yield { atMs: later.atMs, partition };
    later = occurrence;
  }
}

/** Checks whether some tick runs the partition. */
export function isScheduled(timeline: Timeline, name: string): boolean {
  const bounds = boundsOf(name, timeline.partitioning);
  for (const { partition } of bounds ? ticksAfter({ ...timeline, start: undefined }, bounds.start_ms - 1) : [])
    if (partition >= name) return partition === name;
  return false;
}

/** Returns the schedule of a minutely graph, whose partitions are the spans between its ticks. */
const minutelySchedule = ({ partitioning, schedule }: Timeline): Cron | undefined =>
  partitioning.kind === "minutely" ? schedule : undefined;

/** Returns a partition's bounds. On a minutely graph with a schedule, a partition lasts until the next tick. */
export function boundsIn(timeline: Timeline, name: string): Bounds | undefined {
  const bounds = boundsOf(name, timeline.partitioning);
  const schedule = minutelySchedule(timeline);
  if (!bounds || !schedule) return bounds;
  const [own, next] = occurrencesAfter(schedule, timeline.partitioning.timezone, bounds.start_ms - 1);
  return own?.atMs === bounds.start_ms && next ? { ...bounds, end_ms: next.atMs } : bounds;
}

/** Returns the latest partition that has ended. */
export function latestIn(timeline: Timeline, nowMs: number): string {
  const last =
    minutelySchedule(timeline) && firstOf(ticksUpTo({ ...timeline, start: undefined, isCurrent: false }, nowMs));
  return last?.partition ?? latestPartition(timeline.partitioning, nowMs);
}

function dayOffError(day: string, partitioning: Partitioning): UsageError {
  const [before, after] = [nearestPartition(day, partitioning, -1), nearestPartition(day, partitioning, 1)];
  return new UsageError(
    `there is no partition ${day}, since ${dayOffReason(partitioning, day)}; the nearest are ${before} and ${after}`,
  );
}

/** Resolves a typed partition, which may be `latest`. It need not have a run. @throws UsageError */
export function partitionIn(timeline: Timeline, typed: string, nowMs: number): string {
  const { partitioning, start } = timeline;
  const name =
    timeOf(typed) === "latest"
      ? withKey(latestIn(timeline, nowMs), partitionKeyOf(normalizePartition(typed)))
      : resolvePartition(typed, partitioning);
  if (isMistakenTime(name, partitioning)) throw mistakenTimeError(name, partitioning);
  if (partitioning.kind !== "none") refuseShortDate(timeOf(typed));
  if (isDayOff(partitioning, timeOf(name))) throw dayOffError(timeOf(name), partitioning);
  if (start === undefined || name >= start || !boundsOf(name, partitioning)) return name;
  throw new UsageError(`the partition ${name} is before the graph's first, ${start}; set an earlier "start" to run it`);
}

/** Resolves a typed range, from the graph's start on. A coarser period stands for all within it. @throws UsageError */
export function rangeIn(timeline: Timeline, typed: PartitionRange, nowMs: number): PartitionRange {
  const { partitioning, start = "" } = timeline;
  const edge = (text: string, side: "first" | "last"): string =>
    edgePartition(text === "latest" ? latestIn(timeline, nowMs) : normalizePartition(text), partitioning, side);
  const [from, to] = [edge(typed.from, "first"), edge(typed.to, "last")];
  for (const text of [typed.from, typed.to]) refuseShortDate(text);
  if (from > to) throw new OptionError((option) => `${option("from")} ${from} is after ${option("to")} ${to}`);
  if (to < start) throw new UsageError(`the range ends before the graph's first partition, ${start}`);
  const [, first = from] = [from, start].sort();
  const range = { from: nearestPartition(first, partitioning, 1), to: nearestPartition(to, partitioning, -1) };
  if (range.from <= range.to) return range;
  if (first === to) throw dayOffError(to, partitioning);
  throw new UsageError(`the graph has no partition from ${first} to ${to}, since its calendar leaves those days out`);
}

interface TimeChoice {
  readonly partition?: string;
  readonly from?: string;
  readonly to?: string;
}

/** Returns a range, one partition, or by default the latest that has ended. @throws UsageError */
export function chosenPartitions(timeline: Timeline, { partition, from, to }: TimeChoice, nowMs: number): string[] {
  if (from === undefined && to === undefined) return [partitionIn(timeline, partition ?? "latest", nowMs)];
  if (from === undefined || to === undefined)
    throw new OptionError(
      (option) => `a range needs both ${option("from")} and ${option("to")}; ${option("to")} may be latest`,
    );
  if (partition !== undefined)
    throw new OptionError(
      (option) => `give either ${option("partition")}, or both ${option("from")} and ${option("to")}`,
    );
  return listPartitions(timeline, rangeIn(timeline, { from, to }, nowMs));
}

/** Cuts a scheduled graph's range at the latest partition that has ended. Later ones are left to their ticks. */
export function endedRange(timeline: Timeline, { from, to }: PartitionRange, nowMs: number): PartitionRange {
  const latest = latestIn(timeline, nowMs);
  if (!timeline.schedule || to <= latest) return { from, to };
  if (from <= latest) return { from, to: latest };
  throw new UserError(`${from} has not ended, and its schedule will run it; the latest that has ended is ${latest}`);
}

export function* partitionsIn(
  timeline: Timeline,
  { from, to }: PartitionRange,
  newestFirst = false,
): Generator<string> {
  const { partitioning } = timeline;
  const schedule = minutelySchedule(timeline);
  if (!schedule) return yield* eachPartition(from, to, partitioning, newestFirst);
  const [first = 0, last = 0] = [from, to].map((name) => boundsOf(name, partitioning)?.start_ms);
  const occurrences = newestFirst
    ? occurrencesUpTo(schedule, partitioning.timezone, last)
    : occurrencesAfter(schedule, partitioning.timezone, first - 1);
  for (const { atMs } of occurrences) {
    if (atMs < first || atMs > last) return;
    yield partitionAt(atMs, "minutely", "UTC");
  }
}

/** Returns up to `count` partitions before one, latest first. */
export function partitionsBefore(timeline: Timeline, partition: string, count: number): string[] {
  const found: string[] = [];
  const { kind } = timeline.partitioning;
  if (kind === "none" || count === 0) return found;
  for (const name of partitionsIn(timeline, { from: timeline.start ?? earliestPartitions[kind], to: partition }, true))
    if (name < partition && found.push(name) === count) break;
  return found;
}

/** Lists the partitions in a range. @throws UsageError for more than `most`, or none. */
export function listPartitions(
  timeline: Timeline,
  range: PartitionRange,
  most: number = limits.partitionsInRange,
): string[] {
  const tooMany = (): UsageError =>
    new UsageError(`the range holds more than ${most} partitions; split it into smaller ranges`);
  if (!minutelySchedule(timeline) && leastPartitions(range.from, range.to, timeline.partitioning) > most)
    throw tooMany();
  const names: string[] = [];
  for (const name of partitionsIn(timeline, range)) if (names.push(name) > most) throw tooMany();
  if (names.length === 0) throw new UsageError(`the graph has no partition from ${range.from} to ${range.to}`);
  return names;
}
