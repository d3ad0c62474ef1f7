// Nodes that are spared: `once`, and `in_backfills = false`.
import type { Node } from "./graph.js";
import type { Outcome } from "./records.js";

export const isDone = (outcome: Pick<Outcome, "status" | "skipped"> | undefined): boolean =>
  outcome?.status === "succeeded" && !outcome.skipped;

/** Whether a node's outcome stands against all but a request that names the node. */
export const isKept = (
  node: Node,
  outcome: Pick<Outcome, "status" | "skipped"> | undefined,
  isBackfill = false,
): boolean => (node.once || (isBackfill && !node.inBackfills)) && isDone(outcome);
