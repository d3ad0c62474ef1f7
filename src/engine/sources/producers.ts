import type { Graph } from "../../core/graph/graph.js";
import { assetIdOf, nodeProducing, nodeProducingId } from "../../core/graph/graph.js";
import { afterAllTimes, afterTime } from "../../core/partitions/partition-keys.js";
import { keyPatterns, storeKeys } from "../../core/records/store-keys.js";
import { assetNames, withPresentNames } from "../../storage/records/names.js";
import type { Records } from "../../storage/records/records.js";

/** Called with each store key before it is read, so that the caller can watch for the answer to change. */
export type OnRead = (key: string) => void;

/** Returns the definition hash of a graph's last run. A period, or `none`, is preferred to a name given by hand. */
export async function lastDefinition({ runs }: Records, graph: string): Promise<string | undefined> {
  for (const partition of [afterAllTimes, afterTime("none"), "~"]) {
    const from = storeKeys.run({ graph, partition });
    const [last] = await runs.list({ pattern: keyPatterns.runs(graph), from, reverse: true, limit: 1 });
    if (last) return last.value.definition;
  }
  return undefined;
}

async function storedDefinitionOf(records: Records, graph: string, onRead?: OnRead): Promise<Graph | undefined> {
  onRead?.(storeKeys.graph(graph));
  const hash = (await records.getGraph(graph))?.definition ?? (await lastDefinition(records, graph));
  return hash === undefined ? undefined : records.definitions.get(hash);
}

/** Returns a graph's published definition, or else that of its last run, under the present names. */
export async function definitionOf(records: Records, graph: string): Promise<Graph | undefined> {
  const stored = await storedDefinitionOf(records, graph);
  return stored && withPresentNames(records, stored);
}

/** Returns the id of an asset that a graph reads, by its present name or else by a former one. */
export async function assetIdFor(records: Records, consumer: Graph, asset: string, onRead?: OnRead): Promise<string> {
  if (nodeProducing(consumer, asset)) return assetIdOf(consumer, asset);
  onRead?.(storeKeys.assetNames);
  return (await assetNames(records)).table.idOf(asset);
}

export async function producerOf(
  records: Records,
  consumer: Graph,
  assetId: string,
  onRead?: OnRead,
): Promise<Graph | undefined> {
  if (nodeProducingId(consumer, assetId)) return consumer;
  onRead?.(storeKeys.owner(assetId));
  const owner = (await records.owners.read(storeKeys.owner(assetId)))?.graph;
  if (owner === undefined) return undefined;
  const known = await storedDefinitionOf(records, owner, onRead);
  if (known) return known;
  // A graph that is not published is known from its first run on.
  onRead?.(keyPatterns.runs(owner));
  return storedDefinitionOf(records, owner);
}

/** Reports a read of all runs of a graph, since any that finishes may have materialized something. */
export const reportRunsRead = ({ name }: Graph, onRead: OnRead | undefined): void => onRead?.(keyPatterns.runs(name));
