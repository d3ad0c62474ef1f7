// Waiting for a lock, and running work under it. A lock is a key with a time to live.
import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { absent, type Bucket, UnsettledError, type Watch } from "../store/store.js";
import { Turns } from "../store/turns.js";
import { Hold } from "./hold.js";
import { onAbort, pause } from "./signals.js";
import type { Lease } from "./types.js";

/** A waiter also tries this often, for a bucket whose keys go without a word. */
const retryMs = 2000;
/** A process that keeps taking one lock would always beat those that must first hear of its release. */
const streakMs = 100;
const stepAsideMs = 15;

export interface LockRequest<Result> {
  readonly key: string;
  readonly ttlMs: number;
  readonly signal: AbortSignal | undefined;
  readonly work: (lease: Lease) => Result | Promise<Result>;
  /** The error for a lock that did not hold. */
  readonly lost: (why: string) => Error;
  /** The error for a fault of the store's. */
  readonly failed: (error: unknown) => unknown;
}

export class Locks {
  /** Of one connection's callers, only the first asks the store. */
  private readonly turns = new Turns();
  private streak = { key: "", since: 0, releasedAt: 0 };

  constructor(
    private readonly bucket: Bucket,
    private readonly closed: AbortSignal,
  ) {}

  run<Result>(request: LockRequest<Result>): Promise<Result> {
    return new Promise((resolve, reject) => {
      const waiting = new AbortController();
      const giveUp = (reason: unknown): void => {
        waiting.abort(reason);
        reject(reason);
      };
      const listeners = [onAbort(request.signal, giveUp), onAbort(this.closed, (why) => giveUp(request.failed(why)))];
      const stopListening = (): void => {
        for (const remove of listeners) remove();
      };
      const inTurn = async (): Promise<Result> => {
        const hold = await this.acquire(request, waiting.signal)
          .catch((error) => Promise.reject(request.failed(error)))
          .finally(stopListening);
        if (!waiting.signal.aborted) return this.work(request, hold);
        await hold.release();
        throw waiting.signal.reason;
      };
      this.turns.take(request.key, inTurn).then(resolve, reject);
    });
  }

  private async work<Result>({ key, work, lost }: LockRequest<Result>, hold: Hold): Promise<Result> {
    const lease = new AbortController();
    hold.onLoss = (why) => lease.abort(lost(why));
    const stopListening = onAbort(this.closed, () => hold.lose("the connection was closed"));
    const [outcome] = await Promise.allSettled([(async () => work({ signal: lease.signal, fence: hold.fence }))()]);
    stopListening();
    const loss = await hold.release();
    if (this.streak.key === key) this.streak.releasedAt = performance.now();
    const error = loss === undefined ? undefined : (lease.signal.reason ?? lost(loss));
    if (!error && outcome.status === "fulfilled") return outcome.value;
    if (error && outcome.status === "rejected" && outcome.reason !== error) error.cause = outcome.reason;
    throw error ?? (outcome as PromiseRejectedResult).reason;
  }

  private async acquire({ key, ttlMs }: LockRequest<unknown>, signal: AbortSignal): Promise<Hold> {
    await this.stepAside(key, signal);
    let watch: Watch | undefined;
    let change = new AbortController();
    let isFree = true;
    const stopListening = onAbort(signal, () => change.abort());
    try {
      for (;;) {
        signal.throwIfAborted();
        change = new AbortController();
        const hold = await this.tryOnce(key, ttlMs);
        if (hold) return hold;
        if (!watch) {
          watch = await this.bucket.watch({ pattern: key, from: "current", signal }, ({ value }) => {
            isFree = value === undefined;
            if (isFree) change.abort();
          });
          // The next try reports a store that is gone.
          watch.done.catch(() => {
            watch = undefined;
          });
          if (isFree) continue;
        }
        await pause(retryMs, change.signal);
      }
    } finally {
      stopListening();
      watch?.stop();
    }
  }

  private async tryOnce(key: string, ttlMs: number): Promise<Hold | undefined> {
    const value = JSON.stringify({ holder: randomUUID(), host: hostname(), pid: process.pid });
    const sentAt = performance.now();
    // If it did land, it has been replaced since, or will expire.
    const fence = await this.bucket.put(key, value, { expect: absent, ttlMs }).catch((error) => {
      if (error instanceof UnsettledError) return "conflict" as const;
      throw error;
    });
    const hold = fence === "conflict" ? undefined : new Hold(this.bucket, { key, ttlMs, value }, fence, sentAt);
    return hold?.isLost() ? undefined : hold;
  }

  private async stepAside(key: string, signal: AbortSignal): Promise<void> {
    const now = performance.now();
    const isStreak = this.streak.key === key && now - this.streak.releasedAt < stepAsideMs;
    if (isStreak && now - this.streak.since < streakMs) return;
    if (isStreak) await pause(stepAsideMs, signal);
    this.streak = { key, since: performance.now(), releasedAt: 0 };
  }
}
