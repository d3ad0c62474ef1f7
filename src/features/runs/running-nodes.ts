import type { Node } from "../../core/graph/graph.js";
import type { RunView } from "../../core/runs/run-view.js";
import type { AppContext } from "../context.js";
import { liveWorkers } from "./status.js";

/** Returns the nodes that a live worker is running. A dead worker's task stays `running` until another takes it. */
export async function runningNodes(app: AppContext, view: RunView): Promise<Set<Node>> {
  const alive = await liveWorkers(app, view);
  const isHeld = (node: Node, member: number | undefined): boolean => {
    const taskState = view.taskStateOf(node, member)?.value;
    return taskState?.state === "running" && alive.has(taskState.worker);
  };
  return new Set(
    [...view.running].flatMap(([node, members]) => ([...members].some((each) => isHeld(node, each)) ? [node] : [])),
  );
}
