import { UserError } from "../model/errors.js";
import { type AssetSource, type Graph, type Node, nodeMaking } from "../model/graph.js";
import { isSameCut, readsEarlierOnly } from "../model/windows.js";
import { producerOf } from "../records/producers.js";
import type { Control } from "./control.js";

/** A node in the partition that lies `shift` partitions after the one where the search began. */
interface Place {
  readonly graph: Graph;
  readonly node: Node;
  readonly shift: number;
}

const labelOf = ({ graph, node }: Place): string => `${node.assets.join(", ") || node.name} (${graph.name})`;
const keyOf = ({ graph, node, shift }: Place): string => `${graph.name} ${node.name} ${shift}`;

/** @throws UserError if this definition would make an asset wait for itself, or its future, through other graphs. */
export async function checkAcyclic({ records }: Control, graph: Graph): Promise<void> {
  async function reached(from: Place, source: AssetSource): Promise<Place | undefined> {
    const { asset, offset } = source;
    const producer = nodeMaking(graph, asset) ? graph : await producerOf(records, from.graph, asset);
    const node = producer && (producer === graph || producer.name !== graph.name) && nodeMaking(producer, asset);
    if (!node) return undefined;
    if (isSameCut(from.graph.partitioning, producer.partitioning))
      return { graph: producer, node, shift: from.shift + offset };
    return readsEarlierOnly(source, from.graph, producer) ? undefined : { ...from, graph: producer, node };
  }
  async function* needs(place: Place): AsyncGenerator<Place> {
    for (const node of place.node.upstreams) yield { ...place, node };
    // With a trigger, no node starts until all of the graph's sources are ready.
    for (const source of place.graph.trigger ? place.graph.sources : place.node.sources) {
      const next = await reached(place, source);
      if (next) yield next;
    }
  }
  const cleared = new Set<string>();
  for (const node of graph.sources.length > 0 ? graph.nodes : []) {
    const path: (Place & { readonly needs: AsyncGenerator<Place> })[] = [];
    const onPath = new Map<Node, Place>();
    const enter = (place: Place): void => {
      onPath.set(place.node, place);
      path.push({ ...place, needs: needs(place) });
    };
    enter({ graph, node, shift: 0 });
    for (let last = path.at(-1); last; last = path.at(-1)) {
      const { value: next, done } = await last.needs.next();
      const before = done ? undefined : onPath.get(next.node);
      if (done) {
        cleared.add(keyOf(last));
        onPath.delete(last.node);
        path.pop();
      } else if (before && next.shift >= before.shift) {
        const cycle = [...path.slice(path.findIndex((place) => place.node === next.node)), next].reverse();
        throw new UserError(
          `${graph.name} would close a cycle: ${cycle.map(labelOf).join(" -> ")}; remove one of these sources, or give them offsets that add up to -1 or less`,
        );
      } else if (!before && !cleared.has(keyOf(next))) enter(next);
    }
  }
}
