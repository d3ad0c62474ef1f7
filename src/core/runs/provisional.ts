// Finds provisional results, whose tasks began before their partition ended. They may lack data, so they are rerun.
import { reachable } from "../../util/collections/reachable.js";
import type { Graph, Node } from "../graph/graph.js";
import type { GraphRecord, RunRecord } from "../records/records.js";
import { timelineOf } from "../schedules/published-schedule.js";
import { firstOf, ticksAfter } from "../schedules/timeline.js";
import { beginsEarly } from "../staleness/fingerprint.js";
import { keepsOutcomeIn } from "./reruns.js";
import type { RunView } from "./run-view.js";

/** An entry in the index of runs that may have provisional results. It is written before the run. */
export interface ProvisionalRecord {
  /** When the run's partition ends. */
  readonly end_ms: number;
}

export const isProvisionalRun = ({ requested_at_ms, bounds }: RunRecord): boolean =>
  bounds !== undefined && requested_at_ms < bounds.end_ms;

/** Checks whether a node's result is, or will be, provisional. A queued or waiting task is fingerprinted later. */
function isProvisional(view: RunView, node: Node): boolean {
  const isEarly = (ms = Infinity): boolean => beginsEarly(ms, view.graph, view.run.bounds);
  const record = view.currentRecordOf(node);
  // A failure may have no fingerprint.
  if (record && record.status !== "succeeded" && isEarly(record.started_at_ms)) return true;
  if (record) return record.fingerprint?.provisional === true && !keepsOutcomeIn(view)(node);
  const taskState = view.taskStateOf(node)?.value;
  if (node.once || taskState?.rerun !== view.rerunCountOf(node)) return false;
  if (taskState.state === "ended") return taskState.fingerprint?.provisional === true;
  return (taskState.state === "running" || taskState.state === "mapping") && isEarly(taskState.started_at_ms);
}

export const provisionalNodes = (view: RunView): Node[] => view.graph.nodes.filter((node) => isProvisional(view, node));

export function dependsOnProvisional(view: RunView, node: Node): boolean {
  const stays = keepsOutcomeIn(view);
  const upstreams = reachable([node], (each) => (stays(each) ? [] : each.inputs));
  return [...upstreams].some((each) => isProvisional(view, each));
}

/** Returns when a daemon reruns a provisional run: at the first tick from the partition's end on, or by its trigger. */
export function finalRerunTime(
  published: GraphRecord | undefined,
  { trigger }: Pick<Graph, "trigger">,
  { bounds, state, settled_at_ms = 0 }: Pick<RunRecord, "bounds" | "state" | "settled_at_ms">,
): number | undefined {
  if (!published || !bounds) return undefined;
  const { schedule, sources } = published;
  if (schedule) {
    const atMs = firstOf(ticksAfter(timelineOf(schedule), bounds.end_ms - 1))?.atMs;
    // A schedule does not cover the times before it was published.
    const fromMs = Math.min(schedule.expected_from_ms, schedule.earlier?.[0]?.[0] ?? Infinity);
    return atMs !== undefined && atMs >= fromMs - (schedule.catchup_ms ?? 0) ? atMs : undefined;
  }
  // Cancelling a run after its partition's end also cancels the final rerun.
  const isStopped = state === "cancelled" && settled_at_ms >= bounds.end_ms;
  return trigger && sources === "followed" && !isStopped ? bounds.end_ms : undefined;
}
