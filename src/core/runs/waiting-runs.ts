import type { Graph } from "../graph/graph.js";
import { limits } from "../limits.js";

/** The limit if each run needs the one before it. More runs would only wait too, and be left open if one fails. */
const waitingInChain = 64;

/** Returns how many runs of a range may wait (for a retry, a sensor or a source) while later ones start. */
export function waitingRunsMax({ keying, sources }: Graph): number {
  const isChain = !keying && sources.some(({ isOwn, offset }) => isOwn && offset === -1);
  return isChain ? waitingInChain : limits.waitingRuns;
}
