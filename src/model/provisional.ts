// Work that began before its partition had ended. It may have seen only part of the data, so it is made again.
import { type Graph, type Node, reachable } from "./graph.js";
import type { GraphRecord, RunRecord } from "./records.js";
import { staysIn } from "./reruns.js";
import type { RunView } from "./run-view.js";
import { firingsAfter, firstOf } from "./timeline.js";
import { timelineOf } from "./timetable.js";

/** An entry in the index of runs that may have provisional results. It is written before the run. */
export interface ProvisionalRecord {
  /** When the run's partition ends. */
  readonly end_ms: number;
}

export const beganEarly = ({ requested_at_ms, bounds }: RunRecord): boolean =>
  bounds !== undefined && requested_at_ms < bounds.end_ms;

/** A task that is queued, or waits, takes a new fingerprint when it goes on. */
function isProvisional(view: RunView, node: Node): boolean {
  const isEarly = (ms = Infinity): boolean => ms < (view.run.bounds?.end_ms ?? -Infinity);
  const record = view.currentRecordOf(node);
  // A failure may have no fingerprint.
  if (record && record.status !== "succeeded" && isEarly(record.started_at_ms)) return true;
  if (record) return record.fingerprint?.provisional === true && !staysIn(view)(node);
  const claim = view.claimOf(node)?.value;
  if (node.once || claim?.rerun !== view.countOf(node)) return false;
  if (claim.state === "ended") return claim.fingerprint?.provisional === true;
  return (claim.state === "running" || claim.state === "mapping") && isEarly(claim.started_at_ms);
}

/** Those with a provisional result, and those that are about to have one. */
export const provisionalNodes = (view: RunView): Node[] => view.graph.nodes.filter((node) => isProvisional(view, node));

/** Whether the node's result is provisional, or is made from one that is. */
export function restsOnProvisional(view: RunView, node: Node): boolean {
  const stays = staysIn(view);
  const upstreams = reachable([node], (each) => (stays(each) ? [] : each.inputs));
  return [...upstreams].some((each) => isProvisional(view, each));
}

/** When a daemon is to make an early run again: at the first firing from its end on, or by its trigger. */
export function remakeTimeOf(
  published: GraphRecord | undefined,
  { trigger }: Pick<Graph, "trigger">,
  { bounds, state, settled_at_ms = 0 }: Pick<RunRecord, "bounds" | "state" | "settled_at_ms">,
): number | undefined {
  if (!published || !bounds) return undefined;
  const { schedule, sources } = published;
  if (schedule) {
    const atMs = firstOf(firingsAfter(timelineOf(schedule), bounds.end_ms - 1))?.atMs;
    // A schedule is not for the times before it was published.
    return atMs !== undefined && atMs >= schedule.expected_from_ms - (schedule.catchup_ms ?? 0) ? atMs : undefined;
  }
  // A person who cancels a run after its end has stopped the final one.
  const isStopped = state === "cancelled" && settled_at_ms >= bounds.end_ms;
  return trigger && sources === "followed" && !isStopped ? bounds.end_ms : undefined;
}
