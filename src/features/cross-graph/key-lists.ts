// Finds the assets that list partition keys (`keys_from`) for a graph and for the graphs upstream of it.

import { type Node, withUpstreams } from "../../core/graph/graph.js";
import type { LinkedGraph, LinkedGraphs, Producer } from "./graphs.js";

export interface KeyListUse {
  /** The name of the graph that takes its keys from the list. */
  readonly user: string;
  readonly producer: Producer;
}

/** Returns the lists that decide which partitions some nodes of the file's graph have or read, at any depth. */
export async function keyListsAbove(graphs: LinkedGraphs, selected: Iterable<Node>): Promise<KeyListUse[]> {
  const lists: KeyListUse[] = [];
  const seen = new Set<Node | LinkedGraph>();
  const queue: [LinkedGraph, Iterable<Node>][] = [[graphs.file, selected]];
  const follow = (producer: Producer | undefined): void => {
    const maker = producer?.maker;
    if (maker && !seen.has(maker.node)) queue.push([maker.linked, withUpstreams([maker.node])]);
  };
  for (const [linked, nodes] of queue) {
    const { name, keying } = linked.graph;
    if (keying && "from" in keying && !seen.has(linked)) {
      const producer = await graphs.producerOf({ linked, source: { asset: keying.from } });
      if (producer && !producer.graph.keying) lists.push({ user: name, producer });
      follow(producer);
    }
    seen.add(linked);
    for (const node of nodes) {
      if (seen.has(node)) continue;
      seen.add(node);
      for (const source of node.sources) follow(await graphs.producerOf({ linked, source }));
    }
  }
  return lists;
}
