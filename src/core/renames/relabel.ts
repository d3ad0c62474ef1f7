// Copies a graph with other ids or other names. The copy has its own nodes, since caches are kept by node and by graph.
import type { AssetSource, Graph, Node } from "../graph/graph.js";
import type { NamePairs } from "../records/names.js";
import type { NameTable } from "./name-table.js";

/** The ids of a definition that differ from their names. Sources share one set of ids with nodes. */
export interface GraphIds {
  readonly nodes: NamePairs;
  readonly assets: NamePairs;
  readonly graph?: string;
}

function copyOf(
  graph: Graph,
  changeNode: (node: Node) => Partial<Node>,
  changeSource: (source: AssetSource) => Partial<AssetSource>,
): Graph {
  const sources = new Map(graph.sources.map((source) => [source, { ...source, ...changeSource(source) }]));
  const nodes = graph.nodes.map((node) => ({ ...node, ...changeNode(node) }));
  const copies = (list: readonly Node[]): readonly Node[] =>
    list.length === 0 ? list : list.map(({ index }) => nodes[index] as Node);
  for (const node of nodes) {
    const inputs = copies(node.inputs);
    node.upstreams = node.upstreams === node.inputs ? inputs : copies(node.upstreams);
    node.inputs = inputs;
    node.checks = copies(node.checks);
    node.dependents = copies(node.dependents);
    if (node.sources.length > 0) node.sources = node.sources.map((source) => sources.get(source) ?? source);
  }
  const by = (field: "name" | "id") => new Map(nodes.map((node) => [node[field], node]));
  return { ...graph, sources: [...sources.values()], nodes, byName: by("name"), byId: by("id") };
}

export function graphWithIds(graph: Graph, ids: GraphIds): Graph {
  const [nodes, assets] = [new Map(ids.nodes), new Map(ids.assets)];
  const assetId = (asset: string): string => assets.get(asset) ?? asset;
  const named = { ...graph, id: ids.graph ?? graph.name };
  if (nodes.size + assets.size === 0) return named;
  return copyOf(
    named,
    (node) => ({
      id: nodes.get(node.name) ?? node.name,
      assetId: node.asset && assetId(node.asset),
      assetIds: node.assets.some((asset) => assets.has(asset)) ? node.assets.map(assetId) : node.assets,
      check: node.check && { ...node.check, assetId: assetId(node.check.asset) },
    }),
    ({ name }) => ({ id: nodes.get(name) ?? name }),
  );
}

/** Returns the graph under the names that its nodes and assets have now. Its templates keep the names as written. */
export function graphWithNames(graph: Graph, nodeNames: NameTable, assetNames: NameTable): Graph {
  const [nodes, assets] = [new Map<string, string>(), new Map<string, string>()];
  const note = (changes: Map<string, string>, name: string, present: string): void => {
    if (present !== name) changes.set(name, present);
  };
  for (const node of graph.nodes) {
    note(nodes, node.name, nodeNames.labelOf(node.id));
    for (const [at, asset] of node.assets.entries())
      note(assets, asset, assetNames.labelOf(node.assetIds[at] as string));
  }
  const listed = graph.keying && "from" in graph.keying ? graph.keying.from : undefined;
  for (const asset of graph.sources.flatMap(({ asset, isOwn }) => (isOwn ? [] : asset)).concat(listed ?? []))
    note(assets, asset, assetNames.presentName(asset));
  if (nodes.size + assets.size === 0) return graph;

  const nodeName = (name: string): string => nodes.get(name) ?? name;
  const assetName = (name: string): string => assets.get(name) ?? name;
  const copy = copyOf(
    graph,
    (node) => ({
      name: nodeName(node.name),
      asset: node.asset && assetName(node.asset),
      assets: node.assets.map(assetName),
      parts: node.parts.map(([asset, from]) => [assetName(asset), nodeName(from)]),
      check: node.check && { ...node.check, asset: assetName(node.check.asset) },
      blocks: node.blocks.map((written) => written.replace(/\w+/, nodeName)),
    }),
    ({ asset }) => ({ asset: assetName(asset) }),
  );
  // A request may still name a node as the definition does, unless another node has taken that name.
  const former = graph.nodes.filter(({ name, id }) => nodeNames.idOf(name) === id);
  const byName = new Map([
    ...former.map(({ name, index }) => [name, copy.nodes[index] as Node] as const),
    ...copy.byName,
  ]);
  return { ...copy, byName, keying: listed === undefined ? graph.keying : { from: assetName(listed) }, written: graph };
}
