// Finds the assets that published graphs read from other graphs, and checks that something produces them.

import { assetIdsOf, type Graph, nodeProducing, nodeProducingId } from "../../core/graph/graph.js";
import { keyPatterns, lastKeyPart, storeKeys } from "../../core/records/store-keys.js";
import { definitionOf } from "../../engine/sources/producers.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import { assetNames } from "../../storage/records/names.js";
import { pushTo } from "../../util/collections/get-or-create.js";
import { UserError } from "../../util/errors.js";
import { clauses, didYouMean, quote, someOf } from "../../util/text.js";
import { checkClaimable } from "../assets/owners.js";
import type { AppContext, RecordsContext } from "../context.js";
import { newestRuns } from "../runs/find.js";
import { describeProblem, mappingProblems } from "./mappings.js";

/** Returns the assets of other graphs that a graph names in its sources or in `keys_from`. */
export function followedAssets({ sources, keying }: Graph): string[] {
  const lister = keying && "from" in keying ? keying.from : [];
  return [...new Set(sources.flatMap(({ asset, isOwn }) => (isOwn ? [] : asset)).concat(lister))];
}

/** Returns the published graphs that have sources or partition keys. */
export async function publishedFollowers({ records }: Pick<RecordsContext, "records">): Promise<Graph[]> {
  const graphs: Graph[] = [];
  for (const { value } of await records.listGraphs()) {
    const graph = value.sources && (await records.definitions.tryGet(value.definition));
    if (graph) graphs.push(graph);
  }
  return graphs;
}

const ownerOf = async ({ records }: AppContext, assetId: string): Promise<string | undefined> =>
  (await records.owners.read(storeKeys.owner(assetId)))?.graph;

/** Checks whether an asset is produced by a published graph, or by one that is run from a file. */
export async function hasProducer(app: AppContext, asset: string): Promise<boolean> {
  const { records } = app;
  const id = (await assetNames(records)).table.idOf(asset);
  const owner = await ownerOf(app, id);
  if (owner === undefined) return false;
  const graph = await definitionOf(records, owner).catch(ignoreUnreadable);
  if (graph && !nodeProducingId(graph, id)) return false;
  if (await records.getGraph(owner)) return true;
  // A run without a file was started by a daemon, so its graph has since been unpublished.
  const [last] = await newestRuns(app, owner, 1);
  return last !== undefined && (last.run.file !== undefined || last.run.state === "expired");
}

/**
 * Checks that a new definition drops no asset that another graph reads, unless one of the graphs that are published
 * `together` with it takes the asset over.
 * @throws UserError
 */
export async function checkDropped(
  app: AppContext,
  graph: Graph,
  together: readonly Graph[],
  takeAssets: boolean,
): Promise<void> {
  const before = await definitionOf(app.records, graph.name).catch(ignoreUnreadable);
  const dropped = new Set(before && assetIdsOf(before).filter((id) => !nodeProducingId(graph, id)));
  if (dropped.size === 0) return;
  const coming = new Map(together.map((each) => [each.name, each]));
  const followers = (await publishedFollowers(app)).map((each) => coming.get(each.name) ?? each);
  const { table } = await assetNames(app.records);
  const orphans = new Map<string, string[]>();
  for (const follower of followers.filter(({ name }) => name !== graph.name)) {
    for (const asset of followedAssets(follower)) {
      const id = table.idOf(asset);
      // A renamed asset may take the place of one with the same name.
      if (!dropped.has(id) || nodeProducing(graph, asset) || (await ownerOf(app, id)) !== graph.name) continue;
      const newProducer = together.find(
        (each) => each.name !== graph.name && (nodeProducingId(each, id) ?? nodeProducing(each, asset)),
      );
      // If the new producer were refused afterwards, the asset would be left without one.
      if (newProducer) await checkClaimable(app, newProducer, takeAssets, dropped);
      else pushTo(orphans, asset, follower.name);
    }
  }
  if (orphans.size === 0) return;
  const names = [...new Set([...orphans.values()].flat())];
  const [assets, graphs] = [someOf([...orphans.keys()].map(quote), 8), someOf(names, 20)];
  const [what, them] = orphans.size === 1 ? ["asset", "it"] : ["assets", "them"];
  throw new UserError(
    `${graph.name} would no longer produce the ${what} ${assets}, which ${graphs} ${names.length === 1 ? "follows" : "follow"}; ` +
      `publish it together with a changed ${graphs}, or with the graph that now produces ${them}, or with --force`,
  );
}

async function missingProducers(app: AppContext, graph: Graph): Promise<string[]> {
  const warnings: string[] = [];
  for (const asset of followedAssets(graph)) {
    if (await hasProducer(app, asset)) continue;
    const owned = await app.records.owners.list({ pattern: keyPatterns.owners, limit: 10_000 });
    const { table } = await assetNames(app.records);
    const others = owned.flatMap(({ key }) => table.nameOf(lastKeyPart(key)) ?? []).filter((each) => each !== asset);
    const problem = `no graph of this store produces ${asset} yet, so ${graph.name} will wait for it`;
    warnings.push(clauses(problem, didYouMean(asset, others)));
  }
  return warnings;
}

/** Finds the mappings that `publish` could not refuse: those that were forced, or that came before their producer. */
async function mismatches(app: AppContext, graph: Graph): Promise<string[]> {
  const warnings: string[] = [];
  for (const each of await publishedFollowers(app)) {
    if (each.name !== graph.name && !each.sources.some(({ asset }) => nodeProducing(graph, asset))) continue;
    for (const problem of await mappingProblems(each, [], app.records))
      warnings.push(`in ${each.name}, ${describeProblem(problem)}`);
  }
  return warnings;
}

/** Returns warnings about the sources that a published graph, or one that reads it, would wait for in vain. */
export async function sourceWarnings(app: AppContext, graph: Graph): Promise<string[]> {
  return (await missingProducers(app, graph)).concat(await mismatches(app, graph));
}
