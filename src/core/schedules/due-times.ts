// Works out from when an asset's age counts, and for how long. Materializing a partition late, or again, does not make it younger.

import { dayMs } from "../../util/time/zones.js";
import { skipsDays } from "../partitions/calendar.js";
import { boundsOf, eachPartition, latestPartition, partitionAt } from "../partitions/partition.js";
import { timeOf } from "../partitions/partition-keys.js";
import { boundsIn, firstOf, partitionsBefore, type Timeline, ticksAfter } from "./timeline.js";

/** Returns when a partition is due: at the tick after its end, or else at the end of the next. `none` is never due. */
export function dueAtMs(timeline: Timeline, partition: string): number {
  const time = timeOf(partition);
  const bounds = boundsIn(timeline, time);
  if (!bounds) return Infinity;
  const tick = firstOf(ticksAfter({ ...timeline, isCurrent: false }, bounds.end_ms - 1));
  if (tick?.partition === time) return tick.atMs;
  const { kind, timezone, weekStart } = timeline.partitioning;
  const next = kind === "none" ? undefined : boundsIn(timeline, partitionAt(bounds.end_ms, kind, timezone, weekStart));
  return next?.end_ms ?? bounds.end_ms;
}

export const ageFromMs = (timeline: Timeline, partition: string, materializedAtMs: number): number =>
  Math.min(materializedAtMs, dueAtMs(timeline, partition));

/** Yields the spans that days off add to the waits for new data, from shortly before `fromMs` on. Most are empty. */
function* pausesFrom(timeline: Timeline, fromMs: number): Generator<readonly [fromMs: number, toMs: number]> {
  const { partitioning, schedule, isCurrent } = timeline;
  const startOf = (day: string): number => boundsOf(day, partitioning)?.start_ms ?? Infinity;
  const latest = latestPartition(partitioning, fromMs);
  let [day = latest] = partitionsBefore({ ...timeline, start: undefined }, latest, 1);
  for (const next of eachPartition(latest, "99991231", partitioning)) {
    const endMs = boundsOf(day, partitioning)?.end_ms ?? Infinity;
    if (isCurrent) yield [endMs, startOf(next)];
    else if (!schedule) yield [endMs + dayMs, startOf(next) + dayMs];
    else {
      // The weekend comes after Friday's data, or before it if that waits for Monday's tick. A schedule that skips days
      // has other gaps too, so a pause is no longer than the days off around the next day.
      const [, later = next] = eachPartition(next, "99991231", partitioning);
      const dueMs = dueAtMs(timeline, day);
      yield [dueMs + dayMs, Math.min(dueAtMs(timeline, next), dueMs + startOf(later) - endMs)];
    }
    day = next;
  }
}

/** Returns when data whose age counts from `fromMs` becomes late. It does not age while days off delay the next. */
export function lateAfterMs(timeline: Timeline, fromMs: number, withinMs: number): number {
  let untilMs = fromMs + withinMs;
  for (const [startMs, endMs] of skipsDays(timeline.partitioning) && untilMs < Infinity
    ? pausesFrom(timeline, fromMs)
    : []) {
    if (startMs > untilMs) break;
    untilMs += Math.max(0, endMs - Math.max(startMs, fromMs));
  }
  return untilMs;
}
