// Warns about the sources that a published graph would wait for in vain.
import type { Graph } from "../model/graph.js";
import { clauses, didYouMean } from "../model/text.js";
import { unlessUnreadable } from "../records/definitions.js";
import { producerOf } from "../records/producers.js";
import type { Control } from "./control.js";
import { followedAssets, hasMaker, ownedAssets } from "./followed.js";

async function unmade(control: Control, graph: Graph): Promise<string[]> {
  const warnings: string[] = [];
  for (const asset of followedAssets(graph)) {
    if (await hasMaker(control, asset)) continue;
    const others = (await ownedAssets(control)).filter((each) => each !== asset);
    warnings.push(
      clauses(
        `no graph of this store makes ${asset} yet, so ${graph.name} will wait for it`,
        didYouMean(asset, others),
      ),
    );
  }
  return warnings;
}

async function mismatch({ records }: Control, graph: Graph): Promise<string | undefined> {
  const isTimed = (each: Graph): boolean => each.partitioning.kind !== "none";
  const others = graph.sources.filter(({ isOwn, isLatest }) => !isOwn && !isLatest);
  const producers = await Promise.all(
    others.map(({ asset }) => producerOf(records, graph, asset).catch(unlessUnreadable)),
  );
  const timed = others.find((_, at) => producers[at] && isTimed(producers[at]));
  if (timed && !isTimed(graph))
    return `${timed.asset} has time partitions and ${graph.name} has none, so it cannot read it; give ${graph.name} a "partition"`;
  if (graph.trigger && isTimed(graph) && !timed && producers.every(Boolean))
    return `no source of ${graph.name} has time partitions, so its trigger will never start a run; give it a "schedule" instead`;
  return undefined;
}

export async function sourceWarnings(control: Control, graph: Graph): Promise<string[]> {
  return (await unmade(control, graph)).concat((await mismatch(control, graph)) ?? []);
}
