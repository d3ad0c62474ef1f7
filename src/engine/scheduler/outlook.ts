// Judges whether a node's task in one run is worth waiting for, to fill a batch with it.

import { type Node, withUpstreams } from "../../core/graph/graph.js";
import type { RunView } from "../../core/runs/run-view.js";
import type { Actions } from "./actions.js";

/**
 * When a task will be ready. `soon` takes only freshet's own steps, and `later` takes upstreams that are under way.
 * `never` covers all that may take any time, such as a source, and a task that is ready or running already.
 */
export type Outlook = "soon" | "later" | "never";

/** How far apart the retries of one batch's tasks may come due. */
const retrySpreadMs = 1000;

function outlookOfReady(view: RunView, actions: Actions, node: Node, neighbour: string, nowMs: number): Outlook {
  const [taskState, action] = [view.taskStateOf(node)?.value, actions.pendingFor(node)];
  if (action?.isWaiting)
    return taskState?.state === "waiting" && taskState.until_ms <= nowMs + retrySpreadMs ? "soon" : "never";
  if (action) return action.kind === "submit" ? "soon" : "never";
  // The tasks of one attempt are released together, but their states may arrive one by one.
  const batch = taskState?.state === "running" ? taskState.batch : undefined;
  return batch && batch.first <= neighbour && neighbour <= batch.last ? "later" : "never";
}

/** Returns the outlook of a node in an admitted run, for the task in the `neighbour` partition. */
export function outlookIn(view: RunView, actions: Actions, node: Node, neighbour: string, nowMs: number): Outlook {
  if (!view.isUnfinished(node) || view.run.state !== "active") return "never";
  if (view.stateOf(node) === "ready") return outlookOfReady(view, actions, node, neighbour, nowMs);
  // A batch then waits only for nodes above its own, so two batches cannot wait for each other.
  for (const upstream of withUpstreams(node.upstreams)) if (actions.pendingFor(upstream)?.isWaiting) return "never";
  return "later";
}
