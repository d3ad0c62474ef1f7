// Decides when `once` and `in_backfills = false` protect a node from running again.
import type { Node } from "../graph/graph.js";
import type { Outcome } from "../records/records.js";

export const succeededWithData = (outcome: Pick<Outcome, "status" | "skipped"> | undefined): boolean =>
  outcome?.status === "succeeded" && !outcome.skipped;

/** Checks whether a node keeps its outcome unless a request names the node. */
export const keepsOutcome = (
  node: Node,
  outcome: Pick<Outcome, "status" | "skipped"> | undefined,
  isBackfill = false,
): boolean => (node.once || (isBackfill && !node.inBackfills)) && succeededWithData(outcome);
