// Which counts a verb raises. Raising a node's count is all that it takes to have it made again.

import { isHandler, madeFrom, type Node, reachable } from "./graph.js";
import { isKept } from "./kept.js";
import type { Counts, NodeRecord, RunRecord } from "./records.js";
import type { RunView } from "./run-view.js";
import { someOf } from "./text.js";

/** A node that succeeded takes along what is made from it, as far as the first that `stays`. Any other goes alone. */
export function rerunScope(node: Node, succeeded: boolean, stays: (node: Node) => boolean): Iterable<Node> {
  return succeeded ? reachable([node], (from) => madeFrom(from).filter((to) => !isHandler(to) && !stays(to))) : [node];
}

/** Whether a node, of this run's definition or another, keeps the outcome that it has in the run. */
export const staysIn =
  (view: RunView, isBackfill = false) =>
  (node: Node): boolean => {
    const own = (node.once || !node.inBackfills) && view.graph.byName.get(node.name);
    // A rerun would only replace its success with a skip.
    return own ? isKept(node, view.currentRecordOf(own), isBackfill || view.run.backfilled) : false;
  };

/** For the run's record, as these nodes are raised by name. */
export function namedIn(view: RunView, nodes: readonly Node[]): RunRecord["named"] {
  const guarded = nodes.filter(({ once, inBackfills }) => once || !inBackfills);
  if (guarded.length === 0) return view.run.named;
  return { ...view.run.named, ...Object.fromEntries(guarded.map((node) => [node.name, view.countOf(node) + 1])) };
}

/** Why the node cannot be rerun now, if it cannot. */
export function rerunRefusal(view: RunView, node: Node): string | undefined {
  const state = view.stateOf(node);
  if (state === "omitted") return `${node.name} is not part of this partial run`;
  if (!view.currentRecordOf(node) && view.run.state !== "cancelled") {
    if (state === "ready") return `${node.name} is already queued or running`;
    if (state === "skipped") return `${node.name} was skipped, so there is nothing to run again`;
    return `${node.name} has no record to replace: it ${state === "blocked" ? "is blocked by" : "waits for"} ${inTheWay(view, node)}`;
  }
  if (view.ruleHolds(node)) return undefined;
  const reason = node.rule === "one_failed" ? "no upstream is failed" : `it needs ${inTheWay(view, node)}`;
  return `the rule ${node.rule} of ${node.name} does not hold now: ${reason}`;
}

/** The upstreams that keep a node from running. */
export function obstaclesOf(view: RunView, node: Node): Node[] {
  if (view.stateOf(node) === "waiting") return node.upstreams.filter((upstream) => view.isUnfinished(upstream));
  const harmless = node.rule === "all_done" ? ["succeeded", "skipped", "failed", "cancelled"] : ["succeeded"];
  const isPassed = (upstream: Node): boolean =>
    view.stateOf(upstream) === "failed" && !view.hasFailed(upstream) && !node.inputs.includes(upstream);
  const unmet = node.upstreams.filter((upstream) => !harmless.includes(view.stateOf(upstream)) && !isPassed(upstream));
  const settled = unmet.filter((upstream) => !view.isUnfinished(upstream));
  return settled.length > 0 ? settled : unmet;
}

function inTheWay(view: RunView, node: Node): string {
  return someOf(obstaclesOf(view, node).map((upstream) => `${upstream.name} (${view.stateOf(upstream)})`));
}

/** The next count of each named node. A record's count never exceeds the expected one, which is never dropped. */
export function nextCounts(counts: Counts, names: Iterable<string>): Counts {
  return new Map([...names].map((name) => [name, (counts.get(name) ?? 0) + 1]));
}

/** Whether a stored record is of the task that the run asks of the node now. */
export function isCurrent(
  record: NodeRecord | undefined,
  runId: string | undefined,
  node: Node,
  counts: Counts,
): record is NodeRecord {
  return (
    record !== undefined &&
    record.run === runId &&
    record.node === node.name &&
    record.rerun >= (counts.get(node.name) ?? 0)
  );
}
