// Finds an asset by name for reading its tables, and lists its partitions.

import { type Graph, type Node, nodeProducingId } from "../../core/graph/graph.js";
import { isDayOff } from "../../core/partitions/calendar.js";
import { boundsOf } from "../../core/partitions/partition.js";
import { afterAllTimes, afterTime, partitionKeyOf, timeOf } from "../../core/partitions/partition-keys.js";
import { keyPatterns, lastKeyPart, storeKeys } from "../../core/records/store-keys.js";
import { hasNoRows, type Spanning } from "../../core/tables/combine.js";
import { type CheckedVersion, checkedVersionOf } from "../../engine/sources/checked-version.js";
import { definitionOf } from "../../engine/sources/producers.js";
import { assetNames } from "../../storage/records/names.js";
import type { Records } from "../../storage/records/records.js";
import { NotFoundError } from "../../util/errors.js";
import { clauses, didYouMean, quote } from "../../util/text.js";
import { assetCatalogue } from "../assets/catalogue.js";
import type { AppContext } from "../context.js";

export interface TableAsset extends Spanning {
  readonly name: string;
  readonly id: string;
  readonly graph: Graph;
  readonly node: Node;
}

/** The first and the last period to read. An absent one leaves that side open. */
export interface Periods {
  readonly from?: string | undefined;
  readonly to?: string | undefined;
}

/** How many partitions without a checked version are passed over, in the search for an asset's newest table. */
const searchedMax = 200;

/** Returns the asset with a present or former name, if there is one. */
export async function findAsset({ records }: AppContext, typed: string): Promise<TableAsset | undefined> {
  if (!/^\w{1,255}$/.test(typed)) return undefined;
  const { table } = await assetNames(records);
  const id = table.idOf(typed);
  const owner = await records.owners.read(storeKeys.owner(id));
  const graph = owner && (await definitionOf(records, owner.graph));
  const node = graph && nodeProducingId(graph, id);
  if (!node) return undefined;
  const { partitioning, keying } = graph;
  const span = { partitioning, hasTimes: partitioning.kind !== "none", hasKeys: keying !== undefined };
  return { name: table.presentName(typed), id, graph, node, ...span };
}

export const assetNamesIn = async (app: AppContext): Promise<string[]> => [
  ...(await assetCatalogue(app)).producers.keys(),
];

/** @throws NotFoundError */
export async function assetNamed(app: AppContext, name: string): Promise<TableAsset> {
  const asset = await findAsset(app, name);
  if (asset) return asset;
  throw new NotFoundError(clauses(`there is no asset ${quote(name)}`, didYouMean(name, await assetNamesIn(app))));
}

/** Checks that a partition is one that the graph has now, and not a name, a day off or a period of another kind. */
export function isRegular({ partitioning, hasTimes, hasKeys }: TableAsset, partition: string): boolean {
  if (hasKeys !== (partitionKeyOf(partition) !== undefined)) return false;
  if (isDayOff(partitioning, timeOf(partition))) return false;
  return hasTimes ? boundsOf(partition, partitioning) !== undefined : timeOf(partition) === "none";
}

/** Yields the partitions of the store keys that match a pattern, in pages that start small. No value is kept. */
async function* partitionsFrom({ raw }: Records, pattern: string, start: string, reverse = false) {
  let from: string | undefined = pattern.slice(0, -1) + start;
  for (let limit = 8; from !== undefined; limit = Math.min(limit * 4, 2048)) {
    const page: { key: string }[] = await raw.list({ pattern, from, reverse, limit: limit + 1, trim: () => "" });
    for (const { key } of page.slice(0, limit)) yield lastKeyPart(key);
    from = page[limit]?.key;
  }
}

async function partitionsIn(records: Records, pattern: string, { from, to }: Periods): Promise<string[]> {
  if (from === undefined && to === undefined) return (await records.raw.keys(pattern)).map(lastKeyPart);
  const [found, end] = [[] as string[], to === undefined ? afterAllTimes : afterTime(to)];
  for await (const partition of partitionsFrom(records, pattern, from ?? "0")) {
    if (partition > end) break;
    found.push(partition);
  }
  return found;
}

/** Lists the partitions in which an asset has a result, and those in which its graph has a run, in order. */
export async function partitionsOf(records: Records, { id, graph }: TableAsset, periods: Periods) {
  const [made, run] = await Promise.all([
    partitionsIn(records, keyPatterns.asset(id), periods),
    partitionsIn(records, keyPatterns.runs(graph.name), periods),
  ]);
  return { made: new Set(made), all: [...new Set([...made, ...run])].sort() };
}

/** Yields the regular partitions in which an asset has a result, latest first, from the period of `upTo`. */
export async function* latestPartitions(records: Records, asset: TableAsset, upTo?: string): AsyncGenerator<string> {
  const start = asset.hasTimes && upTo === undefined ? afterAllTimes : afterTime(timeOf(upTo ?? "none"));
  for await (const partition of partitionsFrom(records, keyPatterns.asset(asset.id), start, true))
    if (isRegular(asset, partition)) yield partition;
}

/** Returns the latest partition whose checked version is a table. */
export async function newestTable(
  records: Records,
  asset: TableAsset,
): Promise<(CheckedVersion & { readonly partition: string }) | undefined> {
  let searched = 0;
  for await (const partition of latestPartitions(records, asset)) {
    const version = await checkedVersionOf(records, asset.id, partition);
    if (version.tables.length > 0) return { ...version, partition };
    const { result } = version;
    const isOtherKind = result !== undefined && !result.marked && !hasNoRows(result.output ?? "");
    if (isOtherKind || ++searched === searchedMax) break;
  }
  return undefined;
}
