// Finds the assets that published graphs read from other graphs, and checks that something produces them.

import { assetsOf, type Graph, nodeProducing } from "../../core/graph/graph.js";
import { keyPatterns, lastKeyPart, storeKeys } from "../../core/records/store-keys.js";
import { definitionOf } from "../../engine/sources/producers.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import { UserError } from "../../util/errors.js";
import { quote, someOf } from "../../util/text.js";
import { checkClaimable } from "../assets/owners.js";
import type { AppContext } from "../context.js";
import { newestRuns } from "../runs/find.js";

/** Returns the assets of other graphs that a graph names in its sources or in `keys_from`. */
export function followedAssets({ sources, keying }: Graph): string[] {
  const lister = keying && "from" in keying ? keying.from : [];
  return [...new Set(sources.flatMap(({ asset, isOwn }) => (isOwn ? [] : asset)).concat(lister))];
}

/** Returns the published graphs that have sources or partition keys. */
export async function publishedFollowers({ records }: AppContext): Promise<Graph[]> {
  const graphs: Graph[] = [];
  for (const { value } of await records.graphs.list({ pattern: keyPatterns.graphs })) {
    const graph = value.sources && (await records.definitions.get(value.definition).catch(ignoreUnreadable));
    if (graph) graphs.push(graph);
  }
  return graphs;
}

const ownerOf = async ({ records }: AppContext, asset: string): Promise<string | undefined> =>
  (await records.owners.get(storeKeys.owner(asset)))?.value.graph;

/** Checks whether an asset is produced by a published graph, or by one that is run from a file. */
export async function hasProducer(app: AppContext, asset: string): Promise<boolean> {
  const { records } = app;
  const owner = await ownerOf(app, asset);
  if (owner === undefined) return false;
  const graph = await definitionOf(records, owner).catch(ignoreUnreadable);
  if (graph && !nodeProducing(graph, asset)) return false;
  if (await records.graphs.get(storeKeys.graph(owner))) return true;
  // A run without a file was started by a daemon, so its graph has since been unpublished.
  const [last] = await newestRuns(app, owner, 1);
  return last !== undefined && (last.run.file !== undefined || last.run.state === "expired");
}

export async function ownedAssets({ records }: AppContext): Promise<string[]> {
  return (await records.owners.list({ pattern: keyPatterns.owners, limit: 10_000 })).map(({ key }) => lastKeyPart(key));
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
  const dropped = new Set(before && assetsOf(before).filter((asset) => !nodeProducing(graph, asset)));
  if (dropped.size === 0) return;
  const coming = new Map(together.map((each) => [each.name, each]));
  const followers = (await publishedFollowers(app)).map((each) => coming.get(each.name) ?? each);
  const orphans = new Map<string, string[]>();
  for (const follower of followers.filter(({ name }) => name !== graph.name)) {
    for (const asset of followedAssets(follower).filter((each) => dropped.has(each))) {
      if ((await ownerOf(app, asset)) !== graph.name) continue;
      const newProducer = together.find((each) => each.name !== graph.name && nodeProducing(each, asset));
      // If the new producer were refused afterwards, the asset would be left without one.
      if (newProducer) await checkClaimable(app, newProducer, takeAssets, dropped);
      else orphans.set(asset, [...(orphans.get(asset) ?? []), follower.name]);
    }
  }
  if (orphans.size === 0) return;
  const names = [...new Set([...orphans.values()].flat())];
  const [assets, graphs] = [someOf([...orphans.keys()].map(quote), 8), someOf(names, 20)];
  const [what, them] = orphans.size === 1 ? ["asset", "it"] : ["assets", "them"];
  throw new UserError(
    `${graph.name} would no longer make the ${what} ${assets}, which ${graphs} ${names.length === 1 ? "follows" : "follow"}; ` +
      `publish it together with a changed ${graphs}, or with the graph that now makes ${them}, or with --force`,
  );
}
