// Lets a worker's tasks into their pools. A task needs a slot of this process in each, a lease in each that has a limit,
// and a turn in each that has a rate. Every process takes these in one order, and each is given in the order of asking. So
// no tasks wait for each other in a circle, and none waits for ever.

import type { Cancel } from "../../core/platform.js";
import { poolsOf } from "../../core/pools/queues.js";
import { noRateError, type Rate } from "../../core/pools/rate.js";
import { isLimited, PoolRules, type PoolTerms } from "../../core/pools/rules.js";
import { type DeclaredPool, type Slots, slotsIn } from "../../core/records/records.js";
import type { Throttle } from "../../core/runs/task.js";
import { watchPoolRules } from "../../storage/records/pool-rules.js";
import type { StopController } from "../../util/async/stop-controller.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import type { ReleaseLease } from "../coordination/leases.js";
import { EarlyClaims } from "./early-claims.js";
import { Fence, type SetDeadline } from "./fence.js";
import { FreeLeases } from "./free-leases.js";
import { PoolLimits } from "./pool-limits.js";
import { PoolSlots } from "./pool-slots.js";
import { RateLine, type RateLineOptions } from "./rate-line.js";
import { type HeldTurn, type TaskRates, TaskTurns } from "./task-turns.js";

export interface PoolGateOptions extends RateLineOptions {
  readonly slots?: Slots;
  readonly setDeadline?: SetDeadline;
  /** True where definitions come from files. Their limits then hold even if the published ones are looser. */
  readonly runsFiles?: boolean;
  /** Called when a task has waited for a while for its turn to start. */
  readonly onRateWait?: (pool: string, rates: readonly Rate[]) => void;
}

/** What a task holds in its pools. */
export interface Place {
  readonly queue: TaskQueue;
  readonly declared: readonly DeclaredPool[];
  /** Set if the task may have been let in before it has a slot. */
  early: EarlyClaims | undefined;
  slots: readonly Pool[];
  leases: (readonly [FreeLeases, ReleaseLease])[] | undefined;
  unguard: Cancel | undefined;
  turns: TaskTurns | undefined;
  hasLeft: boolean;
}

interface Pool {
  readonly name: string;
  readonly slots: PoolSlots;
  /** Absent where a commit is quick. */
  readonly early: EarlyClaims | undefined;
  /** The queues whose tasks use the pool. */
  readonly queues: TaskQueue[];
}

interface TaskQueue {
  readonly name: string;
  /** The pool that decides which processes take the queue's tasks. */
  readonly first: Pool;
  /** All its pools, in the order in which they are taken. */
  readonly pools: readonly Pool[];
  /** What the definition of its latest task declares. */
  declared: readonly DeclaredPool[];
  /** While a task waits here, further ones stay where a better one can pass them. */
  waiting: number;
  /** How many tasks with turns have got through in quick succession, and when the last did. */
  streak: number;
  passedAtMs: number;
}

/** For how long a task keeps a turn while it waits for something else. */
const patienceMs = 1000;
/** The longest gap within a streak, and the most tasks of a queue that enter together. */
const streakGapMs = 250;
const streakMax = 8;
const longWaitMs = 5000;
const none = [] as const;

export class PoolGate {
  /** Called when a queue may have room again. */
  onRoom: ((queue: string) => void) | undefined;
  private readonly rules = new PoolRules();
  private readonly limits: PoolLimits;
  private readonly fence: Fence;
  private readonly pools = new Map<string, Pool>();
  private readonly queues = new Map<string, TaskQueue>();
  private readonly lines = new Map<string, RateLine>();
  private readonly freeLeases = new Map<string, FreeLeases>();
  private stopWatching?: Cancel;

  constructor(
    private readonly options: PoolGateOptions,
    /** Ends the waits of the tasks that have not started. */
    private readonly stopping: AbortSignal,
  ) {
    const { records, platform, leases, setDeadline } = options;
    this.limits = new PoolLimits(records, leases);
    this.fence = new Fence(platform.clock, leases.heartbeat, setDeadline);
    stopping.addEventListener("abort", () => {
      for (const { early } of this.pools.values()) early?.close();
    });
  }

  async start(): Promise<void> {
    const changed = (): void => {
      for (const { slots } of this.pools.values()) slots.handOut();
      for (const line of this.lines.values()) line.update();
      for (const name of this.queues.keys()) this.onRoom?.(name);
    };
    this.stopWatching = await watchPoolRules(this.options.records, this.rules, changed, this.options.onError);
  }

  async stop(): Promise<void> {
    this.stopWatching?.();
    await Promise.all([...this.lines.values(), ...this.freeLeases.values()].map((each) => each.stop()));
  }

  /** Returns how many tasks of a pool this process may run at once. */
  slotsOf(pool: string, declared: readonly DeclaredPool[] = none): number {
    const { limit = Infinity, declaredLimit } = this.termsOf(pool, declared);
    return Math.min(limit, slotsIn(this.options.slots, pool, declaredLimit));
  }

  /** Returns how many tasks the worker may take from a queue now. */
  roomIn(name: string, mayClaimEarly = false): number {
    const queue = this.queueNamed(name);
    const { first, pools, declared, waiting } = queue;
    const slots = this.slotsOf(first.name, declared);
    const room = slots - first.slots.used;
    if (slots === 0) return 0;
    if (waiting > 0) return Math.min(room, this.streakOf(queue)) - waiting;
    // A task must be among the waiters for a slot, or the tasks of other queues could take every one that is freed.
    if (pools.length > 1 || first.slots.hasWaiters) return 1;
    // Other processes may be waiting for the lease or the turn that each task holds.
    if (isLimited(this.termsOf(first.name, declared))) return Math.min(room, Math.max(1, this.streakOf(queue)));
    return room + ((mayClaimEarly && first.queues.length === 1 && first.early?.count) || 0);
  }

  placeIn(queue: string, declared: readonly DeclaredPool[] = none): Place {
    return {
      queue: this.queueNamed(queue),
      declared,
      early: undefined,
      slots: none,
      leases: undefined,
      unguard: undefined,
      turns: undefined,
      hasLeft: false,
    };
  }

  /** Takes what a task needs, and returns whether it may start. It returns a promise only if the task must wait. */
  enter(place: Place, stop: StopController): true | Promise<boolean> {
    const { queue, declared } = place;
    const { first, pools } = queue;
    queue.declared = declared;
    const isContended =
      (!first.early || first.queues.length > 1) && first.slots.used >= this.slotsOf(first.name, declared);
    if (pools.length > 1 || isContended || isLimited(this.termsOf(first.name, declared))) {
      queue.waiting++;
      return this.wait(place, stop).finally(() => {
        queue.waiting--;
        queue.streak = place.turns ? Math.min(streakMax, this.streakOf(queue) + 1) : 0;
        queue.passedAtMs = this.options.platform.clock.now();
        this.onRoom?.(queue.name);
      });
    }
    first.slots.used++;
    place.slots = pools;
    place.early = first.early;
    return true;
  }

  /** Returns a task's side of the rates. Most tasks never take a turn, and get only this small object. */
  throttleOf(place: Place): Throttle {
    if (place.turns) return place.turns;
    return {
      hasStartTurns: false,
      started() {},
      used: (call, where) => place.turns?.used(call, where),
      take: (call, pool, log) => {
        place.turns ??= new TaskTurns(this.ratesFor(place), new Map());
        if (place.hasLeft) place.turns.end(false);
        return place.turns.take(call, pool, log);
      },
    };
  }

  /** Releases what a task holds. It returns a promise only if it has to delete leases. */
  leave(place: Place, stop: StopController): Promise<unknown> | undefined {
    const { leases, slots, turns, unguard } = place;
    turns?.end(false);
    place.hasLeft = true;
    unguard?.();
    // The fence stops a task whose leases may have expired.
    if (leases && stop.aborted)
      return Promise.all(leases.map(([, release]) => release())).finally(() => this.release(slots));
    for (const [free, release] of leases ?? none) free.keep(release);
    return void this.release(slots);
  }

  private release(pools: readonly Pool[]): void {
    for (const { slots, queues } of pools) {
      slots.release();
      for (const { name } of queues) this.onRoom?.(name);
    }
  }

  /** Entering takes several round trips to the store, so at a high rate several tasks must do that at once. */
  private streakOf({ streak, passedAtMs }: TaskQueue): number {
    return Math.abs(this.options.platform.clock.now() - passedAtMs) < streakGapMs ? streak : 0;
  }

  private termsOf(pool: string, declared: readonly DeclaredPool[]): PoolTerms {
    return this.rules.termsOf(pool, declared, !this.options.runsFiles);
  }

  private queueNamed(name: string): TaskQueue {
    const known = this.queues.get(name);
    if (known) return known;
    const names = poolsOf(name);
    const pools = names.toSorted().map((pool) => this.poolNamed(pool));
    const queue = {
      name,
      first: this.poolNamed(names[0]),
      pools,
      declared: none,
      waiting: 0,
      streak: 0,
      passedAtMs: 0,
    };
    for (const pool of pools) pool.queues.push(queue);
    this.queues.set(name, queue);
    return queue;
  }

  private poolNamed(name: string): Pool {
    const { clock, timings } = this.options.platform;
    return getOrCreate(this.pools, name, () => {
      const count = slotsIn(this.options.slots, name);
      const early = timings.earlyClaimMs > 0 ? new EarlyClaims(count, clock, timings.earlyClaimMs) : undefined;
      return { name, slots: new PoolSlots(), early, queues: [] };
    });
  }

  private ratesFor({ declared }: Place): TaskRates {
    const ratesOf = (pool: string) => this.termsOf(pool, declared).rates;
    return {
      clock: this.options.platform.clock,
      ratesOf,
      lineOf: (pool) => getOrCreate(this.lines, pool, () => new RateLine(this.options, pool)),
      refuse: (pool) => {
        const rated = [...this.rules.pools, ...declared.map((each) => each.pool)].filter((name) => ratesOf(name)[0]);
        return noRateError(pool, rated);
      },
    };
  }

  /**
   * A rate may keep a task waiting for an hour, so the task first waits for its turns without any slot. It must not hold a
   * turn for long while it waits for a slot, since the task in that slot may need the turn. So it gives such a turn back,
   * and takes another once it has its slots.
   */
  private async wait(place: Place, stop: StopController): Promise<boolean> {
    const rates = this.ratesFor(place);
    const starts = new Map<string, HeldTurn>();
    try {
      if (!(await this.takeTurns(place, rates, starts, patienceMs)) || !(await this.takeSlots(place, stop)))
        return false;
      // Turns are taken in order too, so a task that lacks one begins again.
      if (place.queue.pools.some(({ name }) => starts.get(name)?.turn.state !== "held" && rates.ratesOf(name)[0]))
        for (const { line, turn } of starts.values()) line.giveBack(turn);
      for (const { cancelTimer } of starts.values()) cancelTimer?.();
      return await this.takeTurns(place, rates, starts, undefined);
    } finally {
      for (const [pool, start] of starts) {
        start.cancelTimer?.();
        start.cancelTimer = undefined;
        if (start.turn.state !== "held") starts.delete(pool);
      }
      if (starts.size > 0) place.turns = new TaskTurns(rates, starts);
    }
  }

  /** Takes the turns that the task lacks. Each is given back after `keptMs`. */
  private async takeTurns(
    { queue }: Place,
    { clock, ratesOf, lineOf }: TaskRates,
    starts: Map<string, HeldTurn>,
    keptMs: number | undefined,
  ): Promise<boolean> {
    for (const { name } of queue.pools) {
      if (ratesOf(name).length === 0 || starts.get(name)?.turn.state === "held") continue;
      const line = lineOf(name);
      const cancel = clock.after(longWaitMs, () => this.options.onRateWait?.(name, ratesOf(name)));
      const turn = await line.take(() => ratesOf(name), this.stopping);
      cancel();
      if (!turn) return false;
      const cancelTimer = keptMs === undefined ? undefined : clock.after(keptMs, () => line.giveBack(turn));
      starts.set(name, { line, turn, cancelTimer });
    }
    return true;
  }

  private async takeSlots(place: Place, stop: StopController): Promise<boolean> {
    const { queue, declared } = place;
    for (const pool of queue.pools) {
      const limit = () => this.termsOf(pool.name, declared).limit;
      // A process that does not serve a task's further pool has no slots to count there.
      const count = (): number => this.slotsOf(pool.name, declared) || Infinity;
      if (!(await pool.slots.take(count, this.stopping))) return false;
      place.slots = [...place.slots, pool];
      const most = limit();
      if (most === undefined) continue;
      const free = getOrCreate(this.freeLeases, pool.name, () => new FreeLeases(this.options, pool.name));
      const lease = (await free.take(most)) ?? (await this.limits.take(pool.name, limit, this.stopping));
      // The scheduler will repeat the offer.
      if (lease === "crowded") return false;
      if (!lease) continue;
      place.leases = [...(place.leases ?? []), [free, lease]];
      place.unguard ??= this.fence.guard(stop);
    }
    return !this.stopping.aborted;
  }
}
