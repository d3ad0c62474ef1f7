// The graph that makes an asset, as the store knows it.

import type { Graph } from "../model/graph.js";
import { afterTimes, endOfTime } from "../model/keyed.js";
import { keys, patterns } from "../model/keys.js";
import type { Records } from "./records.js";

/** Called with each key before it is read, so that a caller can hear when the answer may have changed. */
export type OnRead = (key: string) => void;

/** Of its last run: that of the latest time, or `none`, sooner than one under a name that was given by hand. */
export async function lastDefinition({ runs }: Records, graph: string): Promise<string | undefined> {
  for (const partition of [afterTimes, endOfTime("none"), "~"]) {
    const from = keys.run({ graph, partition });
    const [last] = await runs.list({ pattern: patterns.runs(graph), from, reverse: true, limit: 1 });
    if (last) return last.value.definition;
  }
  return undefined;
}

/** Its published definition, or else that of its last run. */
export async function definitionOf(records: Records, graph: string, notice?: OnRead): Promise<Graph | undefined> {
  notice?.(keys.graph(graph));
  const hash =
    (await records.graphs.get(keys.graph(graph)))?.value.definition ?? (await lastDefinition(records, graph));
  return hash === undefined ? undefined : records.definitions.get(hash);
}

export async function producerOf(
  records: Records,
  consumer: Graph,
  asset: string,
  notice?: OnRead,
): Promise<Graph | undefined> {
  if (consumer.sources.some((source) => source.asset === asset && source.isOwn)) return consumer;
  notice?.(keys.owner(asset));
  const owner = (await records.owners.get(keys.owner(asset)))?.value.graph;
  if (owner === undefined) return undefined;
  const known = await definitionOf(records, owner, notice);
  if (known) return known;
  // A graph that is not published is known from its first run on.
  notice?.(patterns.runs(owner));
  return definitionOf(records, owner);
}

/** Any run of it that settles may have made something. */
export const noticeRunsOf = ({ name }: Graph, notice: OnRead | undefined): void => notice?.(patterns.runs(name));
