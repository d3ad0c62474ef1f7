// The assets of all graphs: what each depends on, how fresh it is, and the state of its checks.

import { formatDuration, formatTime } from "../model/duration.js";
import { type Graph, type Node, reachable, shownLabels, upstreamAssets } from "../model/graph.js";
import { lastName, patterns } from "../model/keys.js";
import type { AssetStatus } from "../model/statuses.js";
import { unlessUnreadable } from "../records/definitions.js";
import { definitionOf } from "../records/producers.js";
import { checksOf } from "./check-states.js";
import type { Control } from "./control.js";
import { graphNames } from "./find.js";
import { freshnessOf } from "./freshness.js";
import { type Data, newestDataOf } from "./newest-data.js";

export async function assetStatus(
  control: Control,
  graph: Graph,
  node: Node,
  asset: string,
  downstream: readonly string[],
): Promise<AssetStatus> {
  const data = await newestDataOf(control, graph, node, asset);
  const last = data.newest.reduce<Data | undefined>((a, b) => (a && a.madeAtMs >= b.madeAtMs ? a : b), undefined);
  const freshness = await freshnessOf(control, graph, node, data);
  return {
    asset,
    graph: graph.name,
    node: node.name,
    description: node.description,
    ...shownLabels(node),
    partition: last?.partition,
    made_at: last && formatTime(last.madeAtMs),
    failed_partition: data.failed,
    skipped_partition: data.skipped,
    fresh_within: node.freshWithinMs === undefined ? undefined : formatDuration(node.freshWithinMs),
    freshness: freshness?.state,
    fresh_until: freshness && formatTime(freshness.untilMs),
    worst_key: freshness?.worstKey,
    checks: await checksOf(control, graph, node, asset, data),
    upstream: upstreamAssets(node),
    downstream,
  };
}

export interface Catalogue {
  /** The graphs whose definitions can be read. */
  readonly graphs: readonly Graph[];
  /** The graph and node that produce each asset, sorted by asset. */
  readonly makers: ReadonlyMap<string, readonly [Graph, Node]>;
  readonly downstream: ReadonlyMap<string, readonly string[]>;
}

export async function assetCatalogue(control: Control): Promise<Catalogue> {
  const { records } = control;
  const owners = new Map<string, string>();
  for await (const page of records.owners.scan(patterns.owners))
    for (const { key, value } of page) owners.set(lastName(key), value.graph);
  const makers = new Map<string, [Graph, Node]>();
  const downstream = new Map<string, string[]>();
  const graphs: Graph[] = [];
  for (const name of await graphNames(control)) {
    const graph = await definitionOf(records, name).catch(unlessUnreadable);
    if (!graph) continue;
    graphs.push(graph);
    for (const node of graph.nodes) {
      for (const asset of node.assets) {
        if (owners.get(asset) !== name) continue;
        makers.set(asset, [graph, node]);
        for (const upstream of upstreamAssets(node))
          if (!downstream.get(upstream)?.push(asset)) downstream.set(upstream, [asset]);
      }
    }
  }
  return { graphs, makers: new Map([...makers].sort(([a], [b]) => (a < b ? -1 : 1))), downstream };
}

export function madeFromIn({ makers }: Catalogue, asset: string): string[] {
  const node = makers.get(asset)?.[1];
  return node ? upstreamAssets(node).filter((other) => other !== asset) : [];
}

/** Returns an asset's ancestors and descendants. Each list begins with the asset itself, then the nearest ones. */
export const relativesOf = (catalogue: Catalogue, asset: string): [before: string[], after: string[]] => [
  [...reachable([asset], (each) => madeFromIn(catalogue, each))],
  [...reachable([asset], (each) => catalogue.downstream.get(each) ?? [])],
];

/** Returns the assets' statuses, sorted by name and judged by their newest data alone. */
export async function assetStatuses(
  control: Control,
  wanted: (node: Node, graph: Graph, asset: string) => boolean = () => true,
): Promise<AssetStatus[]> {
  const { makers, downstream } = await assetCatalogue(control);
  const statuses: AssetStatus[] = [];
  for (const [asset, [graph, node]] of makers) {
    if (wanted(node, graph, asset))
      statuses.push(await assetStatus(control, graph, node, asset, downstream.get(asset) ?? []));
  }
  return statuses;
}
