// Says what a branch would change in production: which assets and partitions differ, and which checks fail.

import { someOfPartitions } from "../../core/diffs/hiding.js";
import type { AssetDiff, BranchDiff, FailedCheck, PartitionDiff } from "../../core/diffs/report.js";
import { type Graph, inOrder, type Node } from "../../core/graph/graph.js";
import { severityOf } from "../../core/runs/check-warnings.js";
import { isMaterialization } from "../../core/runs/heads.js";
import { versionOf } from "../../core/staleness/fingerprint.js";
import { hasChanges } from "../../core/tables/column-changes.js";
import { lastGoodOf } from "../../storage/records/heads.js";
import { fullOutput } from "../../storage/records/trimmed-records.js";
import { mapConcurrently } from "../../util/async/map-concurrently.js";
import { pushTo } from "../../util/collections/get-or-create.js";
import { NotFoundError, TaskError } from "../../util/errors.js";
import { clauses, didYouMean, quote } from "../../util/text.js";
import { assetCatalogue } from "../assets/catalogue.js";
import { findBranch, onBranch } from "../branches/open.js";
import { type BranchResult, branchResults } from "../branches/results.js";
import type { AppContext } from "../context.js";
import { maskerFor } from "../tables/cells.js";
import { downstreamFinder } from "./downstream.js";
import { countOutdated } from "./outdated.js";
import { compareOutputs, type TablePair } from "./outputs.js";
import { RowComparer, type Serving } from "./row-comparer.js";
import { shownSample } from "./shown-sample.js";

export interface DiffOptions {
  /** The only asset to compare. */
  readonly asset?: string | undefined;
  /** How many partitions of each asset to compare at most, apart from those that the records show to be the same. */
  readonly limit?: number;
  readonly serving?: Serving;
}

interface Defined {
  readonly name: string;
  readonly graph: Graph;
  readonly node: Node;
}

interface Sides<Value> {
  readonly production: Value;
  readonly branch: Value;
}

/** A partition that differs, or may. With `tables`, their rows decide. */
type Candidate = PartitionDiff & { readonly tables?: TablePair };

/** Outputs may be large, and two are held for each comparison. */
const outputsAtOnce = 8;

/** Returns the assets by id, with each after its upstreams in its graph. */
function assetsIn(graphs: readonly Graph[]): Map<string, Defined> {
  const assets = new Map<string, Defined>();
  for (const graph of graphs)
    for (const node of inOrder(graph))
      for (const [at, id] of node.assetIds.entries()) assets.set(id, { name: node.assets[at] ?? id, graph, node });
  return assets;
}

/** @throws NotFoundError */
function idNamed(name: string, assets: Sides<ReadonlyMap<string, Defined>>): string {
  const all = [...assets.branch, ...assets.production];
  const [id] = all.find(([, asset]) => asset.name === name) ?? [];
  if (id !== undefined) return id;
  const names = all.map(([, asset]) => asset.name);
  const none = `there is no asset ${quote(name)}, on the branch or in production`;
  throw new NotFoundError(clauses(none, didYouMean(name, names)));
}

/** Sorts the branch's results by the ids of their assets. */
async function resultsOf(apps: Sides<AppContext>) {
  const [made, failed] = [new Map<string, BranchResult[]>(), new Map<string, FailedCheck[]>()];
  for await (const result of branchResults(apps.production, apps.branch)) {
    const { assetId, node, partition, head, production } = result;
    if (assetId !== undefined) pushTo(made, assetId, result);
    if (!node.check || head.status !== "failed") continue;
    pushTo(failed, node.check.assetId, {
      check: node.name,
      partition,
      severity: severityOf(node, head) ?? "error",
      error: head.error,
      fails_in_production: production?.status === "failed",
    });
  }
  return { made, failed };
}

const hasSameVersion = ({ head, production }: BranchResult): boolean =>
  production !== undefined &&
  isMaterialization(head) &&
  isMaterialization(production) &&
  versionOf(head) === versionOf(production);

/** Compares one partition by its records. Returns undefined if it is as in production. */
async function candidateOf(apps: Sides<AppContext>, result: BranchResult): Promise<Candidate | undefined> {
  const { partition, head, production } = result;
  if (hasSameVersion(result)) return undefined;
  if (head.status !== "succeeded") return { partition, change: head.status, error: head.error };
  const before = production && (await lastGoodOf(apps.production.records, production));
  if (head.skipped) return before && !production?.skipped ? { partition, change: "skipped" } : undefined;
  const change = before ? "changed" : "new";
  const old = before && (await fullOutput(apps.production.records, before));
  const now = await fullOutput(apps.branch.records, head);
  try {
    const difference = compareOutputs(old, now);
    return difference && { partition, change, ...difference };
  } catch (error) {
    if (error instanceof TaskError) return { partition, change, error: error.message };
    throw error;
  }
}

/** Compares a candidate's rows. Returns undefined if they turn out to be as in production. */
async function withRows(
  apps: Sides<AppContext>,
  comparer: RowComparer,
  [old, { graph, node }]: readonly [Defined | undefined, Defined],
  { tables, ...diff }: Candidate,
): Promise<PartitionDiff | undefined> {
  const { table, partition } = diff;
  if (!tables || !table) return diff;
  const answer = await comparer.compare({ ...tables, key: node.unique ?? [], timezone: graph.partitioning.timezone });
  if ("error" in answer) return { ...diff, ...answer };
  const { rows } = answer;
  const hasSameColumns = table.columns && !hasChanges(table.columns) && !table.columns_reordered;
  if (hasSameColumns && rows.sample.length === 0 && !rows.rows_reordered) return undefined;
  // The branch may list other secrets than production does.
  const maskOld = await maskerFor(apps.production, old?.graph ?? graph, partition);
  const maskNew = await maskerFor(apps.branch, graph, partition);
  const sample = shownSample(rows.sample, table, (cell) => maskOld(maskNew(cell)));
  return { ...diff, table: { ...table, rows: { ...rows, sample } } };
}

const byPartition = (a: { partition: string }, b: { partition: string }): number =>
  a.partition < b.partition ? -1 : Number(a.partition > b.partition);

/** @throws NotFoundError for an unknown branch or asset. */
export async function diffBranch(production: AppContext, name: string, options: DiffOptions = {}): Promise<BranchDiff> {
  const { value: record } = await findBranch(production, name);
  const apps = { production, branch: onBranch(production, { name, id: record.id }) };
  const { graphs } = await assetCatalogue(apps.branch);
  const defined = { production: assetsIn((await assetCatalogue(production)).graphs), branch: assetsIn(graphs) };
  const only = options.asset === undefined ? undefined : idNamed(options.asset, defined);
  const { made, failed } = await resultsOf(apps);
  const unchanged = new Set([...made].flatMap(([id, results]) => (results.every(hasSameVersion) ? id : [])));
  const downstreamOf = await downstreamFinder(apps.branch.records, graphs, unchanged);
  const comparer = new RowComparer(production, options.serving);

  async function diffAsset(id: string): Promise<AssetDiff> {
    const [old, now] = [defined.production.get(id), defined.branch.get(id)];
    const asset = (now ?? old) as Defined;
    const results = (now && made.get(id)?.sort(byPartition)) || [];
    const found = await mapConcurrently(results, (result) => candidateOf(apps, result), outputsAtOnce);
    const candidates = found.filter((candidate) => candidate !== undefined);
    const compared = await mapConcurrently(someOfPartitions(candidates, options.limit), (each) =>
      withRows(apps, comparer, [old, asset], each),
    );
    const partitions = compared.filter((partition) => partition !== undefined);
    const leftOut = candidates.length - compared.length;
    const change = !old ? "new" : !now ? "removed" : partitions.length + leftOut > 0 ? "changed" : "same";
    return {
      asset: asset.name,
      graph: asset.graph.name,
      change,
      renamed_from: old?.name === asset.name ? undefined : old?.name,
      partitions,
      partitions_left_out: leftOut,
      partitions_same: results.length - partitions.length - leftOut,
      failed_checks: (now && failed.get(id)?.sort(byPartition)) || [],
      downstream: change === "same" ? [] : downstreamOf(id, asset.graph.name),
    };
  }

  try {
    const ids = only === undefined ? [...new Set([...defined.branch.keys(), ...defined.production.keys()])] : [only];
    const all = await mapConcurrently(ids, diffAsset, 4);
    return {
      branch: name,
      asset: options.asset,
      promoted: record.state === "promoted",
      outdated:
        record.state === "promoted"
          ? 0
          : await countOutdated(
              apps.branch,
              ids.flatMap((id) => made.get(id) ?? []),
            ),
      assets: all.filter((each) => each.change !== "same" || each.renamed_from || each.failed_checks.length > 0),
      same: all.flatMap(({ asset, change, partitions_same }) =>
        change === "same" && partitions_same > 0 ? asset : [],
      ),
    };
  } finally {
    await comparer.close();
  }
}
