// Finds the assets that list partition keys (`keys_from`), and the runs that depend on such a list.

import { type Graph, type Node, withUpstreams } from "../../core/graph/graph.js";
import { partitionKeyOf, withKey } from "../../core/partitions/partition-keys.js";
import { keyPatterns, lastKeyPart } from "../../core/records/store-keys.js";
import { keyListOf, keysAssetOf } from "../../engine/sources/partition-keys.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import type { Records } from "../../storage/records/records.js";
import { periodFor } from "../triggers/arrival-period.js";
import type { LinkedGraph, LinkedGraphs, Producer } from "./graphs.js";

export interface KeyListUse {
  /** The graph that takes its keys from the list. */
  readonly user: LinkedGraph;
  readonly producer: Producer;
}

async function listOf(graphs: LinkedGraphs, user: LinkedGraph): Promise<KeyListUse | undefined> {
  const asset = keysAssetOf(user.graph);
  const producer = asset === undefined ? undefined : await graphs.producerOf({ linked: user, source: { asset } });
  return producer && !producer.graph.keying ? { user, producer } : undefined;
}

/** Returns the list of each graph that has one. */
export async function allKeyLists(graphs: LinkedGraphs): Promise<KeyListUse[]> {
  const lists: KeyListUse[] = [];
  for (const user of await graphs.dependents()) {
    const list = await listOf(graphs, user).catch(ignoreUnreadable);
    if (list) lists.push(list);
  }
  return lists;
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
    const list = seen.has(linked) ? undefined : await listOf(graphs, linked);
    if (list) lists.push(list);
    follow(list?.producer);
    seen.add(linked);
    for (const node of nodes) {
      if (seen.has(node)) continue;
      seen.add(node);
      for (const source of node.sources) follow(await graphs.producerOf({ linked, source }));
    }
  }
  return lists;
}

/** Returns the partitions that `trigger = "keys"` has yet to start for the present list. @throws NoKeysError */
export async function arrivalsOf(records: Records, graph: Graph): Promise<string[]> {
  const list = graph.trigger === "keys" ? await keyListOf(records, graph) : undefined;
  if (!list?.origin) return [];
  const left = new Set(list.keys);
  for (const key of await records.runs.keys(keyPatterns.runs(graph.name)))
    left.delete(partitionKeyOf(lastKeyPart(key)) ?? "");
  const period = periodFor(graph, list.origin);
  return Array.from(left, (key) => withKey(period, key));
}

/** Yields the runs that have their item from the present list, or were started by it. @throws NoKeysError */
export async function* runsOfList(records: Records, graph: Graph) {
  const { items } = await keyListOf(records, graph);
  for await (const page of records.runs.scan(keyPatterns.runs(graph.name)))
    for (const { key: storeKey, value: run } of page) {
      const partition = lastKeyPart(storeKey);
      const key = partitionKeyOf(partition) ?? "";
      if (!items?.has(key) || run.state === "expired") continue;
      const hasNewItem = run.item !== items.get(key);
      if (hasNewItem || run.item !== undefined || graph.trigger === "keys") yield { partition, hasNewItem };
    }
}
