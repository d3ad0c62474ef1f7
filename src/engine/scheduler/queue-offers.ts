// Offers ready tasks to other processes through a queue, which gets little more than their workers can take.

import type { Clock } from "../../core/platform.js";
import type { Offer } from "../../core/runs/task.js";
import type { Queue } from "../../storage/contract/queue.js";
import { taskStateKey } from "../../storage/records/task-results.js";
import { ChurnMap } from "../../util/collections/churn-map.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import type { Turns } from "../turns/turns.js";
import { type ReadyEntry, ReadyTasks, repeatOfferMs } from "./ready-tasks.js";

interface Offered {
  readonly entry: ReadyEntry;
  /** The store key of the task state. */
  readonly id: string;
  readonly offer: ReturnType<ReadyEntry["offer"]>;
  atMs: number;
}

interface Pool {
  /** The tasks that are offered and not yet claimed, by sequence. */
  readonly offered: ChurnMap<number, Offered>;
  /** A lower bound on their priorities. */
  lowestPriority: number;
}

export class QueueOffers extends ReadyTasks {
  private readonly sent = new Map<string, Pool>();

  constructor(
    private readonly queue: Queue<Offer>,
    private readonly slotsOf: (pool: string) => number,
    private readonly turns: Turns,
    private readonly clock: Clock,
  ) {
    super();
  }

  repeatUnclaimed(): void {
    const now = this.clock.now();
    for (const [name, pool] of this.sent) {
      for (const offered of pool.offered.values())
        if (Math.abs(now - offered.atMs) >= repeatOfferMs) this.send(name, pool, offered);
    }
  }

  /** Waits for the commit, since another process must not start a task before its inputs are stored. */
  protected schedule(action: () => void): void {
    this.turns.afterCommit(action);
  }

  protected override remove(entry: ReadyEntry): void {
    super.remove(entry);
    const pool = entry.task.node.queue;
    const offered = this.sent.get(pool)?.offered.take(entry.sequence);
    if (!offered) return;
    this.queue.forget(pool, offered.id);
    this.fillSoon(pool);
  }

  protected fill(name: string): void {
    const pool = getOrCreate(this.sent, name, () => ({
      offered: new ChurnMap<number, Offered>(),
      lowestPriority: Infinity,
    }));
    this.withdrawOutranked(name, pool);
    for (const slots = this.slotsOf(name); pool.offered.size < slots; ) {
      const entry = this.takeBest(name);
      if (!entry) return;
      const offered = { entry, id: taskStateKey(entry.task), offer: entry.offer(), atMs: 0 };
      pool.offered.set(entry.sequence, offered);
      pool.lowestPriority = Math.min(pool.lowestPriority, entry.priority);
      this.send(name, pool, offered);
    }
  }

  /** Withdraws the offers that no worker has taken yet and that a newer task outranks. */
  private withdrawOutranked(name: string, pool: Pool): void {
    const best = this.bestPriority(name);
    if (best <= pool.lowestPriority) return;
    pool.lowestPriority = Infinity;
    for (const { entry, id } of pool.offered.values()) {
      if (entry.priority < best && this.queue.withdraw(name, id)) {
        pool.offered.take(entry.sequence);
        this.putBack(entry);
      } else pool.lowestPriority = Math.min(pool.lowestPriority, entry.priority);
    }
  }

  private send(name: string, pool: Pool, offered: Offered): void {
    const { entry, id, offer } = offered;
    offered.atMs = this.clock.now();
    const send = (built: Offer | undefined): void => {
      if (built && pool.offered.get(entry.sequence) === offered) this.queue.offer(name, id, built);
    };
    if (offer instanceof Promise) void offer.then(send);
    else send(offer);
  }
}
