// The daemon's job that applies the ticks of schedules. It creates a tick's run and then moves the cursor. After a
// crash in between, the tick is applied again and finds that its run exists.

import type { RunName, ScheduleRecord } from "../../core/records/records.js";
import { keyPatterns, parseStoreKey, runLabel, storeKeys } from "../../core/records/store-keys.js";
import { tickWindow, timelineOf, trustedCursor } from "../../core/schedules/published-schedule.js";
import { firstOf, type Tick, ticksAfter, ticksUpTo } from "../../core/schedules/timeline.js";
import { keysAt } from "../../engine/sources/partition-keys.js";
import { noSync } from "../../storage/records/records.js";
import { formatTime } from "../../util/time/duration.js";
import { ownAssets } from "../assets/owners.js";
import { type JobContext, JobTimers, logFailure, watchInJob } from "../job-context.js";
import { applyTicks, applyTickWork } from "./apply-ticks.js";

/** How many ticks share a batch, and so their commits. */
const ticksAtOnce = 64;
const retryMs = 30_000;

/** Calls `start`, and has the runs whose names it returns scheduled in order. */
export type InOrder = (graph: string, start: () => Promise<RunName[]>) => Promise<void>;

export class CronScheduler {
  /** When to check each graph next. A graph that is being checked is absent, unless it has changed since. */
  private readonly due = new Map<string, number>();
  private readonly busy = new Set<string>();
  /** The last missed partition that was logged for each graph. */
  private readonly lastMissed = new Map<string, string>();
  /** The graphs whose ticks still wait for the next `daemon --once`, each with the function to call once they have run. */
  private readonly inherited = new Map<string, () => void>();
  private earliestMs = Infinity;
  private readonly timers: JobTimers<"next">;

  constructor(
    private readonly context: JobContext,
    private readonly inOrder: InOrder,
    /** For `daemon --once`: the time up to which it applies ticks. */
    private readonly onceAtMs?: number,
  ) {
    this.timers = new JobTimers(context);
  }

  /** True if a graph is about to be checked. */
  get isDue(): boolean {
    return this.earliestMs <= this.context.platform.clock.now();
  }

  /** Checks a graph at once, after its record or the clock has changed. */
  consider(graph: string): void {
    this.checkAt(graph, -Infinity);
  }

  /** Has a graph's next check apply the ticks that `daemon --once` would. Resolves once it has. */
  inheritTicks(graph: string): Promise<void> {
    return new Promise((resolve) => this.inherited.set(graph, resolve));
  }

  /** Checks the graphs that are due. The daemon calls it every second too, as timers stop while the machine sleeps. */
  readonly checkDue = (): void => {
    const now = this.context.platform.clock.now();
    if (now >= this.earliestMs) {
      this.earliestMs = Infinity;
      for (const [graph, atMs] of this.due) {
        if (atMs > now) this.earliestMs = Math.min(this.earliestMs, atMs);
        else if (!this.busy.has(graph)) this.context.background.run(this.check(graph));
      }
    }
    this.arm();
  };

  private checkAt(graph: string, atMs: number): void {
    this.due.set(graph, atMs);
    if (atMs >= this.earliestMs) return;
    this.earliestMs = atMs;
    this.arm();
  }

  private arm(): void {
    const ms = Math.max(0, this.earliestMs - this.context.platform.clock.now());
    if (ms < Infinity) this.timers.set("next", ms, this.checkDue);
  }

  private async check(graph: string): Promise<void> {
    this.due.delete(graph);
    this.busy.add(graph);
    let next: number | undefined;
    try {
      next = await this.applyDueTicks(graph);
      if (!this.context.signal.aborted) this.inherited.get(graph)?.();
      this.inherited.delete(graph);
    } catch (error) {
      logFailure(this.context, "firing_failed", `the schedule of ${graph} cannot fire`, { graph })(error);
      next = this.context.platform.clock.now() + retryMs;
    }
    this.busy.delete(graph);
    const atMs = this.due.get(graph) ?? next;
    if (atMs !== undefined) this.checkAt(graph, atMs);
  }

  /** Applies a graph's due ticks, and returns the time of its next one. */
  private async applyDueTicks(graph: string): Promise<number | undefined> {
    const { records, platform, signal } = this.context;
    const { onceAtMs } = this;
    while (!signal.aborted) {
      const record = await records.getGraph(graph);
      if (!record?.schedule || record.paused) return undefined;
      const cursor = await records.cursors.get(storeKeys.cursor(graph));
      const now = onceAtMs ?? platform.clock.now();
      const firedAtMs = trustedCursor(cursor?.value.fired_at_ms, now);
      const window = tickWindow(record.schedule, now, onceAtMs !== undefined || this.inherited.has(graph));
      const tooOldMs = Math.max(0, window.tooOldMs);
      await this.logMissed(graph, record.schedule, firedAtMs, tooOldMs);

      const due: Tick[] = [];
      let next: Tick | undefined;
      for (next of ticksAfter(timelineOf(record.schedule), Math.max(firedAtMs, tooOldMs))) {
        if (next.atMs > now) break;
        if (!window.has(next.atMs)) continue;
        // The ticks of a `current` partition merge into the last, or each batch would run it again.
        if (due.at(-1)?.partition === next.partition) due.pop();
        if (due.length === ticksAtOnce) break;
        due.push(next);
      }
      const last = due.at(-1);
      if (!last) return onceAtMs === undefined ? next?.atMs : undefined;
      await this.fire(graph, record.definition, due);
      // The ticks may have been applied only in part, so the cursor stays.
      if (signal.aborted) break;
      await records.cursors.update(storeKeys.cursor(graph), { fired_at_ms: last.atMs }, cursor?.revision ?? 0, noSync);
    }
    return undefined;
  }

  private async fire(graph: string, hash: string, ticks: readonly Tick[]): Promise<void> {
    const { context } = this;
    const definition = { hash, graph: await context.records.definitions.get(hash) };
    await ownAssets(context, definition.graph);
    const fireAll = (): Promise<RunName[]> => applyTicks(context, definition, ticks);
    await (ticks.length > 1 || definition.graph.lookback > 0 ? this.inOrder(graph, fireAll) : fireAll());
  }

  private async logMissed(graph: string, schedule: ScheduleRecord, firedAtMs: number, tooOldMs: number): Promise<void> {
    const afterMs = Math.max(firedAtMs, schedule.expected_from_ms - 1);
    if (afterMs >= tooOldMs) return;
    const timeline = timelineOf(schedule);
    const last = firstOf(ticksUpTo(timeline, tooOldMs));
    if (!last || last.atMs <= afterMs || this.lastMissed.get(graph) === last.partition) return;
    const [from, to] = [firstOf(ticksAfter(timeline, afterMs))?.partition, last.partition];
    this.lastMissed.set(graph, to);
    const { records } = this.context;
    if ((await records.getRun({ graph, partition: to })) || (await keysAt(records, graph, to))) return;
    const missed = from === to ? `the tick for ${to}` : `the ticks for ${from} to ${to}`;
    const fix = to === "none" ? `start ${graph} none` : `backfill ${graph} --from ${from} --to ${to}`;
    const message = `${graph} missed ${missed}; to catch up, run: freshet ${fix}`;
    this.context.log("warn", "missed", message, { graph, from, to });
  }
}

/**
 * Applies the ticks of `current` schedules that found their run active. Such a tick waits in a record, which later
 * ticks overwrite, until the run finishes.
 */
export class WaitingTicks {
  private readonly waiting = new Set<string>();

  constructor(private readonly context: JobContext) {}

  start(): Promise<void> {
    return watchInJob(this.context, this.context.records.waiting, keyPatterns.waiting, ({ key, op }) => {
      const parsed = parseStoreKey(key);
      if (op === "delete" || parsed.kind !== "waiting") return void this.waiting.delete(key);
      this.waiting.add(key);
      // The run may have finished before the record was written.
      this.runFinished({ graph: parsed.graph, partition: parsed.partition });
    });
  }

  runFinished(name: RunName): void {
    if (this.waiting.size > 0 && this.waiting.has(storeKeys.waiting(name)))
      this.context.background.run(this.tryRelease(name));
  }

  /** Checks the records that the watch has yet to deliver. */
  async recheck(): Promise<void> {
    for (const key of await this.context.records.waiting.keys(keyPatterns.waiting)) {
      const parsed = parseStoreKey(key);
      if (parsed.kind === "waiting" && !this.waiting.has(key))
        await this.tryRelease({ graph: parsed.graph, partition: parsed.partition });
    }
  }

  private tryRelease(name: RunName): Promise<void> {
    const what = `the tick that waited for ${runLabel(name)} failed`;
    return this.release(name).catch(logFailure(this.context, "firing_failed", what, { ...name }));
  }

  private async release(name: RunName): Promise<void> {
    const { context } = this;
    const { records, log } = context;
    const tick = await records.waiting.get(storeKeys.waiting(name));
    if (!tick) return;
    const record = await records.getGraph(name.graph);
    if (record?.schedule?.current && !record.paused) {
      const definition = { hash: record.definition, graph: await records.definitions.get(record.definition) };
      await ownAssets(context, definition.graph);
      const atMs = tick.value.at_ms;
      const result = await applyTickWork(context, definition, { ...name, atMs, kind: "current", isOwn: true });
      if (result === "busy") return;
      const at = formatTime(atMs);
      if (result === "submitted")
        log("info", "fired", `fired ${runLabel(name)} for ${at}, once its run had finished`, { ...name, at });
    }
    await records.waiting.delete(tick.key, { expect: tick.revision, sync: false });
  }
}
