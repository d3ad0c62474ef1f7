import { limits } from "../model/limits.js";

/** The fault of a graph with so many nodes. Readers ask as they go, since far too many would fill the memory. */
export const nodeCountFault = (count: number): string | undefined =>
  count > limits.nodes
    ? `it has more nodes than the limit of ${limits.nodes}; map one node with "each" instead`
    : undefined;
