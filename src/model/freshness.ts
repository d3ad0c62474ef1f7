// From when an asset's age counts. A partition that is made late, or made again, is no younger for that.
import { isDone } from "./kept.js";
import { timeOf } from "./keyed.js";
import { partitionAt } from "./partition.js";
import type { NodeRecord } from "./records.js";
import { boundsIn, firingsAfter, firstOf, type Timeline } from "./timeline.js";

/** When its node last gave data. A skip or a failure gives none, and leaves that time as it was. */
export const dataAtMs = (record: NodeRecord): number | undefined =>
  isDone(record) ? record.terminated_at_ms : record.data_at_ms;

/** The firing that makes it once it has ended, or else the end of the next partition. `none` is never due. */
export function dueAtMs(timeline: Timeline, partition: string): number {
  const time = timeOf(partition);
  const bounds = boundsIn(timeline, time);
  if (!bounds) return Infinity;
  const firing = firstOf(firingsAfter({ ...timeline, isCurrent: false }, bounds.end_ms - 1));
  if (firing?.partition === time) return firing.atMs;
  const { kind, timezone } = timeline.partitioning;
  const next = kind === "none" ? undefined : boundsIn(timeline, partitionAt(bounds.end_ms, kind, timezone));
  return next?.end_ms ?? bounds.end_ms;
}

export const ageFromMs = (timeline: Timeline, partition: string, madeAtMs: number): number =>
  Math.min(madeAtMs, dueAtMs(timeline, partition));
