// Assets across graphs: what each is made from, how fresh it is, and how its checks stand.

import { formatDuration, formatTime } from "../model/duration.js";
import { type Graph, type Node, shownLabels, upstreamAssets } from "../model/graph.js";
import { afterTimes, timeOf } from "../model/keyed.js";
import { keys, lastName, patterns } from "../model/keys.js";
import type { NodeRecord } from "../model/records.js";
import type { AssetStatus } from "../model/statuses.js";
import { unlessUnreadable } from "../records/definitions.js";
import { latestFirst } from "../records/newest.js";
import { definitionOf } from "../records/producers.js";
import type { Control } from "./control.js";
import { graphNames } from "./find.js";
import { graphRecord } from "./published.js";

const recordsOf = ({ records }: Control, { partitioning }: Graph, asset: string): ReturnType<typeof latestFirst> =>
  latestFirst(records, asset, partitioning.kind === "none" ? "~" : afterTimes);

interface Newest {
  /** The latest partition that succeeded, with its record. Of the keys of one time, the one that did so last. */
  made?: readonly [string, NodeRecord];
  /** The latest partition if it failed, or with keys any of its time that did. */
  failed?: string;
}

async function newestOf(control: Control, graph: Graph, asset: string): Promise<Newest> {
  const newest: Newest = {};
  let time: string | undefined;
  for await (const [partition, record] of recordsOf(control, graph, asset)) {
    time ??= timeOf(partition);
    const [madeIn, made] = newest.made ?? [];
    if (madeIn !== undefined && timeOf(madeIn) !== timeOf(partition)) break;
    if (record.status === "succeeded" && record.terminated_at_ms > (made?.terminated_at_ms ?? -Infinity))
      newest.made = [partition, record];
    if (record.status === "failed" && timeOf(partition) === time) newest.failed ??= partition;
  }
  return newest;
}

async function dueAfter(
  control: Control,
  graph: Graph,
  node: Node,
  made: NodeRecord | undefined,
): Promise<number | undefined> {
  if (node.freshWithinMs === undefined) return undefined;
  const sinceMs = made?.terminated_at_ms ?? (await graphRecord(control, graph.name))?.value.adopted_at_ms;
  return sinceMs === undefined ? undefined : sinceMs + node.freshWithinMs;
}

/** When it is, or was, late. */
export async function dueMsOf(control: Control, graph: Graph, node: Node, asset: string): Promise<number | undefined> {
  return dueAfter(control, graph, node, (await newestOf(control, graph, asset)).made?.[1]);
}

export async function assetStatus(
  control: Control,
  graph: Graph,
  node: Node,
  asset: string,
  downstream: readonly string[],
): Promise<AssetStatus> {
  const { records, world } = control;
  const newest = await newestOf(control, graph, asset);
  const [partition, made] = newest.made ?? [];
  const dueMs = await dueAfter(control, graph, node, made);
  const checks = node.checks
    .filter(({ check }) => check?.asset === asset)
    .map(async (check) => {
      const record =
        partition === undefined
          ? undefined
          : (await records.outcomes.get(keys.record({ graph: graph.name, partition }, check)))?.value;
      // One from before the asset was last made says nothing of it.
      const isOfThis = record && made && record.run === made.run && record.terminated_at_ms >= made.terminated_at_ms;
      const state =
        !isOfThis || record.status === "cancelled" ? "pending" : record.status === "succeeded" ? "passed" : "failed";
      return {
        check: check.name,
        severity: check.check?.severity ?? "error",
        state,
        error: state === "failed" ? record?.error : undefined,
      } as const;
    });
  return {
    asset,
    graph: graph.name,
    node: node.name,
    description: node.description,
    ...shownLabels(node),
    partition,
    made_at: made && formatTime(made.terminated_at_ms),
    failed_partition: newest.failed,
    fresh_within: node.freshWithinMs === undefined ? undefined : formatDuration(node.freshWithinMs),
    freshness: dueMs === undefined ? undefined : world.clock.now() > dueMs ? "late" : made && "fresh",
    checks: await Promise.all(checks),
    upstream: upstreamAssets(node),
    downstream,
  };
}

export interface Catalogue {
  /** Sorted by the assets' names. */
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
  for (const name of await graphNames(control)) {
    const graph = await definitionOf(records, name).catch(unlessUnreadable);
    for (const node of graph?.nodes ?? []) {
      for (const asset of node.assets) {
        if (!graph || owners.get(asset) !== name) continue;
        makers.set(asset, [graph, node]);
        for (const upstream of upstreamAssets(node))
          if (!downstream.get(upstream)?.push(asset)) downstream.set(upstream, [asset]);
      }
    }
  }
  return { makers: new Map([...makers].sort(([a], [b]) => (a < b ? -1 : 1))), downstream };
}

/** The first `limit` by name. */
export async function assetStatuses(
  control: Control,
  wanted: (node: Node, graph: Graph, asset: string) => boolean = () => true,
  limit = Infinity,
): Promise<AssetStatus[]> {
  const { makers, downstream } = await assetCatalogue(control);
  const statuses: AssetStatus[] = [];
  for (const [asset, [graph, node]] of makers) {
    if (statuses.length >= limit) break;
    if (wanted(node, graph, asset))
      statuses.push(await assetStatus(control, graph, node, asset, downstream.get(asset) ?? []));
  }
  return statuses;
}
