// Decides which rerun counts an operation raises. Raising a node's count is all that it takes to rerun the node.

import { reachable } from "../../util/collections/reachable.js";
import { someOf } from "../../util/text.js";
import { consumersOfNode, isHandler, type Node } from "../graph/graph.js";
import type { NodeRecord, RerunCounts, RunRecord } from "../records/records.js";
import { keepsOutcome } from "./kept-outcomes.js";
import type { RunView } from "./run-view.js";

/**
 * Returns `node` and, if it succeeded, its consumers downstream. The walk stops at handlers and where `stays` is true.
 */
export function rerunScope(node: Node, succeeded: boolean, stays: (node: Node) => boolean): Iterable<Node> {
  return succeeded
    ? reachable([node], (from) => consumersOfNode(from).filter((to) => !isHandler(to) && !stays(to)))
    : [node];
}

/** Returns a test of whether `once` or `in_backfills` protects a node's result. The node may be of any definition. */
export const keepsOutcomeIn =
  (view: RunView, isBackfill = false) =>
  (node: Node): boolean => {
    const own = (node.once || !node.inBackfills) && view.graph.byId.get(node.id);
    // A rerun would only replace its success with a skip.
    return own ? keepsOutcome(node, view.currentRecordOf(own), isBackfill || view.run.backfilled) : false;
  };

/** Returns the run's `named` field after a request for these nodes, which overrides `once` and `in_backfills`. */
export function namedAfterRerun(view: RunView, nodes: readonly Node[]): RunRecord["named"] {
  const guarded = nodes.filter(({ once, inBackfills }) => once || !inBackfills);
  if (guarded.length === 0) return view.run.named;
  return { ...view.run.named, ...Object.fromEntries(guarded.map((node) => [node.id, view.rerunCountOf(node) + 1])) };
}

/** Returns why the node cannot be rerun now, or undefined if it can. */
export function rerunRefusal(view: RunView, node: Node): string | undefined {
  const state = view.stateOf(node);
  if (state === "omitted") return `${node.name} is not part of this partial run`;
  if (!view.currentRecordOf(node) && view.run.state !== "cancelled") {
    if (state === "ready") return `${node.name} is already queued or running`;
    if (state === "skipped") return `${node.name} was skipped, so there is nothing to run again`;
    return `${node.name} has not run yet: it ${state === "blocked" ? "is blocked by" : "waits for"} ${describeBlockers(view, node)}`;
  }
  if (view.ruleHolds(node)) return undefined;
  const reason = node.rule === "one_failed" ? "no upstream has failed" : `it needs ${describeBlockers(view, node)}`;
  return `the rule ${node.rule} of ${node.name} does not hold now: ${reason}`;
}

/** Returns the upstreams that keep a node from running. Of a blocked node's, it prefers those that have finished. */
export function blockingUpstreams(view: RunView, node: Node): Node[] {
  if (view.stateOf(node) === "waiting") return node.upstreams.filter((upstream) => view.isUnfinished(upstream));
  const harmless = node.rule === "all_done" ? ["succeeded", "skipped", "failed", "cancelled"] : ["succeeded"];
  const isPassed = (upstream: Node): boolean =>
    view.stateOf(upstream) === "failed" && !view.hasFailed(upstream) && !node.inputs.includes(upstream);
  const unmet = node.upstreams.filter((upstream) => !harmless.includes(view.stateOf(upstream)) && !isPassed(upstream));
  const finished = unmet.filter((upstream) => !view.isUnfinished(upstream));
  return finished.length > 0 ? finished : unmet;
}

function describeBlockers(view: RunView, node: Node): string {
  return someOf(blockingUpstreams(view, node).map((upstream) => `${upstream.name} (${view.stateOf(upstream)})`));
}

/** Returns the next count of each node. No record is ahead of its count, because counts are never dropped. */
export function nextCounts(counts: RerunCounts, ids: Iterable<string>): RerunCounts {
  return new Map([...ids].map((id) => [id, (counts.get(id) ?? 0) + 1]));
}

/** Checks that a record belongs to this run and to the node's present rerun count. */
export function isCurrentRecord(
  record: NodeRecord | undefined,
  runId: string | undefined,
  node: Node,
  counts: RerunCounts,
): record is NodeRecord {
  if (!record) return false;
  return record.run === runId && record.node === node.id && record.rerun >= (counts.get(node.id) ?? 0);
}
