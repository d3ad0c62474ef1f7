// Implements the contract of a watch over any backend's feed of changes. The feed is pulled at the handler's pace, so a
// slow handler costs only one batch of memory, plus the names of the keys that have a value.
import { closedError } from "./contract/errors.js";
import type { Handler, KeyChange, Watch, WatchOptions } from "./contract/records.js";

export interface FeedChange extends Omit<KeyChange, "current"> {
  readonly isKnown?: boolean;
}

/** Stands for a write that the watch's owner knows of. The handler does not get it, but the key now has a value. */
export const knownChange = (key: string, revision: number): FeedChange => ({ key, value: "", revision, isKnown: true });

export interface FeedBatch {
  /** In revision order. A feed from the current values may include deletes that came before them. */
  readonly changes: readonly FeedChange[];
  /** After this batch, the watcher has everything that the store had a moment ago. */
  readonly isCaughtUp: boolean;
  /** After this batch, the watcher has passed the revision at which it began. */
  readonly isPastStart: boolean;
  /** The store may have forgotten deletes that came before this batch. */
  readonly mayHaveMissed: boolean;
}

/** Every matching key that the store remembers, and whether it has a value. */
export type KnownKeys = ReadonlyMap<string, boolean>;

export interface ChangeFeed {
  next(): Promise<FeedBatch>;
  knownKeys(): Promise<KnownKeys>;
  /** Returns the store's revision, or undefined if the feed has yet to deliver some changes up to it. */
  revisionReached(): Promise<number | undefined>;
  close(): void;
}

const stopped = Symbol("stopped");

class Watcher {
  private end?: typeof stopped | Error;
  private interrupt?: (end: unknown) => void;
  /** The keys whose last delivered change was a value. Only a watch from the current values tracks them. */
  private readonly live: Set<string> | undefined;
  /** Keys whose deletes the store forgot. Each is reported under a revision that no change has any more. */
  private readonly gone = new Set<string>();
  /** Keys that were overwritten before their current value was delivered. */
  private undelivered?: Set<string>;
  private isStarting: boolean;
  private isCurrent: boolean;
  private revision = 0;

  constructor(
    private readonly feed: ChangeFeed,
    fromCurrent: boolean,
    private readonly handler: Handler<KeyChange>,
  ) {
    this.live = fromCurrent ? new Set() : undefined;
    this.isStarting = fromCurrent;
    this.isCurrent = fromCurrent;
  }

  finish(end: typeof stopped | Error): void {
    if (this.end) return;
    this.end = end;
    this.interrupt?.(end);
    this.feed.close();
  }

  /** Resolves once the handler has had a value of every key, however fast they are being overwritten. */
  async start(): Promise<void> {
    for (;;) {
      const { isCaughtUp, isPastStart } = await this.step();
      if (isCaughtUp || !this.live) break;
      if (isPastStart) this.undelivered ??= await this.undeliveredKeys(this.live);
      if (this.undelivered?.size === 0) break;
    }
    this.isStarting = false;
    this.isCurrent = false;
    this.undelivered = undefined;
  }

  async follow(): Promise<void> {
    for (;;) await this.step();
  }

  /** Delivers one batch, and between its changes the deletes that the store has forgotten. */
  private async step(): Promise<FeedBatch> {
    const batch = await this.unlessEnded(() => this.feed.next());
    if (batch.mayHaveMissed && this.live?.size) {
      const known = await this.unlessEnded(() => this.feed.knownKeys());
      for (const key of this.live) if (!known.has(key)) this.gone.add(key);
    }
    for (const change of batch.changes) {
      this.gone.delete(change.key);
      if (this.gone.size > 0) await this.reportGone(change.revision - 1, false);
      const handling = this.deliver(change);
      if (handling) await handling;
    }
    if (batch.isCaughtUp && this.gone.size > 0) {
      const reached = await this.unlessEnded(() => this.feed.revisionReached());
      if (reached !== undefined) await this.reportGone(reached, true);
    }
    if (this.end) throw this.end;
    return batch;
  }

  private deliver({ key, value, revision, isKnown }: FeedChange): void | Promise<void> {
    if (this.end) throw this.end;
    if (this.isStarting) {
      this.undelivered?.delete(key);
      if (this.live?.has(key)) this.isCurrent = false;
      else if (value === undefined) return;
    }
    if (value === undefined) this.live?.delete(key);
    else this.live?.add(key);
    this.revision = Math.max(this.revision, revision);
    if (!isKnown) return this.handler({ key, value, revision, current: this.isCurrent });
  }

  /** Reports forgotten deletes, each of which left a revision free. A manual purge did not, so `all` may repeat one. */
  private async reportGone(lastFree: number, all: boolean): Promise<void> {
    for (const key of this.gone) {
      const isFree = this.revision < lastFree;
      if (!isFree && !all) return;
      this.gone.delete(key);
      await this.deliver({ key, value: undefined, revision: this.revision + Number(isFree) });
    }
  }

  private async undeliveredKeys(live: ReadonlySet<string>): Promise<Set<string>> {
    const known = await this.unlessEnded(() => this.feed.knownKeys());
    return new Set([...known].flatMap(([key, hasValue]) => (hasValue && !live.has(key) ? key : [])));
  }

  private unlessEnded<T>(work: () => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      if (this.end) return reject(this.end);
      this.interrupt = reject;
      work().then(resolve, reject);
    });
  }
}

export class Watches {
  private readonly open = new Set<Watcher>();
  private isClosed = false;

  fail(error: Error): void {
    for (const watcher of this.open) watcher.finish(error);
  }

  close(): void {
    this.isClosed = true;
    this.fail(closedError());
  }

  /** Starts a watch. The feed's first batch, which may be empty, shows that it has found its starting point. */
  async start(openFeed: () => ChangeFeed, { from, signal }: WatchOptions, handler: Handler<KeyChange>): Promise<Watch> {
    if (this.isClosed) throw closedError();
    const watcher = new Watcher(openFeed(), from === "current", handler);
    const stop = (): void => watcher.finish(stopped);
    const ended = (end: unknown): void => {
      stop();
      this.open.delete(watcher);
      signal?.removeEventListener("abort", stop);
      if (end !== stopped) throw end;
    };
    this.open.add(watcher);
    signal?.addEventListener("abort", stop);
    if (signal?.aborted) stop();
    await watcher.start().catch(ended);
    const done = watcher.follow().catch(ended);
    // A caller that never reads `done` must not crash the process.
    done.catch(() => {});
    return { stop, done };
  }
}
