// The states of an asset's checks for its newest data. With partition keys, a check has the state of its worst key.

import { inBatches } from "../model/batched-reads.js";
import type { Graph, Node } from "../model/graph.js";
import { isDone } from "../model/kept.js";
import { timeOf, withKey } from "../model/keyed.js";
import { keys } from "../model/keys.js";
import type { NodeRecord, RunName } from "../model/records.js";
import { isCurrent } from "../model/reruns.js";
import { type CheckStatus, checkStates } from "../model/statuses.js";
import { isWarning } from "../model/warnings.js";
import { keysAt } from "../records/key-sets.js";
import { getAbridged } from "../records/outputs.js";
import type { Records } from "../records/records.js";
import { passedOver } from "../records/source-parts.js";
import { loadCounts } from "../records/values.js";
import type { Control } from "./control.js";
import { newestRuns } from "./find.js";
import type { NewestData } from "./newest-data.js";

type Verdict = Pick<CheckStatus, "state" | "error" | "partition">;

/** Checks that a check's result is no older than the asset's. Marks compare by epoch, as they end in any order. */
const isAbout = (check: NodeRecord, made: NodeRecord): boolean =>
  check.run === made.run &&
  (check.marked ? check.epoch >= made.epoch : check.terminated_at_ms >= made.terminated_at_ms);

async function verdictIn(records: Records, name: RunName, check: Node, made: NodeRecord | undefined): Promise<Verdict> {
  const { partition } = name;
  if (made?.skipped) return { state: "skipped", partition };
  const record = made && isDone(made) ? (await records.outcomes.get(keys.record(name, check)))?.value : undefined;
  if (made && record && record.status !== "cancelled" && isAbout(record, made)) {
    if (record.status === "failed") return { state: "failed", error: record.error, partition };
    return { state: record.marked ? "marked" : record.skipped ? "skipped" : "passed", partition };
  }
  const run = (await records.runs.get(keys.run(name)))?.value;
  if (!run) return { state: "pending" };
  if (await passedOver(records, name, run, check)) return { state: "skipped", partition };
  const isCancelled =
    run.state === "cancelled" ||
    (record?.status === "cancelled" && isCurrent(record, run.id, check, await loadCounts(records.blobs, run)));
  return { state: isCancelled ? "cancelled" : "pending", partition };
}

/** Returns the partitions of one time that must all pass, each with the asset's result. */
async function partitionsAt(
  records: Records,
  graph: Graph,
  asset: string,
  time: string,
  { newest, reaches }: NewestData,
): Promise<[string, NodeRecord | undefined][]> {
  const known = new Map(newest.map(({ partition, record }) => [partition, record]));
  const today = reaches.flatMap(({ key, isNew }) => (key === undefined || isNew ? [] : key));
  const had = graph.keying ? ((await keysAt(records, graph.name, time))?.keys ?? []) : [];
  const keyed = new Set([...had, ...today].sort().map((key) => withKey(time, key)));
  return inBatches(keyed.size > 0 ? [...keyed] : [time], async (partition) => [
    partition,
    known.get(partition) ?? (await getAbridged(records, keys.asset(asset, partition)))?.value,
  ]);
}

export async function checksOf(
  control: Control,
  graph: Graph,
  node: Node,
  asset: string,
  data: NewestData,
): Promise<CheckStatus[]> {
  const { records } = control;
  const checks = node.checks.filter(({ check }) => check?.asset === asset);
  if (checks.length === 0) return [];
  // An asset that was always skipped has no result at all.
  const shown = data.newest[0]?.partition ?? data.skipped ?? (await newestRuns(control, graph.name, 1))[0]?.partition;
  const time = shown === undefined ? undefined : timeOf(shown);
  const partitions = time === undefined ? [] : await partitionsAt(records, graph, asset, time, data);
  // A partition key that has fallen behind still serves its older data, so a failure there counts too.
  const behind = data.reaches.flatMap((reach) =>
    reach.data && timeOf(reach.data.partition) !== time ? reach.data : [],
  );
  const statuses: CheckStatus[] = [];
  for (const check of checks) {
    const judge = (partition: string, made: NodeRecord | undefined): Promise<Verdict> =>
      verdictIn(records, { graph: graph.name, partition }, check, made);
    const verdicts = [
      ...(await inBatches(partitions, (each) => judge(...each))),
      ...(await inBatches(behind, ({ partition, record }) => judge(partition, record))).filter(
        ({ state }) => state === "failed",
      ),
    ];
    const state = checkStates.find((each) => verdicts.some((verdict) => verdict.state === each)) ?? "pending";
    const worst = verdicts.filter((verdict) => verdict.state === state);
    const { error, partition } = worst.find((verdict) => verdict.partition !== undefined) ?? {};
    const isOfSome = graph.keying && state !== "passed" && worst.length > 0;
    statuses.push({
      check: check.name,
      severity: verdicts.some((each) => each.state === "failed" && !isWarning(check, { ...each, status: "failed" }))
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
