// Renews and releases a held lock. The holder counts time from before it sent its last successful write, so it gives
// the lock up no later than the store does. It sends nothing late: on NATS, an expiry can erase a concurrent write.

import { systemClock } from "../platform/clock.js";
import type { StateBucket } from "../storage/contract/leases.js";
import { pause } from "./signals.js";

interface LockSpec {
  readonly key: string;
  readonly ttlMs: number;
  /** Unique to this holder. */
  readonly value: string;
}

const lapsed = "it could not be renewed in time";

export class HeldLock {
  lossReason?: string;
  onLoss?: (why: string) => void;
  private readonly renewal = new AbortController();
  private readonly renewing: Promise<void>;
  private revision: number;
  private cancelDeadline?: () => void;

  constructor(
    private readonly bucket: StateBucket,
    readonly spec: LockSpec,
    readonly fence: number,
    private sentAt: number,
  ) {
    this.revision = fence;
    this.extend(sentAt);
    this.renewing = this.keepAlive();
  }

  /** Returns true if the lock is lost. It checks the clock, since work that never yields blocks the timer. */
  isLost(): boolean {
    if (this.leftMs() <= 0) this.lose(lapsed);
    return this.lossReason !== undefined;
  }

  lose(why: string): void {
    if (this.lossReason !== undefined) return;
    this.lossReason = why;
    this.renewal.abort();
    this.cancelDeadline?.();
    this.onLoss?.(why);
  }

  /** Removes the key, or else leaves it to expire. Returns the reason if the lock was lost before now. */
  async release(): Promise<string | undefined> {
    if (this.isLost()) return this.lossReason;
    this.renewal.abort();
    const removing = this.renewing.then(() =>
      this.writeIfHeld((expect) => this.bucket.delete(this.spec.key, { expect, isAbandoned: () => this.isLost() })),
    );
    await new Promise((resolve) => {
      this.onLoss = resolve;
      removing.then(resolve, resolve);
    });
    this.cancelDeadline?.();
    // The work had ended already, so only a key that someone else took counts as a loss.
    return this.lossReason === lapsed ? undefined : this.lossReason;
  }

  private leftMs(): number {
    return this.sentAt + this.spec.ttlMs - performance.now();
  }

  private extend(sentAt: number): void {
    this.sentAt = sentAt;
    this.cancelDeadline?.();
    this.cancelDeadline = systemClock.after(this.leftMs(), () => this.lose(lapsed));
  }

  private async keepAlive(): Promise<void> {
    const { key, value, ttlMs } = this.spec;
    const { signal } = this.renewal;
    for (let waitMs = 0; ; waitMs = Math.min(ttlMs / 10, 1000)) {
      await pause(Math.max(waitMs, this.leftMs() - (ttlMs * 2) / 3), signal);
      if (signal.aborted) return;
      const sentAt = performance.now();
      // After a failure the deadline stands, and there may be time for another try.
      const revision = await this.writeIfHeld((expect) =>
        this.bucket.put(key, value, { expect, ttlMs, isAbandoned: () => this.isLost() }),
      ).catch(() => undefined);
      if (revision === undefined || this.isLost()) continue;
      this.revision = revision;
      this.extend(sentAt);
    }
  }

  /** Returns the result of `write`, or undefined if the lock is lost. A conflict may be with our own failed renewal. */
  private async writeIfHeld<T>(write: (expect: number) => Promise<T | "conflict">): Promise<T | undefined> {
    while (!this.isLost()) {
      const result = await write(this.revision);
      if (result !== "conflict") return result;
      const entry = await this.bucket.get(this.spec.key);
      if (entry?.value === this.spec.value) this.revision = entry.revision;
      else if (!this.isLost()) this.lose("its key was changed or deleted");
    }
    return undefined;
  }
}
