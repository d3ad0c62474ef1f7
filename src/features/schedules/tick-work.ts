import type { Graph } from "../../core/graph/graph.js";
import type { RunRecord } from "../../core/records/records.js";
import { trustedCursor } from "../../core/schedules/published-schedule.js";
import { partitionsBefore, type Tick } from "../../core/schedules/timeline.js";

export interface TickWork extends Tick {
  /** `start` runs a partition that has no run, `current` reruns it once idle, and `lookback` reruns it at once. */
  readonly kind: "start" | "current" | "lookback";
  /** True if it is some tick's own partition, and not only one that a tick looks back to. */
  readonly isOwn: boolean;
}

/** Returns what the ticks require of each partition, oldest first, with the last tick that concerns it. */
export function workForTicks(graph: Graph, ticks: readonly Tick[]): TickWork[] {
  const work = new Map<string, TickWork>();
  for (const { partition, atMs } of ticks) {
    for (const earlier of partitionsBefore(graph, partition, graph.lookback))
      work.set(earlier, { partition: earlier, atMs, kind: "lookback", isOwn: work.get(earlier)?.isOwn ?? false });
    work.set(partition, { partition, atMs, kind: graph.isCurrent ? "current" : "start", isOwn: true });
  }
  return [...work.values()].sort((a, b) => (a.partition < b.partition ? -1 : 1));
}

/** Checks whether the run has recorded this tick or a later one, so that no tick is applied twice. */
export const hasAppliedTick = (run: RunRecord, atMs: number, nowMs: number): boolean =>
  trustedCursor(run.fired_at_ms, nowMs) >= atMs;
