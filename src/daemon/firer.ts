// The daemon's job that applies the ticks of schedules. It creates a tick's run and then moves the cursor. After a
// crash in between, the tick is applied again and finds that its run exists.
import { ownAssets } from "../control/owners.js";
import { UserError } from "../model/errors.js";
import { keys } from "../model/keys.js";
import type { RunName, ScheduleRecord } from "../model/records.js";
import { type Firing, firingsAfter, firingsUpTo, firstOf } from "../model/timeline.js";
import { timelineOf, tooOldUpTo, trustedCursor } from "../model/timetable.js";
import type { Cancel } from "../model/world.js";
import { ordered } from "../records/records.js";
import type { Context } from "./context.js";
import { applyFirings } from "./firing.js";

/** The ticks of a batch share their commits. */
const firingsAtOnce = 64;
const afterFaultMs = 30_000;

/** Calls `start`, and has the runs whose names it returns scheduled in order. */
export type InOrder = (graph: string, start: () => Promise<RunName[]>) => Promise<void>;

export class Firer {
  /** When to check each graph next. A graph that is being checked is absent, unless it has changed since. */
  private readonly due = new Map<string, number>();
  private readonly busy = new Set<string>();
  /** The last missed partition that was logged for each graph. */
  private readonly told = new Map<string, string>();
  private earliestMs = Infinity;
  private cancelTimer: Cancel | undefined;

  constructor(
    private readonly context: Context,
    private readonly inOrder: InOrder,
  ) {
    context.signal.addEventListener("abort", () => this.cancelTimer?.());
  }

  /** Checks a graph at once, after its record or the clock has changed. */
  consider(graph: string): void {
    this.plan(graph, -Infinity);
  }

  /** Checks the graphs that are due. The daemon calls it every second too, as timers stop while the machine sleeps. */
  readonly look = (): void => {
    const now = this.context.world.clock.now();
    if (now >= this.earliestMs) {
      this.earliestMs = Infinity;
      for (const [graph, atMs] of this.due) {
        if (atMs > now) this.earliestMs = Math.min(this.earliestMs, atMs);
        else if (!this.busy.has(graph)) this.context.background.run(this.serve(graph));
      }
    }
    this.arm();
  };

  private plan(graph: string, atMs: number): void {
    this.due.set(graph, atMs);
    if (atMs >= this.earliestMs) return;
    this.earliestMs = atMs;
    this.arm();
  }

  private arm(): void {
    const { world, signal } = this.context;
    this.cancelTimer?.();
    if (this.earliestMs === Infinity || signal.aborted) return;
    this.cancelTimer = world.clock.after(Math.max(0, this.earliestMs - world.clock.now()), this.look);
  }

  private async serve(graph: string): Promise<void> {
    const { world, log } = this.context;
    this.due.delete(graph);
    this.busy.add(graph);
    const next = await this.fireAllDue(graph).catch((error) => {
      if (!(error instanceof UserError)) throw error;
      log("error", "firing_failed", `the schedule of ${graph} cannot fire: ${error.message}`, { graph });
      return world.clock.now() + afterFaultMs;
    });
    this.busy.delete(graph);
    const atMs = this.due.get(graph) ?? next;
    if (atMs !== undefined) this.plan(graph, atMs);
  }

  /** Applies a graph's due ticks, and returns the time of its next one. */
  private async fireAllDue(graph: string): Promise<number | undefined> {
    const { records, world, signal } = this.context;
    while (!signal.aborted) {
      const record = (await records.graphs.get(keys.graph(graph)))?.value;
      if (!record?.schedule || record.paused) return undefined;
      const cursor = await records.cursors.get(keys.cursor(graph));
      const now = world.clock.now();
      const firedAtMs = trustedCursor(cursor?.value.fired_at_ms, now);
      const tooOldMs = Math.max(0, tooOldUpTo(record.schedule, now));
      await this.tellMissed(graph, record.schedule, firedAtMs, tooOldMs);

      const due: Firing[] = [];
      let next: Firing | undefined;
      for (next of firingsAfter(timelineOf(record.schedule), Math.max(firedAtMs, tooOldMs))) {
        if (next.atMs > now || due.push(next) === firingsAtOnce) break;
      }
      const last = due.at(-1);
      if (!last) return next?.atMs;
      await this.fire(graph, record.definition, due);
      // The ticks may have been applied only in part, so the cursor stays.
      if (signal.aborted) break;
      await records.cursors.update(keys.cursor(graph), { fired_at_ms: last.atMs }, cursor?.revision ?? 0, ordered);
    }
    return undefined;
  }

  private async fire(graph: string, hash: string, firings: readonly Firing[]): Promise<void> {
    const { context } = this;
    const definition = { hash, graph: await context.records.definitions.get(hash) };
    await ownAssets(context, definition.graph, false);
    const fireAll = (): Promise<RunName[]> => applyFirings(context, definition, firings);
    await (firings.length > 1 || definition.graph.lookback > 0 ? this.inOrder(graph, fireAll) : fireAll());
  }

  private async tellMissed(
    graph: string,
    schedule: ScheduleRecord,
    firedAtMs: number,
    tooOldMs: number,
  ): Promise<void> {
    const afterMs = Math.max(firedAtMs, schedule.expected_from_ms - 1);
    if (afterMs >= tooOldMs) return;
    const timeline = timelineOf(schedule);
    const last = firstOf(firingsUpTo(timeline, tooOldMs));
    if (!last || last.atMs <= afterMs || this.told.get(graph) === last.partition) return;
    const [from, to] = [firstOf(firingsAfter(timeline, afterMs))?.partition, last.partition];
    this.told.set(graph, to);
    const { runs, keySets } = this.context.records;
    if ((await runs.get(keys.run({ graph, partition: to }))) || (await keySets.get(keys.keysAt(graph, to)))) return;
    const missed = from === to ? `the firing for ${to}` : `the firings for ${from} to ${to}`;
    const mend = to === "none" ? `start ${graph} none` : `backfill ${graph} --from ${from} --to ${to}`;
    const message = `${graph} missed ${missed}; to make up for it: freshet ${mend}`;
    this.context.log("warn", "missed", message, { graph, from, to });
  }
}
