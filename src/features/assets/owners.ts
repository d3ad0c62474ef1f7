// Tracks which graph owns each asset. An asset's store key names no graph, so an asset has one owner in a store.

import { assetIdsOf, assetNameOf, type Graph } from "../../core/graph/graph.js";
import type { OwnerRecord, Versioned } from "../../core/records/records.js";
import { keyPatterns, runLabel, storeKeys } from "../../core/records/store-keys.js";
import { absent, type WriteResult } from "../../storage/contract/records.js";
import { noSync } from "../../storage/records/records.js";
import { UserError } from "../../util/errors.js";
import { clauses, quote, someOf } from "../../util/text.js";
import type { AppContext } from "../context.js";
import { activeRuns } from "../runs/find.js";

class OwnershipError extends UserError {}

const manyAssets = 500;
/** Bounds how long one commit keeps other writers waiting. */
const assetsInCommit = 500;

async function checkTakeover(
  app: AppContext,
  graph: Graph,
  owner: string,
  assets: readonly string[],
  take: boolean,
): Promise<void> {
  const names = someOf(assets.map(quote), 8);
  const [what, them] =
    assets.length === 1 ? [`the asset ${names} belongs`, "it"] : [`the assets ${names} belong`, "them"];
  const belongs = `${what} to the graph ${quote(owner)}`;
  if (!take) {
    const rename = await (await import("../renames/suggestions.js")).suggestOwner(app, graph, owner);
    const hint = rename && `if this is that graph under a new name, give it ${rename.line}`;
    throw new OwnershipError(
      clauses(belongs, `rename ${them}, or move ${them} with --take-assets on run, publish or dev`, hint),
    );
  }
  const [active] = await activeRuns(app, owner);
  if (active)
    throw new OwnershipError(`${belongs}, whose run ${runLabel(active)} is active; let that finish, or cancel it`);
}

interface Ownership {
  /** The asset's id. */
  readonly asset: string;
  readonly owner: Versioned<OwnerRecord> | undefined;
}

/** Reads the owners of assets, in one listing if there are many and the store does not have far more. */
async function ownersOf({ records: { owners } }: AppContext, assets: readonly string[]): Promise<Ownership[]> {
  const limit = assets.length * 2;
  const listed = assets.length < manyAssets ? undefined : await owners.list({ pattern: keyPatterns.owners, limit });
  if (!listed || listed.length === limit)
    return Promise.all(assets.map(async (asset) => ({ asset, owner: await owners.get(storeKeys.owner(asset)) })));
  const byKey = new Map(listed.map((owner) => [owner.key, owner]));
  return assets.map((asset) => ({ asset, owner: byKey.size === 0 ? undefined : byKey.get(storeKeys.owner(asset)) }));
}

/** Returns another graph that owns one of this graph's assets and was published by something other than `dev`. */
export async function productionOwner(app: AppContext, graph: Graph): Promise<string | undefined> {
  const owners = (await ownersOf(app, assetIdsOf(graph))).flatMap(({ owner }) => owner?.value.graph ?? []);
  for (const owner of new Set(owners)) {
    const record = owner === graph.name ? undefined : await app.records.getGraph(owner);
    if (record && record.published_by !== "dev") return owner;
  }
  return undefined;
}

/**
 * Returns the assets that the graph does not own yet.
 * @throws OwnershipError if another graph owns one, unless `take` is set and that graph has no active run.
 */
async function claimable(
  app: AppContext,
  graph: Graph,
  assets: readonly string[],
  take: boolean,
): Promise<Ownership[]> {
  const missing = (await ownersOf(app, assets)).filter(({ owner }) => owner?.value.graph !== graph.name);
  for (const rival of new Set(missing.flatMap(({ owner }) => owner?.value.graph ?? []))) {
    const theirs = missing.flatMap(({ asset, owner }) =>
      owner?.value.graph === rival ? assetNameOf(graph, asset) : [],
    );
    await checkTakeover(app, graph, rival, theirs, take);
  }
  return missing;
}

/** Checks that a graph could own its assets. The ids in `givenUp` only need their owner idle. @throws OwnershipError */
export async function checkClaimable(
  app: AppContext,
  graph: Graph,
  take: boolean,
  givenUp: ReadonlySet<string>,
): Promise<void> {
  const freed = assetIdsOf(graph).filter((asset) => givenUp.has(asset));
  const others = assetIdsOf(graph).filter((asset) => !givenUp.has(asset));
  await claimable(app, graph, freed, true);
  await claimable(app, graph, others, take);
}

/** Makes a graph the owner of its assets. @throws OwnershipError */
export async function ownAssets(app: AppContext, graph: Graph, take = false): Promise<void> {
  const { records } = app;
  const own = ({ asset, owner }: Ownership) =>
    records.owners.writeOf(storeKeys.owner(asset), { graph: graph.name }, owner?.revision ?? absent);
  for (let wanted = assetIdsOf(graph); wanted.length > 0; ) {
    const missing = await claimable(app, graph, wanted, take);
    const written: WriteResult[] = [];
    for (let at = 0; at < missing.length; at += assetsInCommit)
      written.push(...(await records.commit(missing.slice(at, at + assetsInCommit).map(own), noSync)));
    wanted = missing.filter((_, at) => typeof written[at] !== "number").map(({ asset }) => asset);
  }
}

const refusalIn = (attempt: Promise<unknown>): Promise<string | undefined> =>
  attempt
    .then(() => undefined)
    .catch((error) => (error instanceof OwnershipError ? error.message : Promise.reject(error)));

/** Makes a graph the owner of its assets, or returns why it cannot be. */
export const ownOrRefuse = (app: AppContext, graph: Graph): Promise<string | undefined> =>
  refusalIn(ownAssets(app, graph));

/** Returns why a graph could not own its assets, without changing anything. */
export const ownershipRefusal = (app: AppContext, graph: Graph): Promise<string | undefined> =>
  refusalIn(claimable(app, graph, assetIdsOf(graph), false));

/** Frees the assets that a graph no longer produces, unless an active run may still write them. */
export async function releaseDropped(app: AppContext, before: Graph, after: Graph): Promise<void> {
  const { owners } = app.records;
  const kept = new Set(assetIdsOf(after));
  const dropped = assetIdsOf(before).filter((asset) => !kept.has(asset));
  if (dropped.length === 0 || (await activeRuns(app, after.name)).length > 0) return;
  const release = async (asset: string): Promise<void> => {
    const owner = await owners.get(storeKeys.owner(asset));
    if (owner?.value.graph === after.name) await owners.delete(owner.key, { expect: owner.revision });
  };
  await Promise.all(dropped.map(release));
}
