// Works out from when an asset's age counts. Materializing a partition late, or again, does not make it younger.
import { isDone } from "./kept.js";
import { timeOf } from "./keyed.js";
import { partitionAt } from "./partition.js";
import type { NodeRecord } from "./records.js";
import { boundsIn, firingsAfter, firstOf, type Timeline } from "./timeline.js";

/** Returns when the node last produced data. A skip or a failure leaves that time as it was. */
export const dataAtMs = (record: NodeRecord): number | undefined =>
  isDone(record) ? record.terminated_at_ms : record.data_at_ms;

/** Returns when a partition is due: at the tick after its end, or else at the end of the next. `none` is never due. */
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
