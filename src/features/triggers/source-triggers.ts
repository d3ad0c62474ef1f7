// The daemon's job for `trigger` and `refresh`. It keeps a `SourceTrigger` for each published graph that has either,
// and notifies it when its sources get new results.

import { assetsOf, type Graph } from "../../core/graph/graph.js";
import type { GraphRecord, KeysRecord, RunName, RunRecord } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import type { RunLimiter } from "../../engine/scheduler/run-limiter.js";
import { definitionOf } from "../../engine/sources/producers.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import { UserError } from "../../util/errors.js";
import type { JobContext } from "../job-context.js";
import { SourceTrigger } from "./source-trigger.js";

export class SourceTriggers {
  private readonly byGraph = new Map<string, SourceTrigger>();
  private readonly byAsset = new Map<string, Set<SourceTrigger>>();
  /** The hash of the definition to follow for each graph, which may still be loading. */
  private readonly wanted = new Map<string, string>();
  /** How many partition keys of each time had been forgotten when its record was last seen, by store key. */
  private readonly dropped = new Map<string, number | undefined>();

  constructor(
    private readonly context: JobContext,
    private readonly seats: RunLimiter,
  ) {
    context.signal.addEventListener("abort", () => {
      for (const graph of this.wanted.keys()) this.consider(graph, undefined);
    });
  }

  consider(graph: string, record: GraphRecord | undefined): void {
    const hash = record?.sources === "followed" && !record.paused ? record.definition : undefined;
    if (hash === this.wanted.get(graph)) return;
    const before = this.byGraph.get(graph);
    before?.stop();
    this.byGraph.delete(graph);
    for (const { asset } of before?.definition.graph.sources ?? []) if (before) this.byAsset.get(asset)?.delete(before);
    if (hash === undefined) this.wanted.delete(graph);
    else {
      this.wanted.set(graph, hash);
      this.context.background.run(this.follow(graph, hash));
    }
  }

  readonly assetChanged = (asset: string, partition: string): void => {
    for (const trigger of this.byAsset.get(asset) ?? []) trigger.assetChanged(asset, partition);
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
      for (const asset of producer ? assetsOf(producer) : []) this.assetChanged(asset, time);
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
    const graph =
      this.byAsset.size > 0
        ? await this.context.records.definitions.get(definition).catch(ignoreUnreadable)
        : undefined;
    const consumers = graph?.nodes.flatMap(({ assets }) =>
      assets.flatMap((asset) => [...(this.byAsset.get(asset) ?? [])]),
    );
    for (const trigger of new Set(consumers)) trigger.producerChanged();
  }

  runSettled({ graph, partition }: RunName, { has_skips, definition }: RunRecord): void {
    this.byGraph.get(graph)?.runFinished(partition);
    if (!has_skips || this.byAsset.size === 0) return;
    // A skipped node may have no result for a watch to report.
    const notify = async (): Promise<void> => {
      const made = await this.context.records.definitions.get(definition).catch(ignoreUnreadable);
      for (const asset of made ? assetsOf(made) : []) this.assetChanged(asset, partition);
    };
    this.context.background.run(notify());
  }

  private async follow(name: string, hash: string): Promise<void> {
    const graph: Graph | undefined = await this.context.records.definitions.get(hash).catch((error) => {
      if (!(error instanceof UserError)) throw error;
      // Publishing the same file again repairs the definition under the same hash.
      if (this.wanted.get(name) === hash) this.wanted.delete(name);
      return void this.context.log("error", "firing_failed", `${name} cannot follow its sources: ${error.message}`, {
        graph: name,
      });
    });
    if (!graph || this.context.signal.aborted || this.wanted.get(name) !== hash || this.byGraph.has(name)) return;
    const trigger = new SourceTrigger(this.context, this.seats, { graph, hash }, (partition) => {
      for (const asset of assetsOf(graph)) this.assetChanged(asset, partition);
    });
    this.byGraph.set(name, trigger);
    for (const { asset } of graph.sources) this.byAsset.set(asset, (this.byAsset.get(asset) ?? new Set()).add(trigger));
    trigger.wake();
  }
}
