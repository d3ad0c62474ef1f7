// Follows one graph's list of partition keys: it starts a run for each new key, and refreshes the runs whose item has
// changed. A key is new while it has no run. Retention leaves a record of each run, so that stays true.

import type { Graph } from "../../core/graph/graph.js";
import type { ListedItems } from "../../core/partitions/key-list.js";
import { partitionKeyOf, timeOf, withKey } from "../../core/partitions/partition-keys.js";
import { sleep } from "../../core/platform.js";
import { keyPatterns, lastKeyPart, runLabel, storeKeys } from "../../core/records/store-keys.js";
import {
  BadKeysError,
  keyListOf,
  keysAssetOf,
  keysAt,
  NoListYetError,
  recordKeys,
} from "../../engine/sources/partition-keys.js";
import { StoreError } from "../../storage/contract/errors.js";
import { noSync } from "../../storage/records/records.js";
import { lastRemoval } from "../../storage/records/run-index.js";
import { mapConcurrently } from "../../util/async/map-concurrently.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import { ignoring, UserError } from "../../util/errors.js";
import { ownAssets } from "../assets/owners.js";
import type { HashedGraph } from "../context.js";
import { type JobContext, JobTimers, logFailure, mapRuns } from "../job-context.js";
import { alertAboutKeys } from "../partition-keys/alerting-keys.js";
import { submitRun } from "../runs/submit.js";
import { periodFor } from "./arrival-period.js";
import { followEachList, type MadeList } from "./key-lists.js";
import { isWithinCatchup, mayRefresh, refreshRun } from "./refresh.js";

const retryMs = 30_000;

/** Checks whether a daemon acts on changes to a graph's list of keys. */
export const followsKeys = (graph: Graph): boolean =>
  keysAssetOf(graph) !== undefined && (graph.trigger === "keys" || graph.refresh);

export class KeyTrigger {
  /** The partitions of the list's asset that have changed, or `all` if any may have. */
  private changed: Set<string> | "all" = "all";
  /** The partitions that have a run, by key, as of `revision` and `removal`. */
  private readonly runs = new Map<string, Set<string>>();
  private revision: number | undefined;
  private removal: number | undefined;
  /** The items with which the runs were last compared. */
  private items: ListedItems = new Map();
  /** The runs that have finished since. One may have been started with an item just before that changed. */
  private readonly finished = new Set<string>();
  private isWorking = false;
  private readonly timers: JobTimers<"retry">;

  constructor(
    private readonly context: JobContext,
    private readonly definition: HashedGraph,
  ) {
    this.timers = new JobTimers(context);
  }

  /** Checks one partition of the list's asset, or all of them. */
  listChanged(partition?: string): void {
    if (partition === undefined) this.changed = "all";
    else if (this.changed !== "all") this.changed.add(partition);
    this.wake();
  }

  runFinished(partition: string): void {
    if (!this.definition.graph.refresh) return;
    this.finished.add(partition);
    this.wake();
  }

  private wake(): void {
    if (!this.isWorking) this.context.background.run(this.work());
  }

  private async work(): Promise<void> {
    const { signal, platform } = this.context;
    const graph = this.definition.graph.name;
    this.isWorking = true;
    try {
      while (!signal.aborted && (this.changed === "all" || this.changed.size + this.finished.size > 0)) {
        const [changed, finished] = [this.changed, [...this.finished]];
        this.changed = new Set();
        this.finished.clear();
        if (changed === "all" || changed.size > 0) await this.followLists(changed);
        await this.refresh(finished);
        // Reads alone never yield to the event loop, so tasks would starve.
        await sleep(platform.clock, 0);
      }
    } catch (error) {
      logFailure(this.context, "firing_failed", `${graph} cannot follow its keys`, { graph })(error);
      [this.changed, this.items] = ["all", new Map()];
      await alertAboutKeys(this.context, this.definition.graph, error);
      this.timers.set("retry", retryMs, () => this.wake());
    } finally {
      this.isWorking = false;
    }
  }

  private async followLists(changed: ReadonlySet<string> | "all"): Promise<void> {
    const { graph } = this.definition;
    const list = await keyListOf(this.context.records, graph).catch(ignoring(NoListYetError));
    if (!list?.origin || !list.items) return;
    const { origin, items } = list;
    await this.readRuns();
    if (graph.trigger === "keys")
      await followEachList(this.context, graph, { items, origin }, changed, (each) => this.start(each));
    if (!graph.refresh) return;
    const before = this.items;
    this.items = items;
    const isChanged = (key: string): boolean => !before.has(key) || before.get(key) !== items.get(key);
    await this.refresh(list.keys.filter(isChanged).flatMap((key) => [...(this.runs.get(key) ?? [])]));
  }

  /** Brings `runs` up to date. It lists them all only the first time, and after a run was forgotten. */
  private async readRuns(): Promise<void> {
    const { records } = this.context;
    const [pattern, removal] = [keyPatterns.runs(this.definition.graph.name), await lastRemoval(records)];
    const since = removal === this.removal ? this.revision : undefined;
    const { keys, revision } = await records.runs.changedSince(pattern, since);
    const partitions = (since === undefined ? await records.runs.keys(pattern) : keys).map(lastKeyPart);
    if (since === undefined) this.runs.clear();
    for (const partition of partitions) this.note(partition);
    [this.revision, this.removal] = [revision, removal];
  }

  private note(partition: string): void {
    getOrCreate(this.runs, partitionKeyOf(partition) ?? "", () => new Set()).add(partition);
  }

  /** Starts a run for each of a list's keys that has none. */
  private async start({ items, origin }: MadeList): Promise<void> {
    const { context, definition } = this;
    const { graph } = definition;
    const [keys, period] = [[...items.keys()].filter((key) => !this.runs.has(key)), periodFor(graph, origin)];
    if (keys.length === 0) return;
    await ownAssets(context, graph);
    await this.storeKeys(period, keys).catch((error) => {
      // No run fails to report this, so it gets the alert of a bad list.
      throw error instanceof UserError && !(error instanceof StoreError)
        ? new BadKeysError(error.message, origin.atMs)
        : error;
    });
    await mapRuns(context, keys, async (key) => {
      const name = { graph: graph.name, partition: withKey(period, key) };
      const request = { definition, partition: name.partition, item: items.get(key) };
      if (await submitRun(context, request, { kind: "trigger", by: "daemon" }, () => false))
        context.log("info", "triggered", `started ${runLabel(name)}: its key is new`, name);
      this.note(name.partition);
    });
  }

  /** Adds keys to a period. `none` never ends, so when its record is full, the keys of expired runs make room. */
  private async storeKeys(time: string, keys: readonly string[]): Promise<void> {
    const [{ records }, { name: graph }] = [this.context, this.definition.graph];
    const add = (): Promise<void> => recordKeys(records, graph, time, { keys, whole: time !== "none" });
    try {
      await add();
    } catch (error) {
      if (!(error instanceof UserError) || time !== "none") throw error;
      const ifExpired = async (key: string): Promise<string[]> =>
        (await records.getRun({ graph, partition: withKey(time, key) }))?.state === "expired" ? [key] : [];
      const expired = new Set(
        (await mapConcurrently((await keysAt(records, graph, time))?.keys ?? [], ifExpired)).flat(),
      );
      await records.keySets.modify(
        storeKeys.keysAt(graph, time),
        (before) => before && { ...before, keys: before.keys.filter((key) => !expired.has(key)) },
        noSync,
      );
      await add();
    }
  }

  /** Refreshes those of these runs whose key is listed with another item. */
  private async refresh(partitions: readonly string[]): Promise<void> {
    const { context, definition } = this;
    const { graph } = definition;
    await mapRuns(context, partitions, async (partition) => {
      const [name, key] = [{ graph: graph.name, partition }, partitionKeyOf(partition) ?? ""];
      if (!this.items.has(key) || !isWithinCatchup(graph, partition, context.platform.clock.now())) return;
      const run = await context.records.getRun(name);
      if (!run || run.item === this.items.get(key)) return;
      // An arrival that is replaced must be loaded again, however long ago it first came.
      const isReplaced = run.state === "expired" && graph.trigger === "keys";
      if (isReplaced) await this.storeKeys(timeOf(partition), [key]);
      if (isReplaced || mayRefresh(graph, run)) await refreshRun(context, definition, { ...name, run }, undefined);
    });
  }
}
