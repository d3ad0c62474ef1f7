// The runs of a range that only wait, for a retry, a sensor or a source, make room for later ones.
import type { Graph } from "./graph.js";
import { limits } from "./limits.js";

/** Where each run needs the one before it, more would only wait too, and be left open if that one fails. */
const waitingInChain = 64;

/** How many runs of a range may be open besides those that are at work. */
export function waitingRunsMax({ keying, sources }: Graph): number {
  const isChain = !keying && sources.some(({ isOwn, offset }) => isOwn && offset === -1);
  return isChain ? waitingInChain : limits.waitingRuns;
}
