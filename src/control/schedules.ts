// Finds a published schedule's next tick, and the past ticks that have no run.
import { formatTime } from "../model/duration.js";
import { keys } from "../model/keys.js";
import type { GraphRecord } from "../model/records.js";
import type { MissingRun } from "../model/statuses.js";
import { type Firing, firingsAfter, firstOf } from "../model/timeline.js";
import { pastFirings, timelineOf } from "../model/timetable.js";
import type { Control } from "./control.js";

/** Returns the schedule's next tick, even if the graph is paused. */
export function nextFiring({ schedule }: GraphRecord, nowMs: number): Firing | undefined {
  return schedule && firstOf(firingsAfter(timelineOf(schedule), nowMs));
}

/** Returns the partitions from `from` on whose tick has passed and that are not in `made`, latest first. */
export async function missingRuns(
  { records, world }: Control,
  graph: string,
  record: GraphRecord,
  { made, from = "", limit = Infinity }: { made: ReadonlySet<string>; from?: string | undefined; limit?: number },
): Promise<MissingRun[]> {
  const missing = new Map<string, MissingRun>();
  const cursor = record.schedule && (await records.cursors.get(keys.cursor(graph)));
  for (const { partition, atMs, isDue } of pastFirings(record, cursor?.value.fired_at_ms, world.clock.now())) {
    if (partition < from || missing.size >= limit) break;
    if (made.has(partition) || missing.has(partition)) continue;
    missing.set(partition, { graph, partition, state: isDue ? "due" : "missed", due_at: formatTime(atMs) });
  }
  return [...missing.values()];
}
