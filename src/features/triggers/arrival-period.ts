// Decides in which period a new key of `trigger = "keys"` gets its run.

import type { Graph } from "../../core/graph/graph.js";
import { nearestPartition, partitionAt } from "../../core/partitions/partition.js";
import { boundsIn } from "../../core/schedules/timeline.js";
import type { MadeList } from "./key-lists.js";

/** Returns the period for a list's new keys: the one in which the list's own period ends, or in which it was made. */
export function periodFor({ partitioning, start }: Graph, { producer, partition, atMs }: MadeList["origin"]): string {
  const { kind, timezone, weekStart } = partitioning;
  if (kind === "none") return "none";
  const lastMs = Math.min(atMs, (boundsIn(producer, partition)?.end_ms ?? Infinity) - 1);
  const time = partitionAt(lastMs, kind, timezone, weekStart);
  return nearestPartition(start !== undefined && time < start ? start : time, partitioning, 1);
}
