// Decides when `once` and `in_backfills = false` protect a node from running again.
import type { Node } from "./graph.js";
import type { Outcome } from "./records.js";

export const isDone = (outcome: Pick<Outcome, "status" | "skipped"> | undefined): boolean =>
  outcome?.status === "succeeded" && !outcome.skipped;

/** Checks whether a node keeps its outcome unless a request names the node. */
export const isKept = (
  node: Node,
  outcome: Pick<Outcome, "status" | "skipped"> | undefined,
  isBackfill = false,
): boolean => (node.once || (isBackfill && !node.inBackfills)) && isDone(outcome);
