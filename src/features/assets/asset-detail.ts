import type { Graph } from "../../core/graph/graph.js";
import { assetIdOf } from "../../core/graph/graph.js";
import { afterAllTimes } from "../../core/partitions/partition-keys.js";
import type { Status } from "../../core/records/records.js";
import { keyPatterns, lastKeyPart, storeKeys } from "../../core/records/store-keys.js";
import type { AssetHealth, AssetState } from "../../core/statuses.js";
import type { Entry } from "../../storage/contract/records.js";
import { presentAssetName } from "../../storage/records/names.js";
import { NotFoundError, present } from "../../util/errors.js";
import { clauses, didYouMean, quote } from "../../util/text.js";
import { formatTime } from "../../util/time/duration.js";
import type { AppContext } from "../context.js";
import { HealthReport } from "../health/asset-health.js";
import { durationOf } from "../runs/status.js";
import { type AssetCatalogue, relativesOf, upstreamsIn } from "./catalogue.js";
import { numbersIn } from "./output-numbers.js";

export interface AssetPoint {
  readonly partition: string;
  readonly status: Status;
  readonly skipped: true | undefined;
  readonly terminated_at: string;
  readonly duration_ms: number | undefined;
  /** The first numbers, by path, of an output of up to 250 KiB. `more_numbers` counts the rest. @double */
  readonly numbers: Readonly<Record<string, number>>;
  readonly more_numbers?: number;
}

export interface LineageEntry {
  readonly asset: string;
  /** Absent for a source that no graph produces. */
  readonly graph: string | undefined;
  readonly state: AssetState;
  readonly upstream: readonly string[];
}

export interface AssetDetail extends AssetHealth {
  /** The asset itself, and its nearest upstream and downstream assets. */
  readonly lineage: readonly LineageEntry[];
  /** How many upstream assets `lineage` leaves out. */
  readonly more_upstream: number;
  readonly more_downstream: number;
  readonly keyed: boolean;
  /** The asset's graph is partitioned by time. */
  readonly timed: boolean;
  /** Partitions with custom names first, then the dated ones, oldest first. */
  readonly partitions: readonly AssetPoint[];
}

const lineageMaxEachWay = 500;
const numbersMax = 12;

/** Returns the graph that produces an asset. @throws NotFoundError */
export function graphProducing({ producers }: AssetCatalogue, asset: string): Graph {
  const graph = producers.get(asset)?.[0];
  if (graph) return graph;
  throw new NotFoundError(clauses(`there is no asset ${quote(asset)}`, didYouMean(asset, producers.keys())));
}

async function lastPoints({ records: { outcomes } }: AppContext, graph: Graph, assetId: string, limit: number) {
  const found = new Map<string, [string, string][]>();
  const shortenOutput = (entry: Entry): string => {
    const { output, ...record } = outcomes.decode(entry).value;
    found.set(entry.key, output ? [...numbersIn(output).numbers] : []);
    return JSON.stringify(record);
  };
  const list = (upTo: string) =>
    outcomes.list({
      pattern: keyPatterns.asset(assetId),
      from: storeKeys.asset(assetId, upTo),
      reverse: true,
      limit,
      trim: shortenOutput,
    });
  const dated = graph.partitioning.kind === "none" ? [] : await list(afterAllTimes);
  const named =
    dated.length < limit ? (await list("~")).filter(({ key }) => !dated.some((each) => each.key === key)) : [];
  return [...dated, ...named]
    .slice(0, limit)
    .reverse()
    .map(({ key, value }): AssetPoint => {
      const numbers = found.get(key) ?? [];
      return {
        partition: lastKeyPart(key),
        status: value.status,
        skipped: value.skipped,
        terminated_at: formatTime(value.terminated_at_ms),
        duration_ms: durationOf(value),
        numbers: Object.fromEntries(numbers.slice(0, numbersMax).map(([field, text]) => [field, Number(text)])),
        more_numbers: numbers.length > numbersMax ? numbers.length - numbersMax : undefined,
      };
    });
}

/** Returns an asset's health, lineage and last `limit` partitions. @throws NotFoundError */
export async function assetDetail(app: AppContext, name: string, limit: number): Promise<AssetDetail> {
  const asset = await presentAssetName(app.records, name);
  const health = await HealthReport.of(app);
  const { producers } = health.catalogue;
  const graph = graphProducing(health.catalogue, asset);
  const [before, after] = relativesOf(health.catalogue, asset);
  const shown = new Set([before, after].flatMap((all) => all.slice(0, 1 + lineageMaxEachWay)));
  const healthOf = new Map((await health.judge([...shown])).map((each) => [each.asset, each]));
  return {
    ...present(healthOf.get(asset), "the asset's health"),
    lineage: Array.from(shown, (each) => ({
      asset: each,
      graph: producers.get(each)?.[0].name,
      state: healthOf.get(each)?.state ?? "missing",
      upstream: upstreamsIn(health.catalogue, each).filter((other) => shown.has(other)),
    })),
    more_upstream: before.filter((each) => !shown.has(each)).length,
    more_downstream: after.filter((each) => !shown.has(each)).length,
    keyed: graph.keying !== undefined,
    timed: graph.partitioning.kind !== "none",
    partitions: await lastPoints(app, graph, assetIdOf(graph, asset), limit),
  };
}
