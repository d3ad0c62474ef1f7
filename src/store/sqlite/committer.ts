// Group commit: the writes of one turn of the event loop share a transaction, and so one sync.
import type { Statement } from "better-sqlite3";
import { closedError, type Obstruction } from "../store.js";
import type { Connection } from "./database.js";
import { isBusy, mayPass, whenFree } from "./faults.js";

interface Write {
  readonly apply: () => unknown;
  readonly durable: boolean;
  readonly resolve: (result: unknown) => void;
  readonly reject: (error: unknown) => void;
  /** Of its latest transaction, unless that was rolled back. */
  result: unknown;
}

export interface TransactionHooks {
  began(isDurable: boolean): void;
  committed(): void;
}

const obstructedRetryMs = 1000;

export class Committer {
  private waiting: Write[] = [];
  private flushing: Promise<void> | undefined;
  private lastWritten: Promise<unknown> | undefined;
  private syncs = true;
  private closed = false;
  private readonly begin: Statement;
  private readonly commit: Statement;

  constructor(
    private readonly db: Connection,
    private readonly folder: string,
    private readonly hooks: TransactionHooks,
    private readonly obstruction: Obstruction | undefined,
  ) {
    this.begin = db.prepare("BEGIN IMMEDIATE");
    this.commit = db.prepare("COMMIT");
  }

  /** `apply` runs inside a transaction, and again if that one is rolled back. */
  write<T>(durable: boolean, apply: () => T): Promise<T> {
    this.lastWritten = new Promise<unknown>((resolve, reject) => {
      if (this.closed) throw closedError();
      this.waiting.push({ apply, durable, resolve, reject, result: undefined });
      this.flushing ??= this.flush();
    });
    return this.lastWritten as Promise<T>;
  }

  /** If `written` is the last write and has yet to be applied, this gives a way to its result, for a later `apply`. */
  resultOf(written: Promise<unknown>): (() => unknown) | undefined {
    const write = written === this.lastWritten ? this.waiting.at(-1) : undefined;
    return write && (() => write.result);
  }

  async close(): Promise<void> {
    this.closed = true;
    await this.flushing;
  }

  private async flush(): Promise<void> {
    do {
      await new Promise(setImmediate);
      const batch = this.waiting;
      this.waiting = [];
      await this.settle(batch);
    } while (this.waiting.length > 0);
    this.flushing = undefined;
  }

  private async settle(batch: readonly Write[]): Promise<void> {
    try {
      await this.whenPossible(batch);
      for (const write of batch) write.resolve(write.result);
    } catch (error) {
      // One write may have brought the rest down, so each gets a transaction of its own.
      if (batch.length > 1 && !isBusy((error as Error).cause)) for (const write of batch) await this.settle([write]);
      else for (const write of batch) write.reject(error);
    }
  }

  private async whenPossible(batch: readonly Write[]): Promise<void> {
    for (let wasHeld = false; ; wasHeld = true) {
      try {
        await whenFree(this.folder, () => this.transact(batch));
        return wasHeld ? this.obstruction?.cleared() : undefined;
      } catch (error) {
        if (this.closed || !mayPass(error) || !this.obstruction?.held(error)) throw error;
      }
      await new Promise((wake) => setTimeout(wake, obstructedRetryMs));
    }
  }

  private transact(batch: readonly Write[]): void {
    // A sync covers the whole write-ahead log, and so every ordered write before it, by any process.
    const syncs = batch.some((write) => write.durable);
    if (syncs !== this.syncs) this.db.exec(`PRAGMA synchronous = ${syncs ? "FULL" : "NORMAL"}`);
    this.syncs = syncs;
    this.begin.run();
    try {
      this.hooks.began(syncs);
      for (const write of batch) write.result = write.apply();
      this.commit.run();
      this.hooks.committed();
    } catch (error) {
      for (const write of batch) write.result = undefined;
      if (this.db.inTransaction) this.db.exec("ROLLBACK");
      throw error;
    }
  }
}
