// Finds the item that a run should have for its partition key.

import type { Graph } from "../../core/graph/graph.js";
import type { ListedItems } from "../../core/partitions/key-list.js";
import { partitionKeyOf } from "../../core/partitions/partition-keys.js";
import { LostError } from "../../storage/contract/errors.js";
import type { Records } from "../../storage/records/records.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import { ignoring } from "../../util/errors.js";
import type { Json } from "../../util/json/text.js";
import { keyListOf, keysAssetOf, NoKeysError } from "./partition-keys.js";

const reads = new WeakMap<Records, Map<Graph, Promise<ListedItems | undefined>>>();

/** Returns the items of a graph's list, if it has one now. Runs that start together share one read. */
export async function listedItems(records: Records, graph: Graph): Promise<ListedItems | undefined> {
  if (keysAssetOf(graph) === undefined) return undefined;
  const underWay = getOrCreate(reads, records, () => new Map());
  return getOrCreate(underWay, graph, () =>
    keyListOf(records, graph)
      .then(({ items }) => items, ignoring(NoKeysError, LostError))
      .finally(() => underWay.delete(graph)),
  );
}

/** Returns the listed item for a partition's key, or the one that its run has `kept` if the key has left the list. */
export function itemFor(items: ListedItems | undefined, partition: string, kept: Json | undefined): Json | undefined {
  const key = partitionKeyOf(partition) ?? "";
  return items?.has(key) ? items.get(key) : kept;
}
