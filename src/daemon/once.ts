// What `daemon --once` does as the leader: it lets the graphs work until nothing is left to do, and then ends.

import { sleep } from "../core/platform.js";
import { storeKeys } from "../core/records/store-keys.js";
import type { AppContext } from "../features/context.js";
import { inReadingOrder } from "../features/cross-graph/reading-order.js";
import { noSync, type Records } from "../storage/records/records.js";
import type { RunFeed } from "../storage/records/run-feed.js";
import type { Leader } from "./leader.js";

/** The moment at which a start of `daemon --once` became the leader. */
export interface OnceStart {
  /** Later ticks are left for the next start, or a schedule that fires faster than it runs would never let it end. */
  readonly atMs: number;
  readonly revision: number;
}

/** Records that `daemon --once` serves the store, and returns the revision of that write. */
async function recordOnce(records: Records, atMs: number): Promise<number> {
  const [revision] = await records.commit([records.once.writeOf(storeKeys.once, { started_at_ms: atMs })], noSync);
  // A cluster that is changing its leader may refuse any write.
  return typeof revision === "number" ? revision : recordOnce(records, atMs);
}

export async function beginOnce(app: AppContext): Promise<OnceStart> {
  const atMs = app.platform.clock.now();
  return { atMs, revision: await recordOnce(app.records, atMs) };
}

/** The longest pause between two looks at the jobs. A look reads only memory. */
const lookMs = 100;

export class OnceRun {
  constructor(
    private readonly app: AppContext,
    private readonly feed: RunFeed,
    private readonly leader: Leader,
    private readonly start: OnceStart,
    private readonly signal: AbortSignal,
  ) {}

  /**
   * Does all that is due. Returns false if the signal aborted first.
   *
   * Hours of ticks fall due together here, so a graph gets its turn only after those that it reads. Otherwise it would
   * take old partition keys and old `latest` data, and its sources would time out just before they arrive. Backfills
   * come last, so that a long one cannot starve a schedule.
   */
  async run(): Promise<boolean> {
    const { leader, signal } = this;
    const stages = await inReadingOrder(this.app.records, leader.graphs);
    for (const stage of stages) {
      if (signal.aborted) return false;
      await leader.admit(stage);
      await this.settle();
    }
    if (signal.aborted) return false;
    await leader.admitAll();
    await this.settle();
    // A short timeout must not put a report off until the next start. It comes last, since a backfill may bring the source.
    while (!signal.aborted && leader.awaitsOptional) {
      await this.until(() => !leader.awaitsOptional);
      await this.settle();
    }
    if (!signal.aborted) await leader.finish();
    return !signal.aborted;
  }

  /**
   * Waits until no job has work, and none is on its way. A job hears of some of its own writes only through a watch. So
   * this writes a record after them and waits for it, since a watch delivers in order, and repeats if any job woke.
   */
  private async settle(): Promise<void> {
    const { leader, feed, signal } = this;
    while (!signal.aborted) {
      await this.until(() => !leader.isBusy);
      const { activity } = leader;
      await leader.recheck();
      const revision = await recordOnce(this.app.records, this.start.atMs);
      await this.until(() => feed.revision >= revision && !feed.isLoading);
      if (leader.isBusy || leader.activity !== activity) continue;
      // Nothing is left that could change a source, so every burst is over.
      leader.endDebounces();
      if (leader.activity === activity) return;
    }
  }

  private async until(condition: () => boolean): Promise<void> {
    for (let looks = 0; !this.signal.aborted && !condition(); looks++)
      await sleep(this.app.platform.clock, Math.min(looks, lookMs));
  }
}
