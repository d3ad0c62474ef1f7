// Finds the assets that published graphs read from other graphs, and checks that something produces them.
import { UserError } from "../model/errors.js";
import { assetsOf, type Graph, nodeMaking } from "../model/graph.js";
import { keys, lastName, patterns } from "../model/keys.js";
import { quote, someOf } from "../model/text.js";
import { unlessUnreadable } from "../records/definitions.js";
import { definitionOf } from "../records/producers.js";
import type { Control } from "./control.js";
import { newestRuns } from "./find.js";
import { checkClaimable } from "./owners.js";

/** Returns the assets of other graphs that a graph names in its sources or in `keys_from`. */
export function followedAssets({ sources, keying }: Graph): string[] {
  const lister = keying && "from" in keying ? keying.from : [];
  return [...new Set(sources.flatMap(({ asset, isOwn }) => (isOwn ? [] : asset)).concat(lister))];
}

/** Returns the published graphs that have sources or partition keys. */
export async function publishedFollowers({ records }: Control): Promise<Graph[]> {
  const graphs: Graph[] = [];
  for (const { value } of await records.graphs.list({ pattern: patterns.graphs })) {
    const graph = value.sources && (await records.definitions.get(value.definition).catch(unlessUnreadable));
    if (graph) graphs.push(graph);
  }
  return graphs;
}

const ownerOf = async ({ records }: Control, asset: string): Promise<string | undefined> =>
  (await records.owners.get(keys.owner(asset)))?.value.graph;

/** Checks whether an asset is produced by a published graph, or by one that is run from a file. */
export async function hasMaker(control: Control, asset: string): Promise<boolean> {
  const { records } = control;
  const owner = await ownerOf(control, asset);
  if (owner === undefined) return false;
  const graph = await definitionOf(records, owner).catch(unlessUnreadable);
  if (graph && !nodeMaking(graph, asset)) return false;
  if (await records.graphs.get(keys.graph(owner))) return true;
  // A run without a file was started by a daemon, so its graph has since been unpublished.
  const [last] = await newestRuns(control, owner, 1);
  return last !== undefined && (last.run.file !== undefined || last.run.state === "expired");
}

export async function ownedAssets({ records }: Control): Promise<string[]> {
  return (await records.owners.list({ pattern: patterns.owners, limit: 10_000 })).map(({ key }) => lastName(key));
}

/**
 * Checks that a new definition drops no asset that another graph reads, unless one of the graphs that are published
 * `together` with it takes the asset over.
 * @throws UserError
 */
export async function checkDropped(
  control: Control,
  graph: Graph,
  together: readonly Graph[],
  takeAssets: boolean,
): Promise<void> {
  const before = await definitionOf(control.records, graph.name).catch(unlessUnreadable);
  const dropped = new Set(before && assetsOf(before).filter((asset) => !nodeMaking(graph, asset)));
  if (dropped.size === 0) return;
  const coming = new Map(together.map((each) => [each.name, each]));
  const followers = (await publishedFollowers(control)).map((each) => coming.get(each.name) ?? each);
  const orphans = new Map<string, string[]>();
  for (const follower of followers.filter(({ name }) => name !== graph.name)) {
    for (const asset of followedAssets(follower).filter((each) => dropped.has(each))) {
      if ((await ownerOf(control, asset)) !== graph.name) continue;
      const heir = together.find((each) => each.name !== graph.name && nodeMaking(each, asset));
      // If the new producer were refused afterwards, the asset would be left without one.
      if (heir) await checkClaimable(control, heir, takeAssets, dropped);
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
