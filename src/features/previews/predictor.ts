// Predicts a run after a change, and the state of sources once active runs and assumed changes have finished.

import type { Graph, Node } from "../../core/graph/graph.js";
import { partitionKeyOf, withKey } from "../../core/partitions/partition-keys.js";
import type { RunName, RunRecord, StateKey } from "../../core/records/records.js";
import type { Mark } from "../../core/records/runs.js";
import { runLabel, storeKeys } from "../../core/records/store-keys.js";
import { nextCounts } from "../../core/runs/reruns.js";
import { RunView } from "../../core/runs/run-view.js";
import { readPartition, type SourceBlocker, type SourceResult } from "../../engine/sources/source-partition.js";
import { type PlannedWork, SourceReader } from "../../engine/sources/source-reader.js";
import { loadCounts } from "../../storage/records/blob-values.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import { TaskError } from "../../util/errors.js";
import { closedGates } from "../approvals/gates.js";
import type { AppContext } from "../context.js";
import { readRun } from "../runs/find.js";
import { RunPrediction } from "./prediction.js";

/** The change that an operation is about to make to a run. */
export interface RunChange {
  readonly graph: Graph;
  readonly fields: Partial<RunRecord>;
  /** The ids of the nodes whose rerun counts rise. */
  readonly raise: readonly string[];
  readonly marked?: readonly string[];
  /** The State key that an approval writes. */
  readonly approved?: StateKey;
  /** The node that a rejection fails. */
  readonly rejected?: string;
}

/** Returns a view of the run as it would be after the change. */
export async function viewAfter(
  { records }: AppContext,
  view: RunView,
  { graph, fields, raise }: RunChange,
): Promise<RunView> {
  const run = { ...view.run, ...fields };
  const counts = new Map([...view.counts, ...nextCounts(view.counts, raise)]);
  const marks = new Map<string, Mark>();
  for (const node of view.graph.nodes) {
    const mark = view.markOf(node);
    if (mark) marks.set(node.id, mark);
  }
  const reusable = await loadCounts(records.blobs, { expected_reruns_blob: run.reusable });
  const after = new RunView(view.ref, { value: run, revision: view.revision }, counts, graph, marks, reusable);
  for (const node of graph.nodes) {
    const own = view.graph.byId.get(node.id);
    const [taskState, record] = own ? [view.taskStateOf(own), view.storedRecordOf(own)] : [];
    if (taskState) after.setTaskState(node, undefined, taskState);
    if (record) after.setRecord(node, record);
  }
  return after;
}

type PredictedAsset = SourceResult | SourceBlocker;

/** The predicted state of one run's assets, by id. */
export interface AssetPrediction extends RunName {
  readonly assets: ReadonlyMap<string, PredictedAsset>;
  /** The assets that the change materializes again, or whose checks it lets pass. */
  readonly changedAssets: readonly string[];
}

/** For each node, the sources that are not ready. */
export type NotReady = Map<Node, readonly { readonly name: string; readonly problem: string }[]>;

/** A result that does not exist yet. Its version differs from any that was read, and it is newer than any result. */
const futureResult = { version: "to come", rerun: 0, terminated_at_ms: Infinity } as const;

export const isFuture = ({ version }: SourceResult): boolean => version === futureResult.version;

/** Turns a run's prediction into the state of its assets. `isNew` excludes outcomes that would come anyway. */
export function predictAssets(
  view: RunView,
  predicted: RunPrediction,
  isNew: (node: Node) => boolean,
): AssetPrediction {
  const { graph, partition, id } = view.ref;
  const [assets, changedAssets] = [new Map<string, PredictedAsset>(), [] as string[]];
  for (const producer of view.graph.nodes) {
    for (const asset of producer.assetIds) {
      const checks = producer.checks.filter(({ check }) => check?.severity === "error" && check.assetId === asset);
      const needed = [producer, ...checks];
      const unmet = needed.find((node) => !["succeeded", "skipped"].includes(predicted.stateOf(node)));
      if (unmet) {
        assets.set(asset, { problem: `${unmet.name} of ${runLabel(view.ref)} cannot succeed yet` });
        continue;
      }
      const renewed = needed.filter((node) => predicted.renewed.has(node));
      const kept = renewed.includes(producer) ? undefined : view.recordOf(producer);
      // An asset that the change does not touch is left out, so that its state is read from the store.
      if (renewed.length === 0 && needed.every((node) => view.currentRecordOf(node))) continue;
      assets.set(asset, kept ? kept : { ...futureResult, run: id });
      if (renewed.some(isNew)) changedAssets.push(asset);
    }
  }
  return { graph, partition, assets, changedAssets };
}

/** Checks whether a node has yet to read its sources. A node whose task was submitted has read them already. */
export function needsSources(view: RunView, node: Node): boolean {
  if (node.sources.length === 0) return false;
  const taskState = view.openTaskStateOf(node);
  return !taskState || (taskState.state === "waiting" && taskState.for === "source");
}

export class Predictor implements PlannedWork {
  private readonly assumed = new Map<string, AssetPrediction>();
  private readonly newestResults = new Map<string, readonly [string, SourceResult]>();
  private readonly parts = new Map<string, Promise<PredictedAsset>>();
  private readonly active = new Map<string, Promise<AssetPrediction | undefined>>();

  constructor(private readonly app: AppContext) {}

  assume(prediction: AssetPrediction): void {
    const { partition } = prediction;
    this.assumed.set(storeKeys.run(prediction), prediction);
    for (const [asset, part] of prediction.assets) {
      const id = withKey(asset, partitionKeyOf(partition));
      if (!("problem" in part) && partition >= (this.newestResults.get(id)?.[0] ?? ""))
        this.newestResults.set(id, [partition, part]);
    }
  }

  /** Returns a source reader that sees the assumed changes. It is valid until the next `assume`. */
  reader(consumer: Graph): SourceReader {
    return new SourceReader(this.app, consumer, undefined, this);
  }

  async predictRun(
    view: RunView,
    given?: ReadonlyMap<string, "succeeded" | "failed">,
    approved?: StateKey,
  ): Promise<{ readonly predicted: RunPrediction; readonly notReady: NotReady }> {
    const reader = this.reader(view.graph);
    const problems = new Map<string, { name: string; problem: string }>();
    for (const source of view.graph.sources) {
      const status = await reader
        .status(source, view.ref)
        .catch((error) =>
          error instanceof TaskError ? { problem: error.message, isGone: true } : Promise.reject(error),
        );
      // A node goes on without an optional source, unless that can never come.
      if ("problem" in status && (!source.isOptional || status.isGone))
        problems.set(source.name, { name: source.name, problem: status.problem });
    }
    const notReady: NotReady = new Map();
    for (const node of view.graph.nodes) {
      const lacking = node.sources.flatMap(({ name }) => problems.get(name) ?? []);
      if (lacking.length > 0 && needsSources(view, node)) notReady.set(node, lacking);
    }
    const closed = await closedGates(this.app, view, approved);
    return { predicted: new RunPrediction(view, closed, notReady, given), notReady };
  }

  newest(asset: string, key: string | undefined): readonly [string, SourceResult] | undefined {
    return this.newestResults.get(withKey(asset, key));
  }

  partitions(asset: string): string[] {
    return [...this.assumed.values()].flatMap(({ assets, partition }) => (assets.has(asset) ? partition : []));
  }

  async part(producer: Graph, asset: string, partition: string): Promise<PredictedAsset> {
    const assumed = this.assumed.get(storeKeys.run({ graph: producer.name, partition }))?.assets.get(asset);
    return (
      assumed ??
      getOrCreate(this.parts, `${asset} ${partition}`, () => this.partWithoutChange(producer, asset, partition))
    );
  }

  private async partWithoutChange(producer: Graph, asset: string, partition: string): Promise<PredictedAsset> {
    const stored = await readPartition(this.app, producer, asset, partition);
    if (!("problem" in stored) || stored.hasFinished !== false) return stored;
    const name = { graph: producer.name, partition };
    const prediction = getOrCreate(this.active, storeKeys.run(name), () => this.predictActive(name));
    const coming = (await prediction)?.assets.get(asset);
    return coming && !("problem" in coming) ? coming : stored;
  }

  /** Predicts an active run. A node that waits for sources is assumed to keep waiting, to avoid walking all history. */
  private async predictActive(name: RunName): Promise<AssetPrediction | undefined> {
    const view = await readRun(this.app, name).catch(ignoreUnreadable);
    if (!view) return undefined;
    const notReady = { has: (node: Node) => needsSources(view, node) };
    return predictAssets(view, new RunPrediction(view, await closedGates(this.app, view), notReady), () => false);
  }
}
