import type { Graph } from "../graph/graph.js";
import { limits } from "../limits.js";

/** Returns the largest `batch` among a graph's nodes, or 0. */
export const largestBatch = ({ nodes }: Graph): number =>
  nodes.reduce((most, { batch = 0 }) => Math.max(most, batch), 0);

/** How the runs of a range are opened. */
export interface Waves {
  /** How many runs start together. The next ones wait until there is room for as many again. */
  readonly size: number;
  /** How many may be open at once. */
  readonly most: number;
}

/**
 * Returns the waves that fill a graph's batches. A range has each period's keys in turn, so a wave needs all of them.
 * `usual` is how many runs would be open without batches, and `limit` is the user's.
 */
export function wavesOf(graph: Graph, keys: number, usual: number, limit = Infinity): Waves {
  const batch = largestBatch(graph);
  if (batch <= 1) return { size: 1, most: Math.min(usual, limit) };
  const allowed = Math.min(limit, graph.maxActiveRuns ?? Infinity, limits.activeRuns);
  const size = Math.min(batch * Math.max(1, keys), allowed);
  // With two waves, one can get ready while the other's batch runs.
  return { size, most: Math.min(Math.max(usual, 2 * size), allowed) };
}
