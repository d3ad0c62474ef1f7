// Works out from when an asset's age counts. Materializing a partition late, or again, does not make it younger.

import { partitionAt } from "../partitions/partition.js";
import { timeOf } from "../partitions/partition-keys.js";
import { boundsIn, firstOf, type Timeline, ticksAfter } from "./timeline.js";

/** Returns when a partition is due: at the tick after its end, or else at the end of the next. `none` is never due. */
export function dueAtMs(timeline: Timeline, partition: string): number {
  const time = timeOf(partition);
  const bounds = boundsIn(timeline, time);
  if (!bounds) return Infinity;
  const tick = firstOf(ticksAfter({ ...timeline, isCurrent: false }, bounds.end_ms - 1));
  if (tick?.partition === time) return tick.atMs;
  const { kind, timezone } = timeline.partitioning;
  const next = kind === "none" ? undefined : boundsIn(timeline, partitionAt(bounds.end_ms, kind, timezone));
  return next?.end_ms ?? bounds.end_ms;
}

export const ageFromMs = (timeline: Timeline, partition: string, materializedAtMs: number): number =>
  Math.min(materializedAtMs, dueAtMs(timeline, partition));
