// The turns of one task: those that let it start, and those that its function takes with `throttle`. Nobody knows when a
// server sees a request. So a turn is held until the task ends, or until a little after its code has had the turn.

import type { Cancel, Clock } from "../../core/platform.js";
import type { Rate } from "../../core/pools/rate.js";
import { describeRates } from "../../core/pools/rules.js";
import type { TaskLog, Throttle } from "../../core/runs/task.js";
import { StopController, type StopSignal } from "../../util/async/stop-controller.js";
import type { RateLine, Turn } from "./rate-line.js";

/** The rates as one task sees them. */
export interface TaskRates {
  readonly clock: Clock;
  ratesOf(pool: string): readonly Rate[];
  lineOf(pool: string): RateLine;
  /** Returns the error for a pool that has no rate. */
  refuse(pool: string): string;
}

export interface HeldTurn {
  readonly line: RateLine;
  readonly turn: Turn;
  cancelTimer?: Cancel;
}

/** The share of its period for which a turn is held. The rate that is reached is lower by as much. */
const heldShare = 0.04;
/** A new process needs this long for its first requests, since it loads its client and connects. */
const coldMs = 250;
/** For how long after its first turn a process counts as new. */
const warmUpMs = 1000;
/** The longest hold of a start's turn, during which the first `throttle` needs no turn of its own. */
const startHeldMaxMs = 5000;
const longWaitMs = 5000;
/** For how long a task that cannot begin keeps the turns of its start. */
const pausedMaxMs = 3000;

const taskEnded = "throttle was called after its task had ended";

const firstTurnAtMs = new WeakMap<object, number>();

export class TaskTurns implements Throttle {
  private readonly waiting = new Map<number, StopController>();
  private readonly given = new Map<number, HeldTurn>();
  private readonly held = new Set<HeldTurn>();
  private readonly startPools: readonly string[];
  private hasEnded = false;
  private hasLogged = false;

  constructor(
    private readonly rates: TaskRates,
    /** The start's turns, by pool, until a `throttle` takes them over. */
    private readonly starts: Map<string, HeldTurn>,
  ) {
    for (const start of starts.values()) this.held.add(start);
    this.startPools = [...starts.keys()];
  }

  get hasStartTurns(): boolean {
    return this.starts.size > 0;
  }

  async take(call: number, pool: string, log: TaskLog): Promise<string | undefined> {
    if (this.hasEnded) return taskEnded;
    const rates = this.rates.ratesOf(pool);
    if (rates.length === 0) return this.rates.refuse(pool);
    const start = this.starts.get(pool);
    this.starts.delete(pool);
    start?.cancelTimer?.();
    if (start?.turn.state === "held") return void this.given.set(call, start);
    // The start made no request after all, so it must not count beside this one.
    start?.line.giveBack(start.turn);

    const [line, stop] = [this.rates.lineOf(pool), new StopController()];
    this.waiting.set(call, stop);
    const cancel = this.rates.clock.after(longWaitMs, () => {
      if (!this.hasLogged)
        log.write(`[freshet: waiting for the rate of the pool ${pool}, which is ${describeRates(rates)}]\n`);
      this.hasLogged = true;
    });
    const turn = await line.take(() => this.rates.ratesOf(pool), stop);
    cancel();
    if (turn && stop.aborted) line.giveBack(turn);
    if (!turn || stop.aborted) return taskEnded;
    this.waiting.delete(call);
    const held = { line, turn };
    this.given.set(call, held);
    this.held.add(held);
    return undefined;
  }

  pause(): (signal: StopSignal) => Promise<void> {
    const returned: string[] = [];
    const cancel = this.rates.clock.after(pausedMaxMs, () => {
      for (const [pool, start] of this.starts) {
        if (start.cancelTimer) continue;
        start.line.giveBack(start.turn);
        this.held.delete(start);
        returned.push(pool);
      }
    });
    return (signal) => {
      cancel();
      return this.takeStarts(returned, signal);
    };
  }

  restart(signal: StopSignal): Promise<void> {
    // The turns of the first run must end by themselves, or a full rate would wait for them for ever.
    this.started();
    for (const call of [...this.waiting.keys(), ...this.given.keys()]) this.used(call);
    return this.takeStarts(this.startPools, signal);
  }

  started(place?: object): void {
    for (const start of this.starts.values()) if (!start.cancelTimer) this.spendSoon(start, startHeldMaxMs, place);
  }

  used(call: number, place?: object): void {
    this.waiting.get(call)?.abort();
    this.waiting.delete(call);
    const held = this.given.get(call);
    if (held && this.given.delete(call)) this.spendSoon(held, coldMs, place);
  }

  /** Spends the turns of a task that has ended, or gives them back if it never ran. */
  end(hasRun: boolean): void {
    this.hasEnded = true;
    for (const stop of this.waiting.values()) stop.abort();
    for (const { line, turn, cancelTimer } of this.held) {
      cancelTimer?.();
      if (hasRun) line.spend(turn);
      else line.giveBack(turn);
    }
    for (const each of [this.held, this.given, this.starts]) each.clear();
  }

  private async takeStarts(pools: readonly string[], signal: StopSignal): Promise<void> {
    for (const pool of pools.toSorted()) {
      const line = this.rates.lineOf(pool);
      const turn = await line.take(() => this.rates.ratesOf(pool), signal);
      if (!turn) return;
      const start = { line, turn };
      this.starts.set(pool, start);
      this.held.add(start);
    }
  }

  private spendSoon(held: HeldTurn, mostMs: number, place: object | undefined): void {
    const { clock } = this.rates;
    if (place && !firstTurnAtMs.has(place)) firstTurnAtMs.set(place, clock.now());
    const isCold = !place || clock.now() - (firstTurnAtMs.get(place) ?? 0) < warmUpMs;
    const usualMs = Math.min(mostMs, ...held.turn.rates.map(({ periodMs }) => heldShare * periodMs));
    const ms = Math.max(usualMs, isCold ? coldMs : 0);
    const wait = (): void => {
      const fromMs = clock.now();
      held.cancelTimer = clock.after(ms, () => {
        // A late timer shows that the machine stood still, and then the request did too.
        if (clock.now() - fromMs > ms + Math.max(20, usualMs / 2)) return wait();
        this.held.delete(held);
        held.line.spend(held.turn);
      });
    };
    wait();
  }
}
