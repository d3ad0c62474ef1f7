// Starts and refreshes one graph's runs when its sources change. A notification only says where to check. What to do
// follows from the stored records, so one sweep catches up on everything that happened while no daemon was up.

import { largestBatch, type Waves, wavesOf } from "../../core/batches/waves.js";
import { awaitedByTrigger, startsOnSources, triggeringSources } from "../../core/graph/sources.js";
import { withEveryDay } from "../../core/partitions/calendar.js";
import { afterAllTimes, partitionKeyOf, timeOf, withKey } from "../../core/partitions/partition-keys.js";
import { followsLatest, partitionsUsing } from "../../core/partitions/windows.js";
import { sleep } from "../../core/platform.js";
import type { RunName } from "../../core/records/records.js";
import { keyPatterns, lastKeyPart, runLabel, storeKeys } from "../../core/records/store-keys.js";
import { waitingRunsMax } from "../../core/runs/waiting-runs.js";
import { partitionsIn } from "../../core/schedules/timeline.js";
import type { RunLimiter } from "../../engine/scheduler/run-limiter.js";
import { keysAt, keysCovering, recordKeys } from "../../engine/sources/partition-keys.js";
import { effortOfListing, type ReadySource, SourceReader } from "../../engine/sources/source-reader.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import { LruCache } from "../../util/collections/lru-cache.js";
import { ownAssets } from "../assets/owners.js";
import type { HashedGraph } from "../context.js";
import { type JobContext, JobTimers, logFailure } from "../job-context.js";
import { currentKeysOrAlert } from "../partition-keys/alerting-keys.js";
import { isPartial, submitRun } from "../runs/submit.js";
import type { InOrder } from "../schedules/cron-scheduler.js";
import { Debounce } from "./debounce.js";
import { followsKeys, KeyTrigger } from "./key-trigger.js";
import { ProvisionalRuns } from "./provisional-runs.js";
import {
  changedSource,
  hasRequired,
  isTriggeredBy,
  isWithinCatchup,
  mayRefresh,
  mayTrigger,
  refreshRun,
} from "./refresh.js";
import { readySources } from "./source-status.js";
import { Throttle } from "./throttle.js";

/** How many of the runs that a sweep starts may be working at a time. */
const openMax = 64;
const hintsKept = 10_000;
const retryMs = 30_000;

export const logTriggerFailure = (context: JobContext, graph: string) =>
  logFailure(context, "firing_failed", `${graph} cannot follow its sources`, { graph });

export class SourceTrigger {
  private readonly changedAssets = new Map<string, Set<string>>();
  /** The partitions to check: first those that a new result points to, then those that a sweep found. */
  private readonly urgent = new Set<string>();
  private readonly backlog = new Set<string>();
  private readonly open = new Set<string>();
  /** The current partition keys, cached until the next notification. */
  private keys: ReadonlySet<string> | undefined;
  /** The hints for `readySources`, by partition. */
  private readonly hints = new LruCache<string, Map<string, number>>(hintsKept);
  private readonly throttle: Throttle;
  readonly debounce: Debounce;
  /** Follows the graph's list of partition keys, if that can start or refresh its runs. */
  readonly keyTrigger: KeyTrigger | undefined;
  /** Throttles the handling of notifications, which reads the list of partition keys. That list may be long. */
  private readonly changeThrottle: Throttle;
  /** The partition keys that are stored for each period, cached until the next notification. */
  private readonly storedKeys = new Map<string, Set<string>>();
  /** The runs that the present wave has started, in a graph with batches. */
  private wave: RunName[] | undefined;
  private needsSweep = true;
  private isWorking = false;
  /** True if there has been news since the last step began. */
  private wasWoken = false;
  private readonly stopping = new AbortController();
  /** The daemon's context, with a signal that aborts when this trigger stops. */
  private readonly context: JobContext;
  private readonly timers: JobTimers<"retry">;
  private readonly provisional: ProvisionalRuns;

  constructor(
    daemon: JobContext,
    private readonly limiter: RunLimiter,
    /** Starts runs whose tasks may share batches. */
    private readonly together: InOrder,
    readonly definition: HashedGraph,
    onFinal: (partition: string) => void,
  ) {
    this.context = { ...daemon, signal: this.stopping.signal };
    this.timers = new JobTimers(this.context);
    this.throttle = new Throttle(this.context, (partition) => this.checkSoon([partition]));
    this.debounce = new Debounce(this.context, definition.graph, (partition) => this.checkSoon([partition]));
    this.keyTrigger = followsKeys(definition.graph) ? new KeyTrigger(this.context, definition) : undefined;
    this.changeThrottle = new Throttle(this.context, () => this.wake());
    this.provisional = new ProvisionalRuns(this.context, definition, (ended) => this.checkSoon(ended), onFinal);
  }

  get hasDeferredChecks(): boolean {
    return this.throttle.hasDeferred || this.changeThrottle.hasDeferred;
  }

  assetChanged(assetId: string, partition: string): void {
    getOrCreate(this.changedAssets, assetId, () => new Set()).add(partition);
    this.wake();
  }

  /** Sweeps again, since a producer's new `start` or partitioning changes its consumers' windows. */
  producerChanged(): void {
    this.keyTrigger?.listChanged();
    this.needsSweep = true;
    this.wake();
  }

  /** Checks a finished run, since it may be provisional, or a source may have changed while it was active. */
  runFinished(partition: string): void {
    this.open.delete(partition);
    this.keyTrigger?.runFinished(partition);
    this.checkSoon([partition]);
  }

  runIsWaiting(): void {
    if (this.backlog.size > 0) this.wake();
  }

  clockJumped(): void {
    this.provisional.clockJumped();
    this.debounce.clockJumped();
  }

  stop(): void {
    this.stopping.abort();
  }

  wake(): void {
    this.wasWoken = true;
    if (!this.isWorking) this.context.background.run(this.work());
  }

  private checkSoon(partitions: Iterable<string>): void {
    for (const partition of partitions) this.urgent.add(partition);
    this.wake();
  }

  private async work(): Promise<void> {
    const { signal, platform } = this.context;
    this.isWorking = true;
    try {
      // Reads alone never yield to the event loop, so tasks would starve.
      const isBatched = largestBatch(this.definition.graph) > 1;
      while (!signal.aborted && (await (isBatched ? this.startWave() : this.step()))) await sleep(platform.clock, 0);
    } catch (error) {
      logTriggerFailure(this.context, this.definition.graph.name)(error);
      this.needsSweep = true;
      this.timers.set("retry", retryMs, () => this.wake());
    }
    this.isWorking = false;
  }

  private waves(): Waves {
    return wavesOf(this.definition.graph, this.keys?.size ?? 1, openMax);
  }

  /** Takes steps until their runs can fill a batch, which is held back meanwhile. Returns false if no step is left. */
  private async startWave(): Promise<boolean> {
    const { signal, platform } = this.context;
    let hasMore = true;
    await this.together(this.definition.graph.name, async () => {
      const wave: RunName[] = [];
      this.wave = wave;
      while (!signal.aborted && wave.length < this.waves().size) {
        hasMore = await this.step();
        await sleep(platform.clock, 0);
        if (!hasMore && !this.wasWoken) break;
      }
      return wave;
    });
    // A notification may have come while the scheduler took the runs.
    return hasMore || this.wasWoken;
  }

  /** Checks some partitions. Returns false if there was nothing to do. */
  private async step(): Promise<boolean> {
    const { graph } = this.definition;
    this.wasWoken = false;
    const hasChanges = (this.changedAssets.size > 0 || this.needsSweep) && !this.changeThrottle.defers(graph.name);
    if (hasChanges) {
      const swept = await this.findPartitions(new SourceReader(this.context, graph));
      // Each change to a source with `all` makes a graph with periods sweep.
      const listed = (this.keys?.size ?? 0) + (graph.sources.some(({ isAll }) => isAll) ? swept : 0);
      this.changeThrottle.checked(graph.name, listed * effortOfListing);
    }
    const isBacklog = this.urgent.size === 0;
    const waiting = isBacklog ? this.backlog : this.urgent;
    const partitions: string[] = [];
    const { size, most } = this.waves();
    const free = most - (isBacklog ? this.workingRuns() : 0);
    const room = this.wave ? (free < size - this.wave.length ? 0 : size - this.wave.length) : free;
    for (const partition of waiting) {
      if (partitions.length >= room) break;
      partitions.push(partition);
      waiting.delete(partition);
    }
    if (partitions.length === 0) return hasChanges;
    // The reader is created after the partitions were taken, so that its cache is newer than their notifications.
    const reader = new SourceReader(this.context, graph);
    for (const partition of partitions.sort()) {
      if (this.context.signal.aborted || this.throttle.defers(partition)) continue;
      const { effort } = reader;
      await this.examine(partition, reader, isBacklog);
      this.throttle.checked(partition, reader.effort - effort);
    }
    return true;
  }

  /** Counts the runs that a sweep started and that are doing more than waiting. */
  private workingRuns(): number {
    const { graph } = this.definition;
    const waiting = this.limiter.waitingRuns(graph.name, "trigger") + this.limiter.waitingRuns(graph.name, "refresh");
    return Math.max(0, this.open.size - Math.min(waiting, waitingRunsMax(graph)));
  }

  /** Queues the partitions that the notifications point to. Returns the backlog's size if that took a sweep, or else 0. */
  private async findPartitions(reader: SourceReader): Promise<number> {
    const { graph } = this.definition;
    const changed = new Map(this.changedAssets);
    this.changedAssets.clear();
    this.storedKeys.clear();
    this.keys = undefined;
    // An unreadable list of keys stops a trigger. Reading it now reports that.
    if (startsOnSources(graph)) await this.currentKeys();
    for (const source of graph.sources) {
      const assetId = await reader.assetIdOf(source.asset);
      const producer = changed.has(assetId) && (await reader.producerOf(source));
      for (const partition of (producer && changed.get(assetId)) || []) {
        // For a `latest` source of a graph with periods, only the first success matters.
        const isPlaced = producer && (!source.isLatest || followsLatest(graph));
        const using = isPlaced ? await reader.timesUsing(source, producer, partition) : undefined;
        if (!using && (!source.isLatest || graph.trigger || source.isOptional)) this.needsSweep = true;
        for (const time of using ?? [])
          for (const each of await this.keyed(time, partitionKeyOf(partition))) this.urgent.add(each);
      }
    }
    if (!this.needsSweep) return 0;
    this.needsSweep = false;
    await this.sweep(reader);
    return this.backlog.size;
  }

  private async currentKeys(): Promise<ReadonlySet<string>> {
    this.keys ??= new Set(await currentKeysOrAlert(this.context, this.definition.graph));
    return this.keys;
  }

  /** Returns the graph's partitions of one period: that of a source's partition key, or else those of all keys. */
  private async keyed(time: string, key?: string): Promise<string[]> {
    const { name, keying } = this.definition.graph;
    if (!keying) return [time];
    const some =
      key === undefined ? await keysCovering(this.context.records, name, time, [...(await this.currentKeys())]) : [key];
    return some.map((each) => withKey(time, each));
  }

  /** Queues the runs that may need a refresh or are provisional, and the new partitions that a source has reached. */
  private async sweep(reader: SourceReader): Promise<void> {
    const { graph } = this.definition;
    const { runs, outcomes, provisional } = this.context.records;
    const started = new Set<string>();
    for await (const page of runs.scan(keyPatterns.runs(graph.name))) {
      for (const { key, value } of page) {
        if (!isPartial(value)) started.add(lastKeyPart(key));
        if (graph.refresh && this.isWithinCatchup(lastKeyPart(key))) this.backlog.add(lastKeyPart(key));
      }
    }
    for (const key of graph.trigger ? await provisional.keys(keyPatterns.provisional(graph.name)) : [])
      this.backlog.add(lastKeyPart(key));
    for (const source of triggeringSources(graph)) {
      const producer = await reader.producerOf(source);
      const assetId = await reader.assetIdOf(source.asset);
      const pattern = keyPatterns.asset(assetId);
      const upTo = producer?.partitioning.kind === "none" ? undefined : storeKeys.asset(assetId, afterAllTimes);
      const ends = [
        await outcomes.list({ pattern, limit: 1 }),
        await outcomes.list({ pattern, from: upTo, reverse: true, limit: 1 }),
      ];
      // The source may begin or end on one of the graph's days off.
      const everyDay = { ...graph, partitioning: withEveryDay(graph.partitioning) };
      const [first, last] = ends.map(
        ([end]) => end && producer && partitionsUsing(source, everyDay, producer, timeOf(lastKeyPart(end.key))),
      );
      const [from, to] = [first?.[0] ?? graph.start, last?.at(-1)];
      if (from === undefined || to === undefined) continue;
      for (const time of to === "none" ? [to] : partitionsIn(graph, { from, to })) {
        // A key that appeared later gets no runs for earlier periods.
        const known = graph.keying && (await keysAt(this.context.records, graph.name, time));
        for (const partition of known?.whole ? known.keys.map((key) => withKey(time, key)) : await this.keyed(time))
          if (!started.has(partition) && this.isWithinCatchup(partition)) this.backlog.add(partition);
      }
      // Every partition needs such a source, so one is enough to find every candidate.
      if (awaitedByTrigger(graph).includes(source)) return;
    }
  }

  private isWithinCatchup(partition: string): boolean {
    return isWithinCatchup(this.definition.graph, partition, this.context.platform.clock.now());
  }

  /** Starts a partition's run if its sources are ready, or refreshes it if one has changed. */
  private async examine(partition: string, reader: SourceReader, isBacklog: boolean): Promise<void> {
    const { context, definition } = this;
    const { graph } = definition;
    const name = { graph: graph.name, partition };
    const run = await context.records.getRun(name);
    if (run && graph.trigger && (await this.provisional.review(name, run, reader))) return;
    if (!this.isWithinCatchup(partition)) return;
    const starts = mayTrigger(graph, run) && (!graph.keying || (await this.hasKey(partition)));
    if ((!starts && !mayRefresh(graph, run)) || this.debounce.isWaiting(partition)) return;
    const hints = this.hints.get(partition) ?? new Map<string, number>();
    const ready = await readySources(reader, partition, hints);
    if (hints.size > 0) this.hints.set(partition, hints);
    else this.hints.delete(partition);
    if (starts && !isTriggeredBy(graph, ready)) return;
    const source = !starts && run && (await changedSource(context, reader, name, run, ready));
    if (!starts && !source) return hasRequired(graph, ready) ? this.debounce.forget(partition) : undefined;
    if (this.debounce.delays(partition, ready, run)) return;

    if (isBacklog) this.open.add(partition);
    const changing = source
      ? refreshRun(context, definition, { ...name, run }, source)
      : this.start(name, ready, isBacklog);
    if (await changing) this.wave?.push(name);
    else this.open.delete(partition);
  }

  private async start(name: RunName, ready: ReadonlyMap<string, ReadySource>, isBacklog: boolean): Promise<boolean> {
    const { context, definition } = this;
    const { partition } = name;
    await ownAssets(context, definition.graph);
    if (definition.graph.keying) await this.storeKeys(partition);
    await this.provisional.starting(name, ready);
    const request = { definition, partition, backfill: isBacklog ? { id: "trigger" } : undefined };
    if (!(await submitRun(context, request, { kind: "trigger", by: "daemon" }, isPartial))) return false;
    context.log("info", "triggered", `started ${runLabel(name)}: its sources are ready`, { ...name });
    return true;
  }

  /** Checks whether a partition's key is current or stored for its period. A roll-up waits for both kinds. */
  private async hasKey(partition: string): Promise<boolean> {
    const key = partitionKeyOf(partition) ?? "";
    return (await this.currentKeys()).has(key) || (await this.storedKeysAt(timeOf(partition))).has(key);
  }

  private async storedKeysAt(time: string): Promise<Set<string>> {
    const { records } = this.context;
    const known = this.storedKeys.get(time) ?? new Set((await keysAt(records, this.definition.graph.name, time))?.keys);
    this.storedKeys.set(time, known);
    return known;
  }

  /** Stores the partition keys of a period: all current keys for its first run, and a later run's own key. */
  private async storeKeys(partition: string): Promise<void> {
    const [{ records }, { name }, time] = [this.context, this.definition.graph, timeOf(partition)];
    const known = await this.storedKeysAt(time);
    const wanted = known.size === 0 ? [...(await this.currentKeys())] : [partitionKeyOf(partition) ?? ""];
    const added = wanted.filter((key) => !known.has(key));
    if (added.length > 0) await recordKeys(records, name, time, { keys: added, whole: known.size === 0 });
    for (const key of added) known.add(key);
  }
}
