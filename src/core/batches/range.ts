// A batch is one attempt that holds a node's tasks in adjacent partitions. This file says which those are.

import { dayMs } from "../../util/time/zones.js";
import { type Bounds, boundsOf, partitionAt } from "../partitions/partition.js";
import { partitionKeyOf, timeOf, withKey } from "../partitions/partition-keys.js";
import { partitionsBefore, partitionsIn, type Timeline } from "../schedules/timeline.js";

/** One of a batch's partitions. */
export interface BatchPartition {
  readonly partition: string;
  readonly bounds: Bounds;
}

/** How far ahead the next partition is looked for. A calendar or a schedule may leave long gaps. */
const gapMaxMs = 400 * dayMs;

/** Returns the next partition of a graph that has the same key. */
export function partitionAfter(timeline: Timeline, partition: string): string | undefined {
  const { kind, timezone } = timeline.partitioning;
  const [from, bounds] = [timeOf(partition), boundsOf(partition, timeline.partitioning)];
  if (!bounds || kind === "none") return undefined;
  for (const time of partitionsIn(timeline, { from, to: partitionAt(bounds.end_ms + gapMaxMs, kind, timezone) }))
    if (time > from) return withKey(time, partitionKeyOf(partition));
  return undefined;
}

export function partitionBefore(timeline: Timeline, partition: string): string | undefined {
  const [time] = boundsOf(partition, timeline.partitioning) ? partitionsBefore(timeline, timeOf(partition), 1) : [];
  return time && withKey(time, partitionKeyOf(partition));
}

/** Cuts sorted items wherever one does not directly follow the other. */
export function stretchesOf<Item>(sorted: readonly Item[], follows: (before: Item, item: Item) => boolean): Item[][] {
  const stretches: Item[][] = [];
  for (const [at, item] of sorted.entries()) {
    if (at > 0 && follows(sorted[at - 1] as Item, item)) stretches.at(-1)?.push(item);
    else stretches.push([item]);
  }
  return stretches;
}

/** Returns a batch as one partition that spans its own. Its name, such as `20260101-20260331`, is no run's. */
export const rangeOf = (first: BatchPartition, last: BatchPartition): BatchPartition => ({
  partition: `${timeOf(first.partition)}-${last.partition}`,
  bounds: { ...first.bounds, end_ms: last.bounds.end_ms },
});
