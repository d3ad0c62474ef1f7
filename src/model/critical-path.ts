import type { Node } from "./graph.js";

/** The chain that decided when a run ended: its last node, and behind each the upstream that ended last. First first. */
export function criticalPath(nodes: readonly Node[], endOf: (node: Node) => number | undefined): Node[] {
  const lastOf = (among: readonly Node[]): Node | undefined => {
    let [last, lastMs]: [Node | undefined, number] = [undefined, -Infinity];
    for (const node of among) {
      const endMs = endOf(node);
      // Of two that ended in one millisecond, the dependent was later.
      if (endMs !== undefined && (endMs > lastMs || (endMs === lastMs && last && node.upstreams.includes(last))))
        [last, lastMs] = [node, endMs];
    }
    return last;
  };
  const path: Node[] = [];
  for (let node = lastOf(nodes); node; node = lastOf(node.upstreams)) path.push(node);
  return path.reverse();
}
