// Works out what a schedule's ticks require of each partition.
import type { Graph } from "../../core/graph/graph.js";
import type { RunRecord } from "../../core/records/records.js";
import { trustedCursor } from "../../core/schedules/published-schedule.js";
import { partitionsBefore, type Tick } from "../../core/schedules/timeline.js";

export interface TickWork extends Tick {
  /** `start` runs it unless it has a run, `current` reruns it once it is idle, and `lookback` reruns it at once. */
  readonly kind: "start" | "current" | "lookback";
  /** True if it is some tick's own partition, and not only one that a tick looks back to. */
  readonly isOwn: boolean;
}

/** Returns one entry for each partition, oldest first, with the last tick that concerns it. */
export function workForTicks(graph: Graph, ticks: readonly Tick[]): TickWork[] {
  const work = new Map<string, TickWork>();
  for (const { partition, atMs } of ticks) {
    for (const earlier of partitionsBefore(graph, partition, graph.lookback))
      work.set(earlier, { partition: earlier, atMs, kind: "lookback", isOwn: work.get(earlier)?.isOwn ?? false });
    work.set(partition, { partition, atMs, kind: graph.isCurrent ? "current" : "start", isOwn: true });
  }
  return [...work.values()].sort((a, b) => (a.partition < b.partition ? -1 : 1));
}

/** Checks the last tick that the run recorded, so that no tick is applied twice. */
export const hasAppliedTick = (run: RunRecord, atMs: number, nowMs: number): boolean =>
  trustedCursor(run.fired_at_ms, nowMs) >= atMs;
