// Group commit: the writes of one turn of the event loop share a transaction, and so one sync.
import { setTimeout as sleep } from "node:timers/promises";
import type { Statement } from "better-sqlite3";
import { closedError, FullError, type OutageHandler } from "../contract/errors.js";
import type { SqliteDb } from "./database.js";
import { isBusy, isTransient, retryWhileBusy, toStoreError } from "./errors.js";
import type { DiskReserve } from "./reserve.js";

interface Write {
  readonly apply: () => unknown;
  readonly durable: boolean;
  /** Marks a commit of the size that a chain makes for each task, which is spared some checks. */
  readonly isSmall?: boolean;
  readonly resolve: (result: unknown) => void;
  readonly reject: (error: unknown) => void;
  /** The result in the latest transaction. */
  result: unknown;
}

interface TransactionHooks {
  began(isDurable: boolean, isSmall: boolean): void;
  committed(): void;
}

/** Writes that await a commit. Urgent ones have their own queue, since the others may be waiting for space. */
interface Queue {
  readonly isUrgent: boolean;
  waiting: Write[];
  flushing?: Promise<void>;
  /** True while a batch is tried again. No later write may overtake it. */
  isRetrying: boolean;
}

const ignore = (): void => {};

const outageRetryMs = 1000;
/** How often an urgent write is tried, since another process may refill the reserve before the write. */
const urgentTries = 4;

export class Committer {
  private readonly ordinary: Queue = { isUrgent: false, waiting: [], isRetrying: false };
  private readonly urgent: Queue = { isUrgent: true, waiting: [], isRetrying: false };
  private syncs = true;
  private closed = false;
  private readonly begin: Statement;
  private readonly commit: Statement;

  constructor(
    private readonly db: SqliteDb,
    private readonly folder: string,
    private readonly hooks: TransactionHooks,
    private readonly outageHandler: OutageHandler | undefined,
    private readonly reserve?: DiskReserve,
  ) {
    this.begin = db.prepare("BEGIN IMMEDIATE");
    this.commit = db.prepare("COMMIT");
  }

  /** Queues a write. `apply` runs inside a transaction, and again after a rollback. */
  write<T>(durable: boolean, apply: () => T, urgent = false): Promise<T> {
    const queue = urgent ? this.urgent : this.ordinary;
    const written = new Promise<unknown>((resolve, reject) => {
      if (this.closed) throw closedError();
      queue.waiting.push({ apply, durable, resolve, reject, result: undefined });
      queue.flushing ??= this.flush(queue);
    });
    return written as Promise<T>;
  }

  /** Like `write`, but commits before it returns if nothing is in the way, along with the writes that wait. */
  writeNow<T>(durable: boolean, apply: () => T, urgent = false, isSmall = false): Promise<T> {
    const queue = urgent ? this.urgent : this.ordinary;
    if (!this.closed && !queue.isRetrying) {
      const write: Write = { apply, durable, isSmall, resolve: ignore, reject: ignore, result: undefined };
      queue.waiting.push(write);
      if (this.tryWaiting(queue)) return Promise.resolve(write.result as T);
      queue.waiting.pop();
    }
    return this.write(durable, apply, urgent);
  }

  async close(): Promise<void> {
    this.closed = true;
    await Promise.all([this.ordinary.flushing, this.urgent.flushing]);
  }

  private async flush(queue: Queue): Promise<void> {
    do {
      await new Promise(setImmediate);
      if (queue.waiting.length === 0 || this.tryWaiting(queue)) break;
      const batch = queue.waiting;
      queue.waiting = [];
      queue.isRetrying = true;
      await this.commitBatch(batch, queue.isUrgent);
      queue.isRetrying = false;
    } while (queue.waiting.length > 0);
    queue.flushing = undefined;
  }

  /** Tries once to commit the waiting writes. If that fails they go on waiting, and `commitBatch` finds out why. */
  private tryWaiting(queue: Queue): boolean {
    const batch = queue.waiting;
    try {
      this.transact(batch, queue.isUrgent);
    } catch {
      return false;
    }
    queue.waiting = [];
    for (const write of batch) write.resolve(write.result);
    return true;
  }

  private async commitBatch(batch: readonly Write[], isUrgent: boolean): Promise<void> {
    try {
      await this.commitWithRetries(batch, isUrgent);
      for (const write of batch) write.resolve(write.result);
    } catch (error) {
      // One write may have failed the whole batch, so each gets its own transaction.
      if (batch.length > 1 && !isBusy((error as Error).cause))
        for (const write of batch) await this.commitBatch([write], isUrgent);
      else for (const write of batch) write.reject(error);
    }
  }

  private async commitWithRetries(batch: readonly Write[], isUrgent: boolean): Promise<void> {
    for (let hasWaited = false; ; hasWaited = true) {
      try {
        await retryWhileBusy(this.folder, () => this.commitFreeingSpace(batch, isUrgent));
        return hasWaited ? this.outageHandler?.onRecovered() : undefined;
      } catch (error) {
        // Nothing else would free space for an urgent write.
        if (isUrgent && error instanceof FullError) throw error;
        if (this.closed || !isTransient(error) || !this.outageHandler?.shouldWait(error)) throw error;
      }
      await sleep(outageRetryMs);
    }
  }

  private commitFreeingSpace(batch: readonly Write[], isUrgent: boolean): void {
    for (let tries = isUrgent ? urgentTries : 2; ; ) {
      try {
        this.transact(batch, isUrgent);
        return;
      } catch (error) {
        if (--tries === 0 || !(toStoreError(error, this.folder) instanceof FullError)) throw error;
      }
      if (isUrgent) this.reserve?.release();
      else this.reserve?.shortenLog();
    }
  }

  private transact(batch: readonly Write[], isUrgent: boolean): void {
    // A sync covers the whole write-ahead log, and so every earlier unsynced write by any process.
    const syncs = batch.some((write) => write.durable);
    if (syncs !== this.syncs) this.db.exec(`PRAGMA synchronous = ${syncs ? "FULL" : "NORMAL"}`);
    this.syncs = syncs;
    const isSmall = batch.length === 1 && batch[0]?.isSmall === true;
    this.begin.run();
    try {
      this.hooks.began(syncs, isSmall);
      for (const write of batch) write.result = write.apply();
      if (!isUrgent) this.reserve?.admit(isSmall);
      this.commit.run();
      this.hooks.committed();
    } catch (error) {
      if (this.db.inTransaction) this.db.exec("ROLLBACK");
      throw error;
    }
  }
}
