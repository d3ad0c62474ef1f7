// A finished handler enters a plan when its upstream fails or is fixed. Reports should not call such a handler stale.
import { isHandler, type Node } from "./graph.js";
import { type Cause, causeThrough, isChange } from "./staleness.js";

function isSpent(node: Node, cause: Cause, plan: ReadonlyMap<Node, Cause>): boolean {
  if (!isHandler(node) || !isChange(cause)) return false;
  // Only a new failure starts it, and that failure is reported by itself.
  if (node.rule === "one_failed") return true;
  if (cause.kind === "upstream") return !isChange(plan.get(cause.root) ?? cause);
  return cause.kind === "input" && !node.rearms;
}

/** Returns the plan without those handlers, and without the nodes that are in it only as their dependents. */
export function withoutSpentHandlers(plan: ReadonlyMap<Node, Cause>): Map<Node, Cause> {
  const left = new Map<Node, Cause>();
  for (const [node, cause] of plan) {
    if (isSpent(node, cause, plan)) continue;
    const upstream = node.inputs.find((each) => left.has(each));
    if (cause.kind !== "upstream") left.set(node, cause);
    else if (upstream) left.set(node, causeThrough(upstream, left));
  }
  return left;
}
