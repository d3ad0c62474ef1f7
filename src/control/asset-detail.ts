// One asset: its lineage through all graphs, and what its partitions took and gave.

import { formatTime } from "../model/duration.js";
import { NotFoundError } from "../model/errors.js";
import { upstreamAssets } from "../model/graph.js";
import { type Json, membersOf } from "../model/json.js";
import { lastName, patterns } from "../model/keys.js";
import type { Status } from "../model/records.js";
import type { AssetStatus } from "../model/statuses.js";
import { clauses, didYouMean, quote } from "../model/text.js";
import type { Entry } from "../store/store.js";
import { assetCatalogue, assetStatus, type Catalogue } from "./assets.js";
import type { Control } from "./control.js";
import { staleIn } from "./run-detail.js";
import { durationOf } from "./status.js";

export interface AssetPoint {
  readonly partition: string;
  readonly status: Status;
  readonly terminated_at: string;
  readonly duration_ms: number | undefined;
  /** The numbers in its output, by their path. An output that is one number is `value`. */
  readonly numbers: Readonly<Record<string, number>>;
}

export interface Relative {
  readonly asset: string;
  /** Absent for a source that no graph makes. */
  readonly graph: string | undefined;
  readonly upstream: readonly string[];
}

export interface AssetDetail extends AssetStatus {
  /** Itself, and the nearest of those that it is made from or into. */
  readonly lineage: readonly Relative[];
  /** Oldest first. */
  readonly partitions: readonly AssetPoint[];
}

const relativesEachWay = 150;
const numbersMax = 12;
const depthMax = 2;

function* numbersIn(value: Json, path: readonly string[] = []): Generator<[string, number]> {
  if (/^[-\d]/.test(value) && Number.isFinite(Number(value))) yield [path.join(".") || "value", Number(value)];
  if (value[0] !== "{" || path.length >= depthMax) return;
  for (const [name, member] of membersOf(value)) yield* numbersIn(member, [...path, name]);
}

function lineageOf({ makers, downstream }: Catalogue, asset: string): Relative[] {
  const upstreamOf = (each: string): string[] => {
    const node = makers.get(each)?.[1];
    return node ? upstreamAssets(node).filter((other) => other !== each) : [];
  };
  const nearest = (step: (each: string) => readonly string[]): Set<string> => {
    const found = new Set([asset]);
    for (const each of found) for (const next of step(each)) if (found.size < relativesEachWay) found.add(next);
    return found;
  };
  const all = new Set([...nearest(upstreamOf), ...nearest((each) => downstream.get(each) ?? [])]);
  return Array.from(all, (each) => ({
    asset: each,
    graph: makers.get(each)?.[0].name,
    upstream: upstreamOf(each).filter((other) => all.has(other)),
  }));
}

/** With its last `limit` partitions. @throws NotFoundError */
export async function assetDetail(control: Control, asset: string, limit: number): Promise<AssetDetail> {
  const catalogue = await assetCatalogue(control);
  const maker = catalogue.makers.get(asset);
  if (!maker)
    throw new NotFoundError(clauses(`there is no asset ${quote(asset)}`, didYouMean(asset, catalogue.makers.keys())));
  const { outcomes } = control.records;
  const numbers = new Map<string, AssetPoint["numbers"]>();
  const abridge = (entry: Entry): string => {
    const { output, ...record } = outcomes.decode(entry).value;
    numbers.set(entry.key, Object.fromEntries(output ? [...numbersIn(output)].slice(0, numbersMax) : []));
    return JSON.stringify(record);
  };
  const entries = await outcomes.list({ pattern: patterns.asset(asset), reverse: true, limit, abridge });
  return {
    ...(await assetStatus(control, ...maker, asset, catalogue.downstream.get(asset) ?? [])),
    lineage: lineageOf(catalogue, asset),
    partitions: entries.reverse().map(({ key, value }) => ({
      partition: lastName(key),
      status: value.status,
      terminated_at: formatTime(value.terminated_at_ms),
      duration_ms: durationOf(value),
      numbers: numbers.get(key) ?? {},
    })),
  };
}

/** Each with why its latest partition is stale, if it is. */
export async function withStaleness<Asset extends AssetStatus>(
  control: Control,
  assets: readonly Asset[],
): Promise<(Asset & { readonly stale: string | undefined })[]> {
  const plans = new Map<string, ReturnType<typeof staleIn>>();
  const told = [];
  for (const asset of assets) {
    const { graph, partition, node } = asset;
    const label = `${graph} ${partition}`;
    if (partition !== undefined && !plans.has(label)) plans.set(label, staleIn(control, { graph, partition }));
    const cause = (await plans.get(label))?.get(node);
    told.push({ ...asset, stale: cause?.kind === "missing" ? undefined : cause?.reason });
  }
  return told;
}
