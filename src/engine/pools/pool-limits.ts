// Enforces a pool's store-wide limit with one lease for each running task. Processes queue for a lease, so that a busy
// one cannot keep the pool to itself.

import { keyPatterns, storeKeys } from "../../core/records/store-keys.js";
import type { Watch } from "../../storage/contract/records.js";
import { noSync, type Records } from "../../storage/records/records.js";
import type { OnError } from "../../util/async/background.js";
import { Budget } from "../../util/async/budget.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import { memoize } from "../../util/collections/memoize.js";
import type { Leases, ReleaseLease } from "../coordination/leases.js";

/** How far the queue may exceed the limit. Repeated offers go to other workers, so a whole fleet could join it. */
const queueBeyondLimit = 16;

type Taken = ReleaseLease | "crowded" | undefined;

export class PoolLimits {
  /** A process has one place in a pool's queue, so its tasks take that in order. */
  private readonly oneAtATime = memoize((_pool: string) => new Budget(1));
  /** The store keys of each pool's leases and waiters, as a watch has them. */
  private readonly known = new Map<string, { readonly keys: Set<string>; readonly watch: Promise<Watch> }>();

  constructor(
    private readonly records: Records,
    private readonly leases: Leases,
    private readonly onError: OnError,
  ) {}

  /** A branch's tasks wait until none of production's does. */
  private get yields(): true | undefined {
    return this.records.branch && true;
  }

  /** Waits for a lease. Returns undefined after an abort or once the limit is lifted, or "crowded" for a full queue. */
  take(pool: string, limitNow: () => number | undefined, signal: AbortSignal): Promise<Taken> {
    const take = async () => (await this.takeFree(pool, limitNow())) ?? this.queueFor(pool, limitNow, signal);
    return this.oneAtATime(pool).spend(1, take);
  }

  async stop(): Promise<void> {
    for (const { watch } of this.known.values()) (await watch.catch(() => undefined))?.stop();
  }

  /**
   * Takes a lease with one write if the pool has room and nobody waits, since a listing takes many requests on NATS. The
   * watch may lag, but only `limit` keys can be created.
   */
  private async takeFree(pool: string, limit = 0): Promise<ReleaseLease | undefined> {
    const { keys, watch } = getOrCreate(this.known, pool, () => this.watchKeys(pool));
    const { heartbeat } = this.leases;
    await watch;
    if (keys.size >= limit || heartbeat.pauses.wasRecentlyPaused) return undefined;
    if ([...keys].some((key) => !/\.\d+$/.test(key))) return undefined;
    // Processes begin at different numbers, so that they seldom try the same one.
    let number = Number.parseInt(heartbeat.id.slice(-4), 36) % limit || 0;
    while (keys.has(storeKeys.poolLease(pool, number))) number = (number + 1) % limit;
    return this.leases.write(storeKeys.poolLease(pool, number), 0);
  }

  private watchKeys(pool: string): { keys: Set<string>; watch: Promise<Watch> } {
    const keys = new Set<string>();
    const watch = this.records.leases.watch(
      { pattern: keyPatterns.poolLeases(pool), from: "current" },
      ({ key, op }) => {
        if (op === "put") keys.add(key);
        else keys.delete(key);
      },
    );
    watch.then(({ done }) => done).catch(this.onError);
    return { keys, watch };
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
