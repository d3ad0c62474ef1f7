// Keeps reports from calling a finished handler stale. It enters a plan whenever its upstream fails or is fixed.
import { isHandler, type Node } from "../graph/graph.js";
import { causeThrough, isChange, type StaleCause } from "./staleness.js";

function isFinishedHandler(node: Node, cause: StaleCause, plan: ReadonlyMap<Node, StaleCause>): boolean {
  if (!isHandler(node) || !isChange(cause)) return false;
  // Only a new failure starts it, and that failure is reported by itself.
  if (node.rule === "one_failed") return true;
  if (cause.kind === "upstream") return !isChange(plan.get(cause.root) ?? cause);
  return cause.kind === "input" && !node.rearms;
}

/** Returns the plan without those handlers, and without the nodes that are in it only as their dependents. */
export function withoutFinishedHandlers(plan: ReadonlyMap<Node, StaleCause>): Map<Node, StaleCause> {
  const left = new Map<Node, StaleCause>();
  for (const [node, cause] of plan) {
    if (isFinishedHandler(node, cause, plan)) continue;
    const upstream = node.inputs.find((each) => left.has(each));
    if (cause.kind !== "upstream") left.set(node, cause);
    else if (upstream) left.set(node, causeThrough(upstream, left));
  }
  return left;
}
