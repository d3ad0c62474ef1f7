// The quick ways to a lease of a pool that has room: one that a task here has just finished with, or one write. The sure
// way is a listing, which takes many requests on NATS. The watch may lag, but only `limit` keys can be created.

import type { Cancel } from "../../core/platform.js";
import { keyPatterns, storeKeys } from "../../core/records/store-keys.js";
import type { Watch } from "../../storage/contract/records.js";
import { Background } from "../../util/async/background.js";
import type { ReleaseLease } from "../coordination/leases.js";
import type { RateLineOptions } from "./rate-line.js";

/** How many leases that look free are tried. */
const triesMax = 3;
/** How long a lease is kept for this process's next task. */
const keptMs = 100;

const isWaiter = (key: string): boolean => !/\.\d+$/.test(key);

export class FreeLeases {
  private readonly background: Background;
  private readonly watch: Promise<Watch>;
  /** The store keys of the pool's leases and waiters, and of the leases that this process is writing. */
  private readonly keys = new Set<string>();
  private readonly writing = new Set<string>();
  private readonly kept = new Map<ReleaseLease, Cancel>();
  /** The number from which this process looks for a lease. It moves after a conflict, so processes come to differ. */
  private from = 0;

  constructor(
    private readonly options: RateLineOptions,
    private readonly pool: string,
  ) {
    const { records, onError } = options;
    this.background = new Background(onError);
    this.watch = records.leases.watch({ pattern: keyPatterns.poolLeases(pool), from: "current" }, ({ key, op }) => {
      if (op === "delete") this.keys.delete(key);
      else this.keys.add(key);
      if (op === "put" && isWaiter(key)) this.releaseKept();
    });
    this.watch.then(({ done }) => done).catch(onError);
  }

  async take(limit: number): Promise<ReleaseLease | undefined> {
    const { leases, platform } = this.options;
    await this.watch;
    // After a pause, others may have taken this process's leases.
    const isUnsure = leases.heartbeat.pauses.wasRecentlyPaused;
    if (isUnsure || this.keys.size > limit) this.releaseKept();
    for (const [release, cancel] of this.kept) {
      cancel();
      this.kept.delete(release);
      return release;
    }
    for (let tries = 0; tries < triesMax && !isUnsure; tries++) {
      const taken = new Set([...this.keys, ...this.writing]);
      if (taken.size >= limit) return undefined;
      let number = this.from % limit;
      while (taken.has(storeKeys.poolLease(this.pool, number))) number = (number + 1) % limit;
      const key = storeKeys.poolLease(this.pool, number);
      this.writing.add(key);
      const release = await leases.write(key, 0).finally(() => this.writing.delete(key));
      if (release) return release;
      this.from = platform.random(2).reduce((all, byte) => 256 * all + byte);
    }
    return undefined;
  }

  /** Keeps a valid lease for a moment, unless somebody waits for one. */
  keep(release: ReleaseLease): void {
    this.kept.set(
      release,
      this.options.platform.clock.after(keptMs, () => this.release(release)),
    );
    if ([...this.keys].some(isWaiter)) this.releaseKept();
  }

  async stop(): Promise<void> {
    this.releaseKept();
    await this.background.idle();
    (await this.watch.catch(() => undefined))?.stop();
  }

  private release(release: ReleaseLease): void {
    this.kept.get(release)?.();
    this.kept.delete(release);
    this.background.run(release());
  }

  private releaseKept(): void {
    for (const release of this.kept.keys()) this.release(release);
  }
}
