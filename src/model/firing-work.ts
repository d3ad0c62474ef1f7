// What firings ask of each partition.
import type { Graph } from "./graph.js";
import type { RunRecord } from "./records.js";
import { type Firing, partitionsBefore } from "./timeline.js";
import { trustedCursor } from "./timetable.js";

export interface Demand extends Firing {
  /** Start it unless it has a run; make it again, once it is not active; or make it again at once. */
  readonly kind: "start" | "current" | "lookback";
  /** It is some firing's own partition, and not only one that a firing looks back to. */
  readonly isOwn: boolean;
}

/** One for each partition, oldest first, with the last firing that concerns it. */
export function demandsOf(graph: Graph, firings: readonly Firing[]): Demand[] {
  const demands = new Map<string, Demand>();
  for (const { partition, atMs } of firings) {
    for (const earlier of partitionsBefore(graph, partition, graph.lookback))
      demands.set(earlier, { partition: earlier, atMs, kind: "lookback", isOwn: demands.get(earlier)?.isOwn ?? false });
    demands.set(partition, { partition, atMs, kind: graph.isCurrent ? "current" : "start", isOwn: true });
  }
  return [...demands.values()].sort((a, b) => (a.partition < b.partition ? -1 : 1));
}

/** A run notes the last firing that made it, so that none is applied twice. */
export const hasHad = (run: RunRecord, atMs: number, nowMs: number): boolean =>
  trustedCursor(run.fired_at_ms, nowMs) >= atMs;
