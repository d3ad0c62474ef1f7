// Enforces a pool's store-wide limit with one lease for each running task. Processes queue for a lease, so that a busy
// one cannot keep the pool to itself.

import { keyPatterns, storeKeys } from "../../core/records/store-keys.js";
import { noSync, type Records } from "../../storage/records/records.js";
import { Budget } from "../../util/async/budget.js";
import { memoize } from "../../util/collections/memoize.js";
import type { Leases, ReleaseLease } from "../coordination/leases.js";

/** How far the queue may exceed the limit. Repeated offers go to other workers, so a whole fleet could join it. */
const queueBeyondLimit = 16;

type Taken = ReleaseLease | "crowded" | undefined;

export class PoolLimits {
  /** A process has one place in a pool's queue, so its tasks take that in order. */
  private readonly oneAtATime = memoize((_pool: string) => new Budget(1));

  constructor(
    private readonly records: Records,
    private readonly leases: Leases,
  ) {}

  /** A branch's tasks wait until none of production's does. */
  private get yields(): true | undefined {
    return this.records.branch && true;
  }

  /** Waits for a lease. Returns undefined after an abort or once the limit is lifted, or "crowded" for a full queue. */
  take(pool: string, limitNow: () => number | undefined, signal: AbortSignal): Promise<Taken> {
    return this.oneAtATime(pool).spend(1, () => this.queueFor(pool, limitNow, signal));
  }

  private async queueFor(pool: string, limitNow: () => number | undefined, signal: AbortSignal): Promise<Taken> {
    const queueKey = storeKeys.poolLease(pool, this.leases.heartbeat.id);
    let hasQueued = false;
    const taken = await this.leases.pollUntil(keyPatterns.poolLeases(pool).slice(0, -1), signal, async () => {
      const limit = limitNow();
      if (limit === undefined) return "lifted";
      const found = await this.tryTake(pool, limit, queueKey);
      if (found) return found;
      // The queue entry is created on each try, since others delete it if this process's heartbeat lapses.
      hasQueued = true;
      await this.records.leases.create(queueKey, { holder: this.leases.heartbeat.id, yields: this.yields }, noSync);
      return undefined;
    });
    if (hasQueued) await this.records.leases.delete(queueKey, noSync);
    return taken === "lifted" ? undefined : taken;
  }

  /** Takes the lowest free lease, unless live holders and earlier waiters fill the limit. Deletes dead entries. */
  private async tryTake(pool: string, limit: number, queueKey: string): Promise<Taken> {
    const { leases, records } = this;
    if (leases.heartbeat.pauses.wasRecentlyPaused) return undefined;
    const entries = await records.leases.list({ pattern: keyPatterns.poolLeases(pool) });
    const living = new Set([leases.heartbeat.id]);
    for (const holder of new Set(entries.map(({ value }) => value.holder))) {
      if (!living.has(holder) && (await leases.holderOf(holder))) living.add(holder);
    }
    const ownPlace = entries.find(({ key }) => key === queueKey)?.revision ?? Infinity;
    const ahead = new Set<string>();
    for (const { key, value, revision } of entries) {
      const isWaiting = key === storeKeys.poolLease(pool, value.holder);
      if (!living.has(value.holder)) await records.leases.delete(key, { expect: revision, sync: false });
      else if (!isWaiting || (value.yields === this.yields ? revision < ownPlace : this.yields)) ahead.add(key);
    }
    if (ahead.size >= limit) return ahead.size >= 2 * limit + queueBeyondLimit ? "crowded" : undefined;
    let number = 0;
    while (ahead.has(storeKeys.poolLease(pool, number))) number++;
    return leases.write(storeKeys.poolLease(pool, number), 0);
  }
}
