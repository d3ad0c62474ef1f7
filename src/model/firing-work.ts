// Works out what a schedule's ticks require of each partition.
import type { Graph } from "./graph.js";
import type { RunRecord } from "./records.js";
import { type Firing, partitionsBefore } from "./timeline.js";
import { trustedCursor } from "./timetable.js";

export interface Demand extends Firing {
  /** `start` runs it unless it has a run, `current` reruns it once it is idle, and `lookback` reruns it at once. */
  readonly kind: "start" | "current" | "lookback";
  /** True if it is some tick's own partition, and not only one that a tick looks back to. */
  readonly isOwn: boolean;
}

/** Returns one entry for each partition, oldest first, with the last tick that concerns it. */
export function demandsOf(graph: Graph, firings: readonly Firing[]): Demand[] {
  const demands = new Map<string, Demand>();
  for (const { partition, atMs } of firings) {
    for (const earlier of partitionsBefore(graph, partition, graph.lookback))
      demands.set(earlier, { partition: earlier, atMs, kind: "lookback", isOwn: demands.get(earlier)?.isOwn ?? false });
    demands.set(partition, { partition, atMs, kind: graph.isCurrent ? "current" : "start", isOwn: true });
  }
  return [...demands.values()].sort((a, b) => (a.partition < b.partition ? -1 : 1));
}

/** Checks the last tick that the run recorded, so that no tick is applied twice. */
export const hasHad = (run: RunRecord, atMs: number, nowMs: number): boolean =>
  trustedCursor(run.fired_at_ms, nowMs) >= atMs;
