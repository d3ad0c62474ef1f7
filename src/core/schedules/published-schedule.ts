// Builds the record of a published schedule, and works out which of its ticks are still due.

import { UserError } from "../../util/errors.js";
import { quote } from "../../util/text.js";
import { isZone } from "../../util/time/zones.js";
import type { Graph } from "../graph/graph.js";
import type { GraphRecord, ScheduleRecord } from "../records/records.js";
import { coverageOf } from "./coverage.js";
import { parseCron } from "./cron.js";
import { boundsIn, firstOf, type Tick, type Timeline, ticksUpTo } from "./timeline.js";

/** How late a tick may start without `catchup`. */
export const lateMs = 600_000;

export function timelineOf({ cron, partition, timezone, start, current }: ScheduleRecord): Timeline {
  if (!isZone(timezone)) throw new UserError(`this Node does not know the time zone ${quote(timezone)}; upgrade it`);
  return { schedule: parseCron(cron), partitioning: { kind: partition, timezone }, start, isCurrent: current };
}

/** Checks that the old schedule covered every partition that the new one runs. */
function coversSamePartitions(before: ScheduleRecord, { schedule, partitioning: { kind } }: Graph): boolean {
  if (!schedule || before.partition !== kind || kind === "none" || kind === "minutely") return false;
  return coverageOf(parseCron(before.cron), kind) === "all";
}

/** Returns what `publish` records of a graph's schedule. An edit that leaves the ticks alone keeps the dates. */
export function scheduleRecordOf(
  graph: Graph,
  before: ScheduleRecord | undefined,
  nowMs: number,
): ScheduleRecord | undefined {
  const { schedule, partitioning, start, catchupMs } = graph;
  if (!schedule) return undefined;
  const { kind, timezone } = partitioning;
  const isSame = before?.cron === schedule.text && before.timezone === timezone && before.partition === kind;
  return {
    cron: schedule.text,
    timezone,
    partition: kind,
    start,
    catchup_ms: catchupMs,
    current: graph.isCurrent || undefined,
    since_ms: isSame ? before.since_ms : nowMs,
    expected_from_ms: before && (isSame || coversSamePartitions(before, graph)) ? before.expected_from_ms : nowMs,
  };
}

/** Returns the time up to which ticks are too old to start. */
export function tooOldUpTo({ catchup_ms = 0, since_ms }: ScheduleRecord, nowMs: number): number {
  // A date in the future is from a clock that has since gone back, and must not delay the schedule.
  const since = since_ms > nowMs + lateMs ? -Infinity : since_ms;
  return Math.min(nowMs - catchup_ms, Math.max(nowMs - lateMs, since)) - 1;
}

/** Returns the time of the last tick that was applied, unless the clock has gone back since. */
export function trustedCursor(firedAtMs: number | undefined, nowMs: number): number {
  return firedAtMs === undefined || firedAtMs > nowMs + lateMs ? -Infinity : firedAtMs;
}

interface PastTick extends Tick {
  /** True if a daemon would still start it. */
  readonly isDue: boolean;
}

/** Yields the ticks that should have started a run by now, from `upToMs` back. */
export function* pastTicks(
  { schedule, paused }: GraphRecord,
  firedAtMs: number | undefined,
  nowMs: number,
  upToMs = nowMs,
): Generator<PastTick> {
  if (!schedule) return;
  const dueAfter = Math.max(tooOldUpTo(schedule, nowMs), trustedCursor(firedAtMs, nowMs));
  const timeline = timelineOf(schedule);
  for (const tick of schedule.current ? lastInEach(timeline, upToMs) : ticksUpTo(timeline, upToMs)) {
    const isDue = !paused && tick.atMs > dueAfter;
    if (!isDue && tick.atMs < schedule.expected_from_ms) return;
    yield { ...tick, isDue };
  }
}

/** Yields only each partition's last tick, since a partition may have thousands. */
function* lastInEach(timeline: Timeline, upToMs: number): Generator<Tick> {
  for (let tick = firstOf(ticksUpTo(timeline, upToMs)); tick; ) {
    yield tick;
    const startMs = boundsIn(timeline, tick.partition)?.start_ms;
    tick = startMs === undefined ? undefined : firstOf(ticksUpTo(timeline, Math.min(startMs, tick.atMs) - 1));
  }
}
