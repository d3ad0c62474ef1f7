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

/** Checks whether a source takes whichever partitions have been made, and waits for no others. */
export const readsWhatIsMade = ({ isAll, isPartial }: AssetSource): boolean => isAll || isPartial;

/** Checks whether a source holds up its consumers until one particular partition is ready. */
export const needsEachPartition = (source: AssetSource): boolean =>
  !source.isLatest && !source.isOptional && !readsWhatIsMade(source);

export const requiredOf = (sources: readonly AssetSource[]): AssetSource[] =>
  sources.filter(({ isOptional }) => !isOptional);

/** Returns the sources that must all be ready before a graph's trigger starts a run. */
export const awaitedByTrigger = ({ trigger, sources }: Graph): AssetSource[] =>
  trigger === "sources" ? requiredOf(sources) : [];

/** Lists the options that say what a source reads, for drawings. */
export function describeOptions({ isLatest, isAll, isPartial, isOptional, last, offset }: AssetSource): string[] {
  const flags = { latest: isLatest, all: isAll, partial: isPartial, optional: isOptional };
  const options = { [`last ${last}`]: last !== undefined, [`offset ${offset}`]: offset !== 0, ...flags };
  return Object.keys(options).filter((option) => options[option as keyof typeof options]);
}
