import type { Graph } from "../../core/graph/graph.js";
import { afterAllTimes, afterTime } from "../../core/partitions/partition-keys.js";
import { keyPatterns, storeKeys } from "../../core/records/store-keys.js";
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

/** Returns a graph's published definition, or else that of its last run. */
export async function definitionOf(records: Records, graph: string, onRead?: OnRead): Promise<Graph | undefined> {
  onRead?.(storeKeys.graph(graph));
  const hash = (await records.getGraph(graph))?.definition ?? (await lastDefinition(records, graph));
  return hash === undefined ? undefined : records.definitions.get(hash);
}

export async function producerOf(
  records: Records,
  consumer: Graph,
  asset: string,
  onRead?: OnRead,
): Promise<Graph | undefined> {
  if (consumer.sources.some((source) => source.asset === asset && source.isOwn)) return consumer;
  onRead?.(storeKeys.owner(asset));
  const owner = (await records.owners.read(storeKeys.owner(asset)))?.graph;
  if (owner === undefined) return undefined;
  const known = await definitionOf(records, owner, onRead);
  if (known) return known;
  // A graph that is not published is known from its first run on.
  onRead?.(keyPatterns.runs(owner));
  return definitionOf(records, owner);
}

/** Reports a read of all runs of a graph, since any that finishes may have materialized something. */
export const reportRunsRead = ({ name }: Graph, onRead: OnRead | undefined): void => onRead?.(keyPatterns.runs(name));
