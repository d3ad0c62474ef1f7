// Hands ready tasks to the worker in the same process. It claims them in the commit of the results that they waited for.

import type { Clock } from "../../core/platform.js";
import type { LocalWorker } from "../turns/local-worker.js";
import type { Turns } from "../turns/turns.js";
import { type ReadyEntry, ReadyTasks, repeatOfferMs } from "./ready-tasks.js";

export class LocalOffers extends ReadyTasks {
  /** The tasks that the worker took and did not claim, with the time. */
  private readonly declined = new Map<ReadyEntry, number>();

  constructor(
    /** Absent in a process that runs no tasks. */
    private readonly worker: LocalWorker | undefined,
    private readonly turns: Turns,
    private readonly clock: Clock,
  ) {
    super();
    if (worker) worker.onRoom = (pool) => this.fillSoon(pool);
  }

  repeatUnclaimed(): void {
    for (const [entry, atMs] of this.declined) {
      if (Math.abs(this.clock.now() - atMs) < repeatOfferMs) continue;
      this.declined.delete(entry);
      this.putBack(entry);
    }
  }

  protected schedule(action: () => void): void {
    this.turns.decide(action);
  }

  protected fill(pool: string): void {
    const { worker } = this;
    while (worker?.hasRoom(pool)) {
      const entry = this.takeBest(pool);
      if (!entry) return;
      worker.take(pool, entry.offer(), { view: entry.view, decline: () => this.declined.set(entry, this.clock.now()) });
    }
  }
}
