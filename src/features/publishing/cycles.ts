import { type AssetSource, type Graph, type Node, nodeProducingId } from "../../core/graph/graph.js";
import { startsOnSources } from "../../core/graph/sources.js";
import { isSamePartitioning, readsEarlierOnly } from "../../core/partitions/windows.js";
import { assetIdFor, producerOf } from "../../engine/sources/producers.js";
import { UserError } from "../../util/errors.js";
import type { AppContext } from "../context.js";

/** A node in the partition that lies `shift` partitions after the one where the search began. */
interface Position {
  readonly graph: Graph;
  readonly node: Node;
  readonly shift: number;
}

/** A source with `all` reads every later partition, which no offset can make up for. */
const pastAnyOffset = 1e9;

const labelOf = ({ graph, node }: Position): string => `${node.assets.join(", ") || node.name} (${graph.name})`;
const idOf = ({ graph, node, shift }: Position): string => `${graph.name} ${node.name} ${shift}`;

/** Refuses a graph that would make an asset wait for itself, or its future, through other graphs. @throws UserError */
export async function checkAcyclic({ records }: AppContext, graph: Graph): Promise<void> {
  async function reached(from: Position, source: AssetSource): Promise<Position | undefined> {
    const { asset, offset, isOwn } = source;
    // The graph's own names are about to become the present ones.
    const id = await assetIdFor(records, isOwn ? from.graph : graph, asset);
    const producer = nodeProducingId(graph, id) ? graph : await producerOf(records, from.graph, id);
    const node = producer && (producer === graph || producer.name !== graph.name) && nodeProducingId(producer, id);
    if (!node) return undefined;
    if (source.isAll) return { graph: producer, node, shift: from.shift + pastAnyOffset };
    if (isSamePartitioning(from.graph.partitioning, producer.partitioning))
      return { graph: producer, node, shift: from.shift + offset };
    return readsEarlierOnly(source, from.graph, producer) ? undefined : { ...from, graph: producer, node };
  }
  async function* needs(position: Position): AsyncGenerator<Position> {
    for (const node of position.node.upstreams) yield { ...position, node };
    // With a trigger, no node starts until all of the graph's sources are ready.
    for (const source of startsOnSources(position.graph) ? position.graph.sources : position.node.sources) {
      const next = await reached(position, source);
      if (next) yield next;
    }
  }
  const cleared = new Set<string>();
  for (const node of graph.sources.length > 0 ? graph.nodes : []) {
    const path: (Position & { readonly needs: AsyncGenerator<Position> })[] = [];
    const onPath = new Map<Node, Position>();
    const enter = (position: Position): void => {
      onPath.set(position.node, position);
      path.push({ ...position, needs: needs(position) });
    };
    enter({ graph, node, shift: 0 });
    for (let last = path.at(-1); last; last = path.at(-1)) {
      const { value: next, done } = await last.needs.next();
      const before = done ? undefined : onPath.get(next.node);
      if (done) {
        cleared.add(idOf(last));
        onPath.delete(last.node);
        path.pop();
      } else if (before && next.shift >= before.shift) {
        const cycle = [...path.slice(path.findIndex((position) => position.node === next.node)), next].reverse();
        const offsets =
          next.shift - before.shift < pastAnyOffset / 2 ? ", or give them offsets that add up to -1 or less" : "";
        throw new UserError(
          `${graph.name} would close a cycle: ${cycle.map(labelOf).join(" -> ")}; remove one of these sources${offsets}`,
        );
      } else if (!before && !cleared.has(idOf(next))) enter(next);
    }
  }
}
