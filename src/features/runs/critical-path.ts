import type { Node } from "../../core/graph/graph.js";

/** Returns the chain of nodes that set a run's end time. Each is the next one's upstream that ended last. */
export function criticalPath(nodes: readonly Node[], endOf: (node: Node) => number | undefined): Node[] {
  const lastOf = (among: readonly Node[]): Node | undefined => {
    let [last, lastMs]: [Node | undefined, number] = [undefined, -Infinity];
    for (const node of among) {
      const endMs = endOf(node);
      // Of two nodes that ended in the same millisecond, the dependent was later.
      if (endMs !== undefined && (endMs > lastMs || (endMs === lastMs && last && node.upstreams.includes(last))))
        [last, lastMs] = [node, endMs];
    }
    return last;
  };
  const path: Node[] = [];
  for (let node = lastOf(nodes); node; node = lastOf(node.upstreams)) path.push(node);
  return path.reverse();
}
