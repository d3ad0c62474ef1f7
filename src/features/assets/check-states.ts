// The states of an asset's checks for its newest data. With partition keys, a check has the state of its worst key.

import type { Graph, Node } from "../../core/graph/graph.js";
import { assetIdOf } from "../../core/graph/graph.js";
import { timeOf, withKey } from "../../core/partitions/partition-keys.js";
import type { NodeRecord, RunName } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import { isWarning } from "../../core/runs/check-warnings.js";
import { succeededWithData } from "../../core/runs/kept-outcomes.js";
import { isCurrentRecord } from "../../core/runs/reruns.js";
import { type CheckStatus, checkStates } from "../../core/statuses.js";
import { keysAt } from "../../engine/sources/partition-keys.js";
import { skippedResult } from "../../engine/sources/source-partition.js";
import { loadCounts } from "../../storage/records/blob-values.js";
import type { Records } from "../../storage/records/records.js";
import { getTrimmed } from "../../storage/records/trimmed-records.js";
import { mapConcurrently } from "../../util/async/map-concurrently.js";
import type { AppContext } from "../context.js";
import { newestRuns } from "../runs/find.js";
import type { NewestData } from "./newest-data.js";

type CheckResult = Pick<CheckStatus, "state" | "error" | "partition">;

/** Checks that a check's result is no older than the asset's. Marks compare by epoch, as they end in any order. */
const isAbout = (check: NodeRecord, assetResult: NodeRecord): boolean =>
  check.run === assetResult.run &&
  (check.marked ? check.epoch >= assetResult.epoch : check.terminated_at_ms >= assetResult.terminated_at_ms);

async function checkResultIn(
  records: Records,
  name: RunName,
  check: Node,
  assetResult: NodeRecord | undefined,
): Promise<CheckResult> {
  const { partition } = name;
  if (assetResult?.skipped) return { state: "skipped", partition };
  const record = succeededWithData(assetResult) ? await records.getResult(name, check) : undefined;
  if (assetResult && record && record.status !== "cancelled" && isAbout(record, assetResult)) {
    if (record.status === "failed") return { state: "failed", error: record.error, partition };
    return { state: record.marked ? "marked" : record.skipped ? "skipped" : "passed", partition };
  }
  const run = await records.getRun(name);
  if (!run) return { state: "pending" };
  if (await skippedResult(records, name, run, check)) return { state: "skipped", partition };
  const isCancelled =
    run.state === "cancelled" ||
    (record?.status === "cancelled" && isCurrentRecord(record, run.id, check, await loadCounts(records.blobs, run)));
  return { state: isCancelled ? "cancelled" : "pending", partition };
}

/** Returns the partitions of one period that must all pass, each with the asset's result. */
async function partitionsAt(
  records: Records,
  graph: Graph,
  asset: string,
  time: string,
  { newest, perKey }: NewestData,
): Promise<[string, NodeRecord | undefined][]> {
  const known = new Map(newest.map(({ partition, record }) => [partition, record]));
  const current = perKey.flatMap(({ key, isNew }) => (key === undefined || isNew ? [] : key));
  const had = graph.keying ? ((await keysAt(records, graph.name, time))?.keys ?? []) : [];
  const keyed = new Set([...had, ...current].sort().map((key) => withKey(time, key)));
  return mapConcurrently(keyed.size > 0 ? [...keyed] : [time], async (partition) => [
    partition,
    known.get(partition) ?? (await getTrimmed(records, storeKeys.asset(assetIdOf(graph, asset), partition)))?.value,
  ]);
}

export async function checksOf(
  app: AppContext,
  graph: Graph,
  node: Node,
  asset: string,
  data: NewestData,
): Promise<CheckStatus[]> {
  const { records } = app;
  const checks = node.checks.filter(({ check }) => check?.asset === asset);
  if (checks.length === 0) return [];
  // An asset that was always skipped has no result at all.
  const shown = data.newest[0]?.partition ?? data.skipped ?? (await newestRuns(app, graph.name, 1))[0]?.partition;
  const time = shown === undefined ? undefined : timeOf(shown);
  const partitions = time === undefined ? [] : await partitionsAt(records, graph, asset, time, data);
  // A partition key that has fallen behind still serves its older data, so a failure there counts too.
  const behind = data.perKey.flatMap(({ data }) => (data && timeOf(data.partition) !== time ? data : []));
  const statuses: CheckStatus[] = [];
  for (const check of checks) {
    const judge = (partition: string, assetResult: NodeRecord | undefined): Promise<CheckResult> =>
      checkResultIn(records, { graph: graph.name, partition }, check, assetResult);
    const results = [
      ...(await mapConcurrently(partitions, (each) => judge(...each))),
      ...(await mapConcurrently(behind, ({ partition, record }) => judge(partition, record))).filter(
        ({ state }) => state === "failed",
      ),
    ];
    const state = checkStates.find((each) => results.some((result) => result.state === each)) ?? "pending";
    const worst = results.filter((result) => result.state === state);
    const { error, partition } = worst.find((result) => result.partition !== undefined) ?? {};
    const isOfSome = graph.keying && state !== "passed" && worst.length > 0;
    statuses.push({
      check: check.name,
      severity: results.some((each) => each.state === "failed" && !isWarning(check, { ...each, status: "failed" }))
        ? "error"
        : (check.check?.severity ?? "error"),
      warn_on: check.check?.warnOn,
      state,
      error,
      partition: isOfSome ? partition : undefined,
      keys: isOfSome ? worst.length : undefined,
    });
  }
  return statuses;
}
