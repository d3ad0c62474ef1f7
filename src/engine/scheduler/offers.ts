// Keeps ready tasks while their order can still change, and offers a pool's queue little more than it can take.

import TinyQueue from "tinyqueue";
import type { Cancel, Clock } from "../../core/platform.js";
import type { Offer } from "../../core/runs/task.js";
import type { Queue } from "../../storage/store.js";
import { ChurnMap } from "../../util/collections/churn-map.js";

/** How long an offer stays unclaimed before it is repeated, in case the queue has dropped it. */
const repeatOfferMs = 5000;

export interface ReadyTask {
  /** The store key of the task state. */
  readonly id: string;
  readonly pool: string;
  /** Higher goes first. */
  readonly priority: number;
  /** A value from `nextAge`. The members of a node share one. */
  readonly age: number;
  /** Builds the offer, or none if its inputs are missing. Called once the pool has room, as inputs may be large. */
  readonly offer: () => Offer | Promise<Offer | undefined>;
  /** Called once, when the task is offered or withdrawn. */
  readonly onLeave?: () => void;
}

interface Entry {
  readonly task: ReadyTask;
  readonly sequence: number;
  isWaiting: boolean;
  hasLeft: boolean;
  offeredAtMs: number;
  /** Set while the task is offered. */
  offer?: ReturnType<ReadyTask["offer"]>;
}

interface Pool {
  readonly name: string;
  readonly waiting: TinyQueue<Entry>;
  /** The tasks that are offered and not yet claimed, by sequence. */
  readonly offered: ChurnMap<number, Entry>;
  /** A lower bound on the priorities of the offered tasks. */
  lowestOffered: number;
}

const byPriority = (a: Entry, b: Entry): number =>
  b.task.priority - a.task.priority || a.task.age - b.task.age || a.sequence - b.sequence;

export class Offers {
  private readonly pools = new Map<string, Pool>();
  private readonly changed = new Set<Pool>();
  private sequence = 0;

  constructor(
    private readonly queue: Queue<Offer>,
    private readonly clock: Clock,
    private readonly slotsOf: (pool: string) => number,
  ) {}

  nextAge(): number {
    return this.sequence++;
  }

  /** Adds a ready task. Call the returned function once the task's state has changed, to make room for the next. */
  add(task: ReadyTask): Cancel {
    const pool = this.pools.get(task.pool) ?? {
      name: task.pool,
      waiting: new TinyQueue([], byPriority),
      offered: new ChurnMap(),
      lowestOffered: Infinity,
    };
    this.pools.set(task.pool, pool);
    const entry: Entry = { task, sequence: this.sequence++, isWaiting: true, hasLeft: false, offeredAtMs: 0 };
    pool.waiting.push(entry);
    this.fillSoon(pool);
    return () => {
      leave(entry);
      entry.offer = undefined;
      if (!pool.offered.take(entry.sequence)) return;
      this.queue.forget(pool.name, task.id);
      this.fillSoon(pool);
    };
  }

  refill(): void {
    for (const pool of this.pools.values()) this.fillSoon(pool);
  }

  repeatUnclaimed(): void {
    const now = this.clock.now();
    for (const pool of this.pools.values()) {
      for (const entry of pool.offered.values())
        if (Math.abs(now - entry.offeredAtMs) >= repeatOfferMs) this.send(pool, entry);
    }
  }

  /** Fills a pool in a microtask, so that tasks which become ready together are ranked together. */
  private fillSoon(pool: Pool): void {
    if (this.changed.has(pool)) return;
    this.changed.add(pool);
    queueMicrotask(() => {
      this.fill(pool);
      this.changed.delete(pool);
    });
  }

  /** Withdraws the offers that no worker has taken yet and that a newer task outranks. */
  private withdrawOutranked(pool: Pool): void {
    const best = pool.waiting.peek()?.task.priority ?? -Infinity;
    if (best <= pool.lowestOffered) return;
    pool.lowestOffered = Infinity;
    for (const entry of pool.offered.values()) {
      const { id, priority } = entry.task;
      if (priority < best && this.queue.withdraw(pool.name, id)) {
        pool.offered.take(entry.sequence);
        entry.isWaiting = true;
        entry.offer = undefined;
        pool.waiting.push(entry);
      } else pool.lowestOffered = Math.min(pool.lowestOffered, priority);
    }
  }

  private fill(pool: Pool): void {
    this.withdrawOutranked(pool);
    for (const slots = this.slotsOf(pool.name); pool.offered.size < slots; ) {
      const entry = pool.waiting.pop();
      if (!entry) return;
      if (entry.isWaiting) this.send(pool, entry);
      leave(entry);
    }
  }

  private send(pool: Pool, entry: Entry): void {
    entry.offeredAtMs = this.clock.now();
    pool.offered.set(entry.sequence, entry);
    pool.lowestOffered = Math.min(pool.lowestOffered, entry.task.priority);
    const offer = entry.offer ?? entry.task.offer();
    entry.offer = offer;
    const send = (built: Offer | undefined): void => {
      if (built && entry.offer === offer) this.queue.offer(pool.name, entry.task.id, built);
    };
    if (offer instanceof Promise) void offer.then(send);
    else send(offer);
  }
}

function leave(entry: Entry): void {
  entry.isWaiting = false;
  if (entry.hasLeft) return;
  entry.hasLeft = true;
  entry.task.onLeave?.();
}
