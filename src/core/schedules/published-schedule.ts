// Builds the record of a published schedule, and works out which of its ticks are still due.

import { UserError } from "../../util/errors.js";
import { quote } from "../../util/text.js";
import { isZone } from "../../util/time/zones.js";
import type { Graph } from "../graph/graph.js";
import { addsPastDays, type Calendar } from "../partitions/calendar.js";
import { partitionAt } from "../partitions/partition.js";
import type { GraphRecord, ScheduleRecord } from "../records/records.js";
import { coverageOf } from "./coverage.js";
import { parseCron } from "./cron.js";
import { boundsIn, firstOf, type Tick, type Timeline, ticksUpTo } from "./timeline.js";

/** How late a tick may start without `catchup`. */
export const lateMs = 600_000;

const calendarOf = ({ days, except, week_start }: ScheduleRecord): Calendar => ({
  days,
  except: except && new Set(except),
  weekStart: week_start,
});

export function timelineOf(record: ScheduleRecord): Timeline {
  const { cron, partition, timezone, start, current } = record;
  if (!isZone(timezone)) throw new UserError(`this Node does not know the time zone ${quote(timezone)}; upgrade it`);
  const partitioning = { kind: partition, timezone, ...calendarOf(record) };
  return { schedule: parseCron(cron), partitioning, start, isCurrent: current };
}

/** Checks that the old schedule covered every partition that the new one runs. */
function coversSamePartitions(before: ScheduleRecord, { schedule, partitioning: { kind } }: Graph): boolean {
  if (!schedule || before.partition !== kind || kind === "none" || kind === "minutely") return false;
  return coverageOf(parseCron(before.cron), kind, calendarOf(before), before.current) === "all";
}

/** How many spans `earlier` keeps. Each pause adds one. */
const spansKept = 16;

/** Returns `earlier` for a schedule that an edit or a resume is about to give a new `since_ms`. */
export function spansBefore({ schedule, paused }: GraphRecord, nowMs: number): ScheduleRecord["earlier"] {
  if (!schedule) return undefined;
  const { since_ms, earlier = [] } = schedule;
  const toMs = paused?.at_ms ?? nowMs;
  if (toMs <= since_ms) return schedule.earlier;
  const last = earlier.at(-1);
  if (last?.[1] === since_ms) return [...earlier.slice(0, -1), [last[0], toMs]];
  return [...earlier, [since_ms, toMs] as const].slice(-spansKept);
}

/** Returns what `publish` records of a graph's schedule. An edit that leaves the ticks alone keeps the dates. */
export function scheduleRecordOf(
  graph: Graph,
  published: GraphRecord | undefined,
  nowMs: number,
): ScheduleRecord | undefined {
  const before = published?.schedule;
  const { schedule, partitioning, start, catchupMs } = graph;
  if (!schedule) return undefined;
  const { kind, timezone, days, except, weekStart } = partitioning;
  const isSame = before?.cron === schedule.text && before.timezone === timezone && before.partition === kind;
  // Days that did not exist at the time were not missed.
  const addsDays = before && addsPastDays(calendarOf(before), partitioning, partitionAt(nowMs, "daily", timezone));
  return {
    cron: schedule.text,
    timezone,
    partition: kind,
    days,
    except: except && [...except],
    week_start: weekStart,
    start,
    catchup_ms: catchupMs,
    current: graph.isCurrent || undefined,
    since_ms: isSame ? before.since_ms : nowMs,
    earlier: isSame
      ? before.earlier
      : published && before?.partition === kind
        ? spansBefore(published, nowMs)
        : undefined,
    expected_from_ms:
      before && !addsDays && (isSame || coversSamePartitions(before, graph)) ? before.expected_from_ms : nowMs,
  };
}

/** Which of a schedule's past ticks may still start. */
export interface TickWindow {
  /** The time up to which ticks are too old. */
  readonly tooOldMs: number;
  has(atMs: number): boolean;
}

/**
 * Returns the ticks that may still start. Without `catchup`, `daemon --once` takes those that a daemon would have run
 * if it had been up all along: all since the graph got a schedule, except during pauses.
 */
export function tickWindow(schedule: ScheduleRecord, nowMs: number, isOnce: boolean): TickWindow {
  const { catchup_ms, since_ms, earlier = [] } = schedule;
  // A date in the future is from a clock that has since gone back, and must not delay the schedule.
  const since = since_ms > nowMs + lateMs ? nowMs - lateMs : since_ms;
  if (isOnce && catchup_ms === undefined)
    return {
      tooOldMs: Math.min(since, earlier[0]?.[0] ?? since) - 1,
      has: (atMs) => atMs >= since || earlier.some(([fromMs, toMs]) => fromMs <= atMs && atMs <= toMs),
    };
  const tooOldMs = Math.min(nowMs - (catchup_ms ?? 0), Math.max(nowMs - lateMs, since)) - 1;
  return { tooOldMs, has: (atMs) => atMs > tooOldMs };
}

/** Returns the time of the last tick that was applied, unless the clock has gone back since. */
export function trustedCursor(firedAtMs: number | undefined, nowMs: number): number {
  return firedAtMs === undefined || firedAtMs > nowMs + lateMs ? -Infinity : firedAtMs;
}

interface PastTick extends Tick {
  /** True if a daemon would still start it. */
  readonly isDue: boolean;
}

/** How far the daemons have got with a graph's schedule. */
export interface TickProgress {
  /** The time of the last tick that was applied. */
  readonly firedAtMs: number | undefined;
  /** True if `daemon --once` serves the store. */
  readonly isOnce: boolean;
}

/** Yields the ticks that should have started a run by now, from `upToMs` back. */
export function* pastTicks(
  { schedule, paused }: GraphRecord,
  { firedAtMs, isOnce }: TickProgress,
  nowMs: number,
  upToMs = nowMs,
): Generator<PastTick> {
  if (!schedule) return;
  const [window, cursorMs] = [tickWindow(schedule, nowMs, isOnce), trustedCursor(firedAtMs, nowMs)];
  const timeline = timelineOf(schedule);
  for (const tick of schedule.current ? lastInEach(timeline, upToMs) : ticksUpTo(timeline, upToMs)) {
    const isDue = !paused && tick.atMs > cursorMs && window.has(tick.atMs);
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
