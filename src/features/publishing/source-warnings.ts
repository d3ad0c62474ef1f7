// Warns about the sources that a published graph would wait for in vain.
import type { Graph } from "../../core/graph/graph.js";
import { producerOf } from "../../engine/sources/producers.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import { clauses, didYouMean } from "../../util/text.js";
import type { AppContext } from "../context.js";
import { followedAssets, hasProducer, ownedAssets } from "./followed-assets.js";

async function missingProducers(app: AppContext, graph: Graph): Promise<string[]> {
  const warnings: string[] = [];
  for (const asset of followedAssets(graph)) {
    if (await hasProducer(app, asset)) continue;
    const others = (await ownedAssets(app)).filter((each) => each !== asset);
    warnings.push(
      clauses(
        `no graph of this store produces ${asset} yet, so ${graph.name} will wait for it`,
        didYouMean(asset, others),
      ),
    );
  }
  return warnings;
}

async function mismatch({ records }: AppContext, graph: Graph): Promise<string | undefined> {
  const isTimed = (each: Graph): boolean => each.partitioning.kind !== "none";
  const others = graph.sources.filter(({ isOwn, isLatest }) => !isOwn && !isLatest);
  const producers = await Promise.all(
    others.map(({ asset }) => producerOf(records, graph, asset).catch(ignoreUnreadable)),
  );
  const timed = others.find((_, at) => producers[at] && isTimed(producers[at]));
  if (timed && !isTimed(graph))
    return `${timed.asset} has time partitions and ${graph.name} has none, so it cannot read it; give ${graph.name} a "partition"`;
  if (graph.trigger && isTimed(graph) && !timed && producers.every(Boolean))
    return `no source of ${graph.name} has time partitions, so its trigger will never start a run; give it a "schedule" instead`;
  return undefined;
}

export async function sourceWarnings(app: AppContext, graph: Graph): Promise<string[]> {
  return (await missingProducers(app, graph)).concat((await mismatch(app, graph)) ?? []);
}
