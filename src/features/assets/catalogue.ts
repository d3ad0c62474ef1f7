// The assets of all graphs: what each depends on, how fresh it is, and the state of its checks.

import { assetIdIn, type Graph, type Node, shownLabels, upstreamAssets } from "../../core/graph/graph.js";
import { keyPatterns, lastKeyPart } from "../../core/records/store-keys.js";
import type { AssetStatus } from "../../core/statuses.js";
import { definitionOf } from "../../engine/sources/producers.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import { pushTo } from "../../util/collections/get-or-create.js";
import { reachable } from "../../util/collections/reachable.js";
import { formatDuration, formatTime } from "../../util/time/duration.js";
import type { AppContext } from "../context.js";
import { graphNames } from "../runs/find.js";
import { checksOf } from "./check-states.js";
import { freshnessOf } from "./freshness.js";
import { newestDataOf } from "./newest-data.js";

export async function assetStatus(
  app: AppContext,
  graph: Graph,
  node: Node,
  asset: string,
  downstream: readonly string[] = [],
): Promise<AssetStatus> {
  const data = await newestDataOf(app, graph, node, asset);
  const [last] = data.newest.toSorted((a, b) => b.madeAtMs - a.madeAtMs);
  const freshness = await freshnessOf(app, graph, node, data);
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
    checks: await checksOf(app, graph, node, asset, data),
    upstream: upstreamAssets(node),
    downstream,
  };
}

export type AssetProducer = readonly [Graph, Node];

export interface AssetCatalogue {
  /** The graphs whose definitions can be read. */
  readonly graphs: readonly Graph[];
  /** The graph and node that produce each asset, sorted by asset. */
  readonly producers: ReadonlyMap<string, AssetProducer>;
  readonly downstream: ReadonlyMap<string, readonly string[]>;
}

export async function assetCatalogue(app: AppContext): Promise<AssetCatalogue> {
  const { records } = app;
  const owners = new Map<string, string>();
  for await (const page of records.owners.scan(keyPatterns.owners))
    for (const { key, value } of page) owners.set(lastKeyPart(key), value.graph);
  const producers = new Map<string, [Graph, Node]>();
  const downstream = new Map<string, string[]>();
  const graphs: Graph[] = [];
  for (const name of await graphNames(app)) {
    const graph = await definitionOf(records, name).catch(ignoreUnreadable);
    if (!graph) continue;
    graphs.push(graph);
    for (const node of graph.nodes) {
      for (const asset of node.assets) {
        if (owners.get(assetIdIn(node, asset)) !== name) continue;
        producers.set(asset, [graph, node]);
        for (const upstream of upstreamAssets(node)) pushTo(downstream, upstream, asset);
      }
    }
  }
  return { graphs, producers: new Map([...producers].sort(([a], [b]) => (a < b ? -1 : 1))), downstream };
}

export function upstreamsIn({ producers }: AssetCatalogue, asset: string): string[] {
  const node = producers.get(asset)?.[1];
  return node ? upstreamAssets(node).filter((other) => other !== asset) : [];
}

/** Returns an asset's ancestors and descendants. Each list begins with the asset itself, then the nearest ones. */
export const relativesOf = (catalogue: AssetCatalogue, asset: string): [before: string[], after: string[]] => [
  [...reachable([asset], (each) => upstreamsIn(catalogue, each))],
  [...reachable([asset], (each) => catalogue.downstream.get(each) ?? [])],
];
