// Hands ready tasks to the worker in the same process. It claims them in the commit of the results that they waited for.

import type { Clock } from "../../core/platform.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import type { LocalWorker } from "../turns/local-worker.js";
import type { Turns } from "../turns/turns.js";
import { type ReadyEntry, ReadyTasks, repeatOfferMs } from "./ready-tasks.js";

/** How many declined tasks hold a pool back. Their reason, such as a cancel or a crowded pool, would hold for the rest. */
const declinedMax = 16;

/**
 * Checks whether a task has never been attempted. Only then can its claim be taken back without a trace: that of a rerun
 * keeps a cancel from restoring the old result, and a retry would be blamed for a crash.
 */
const isNew = ({ task: { node, member }, view }: ReadyEntry): boolean =>
  view.rerunCountOf(node) === 0 && !view.taskStateOf(node, member)?.value.attempt;

export class LocalOffers extends ReadyTasks {
  /** For each pool, the ready tasks that the worker took and did not claim, with the time. */
  private readonly declined = new Map<string, Map<ReadyEntry, number>>();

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
    for (const declined of this.declined.values()) {
      for (const [entry, atMs] of declined) {
        if (Math.abs(this.clock.now() - atMs) < repeatOfferMs) continue;
        declined.delete(entry);
        this.putBack(entry);
      }
    }
  }

  protected schedule(action: () => void): void {
    this.turns.decide(action);
  }

  protected override remove(entry: ReadyEntry): void {
    super.remove(entry);
    const pool = entry.task.node.queue;
    if (this.declined.get(pool)?.delete(entry)) this.fillSoon(pool);
  }

  protected fill(pool: string): void {
    const { worker } = this;
    if ((this.declined.get(pool)?.size ?? 0) >= declinedMax) return;
    for (;;) {
      const entry = this.peekBest(pool);
      if (!entry || !worker?.hasRoom(pool, isNew(entry))) return;
      this.takeBest(pool);
      worker.take(pool, entry.offer(), { view: entry.view, decline: () => this.decline(entry) });
    }
  }

  private decline(entry: ReadyEntry): void {
    if (!entry.isRemoved)
      getOrCreate(this.declined, entry.task.node.queue, () => new Map()).set(entry, this.clock.now());
  }
}
