// The rules that follow from the options of a graph's sources and from its `trigger`.

import type { AssetSource, Graph } from "./graph.js";

/** Checks whether a graph's sources start its runs. */
export const startsOnSources = ({ trigger }: Pick<Graph, "trigger">): boolean =>
  trigger === "sources" || trigger === "any_source";

/** Returns the sources whose partitions can start a graph's runs. `latest` and `all` point to no period. */
export function triggeringSources(graph: Pick<Graph, "trigger" | "sources" | "partitioning">): AssetSource[] {
  const isTimed = graph.partitioning.kind !== "none";
  const starts = ({ isOwn, isLatest, isAll }: AssetSource): boolean => !isOwn && !isLatest && !(isAll && isTimed);
  return startsOnSources(graph) ? graph.sources.filter(starts) : [];
}
