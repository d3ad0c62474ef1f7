// Decides whether one partition of a source is ready: materialized, current in its run, and past its checks.

import { assetNameOf, type Graph, type Node, nodeProducingId } from "../../core/graph/graph.js";
import type { Clock } from "../../core/platform.js";
import type { NodeRecord, RunName, RunRecord, StoredOutput } from "../../core/records/records.js";
import { runLabel, storeKeys } from "../../core/records/store-keys.js";
import { dependsOnProvisional, finalRerunTime, isProvisionalRun } from "../../core/runs/provisional.js";
import { isCurrentRecord } from "../../core/runs/reruns.js";
import { hasEnded } from "../../core/staleness/staleness.js";
import { loadCounts } from "../../storage/records/blob-values.js";
import { loadRun } from "../../storage/records/load-run.js";
import type { Records } from "../../storage/records/records.js";
import { getTrimmed } from "../../storage/records/trimmed-records.js";
import type { OnRead } from "./producers.js";

/** Why a source's partition is not ready. */
export interface SourceBlocker {
  /** Text that follows the source's name in a message. */
  readonly problem: string;
  /** The id of the node that the source waits for, if known. */
  readonly at?: RunName & { readonly node: string };
  /** The records have expired, so the partition will not become ready by itself. */
  readonly isGone?: boolean;
  /** The run has finished without the asset. */
  readonly hasFinished?: boolean;
  readonly hasNoRun?: boolean;
}

/** Flags that are true of several results if they are true of any. */
export interface ResultFlags {
  /** The result depends on a partition that had not ended, and has yet to be rerun. */
  readonly isProvisional?: boolean;
}

export const noFlags: ResultFlags = {};

export const mergeFlags = (all: readonly ResultFlags[]): ResultFlags => ({
  isProvisional: all.some(({ isProvisional }) => isProvisional),
});

/** When a task ran, and on what. */
export type TaskWork = Pick<NodeRecord, "started_at_ms" | "terminated_at_ms" | "fingerprint">;

export type SourceResult = ResultFlags &
  Pick<NodeRecord, "run" | "rerun" | "version" | "skipped" | "part" | keyof StoredOutput | keyof TaskWork>;

export type SourcePartitionStatus = SourceResult | SourceBlocker;

/** Returns the checks of a node that block the consumers of one of its assets. */
export const blockingChecks = (node: Node | undefined, assetId: string): Node[] =>
  node?.checks.filter(({ check }) => check?.severity === "error" && check.assetId === assetId) ?? [];

export interface StoreAndClock {
  readonly records: Records;
  readonly platform: { readonly clock: Pick<Clock, "now"> };
}

/** Returns a stand-in result for a node that was skipped because an upstream was. Such a node has no record. */
export async function skippedResult(
  records: Records,
  name: RunName,
  run: RunRecord,
  node: Node,
): Promise<SourceResult | undefined> {
  if (!run.has_skips || run.state === "active") return undefined;
  const view = await loadRun(records, name);
  // The run may have another definition than the one that `node` is of.
  const own = view?.graph.byId.get(node.id);
  if (!own || view?.stateOf(own) !== "skipped") return undefined;
  return {
    run: run.id,
    rerun: 0,
    version: "skipped",
    terminated_at_ms: run.settled_at_ms ?? 0,
    skipped: true,
  };
}

/** Blocks a provisional result once its partition has ended, if a daemon is going to rerun it. */
async function unlessOutdated(
  { records, platform }: StoreAndClock,
  producer: Graph,
  name: RunName,
  run: RunRecord,
  assetNode: Node,
  result: SourceResult,
): Promise<SourcePartitionStatus> {
  const isListed =
    (isProvisionalRun(run) || producer.trigger) && (await records.provisional.get(storeKeys.provisional(name)));
  const view = isListed ? await loadRun(records, name) : undefined;
  const node = view?.graph.byId.get(assetNode.id);
  if (!view || !node) return result;
  const isEarly = dependsOnProvisional(view, node);
  const published = await records.getGraph(name.graph);
  const isRerun = finalRerunTime(published, producer, run) !== undefined;
  if (isEarly && isRerun && hasEnded(run.bounds, platform.clock.now())) {
    const by = published?.schedule ? "schedule" : "trigger";
    return { problem: `${runLabel(name)} ran before its partition had ended, and its ${by} has not rerun it yet` };
  }
  // A triggered run stays listed while its own sources are provisional.
  return { ...result, isProvisional: isEarly || (isRerun && producer.trigger !== undefined) };
}

export async function readPartition(
  from: StoreAndClock,
  producer: Graph,
  assetId: string,
  partition: string,
  onRead?: OnRead,
): Promise<SourcePartitionStatus> {
  const { records } = from;
  const name = { graph: producer.name, partition };
  const at = (node = nodeProducingId(producer, assetId)?.id): SourceBlocker["at"] =>
    node === undefined ? undefined : { ...name, node };
  onRead?.(storeKeys.run(name));
  const run = await records.getRun(name);
  if (!run) return { problem: `${runLabel(name)} has no run yet`, at: at(), hasNoRun: true };
  if (run.state === "expired") return { problem: `${runLabel(name)} has expired`, isGone: true };
  const assetNode = nodeProducingId(await records.definitions.get(run.definition), assetId);
  if (!assetNode) return { problem: `the run ${runLabel(name)} does not produce ${assetNameOf(producer, assetId)}` };
  const counts = await loadCounts(records.blobs, run);
  const ready = (result: SourceResult): Promise<SourcePartitionStatus> =>
    unlessOutdated(from, producer, name, run, assetNode, result);
  let result: NodeRecord | undefined;
  for (const node of [assetNode, ...blockingChecks(assetNode, assetId)]) {
    const key = node === assetNode ? storeKeys.asset(assetId, name.partition) : storeKeys.record(name, node);
    onRead?.(key);
    const record = (await getTrimmed(records, key))?.value;
    const isUpToDate = isCurrentRecord(record, run.id, node, counts);
    result ??= record;
    if (isUpToDate && record.skipped && node === assetNode) return ready(record);
    if (isUpToDate && record.status === "succeeded") continue;
    const skipped = !isUpToDate && (await skippedResult(records, name, run, node));
    if (skipped && node === assetNode) return ready(skipped);
    if (skipped) continue;
    const ended = record?.status === "failed" ? "failed" : "was cancelled";
    const state = isUpToDate ? ended : run.state === "active" ? "has yet to end" : "did not run";
    return {
      problem: `${node.check ? "the check " : ""}${(producer.byId.get(node.id) ?? node).name} of ${runLabel(name)} ${state}`,
      at: at(node.id),
      hasFinished: run.state !== "active",
    };
  }
  return ready(result as NodeRecord);
}
