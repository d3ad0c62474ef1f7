import type { Node } from "../model/graph.js";
import type { RunView } from "../model/run-view.js";
import type { Control } from "./control.js";
import { livingWorkers } from "./status.js";

/** Returns the nodes that a live worker is running. A dead worker's task stays `running` until another takes it. */
export async function nodesAtWork(control: Control, view: RunView): Promise<Set<Node>> {
  const living = await livingWorkers(control, view);
  const isHeld = (node: Node, member: number | undefined): boolean => {
    const claim = view.claimOf(node, member)?.value;
    return claim?.state === "running" && living.has(claim.worker);
  };
  return new Set(
    [...view.running].flatMap(([node, members]) => ([...members].some((each) => isHeld(node, each)) ? [node] : [])),
  );
}
