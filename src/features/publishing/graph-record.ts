import type { Directories, GraphRecord } from "../../core/records/records.js";
import { scheduleRecordOf } from "../../core/schedules/published-schedule.js";
import type { HashedGraph } from "../context.js";

/** Returns the record that makes a definition its graph's current one, in the place of `current`. */
export function graphRecordOf(
  { graph, hash }: HashedGraph,
  dirs: Directories,
  current: GraphRecord | undefined,
  by: GraphRecord["published_by"],
  nowMs: number,
): GraphRecord {
  const isTimed = graph.nodes.some(({ freshWithinMs }) => freshWithinMs !== undefined);
  return {
    definition: hash,
    adopted_at_ms: current?.definition === hash ? current.adopted_at_ms : nowMs,
    published_by: by,
    ...dirs,
    schedule: scheduleRecordOf(graph, current, nowMs),
    max_active_runs: graph.maxActiveRuns,
    pools: graph.pools?.length ? graph.pools : undefined,
    sources:
      graph.trigger || graph.refresh ? "followed" : graph.sources.length > 0 || graph.keying ? "read" : undefined,
    alerts: graph.alerts.length === 0 ? undefined : isTimed ? "timed" : "runs",
    paused: current?.paused,
  };
}
