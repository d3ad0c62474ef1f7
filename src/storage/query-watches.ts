// Watches for a backend that can be asked what changed after a revision: SQLite and memory.

import { pageSize } from "./paging.js";
import type { Entry, Handler, KeyChange, Watch, WatchOptions } from "./store.js";
import { type KeyPattern, parsePattern } from "./validate.js";
import { type ChangeFeed, type FeedBatch, type FeedChange, type KnownKeys, Watches } from "./watch.js";

export interface StoredChange extends FeedChange {
  readonly bucket: string;
}

export interface ChangePage {
  /** In revision order. May include changes to other buckets. */
  readonly changes: readonly StoredChange[];
  readonly mayHaveMissed: boolean;
}

export interface Snapshot {
  readonly keys: readonly { readonly key: string; readonly revision: number }[];
  readonly revision: number;
}

interface ChangeSource {
  latestRevision(): Promise<number>;
  snapshot(bucket: string, pattern: string | undefined): Promise<Snapshot>;
  /** Returns the entries that are still at these revisions. May stop early, after at least one. */
  entriesAt(revisions: readonly number[]): Promise<(Entry | undefined)[]>;
  knownKeys(bucket: string, pattern: string | undefined): Promise<KnownKeys>;
  changesAfter(bucket: string, revision: number): Promise<ChangePage>;
  /** Called when the first watch begins and the last one ends. */
  setWatched?(watched: boolean): void;
}

class QueryFeed implements ChangeFeed {
  wake?: () => void;
  private readonly pattern: KeyPattern;
  private seen?: number;
  /** The revisions of the current values that are still to be delivered, in reverse order. */
  private unread: number[] = [];
  private wasOverwritten = false;

  constructor(
    private readonly watches: QueryWatches,
    private readonly bucket: string,
    private readonly options: WatchOptions,
  ) {
    this.pattern = parsePattern(options.pattern);
  }

  async next(): Promise<FeedBatch> {
    const { watches, bucket } = this;
    if (this.seen === undefined) return this.begin();
    if (this.unread.length > 0) return this.currentValues();
    while (this.seen >= watches.latest) {
      await new Promise<void>((wake) => {
        this.wake = wake;
      });
    }
    const announced = watches.latest;
    const { changes, mayHaveMissed } = await watches.source.changesAfter(bucket, this.seen);
    this.seen = changes.at(-1)?.revision ?? announced;
    return {
      changes: changes.filter((change) => change.bucket === bucket && this.pattern.matches(change.key)),
      isCaughtUp: this.seen >= announced,
      isPastStart: true,
      mayHaveMissed,
    };
  }

  knownKeys(): Promise<KnownKeys> {
    return this.watches.source.knownKeys(this.bucket, this.options.pattern);
  }

  async revisionReached(): Promise<number | undefined> {
    return this.seen;
  }

  close(): void {
    this.watches.leave(this);
  }

  private async begin(): Promise<FeedBatch> {
    const { source } = this.watches;
    const { from, pattern } = this.options;
    if (from === "current") {
      const { keys, revision } = await source.snapshot(this.bucket, pattern);
      this.unread = keys.map((entry) => entry.revision).sort((a, b) => b - a);
      this.seen = revision;
      return this.currentValues();
    }
    const latest = await source.latestRevision();
    this.watches.announce(latest);
    this.seen = from === "now" ? latest : from;
    return { changes: [], isCaughtUp: true, isPastStart: true, mayHaveMissed: false };
  }

  private async currentValues(): Promise<FeedBatch> {
    const { source } = this.watches;
    const found = await source.entriesAt(this.unread.slice(-pageSize).reverse());
    this.unread.length -= found.length;
    const changes = found.filter((entry) => entry !== undefined);
    if (changes.length < found.length) {
      this.wasOverwritten = true;
      this.watches.announce(await source.latestRevision());
    }
    const isPastStart = this.unread.length === 0;
    return { changes, isCaughtUp: isPastStart && !this.wasOverwritten, isPastStart, mayHaveMissed: false };
  }
}

export class QueryWatches extends Watches {
  latest = 0;
  private readonly feeds = new Set<QueryFeed>();

  constructor(readonly source: ChangeSource) {
    super();
  }

  announce(revision: number): void {
    if (revision <= this.latest) return;
    this.latest = revision;
    for (const feed of this.feeds) feed.wake?.();
  }

  watch(bucket: string, options: WatchOptions, handler: Handler<KeyChange>): Promise<Watch> {
    const join = (): ChangeFeed => {
      const feed = new QueryFeed(this, bucket, options);
      if (this.feeds.add(feed).size === 1) this.source.setWatched?.(true);
      return feed;
    };
    return this.start(join, options, handler);
  }

  leave(feed: QueryFeed): void {
    if (this.feeds.delete(feed) && this.feeds.size === 0) this.source.setWatched?.(false);
  }
}
