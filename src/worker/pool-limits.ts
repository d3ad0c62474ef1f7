// Enforces a pool's store-wide limit with one lease for each running task. Processes queue for a lease, so that a busy
// one cannot keep the pool to itself.
import type { OnFault } from "../model/background.js";
import { keys, patterns } from "../model/keys.js";
import type { Leases, Release } from "../records/lease.js";
import { ordered, type Records } from "../records/records.js";
import type { Watch } from "../store/store.js";

/** Bounds the queue. A repeated offer goes to another worker, so a whole fleet would otherwise end up in it. */
const lineBeyondLimit = 16;

export class PoolLimits {
  onChange: (() => void) | undefined;
  private readonly limits = new Map<string, number>();
  private watch: Watch | undefined;

  private constructor(
    private readonly records: Records,
    private readonly leases: Leases,
  ) {}

  static async open(records: Records, leases: Leases, onFault: OnFault): Promise<PoolLimits> {
    const pools = new PoolLimits(records, leases);
    pools.watch = await records.pools.watch({ pattern: patterns.pools, from: "current" }, (change) => {
      if (change.op === "put") pools.limits.set(change.key, change.value.limit);
      else pools.limits.delete(change.key);
      pools.onChange?.();
    });
    pools.watch.done.catch(onFault);
    return pools;
  }

  limitOf(pool: string): number | undefined {
    return this.limits.size === 0 ? undefined : this.limits.get(keys.pool(pool));
  }

  /**
   * Waits for a lease. Returns undefined if `signal` aborts or the limit is lifted, and "crowded" if the queue is full.
   */
  async take(pool: string, signal: AbortSignal): Promise<Release | "crowded" | undefined> {
    const place = keys.poolLease(pool, this.leases.pulse.id);
    let hasQueued = false;
    const taken = await this.leases.until(patterns.poolLeases(pool).slice(0, -1), signal, async () => {
      const limit = this.limitOf(pool);
      if (limit === undefined) return "lifted";
      const found = await this.tryTake(pool, limit, place);
      if (found) return found;
      // The queue entry is created on each try, since it is lost if this process's heartbeat lapses.
      hasQueued = true;
      await this.records.leases.create(place, { holder: this.leases.pulse.id }, ordered);
      return undefined;
    });
    if (hasQueued) await this.records.leases.delete(place, ordered);
    return taken === "lifted" ? undefined : taken;
  }

  stop(): void {
    this.watch?.stop();
  }

  private async tryTake(pool: string, limit: number, place: string): Promise<Release | "crowded" | undefined> {
    const { leases, records } = this;
    if (leases.pulse.pauses.isRecent) return undefined;
    const entries = await records.leases.list({ pattern: patterns.poolLeases(pool) });
    const living = new Set([leases.pulse.id]);
    for (const holder of new Set(entries.map(({ value }) => value.holder))) {
      if (!living.has(holder) && (await leases.holderOf(holder))) living.add(holder);
    }
    const ownTurn = entries.find(({ key }) => key === place)?.revision ?? Infinity;
    const ahead = new Set<string>();
    for (const { key, value, revision } of entries) {
      const isWaiting = key === keys.poolLease(pool, value.holder);
      if (!living.has(value.holder)) await records.leases.delete(key, { expect: revision, ordered: true });
      else if (!isWaiting || revision < ownTurn) ahead.add(key);
    }
    if (ahead.size >= limit) return ahead.size >= 2 * limit + lineBeyondLimit ? "crowded" : undefined;
    let number = 0;
    while (ahead.has(keys.poolLease(pool, number))) number++;
    return leases.write(keys.poolLease(pool, number), 0);
  }
}
