// The daemon's job for `trigger` and `refresh`. It keeps a `SourceTrigger` for each published graph that has either,
// and notifies it when its sources get new results.

import { assetIdOf, assetIdsOf, type Graph } from "../../core/graph/graph.js";
import { readsWhatIsMade } from "../../core/graph/sources.js";
import type { GraphRecord, KeysRecord, RunName, RunRecord } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import { noNames } from "../../core/renames/name-table.js";
import type { RunLimiter } from "../../engine/scheduler/run-limiter.js";
import { keysAssetOf } from "../../engine/sources/partition-keys.js";
import { definitionOf } from "../../engine/sources/producers.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import { assetNames, type StoredNames } from "../../storage/records/names.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import type { JobContext } from "../job-context.js";
import { watchInJob } from "../job-context.js";
import type { InOrder } from "../schedules/cron-scheduler.js";
import { isFollowed } from "./refresh.js";
import { logTriggerFailure, SourceTrigger } from "./source-trigger.js";

export class SourceTriggers {
  private readonly byGraph = new Map<string, SourceTrigger>();
  /** The triggers by the id of each asset that they read, according to `names`. */
  private readonly byAsset = new Map<string, Set<SourceTrigger>>();
  private names: Pick<StoredNames, "table" | "revision"> = { table: noNames, revision: 0 };
  /** The hash of the definition to follow for each graph, which may still be loading. */
  private readonly wanted = new Map<string, string>();
  /** How many partition keys of each period had been forgotten when its record was last seen, by store key. */
  private readonly dropped = new Map<string, number | undefined>();

  constructor(
    private readonly context: JobContext,
    private readonly limiter: RunLimiter,
    private readonly together: InOrder,
  ) {
    context.signal.addEventListener("abort", () => {
      for (const graph of this.wanted.keys()) this.consider(graph, undefined);
    });
  }

  get hasDeferredChecks(): boolean {
    return [...this.byGraph.values()].some((trigger) => trigger.hasDeferredChecks);
  }

  /** Follows renames of assets, after which a source's name may stand for another asset, and forgotten runs. */
  async start(): Promise<void> {
    const { records, background } = this.context;
    await watchInJob(this.context, records.names, storeKeys.assetNames, () => background.run(this.readNames()));
    await watchInJob(this.context, records.markers, storeKeys.runRemoved, ({ current }) => {
      for (const trigger of current ? [] : this.byGraph.values())
        if (trigger.definition.graph.sources.some(readsWhatIsMade)) trigger.producerChanged();
    });
  }

  /** Ends every wait for `debounce`, as `daemon --once` does when nothing else is left that could change a source. */
  endDebounces(): void {
    for (const trigger of this.byGraph.values()) trigger.debounce.endWaits();
  }

  consider(graph: string, record: GraphRecord | undefined): void {
    const hash = record && isFollowed(record) ? record.definition : undefined;
    if (hash === this.wanted.get(graph)) return;
    const before = this.byGraph.get(graph);
    before?.stop();
    this.byGraph.delete(graph);
    if (before) for (const id of this.assetsRead(before)) this.byAsset.get(id)?.delete(before);
    if (hash === undefined) this.wanted.delete(graph);
    else {
      this.wanted.set(graph, hash);
      this.context.background.run(this.follow(graph, hash));
    }
  }

  readonly assetChanged = (assetId: string, partition: string): void => {
    for (const trigger of this.byAsset.get(assetId) ?? []) {
      trigger.assetChanged(assetId, partition);
      if (this.listRead(trigger) === assetId) trigger.keyTrigger?.listChanged(partition);
    }
  };

  /** Notifies consumers of a forgotten partition key, which leaves no result for a watch to report. */
  readonly keysChanged = (graph: string, time: string, { dropped }: KeysRecord): void => {
    const key = storeKeys.keysAt(graph, time);
    if (this.byAsset.size === 0 || dropped === this.dropped.get(key)) return;
    this.dropped.set(key, dropped);
    const notify = async (): Promise<void> => {
      const producer = await definitionOf(this.context.records, graph).catch(ignoreUnreadable);
      // An unpublished graph disappears with its last run, and then only a sweep can find its consumers.
      if (!producer) for (const trigger of this.byGraph.values()) trigger.producerChanged();
      this.assetsChanged(producer, time);
    };
    this.context.background.run(notify());
  };

  runIsWaiting(graph: string): void {
    this.byGraph.get(graph)?.runIsWaiting();
  }

  clockJumped(): void {
    for (const trigger of this.byGraph.values()) trigger.clockJumped();
  }

  async republished({ definition }: GraphRecord): Promise<void> {
    const graph = this.byAsset.size > 0 && (await this.context.records.definitions.tryGet(definition));
    const consumers = graph ? assetIdsOf(graph).flatMap((id) => [...(this.byAsset.get(id) ?? [])]) : [];
    for (const trigger of new Set(consumers)) trigger.producerChanged();
  }

  runFinished({ graph, partition }: RunName, { has_skips, definition }: RunRecord): void {
    this.byGraph.get(graph)?.runFinished(partition);
    if (!has_skips || this.byAsset.size === 0) return;
    // A skipped node may have no result for a watch to report.
    const { records, background } = this.context;
    background.run(records.definitions.tryGet(definition).then((producer) => this.assetsChanged(producer, partition)));
  }

  /** Returns the id of the asset that lists a graph's partition keys, if its trigger follows that. */
  private listRead({ definition, keyTrigger }: SourceTrigger, { table } = this.names): string | undefined {
    const asset = keyTrigger && keysAssetOf(definition.graph);
    return asset && table.idOf(asset);
  }

  private assetsRead(trigger: SourceTrigger, names = this.names): string[] {
    const { graph } = trigger.definition;
    const ids = graph.sources.map(({ asset, isOwn }) => (isOwn ? assetIdOf(graph, asset) : names.table.idOf(asset)));
    return ids.concat(this.listRead(trigger, names) ?? []);
  }

  private index(trigger: SourceTrigger): void {
    for (const id of this.assetsRead(trigger)) getOrCreate(this.byAsset, id, () => new Set()).add(trigger);
  }

  private async readNames(): Promise<void> {
    const names = await assetNames(this.context.records);
    const before = this.names;
    if (names.revision <= before.revision) return;
    this.names = names;
    this.byAsset.clear();
    for (const trigger of this.byGraph.values()) {
      this.index(trigger);
      if (this.assetsRead(trigger).join() !== this.assetsRead(trigger, before).join()) trigger.producerChanged();
    }
  }

  private assetsChanged(producer: Graph | undefined, partition: string): void {
    for (const id of producer ? assetIdsOf(producer) : []) this.assetChanged(id, partition);
  }

  private async follow(name: string, hash: string): Promise<void> {
    const graph = await this.context.records.definitions.get(hash).catch(logTriggerFailure(this.context, name));
    // Publishing the same file again repairs the definition under the same hash.
    if (!graph && this.wanted.get(name) === hash) this.wanted.delete(name);
    if (!graph || this.context.signal.aborted || this.wanted.get(name) !== hash || this.byGraph.has(name)) return;
    const onFinal = (partition: string): void => this.assetsChanged(graph, partition);
    const trigger = new SourceTrigger(this.context, this.limiter, this.together, { graph, hash }, onFinal);
    this.byGraph.set(name, trigger);
    this.index(trigger);
    trigger.producerChanged();
  }
}
