// Keeps ready tasks in order of priority and age until their pool has room, so that a better one can still pass them.
// Here and in the subclasses, the tasks that name the same several pools count as one more pool: their `queue`.

import TinyQueue from "tinyqueue";
import type { RunView } from "../../core/runs/run-view.js";
import type { Offer } from "../../core/runs/task.js";
import type { TaskRef } from "../../storage/records/task-results.js";

/** How long an offer stays unclaimed before it is repeated, since a queue or a worker may have dropped it. */
export const repeatOfferMs = 5000;

export interface ReadyTask {
  readonly task: TaskRef;
  /** The view in which the task is ready. */
  readonly view: RunView;
  /** Higher goes first. */
  readonly priority: number;
  /** A value from `nextAge`. The members of a node share one. */
  readonly age: number;
  /** Builds the offer, or none if its inputs are missing. Called once the pool has room, as inputs may be large. */
  readonly offer: () => Offer | Promise<Offer | undefined>;
  /** Called once, when the task is first offered or is removed. */
  readonly onLeave?: () => void;
}

export interface ReadyEntry extends ReadyTask {
  readonly sequence: number;
  hasLeft: boolean;
  isRemoved: boolean;
}

const byPriority = (a: ReadyEntry, b: ReadyEntry): number =>
  b.priority - a.priority || a.age - b.age || a.sequence - b.sequence;

function leave(entry: ReadyEntry): void {
  if (entry.hasLeft) return;
  entry.hasLeft = true;
  entry.onLeave?.();
}

/** The order of ready tasks. A subclass hands them to workers. */
export abstract class ReadyTasks {
  private readonly pools = new Map<string, TinyQueue<ReadyEntry>>();
  private readonly changed = new Set<string>();
  private sequence = 0;

  nextAge(): number {
    return this.sequence++;
  }

  /** Adds a ready task. Call the returned function once the task's state has changed. */
  add({ task, view, priority, age, offer, onLeave }: ReadyTask): () => void {
    const sequence = this.sequence++;
    const entry = { task, view, priority, age, offer, onLeave, sequence, hasLeft: false, isRemoved: false };
    this.putBack(entry);
    return () => this.remove(entry);
  }

  refill(): void {
    for (const pool of this.pools.keys()) this.fillSoon(pool);
  }

  /** Repeats the offers that have stayed unclaimed. Must be called about once a second. */
  abstract repeatUnclaimed(): void;

  /** Hands a pool's best tasks to workers, as far as those have room. */
  protected abstract fill(pool: string): void;

  /** Calls `action` at the point of a turn where tasks may be handed over. */
  protected abstract schedule(action: () => void): void;

  /** Fills a pool in the next turn, so that tasks which become ready together are ranked together. */
  protected fillSoon(pool: string): void {
    if (this.changed.has(pool) || !this.pools.get(pool)?.length) return;
    this.changed.add(pool);
    this.schedule(() => {
      this.fill(pool);
      this.changed.delete(pool);
    });
  }

  protected putBack(entry: ReadyEntry): void {
    const pool = entry.task.node.queue;
    const waiting = this.pools.get(pool);
    if (waiting) waiting.push(entry);
    else this.pools.set(pool, new TinyQueue([entry], byPriority));
    this.fillSoon(pool);
  }

  protected remove(entry: ReadyEntry): void {
    entry.isRemoved = true;
    leave(entry);
  }

  protected bestPriority(pool: string): number {
    return this.pools.get(pool)?.peek()?.priority ?? -Infinity;
  }

  /** Returns a pool's best task. One whose view is behind is dropped, since the next view decides again. */
  protected peekBest(pool: string): ReadyEntry | undefined {
    const waiting = this.pools.get(pool);
    for (let entry = waiting?.peek(); entry; entry = waiting?.peek()) {
      if (!entry.isRemoved && !entry.view.isBehind) return entry;
      waiting?.pop();
    }
    return undefined;
  }

  protected takeBest(pool: string): ReadyEntry | undefined {
    const entry = this.peekBest(pool) && this.pools.get(pool)?.pop();
    if (entry) leave(entry);
    return entry;
  }
}
