// Waits for a lock and runs work under it. A lock is a key with a time to live.

import { AsyncLocalStorage } from "node:async_hooks";
import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { UncertainWriteError } from "../storage/contract/errors.js";
import type { StateBucket } from "../storage/contract/leases.js";
import { absent, type Watch } from "../storage/contract/records.js";
import { errorAt, LockLostError, type Place, StateError } from "./errors.js";
import { HeldLock } from "./held-lock.js";
import { onAbort, pause } from "./signals.js";
import type { Lease } from "./types.js";

/** How often a waiter retries unprompted, in case the bucket does not report expired keys. */
const retryMs = 2000;
/** How long a process may keep retaking one lock. It would always beat those that must first learn of a release. */
const streakMs = 100;
const yieldMs = 15;
const drainMs = 1000;
const closedLoss = "the connection was closed";
const nested =
  "this lock is requested inside its own work, where it would wait for ever; take it once, around all that needs it";

interface LockRequest<Result> {
  readonly key: string;
  readonly ttlMs: number;
  readonly signal: AbortSignal | undefined;
  readonly work: (lease: Lease) => Result | Promise<Result>;
  readonly place: Place;
}

interface EnclosingLock {
  readonly lock: HeldLock;
  /** The lock's work has ended, though timers that it set may still run. */
  isOver: boolean;
}

/** Tracks the locks whose work the running code was called from. */
const calls = new AsyncLocalStorage<readonly EnclosingLock[]>();
let working = 0;

/** Runs a lock's work. `outer` are the caller's locks, since the current context may be the previous holder's. */
async function runInsideLock<Result>(
  outer: readonly EnclosingLock[],
  lock: HeldLock,
  work: () => Result | Promise<Result>,
): Promise<Result> {
  const own = { lock, isOver: false };
  working++;
  try {
    return await calls.run([...outer, own], work);
  } finally {
    own.isOver = true;
    // Before Node 24, tracking async calls slows every promise of the process.
    if (--working === 0) calls.disable();
  }
}

export class Locks {
  /** The waiting callers by key. Only the first of a connection's callers asks the store. */
  private readonly queues = new Map<string, Set<() => void>>();
  /** The held locks, each with a promise that settles when its work has ended and its key is released. */
  private readonly held = new Map<HeldLock, Promise<unknown>>();
  private readonly granted = new WeakSet<HeldLock>();
  private streak = { key: "", since: 0, releasedAt: 0 };

  constructor(
    private readonly bucket: StateBucket,
    private readonly closed: AbortSignal,
  ) {}

  run<Result>(request: LockRequest<Result>): Promise<Result> {
    const enclosing = calls.getStore()?.filter(({ isOver }) => !isOver) ?? [];
    const sameKey = enclosing.filter(({ lock }) => lock.spec.key === request.key);
    if (sameKey.length === 0) return this.enqueue(request, enclosing);
    return this.isHeldBy(sameKey, request.key).then((isNested) =>
      isNested ? Promise.reject(errorAt(StateError, request.place, nested)) : this.enqueue(request, enclosing),
    );
  }

  /** Returns true if one of these is the lock on `key`. Two addresses may reach one bucket, so it compares values. */
  private async isHeldBy(sameKey: readonly EnclosingLock[], key: string): Promise<boolean> {
    if (sameKey.some(({ lock }) => this.granted.has(lock))) return true;
    const value = (await this.bucket.get(key))?.value;
    return sameKey.some(({ lock, isOver }) => !isOver && lock.spec.value === value);
  }

  private enqueue<Result>(request: LockRequest<Result>, enclosing: readonly EnclosingLock[]): Promise<Result> {
    return new Promise((resolve, reject) => {
      const waiting = new AbortController();
      const { key } = request;
      const giveUp = (reason: unknown): void => {
        waiting.abort(reason);
        this.queues.get(key)?.delete(begin);
        reject(reason);
      };
      const acquireAndWork = async (): Promise<Result> => {
        const lock = await this.acquire(request, waiting.signal);
        const isWanted = !waiting.signal.aborted;
        // From here on, only the end of the work releases the lock.
        waiting.abort();
        if (isWanted) {
          const running = this.work(request, lock, enclosing).finally(() => this.held.delete(lock));
          this.held.set(lock, running);
          return running;
        }
        await lock.release();
        throw waiting.signal.reason;
      };
      const begin = (): void => {
        acquireAndWork()
          .then(resolve, reject)
          .finally(() => {
            waiting.abort();
            this.startNext(key);
          });
      };
      onAbort(waiting.signal, onAbort(request.signal, giveUp));
      onAbort(waiting.signal, onAbort(this.closed, giveUp));
      if (waiting.signal.aborted) return;
      if (this.queues.get(key)?.add(begin)) return;
      this.queues.set(key, new Set());
      begin();
    });
  }

  /** After a close, waits briefly for work to end and release its keys. Other keys are left to expire. */
  drain(): Promise<void> | undefined {
    if (this.held.size === 0) return undefined;
    const drained = new AbortController();
    void Promise.allSettled(this.held.values()).then(() => drained.abort());
    return pause(drainMs, drained.signal).then(() => {
      for (const lock of this.held.keys()) lock.lose(closedLoss);
    });
  }

  private startNext(key: string): void {
    const queue = this.queues.get(key);
    const [next] = queue ?? [];
    if (!next) return void this.queues.delete(key);
    queue?.delete(next);
    next();
  }

  private async work<Result>(
    { key, work, place }: LockRequest<Result>,
    lock: HeldLock,
    enclosing: readonly EnclosingLock[],
  ): Promise<Result> {
    const lease = new AbortController();
    const lost = (why: string): Error => errorAt(LockLostError, place, `the lock was lost: ${why}`);
    this.granted.add(lock);
    lock.onLoss = (why) => lease.abort(lost(why));
    const stopListening = onAbort(this.closed, () => lease.abort(lost(closedLoss)));
    const [outcome] = await Promise.allSettled([
      runInsideLock(enclosing, lock, () => work({ signal: lease.signal, fence: lock.fence })),
    ]);
    stopListening();
    const loss = await lock.release();
    if (this.streak.key === key) this.streak.releasedAt = performance.now();
    const error = lease.signal.reason ?? (loss && lost(loss));
    if (!error && outcome.status === "fulfilled") return outcome.value;
    if (error && outcome.status === "rejected" && outcome.reason !== error) error.cause = outcome.reason;
    throw error ?? (outcome as PromiseRejectedResult).reason;
  }

  private async acquire({ key, ttlMs }: LockRequest<unknown>, signal: AbortSignal): Promise<HeldLock> {
    await this.yieldToOthers(key, signal);
    let watch: Watch | undefined;
    let change = new AbortController();
    let isFree = true;
    const stopListening = onAbort(signal, () => change.abort());
    try {
      for (;;) {
        signal.throwIfAborted();
        change = new AbortController();
        const lock = await this.tryOnce(key, ttlMs);
        if (lock) return lock;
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

  private async tryOnce(key: string, ttlMs: number): Promise<HeldLock | undefined> {
    const value = JSON.stringify({ holder: randomUUID(), host: hostname(), pid: process.pid });
    const sentAt = performance.now();
    // If an uncertain write did land, it has been replaced since, or will expire.
    const fence = await this.bucket.put(key, value, { expect: absent, ttlMs }).catch((error) => {
      if (error instanceof UncertainWriteError) return "conflict" as const;
      throw error;
    });
    const lock = fence === "conflict" ? undefined : new HeldLock(this.bucket, { key, ttlMs, value }, fence, sentAt);
    return lock?.isLost() ? undefined : lock;
  }

  private async yieldToOthers(key: string, signal: AbortSignal): Promise<void> {
    const now = performance.now();
    const isStreak = this.streak.key === key && now - this.streak.releasedAt < yieldMs;
    if (isStreak && now - this.streak.since < streakMs) return;
    if (isStreak) await pause(yieldMs, signal);
    this.streak = { key, since: performance.now(), releasedAt: 0 };
  }
}
