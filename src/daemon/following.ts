// Starts and refreshes one graph's runs when its sources change. A notification only says where to check. What to do
// follows from the stored records, so one sweep catches up on everything that happened while no daemon was up.

import { isInReach, movedSource, readySources } from "../control/moved-sources.js";
import { ownAssets } from "../control/owners.js";
import { type RunRequest, submitRun } from "../control/prepare-run.js";
import { isPartial } from "../control/start.js";
import { UserError } from "../model/errors.js";
import { afterTimes, keyOf, timeOf, withKey } from "../model/keyed.js";
import { keys, lastName, patterns, runLabel } from "../model/keys.js";
import { Recent } from "../model/recent.js";
import type { RunName } from "../model/records.js";
import { partitionsIn } from "../model/timeline.js";
import { waitingRunsMax } from "../model/waiting-runs.js";
import { followsLatest, partitionsUsing } from "../model/windows.js";
import { type Cancel, sleep } from "../model/world.js";
import { keysAt, keysCovering, noteKeys } from "../records/key-sets.js";
import { effortOfListing, type Ready, SourceReader } from "../records/sources.js";
import type { Seats } from "../scheduler/seats.js";
import type { Context } from "./context.js";
import { EarlyTriggers } from "./early-triggers.js";
import { Pacing } from "./pacing.js";
import { refreshRun } from "./refresh.js";
import { todaysKeys } from "./todays-keys.js";

/** How many of the runs that a sweep starts may be working at a time. */
const openMax = 64;
const hintsKept = 10_000;
const afterFaultMs = 30_000;

type Followed = RunRequest["definition"];

export class Following {
  private readonly made = new Map<string, Set<string>>();
  /** The partitions to check: first those that a new result points to, then those that a sweep found. */
  private readonly pressing = new Set<string>();
  private readonly backlog = new Set<string>();
  private readonly open = new Set<string>();
  /** The current partition keys, cached until the next notification. */
  private keys: ReadonlySet<string> | undefined;
  /** The hints for `readySources`, by partition. */
  private readonly hints = new Recent<string, Map<string, number>>(hintsKept);
  private readonly pacing: Pacing;
  /** Throttles the handling of notifications, which reads the list of partition keys. That list may be long. */
  private readonly newsPacing: Pacing;
  /** The partition keys that are stored for each time, cached until the next notification. */
  private readonly noted = new Map<string, Set<string>>();
  private needsSweep = true;
  private isWorking = false;
  private isStopped = false;
  private cancelRetry: Cancel | undefined;
  private readonly early: EarlyTriggers;

  constructor(
    private readonly context: Context,
    private readonly seats: Seats,
    readonly definition: Followed,
    /** Called for each partition whose results are no longer provisional, since no record shows that. */
    isFinal: (partition: string) => void,
  ) {
    this.pacing = new Pacing(context.world.clock, (partition) => this.press([partition]));
    this.newsPacing = new Pacing(context.world.clock, () => this.kick());
    this.early = new EarlyTriggers(context, definition, { isFinal, ended: (partitions) => this.press(partitions) });
  }

  hear(asset: string, partition: string): void {
    this.made.set(asset, (this.made.get(asset) ?? new Set()).add(partition));
    this.kick();
  }

  /** Sweeps again, since a producer's new `start` or partitioning changes what its consumers' windows hold. */
  producerChanged(): void {
    this.needsSweep = true;
    this.kick();
  }

  /** Checks a finished run, since it may be provisional, or a source may have changed while it was active. */
  settled(partition: string): void {
    this.open.delete(partition);
    this.press([partition]);
  }

  runRests(): void {
    if (this.backlog.size > 0) this.kick();
  }

  clockJumped(): void {
    this.early.clockJumped();
  }

  stop(): void {
    this.isStopped = true;
    this.early.stop();
    this.pacing.stop();
    this.newsPacing.stop();
    this.cancelRetry?.();
  }

  kick(): void {
    if (!this.isWorking) this.context.background.run(this.work());
  }

  private press(partitions: Iterable<string>): void {
    for (const partition of partitions) this.pressing.add(partition);
    this.kick();
  }

  private async work(): Promise<void> {
    const { log, world } = this.context;
    this.isWorking = true;
    try {
      // Reads alone never yield to the event loop, so tasks would starve.
      while (!this.isStopped && (await this.step())) await sleep(world.clock, 0);
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
      const graph = this.definition.graph.name;
      log("error", "firing_failed", `${graph} cannot follow its sources: ${error.message}`, { graph });
      this.needsSweep = true;
      this.cancelRetry?.();
      if (!this.isStopped) this.cancelRetry = world.clock.after(afterFaultMs, () => this.kick());
    }
    this.isWorking = false;
  }

  /** Checks one batch of partitions. Returns false if there was nothing to do. */
  private async step(): Promise<boolean> {
    const { graph } = this.definition;
    const hasNews = (this.made.size > 0 || this.needsSweep) && !this.newsPacing.defers(graph.name);
    if (hasNews) {
      await this.findPartitions(new SourceReader(this.context, graph));
      if (!this.isStopped) this.newsPacing.looked(graph.name, (this.keys?.size ?? 0) * effortOfListing);
    }
    const isBacklog = this.pressing.size === 0;
    const waiting = isBacklog ? this.backlog : this.pressing;
    const partitions: string[] = [];
    const room = openMax - (isBacklog ? this.atWork() : 0);
    for (const partition of waiting) {
      if (partitions.length >= room) break;
      partitions.push(partition);
      waiting.delete(partition);
    }
    if (partitions.length === 0) return hasNews;
    // The reader is created after the partitions were taken, so that its cache is newer than their notifications.
    const reader = new SourceReader(this.context, graph);
    for (const partition of partitions.sort()) {
      if (this.isStopped || this.pacing.defers(partition)) continue;
      const { effort } = reader;
      await this.examine(partition, reader, isBacklog);
      if (!this.isStopped) this.pacing.looked(partition, reader.effort - effort);
    }
    return true;
  }

  /** Counts the runs that a sweep started and that are doing more than waiting. */
  private atWork(): number {
    const { graph } = this.definition;
    const resting = this.seats.resting(graph.name, "trigger") + this.seats.resting(graph.name, "refresh");
    return Math.max(0, this.open.size - Math.min(resting, waitingRunsMax(graph)));
  }

  private async findPartitions(reader: SourceReader): Promise<void> {
    const { graph } = this.definition;
    const made = new Map(this.made);
    this.made.clear();
    this.noted.clear();
    this.keys = undefined;
    // An unreadable list of keys stops a trigger. Reading it now reports that.
    if (graph.trigger) await this.todaysKeys();
    for (const source of graph.sources) {
      const producer = made.has(source.asset) && (await reader.producerOf(source));
      for (const partition of (producer && made.get(source.asset)) || []) {
        // For a `latest` source of a graph with time partitions, only the first success matters.
        const isPlaced = producer && (!source.isLatest || followsLatest(graph));
        const using = isPlaced ? await reader.timesUsing(source, producer, partition) : undefined;
        if (!using && (!source.isLatest || graph.trigger)) this.needsSweep = true;
        for (const time of using ?? [])
          for (const each of await this.keyed(time, keyOf(partition))) this.pressing.add(each);
      }
    }
    if (!this.needsSweep) return;
    this.needsSweep = false;
    await this.sweep(reader);
  }

  private async todaysKeys(): Promise<ReadonlySet<string>> {
    this.keys ??= new Set(await todaysKeys(this.context, this.definition.graph));
    return this.keys;
  }

  /** Returns the graph's partitions of one time: that of a source's partition key, or else those of all keys. */
  private async keyed(time: string, key?: string): Promise<string[]> {
    const { name, keying } = this.definition.graph;
    if (!keying) return [time];
    const some =
      key === undefined ? await keysCovering(this.context.records, name, time, [...(await this.todaysKeys())]) : [key];
    return some.map((each) => withKey(time, each));
  }

  /**
   * Queues the runs that may need a refresh or are provisional, and the runless partitions that a source has reached.
   */
  private async sweep(reader: SourceReader): Promise<void> {
    const { graph } = this.definition;
    const { runs, outcomes, provisional } = this.context.records;
    const made = new Set<string>();
    for await (const page of runs.scan(patterns.runs(graph.name))) {
      for (const { key, value } of page) {
        if (!isPartial(value)) made.add(lastName(key));
        if (graph.refresh && this.isInReach(lastName(key))) this.backlog.add(lastName(key));
      }
    }
    for (const key of graph.trigger ? await provisional.keys(patterns.provisional(graph.name)) : [])
      this.backlog.add(lastName(key));
    for (const source of graph.trigger ? graph.sources.filter(({ isOwn, isLatest }) => !isOwn && !isLatest) : []) {
      const producer = await reader.producerOf(source);
      const pattern = patterns.asset(source.asset);
      const upTo = producer?.partitioning.kind === "none" ? undefined : keys.asset(source.asset, afterTimes);
      const ends = [
        await outcomes.list({ pattern, limit: 1 }),
        await outcomes.list({ pattern, from: upTo, reverse: true, limit: 1 }),
      ];
      const [early, late] = ends.map(
        ([end]) => end && producer && partitionsUsing(source, graph, producer, timeOf(lastName(end.key))),
      );
      const [from, to] = [early?.[0] ?? graph.start, late?.at(-1)];
      if (from === undefined || to === undefined) continue;
      for (const time of to === "none" ? [to] : partitionsIn(graph, { from, to })) {
        // A key that appeared later gets no runs for earlier times.
        const known = graph.keying && (await keysAt(this.context.records, graph.name, time));
        for (const partition of known?.whole ? known.keys.map((key) => withKey(time, key)) : await this.keyed(time))
          if (!made.has(partition) && this.isInReach(partition)) this.backlog.add(partition);
      }
      // A partition needs all of its sources, so one source is enough to find every candidate.
      return;
    }
  }

  private isInReach(partition: string): boolean {
    return isInReach(this.definition.graph, partition, this.context.world.clock.now());
  }

  private async examine(partition: string, reader: SourceReader, isBacklog: boolean): Promise<void> {
    const { context, definition } = this;
    const { graph } = definition;
    const name = { graph: graph.name, partition };
    const run = (await context.records.runs.get(keys.run(name)))?.value;
    if (run && graph.trigger && (await this.early.review(name, run, reader))) return;
    if (!this.isInReach(partition)) return;
    const starts = graph.trigger && (!run || isPartial(run)) && (!graph.keying || (await this.hasKey(partition)));
    const mayRefresh = graph.refresh && run && run.state !== "expired" && run.state !== "cancelled";
    if (!starts && !mayRefresh) return;
    const hints = this.hints.get(partition) ?? new Map<string, number>();
    const ready = await readySources(reader, partition, hints);
    if (hints.size > 0) this.hints.set(partition, hints, 1);
    else this.hints.delete(partition);
    this.hints.trim();
    if (starts && ready.size < graph.sources.length) return;
    const moved = !starts && run && (await movedSource(context, reader, name, run, ready));
    if (!starts && !moved) return;

    if (isBacklog) this.open.add(partition);
    const changing = moved
      ? refreshRun(context, definition, { partition, run, moved })
      : this.start(name, ready, isBacklog);
    if (!(await changing)) this.open.delete(partition);
  }

  private async start(name: RunName, ready: ReadonlyMap<string, Ready>, isBacklog: boolean): Promise<boolean> {
    const { context, definition } = this;
    const { partition } = name;
    await ownAssets(context, definition.graph, false);
    if (definition.graph.keying) await this.note(partition);
    await this.early.starting(name, ready);
    const request = { definition, partition, backfill: isBacklog ? { id: "trigger" } : undefined };
    if (!(await submitRun(context, request, { kind: "trigger", by: "daemon" }, isPartial))) return false;
    context.log("info", "triggered", `started ${runLabel(name)}: its sources are ready`, { ...name });
    return true;
  }

  /** Checks whether a partition's key is current or stored for its time. A roll-up waits for both kinds. */
  private async hasKey(partition: string): Promise<boolean> {
    const key = keyOf(partition) ?? "";
    return (await this.todaysKeys()).has(key) || (await this.notedAt(timeOf(partition))).has(key);
  }

  private async notedAt(time: string): Promise<Set<string>> {
    const known =
      this.noted.get(time) ?? new Set((await keysAt(this.context.records, this.definition.graph.name, time))?.keys);
    this.noted.set(time, known);
    return known;
  }

  /** Stores the partition keys of a time: all current keys for its first run, and a later run's own key. */
  private async note(partition: string): Promise<void> {
    const [{ records }, { name }, time] = [this.context, this.definition.graph, timeOf(partition)];
    const known = await this.notedAt(time);
    const added =
      known.size === 0 ? [...(await this.todaysKeys())] : [keyOf(partition) ?? ""].filter((key) => !known.has(key));
    if (added.length > 0) await noteKeys(records, name, time, { keys: added, whole: known.size === 0 });
    for (const key of added) known.add(key);
  }
}
