import { limits } from "../../core/limits.js";

/** Returns an error if `count` nodes are too many. Callers check as they go, before the nodes can fill the memory. */
export const nodeCountError = (count: number): string | undefined =>
  count > limits.nodes
    ? `it has more nodes than the limit of ${limits.nodes}; map one node with "each" instead`
    : undefined;
