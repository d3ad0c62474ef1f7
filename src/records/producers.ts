// The graph that makes an asset, as the store knows it.
import type { Graph } from "../model/graph.js";
import { keys, patterns } from "../model/keys.js";
import type { Records } from "./records.js";

/** Called with each key before it is read, so that a caller can hear when the answer may have changed. */
export type Notice = (key: string) => void;

/** Its published definition, or else that of its last run. */
export async function definitionOf(records: Records, graph: string, notice?: Notice): Promise<Graph | undefined> {
  notice?.(keys.graph(graph));
  const published = await records.graphs.get(keys.graph(graph));
  const [last] = published
    ? [published]
    : await records.runs.list({ pattern: patterns.runs(graph), reverse: true, limit: 1 });
  return last && records.definitions.get(last.value.definition);
}

export async function producerOf(
  records: Records,
  consumer: Graph,
  asset: string,
  notice?: Notice,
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
export const noticeRunsOf = ({ name }: Graph, notice: Notice | undefined): void => notice?.(patterns.runs(name));
