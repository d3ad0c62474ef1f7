// Watches for a backend that can be asked what changed after a revision: SQLite and memory.
import { type Pattern, parsePattern } from "./names.js";
import { pageSize } from "./paging.js";
import type { Change, Entry, Handler, Watch, WatchOptions } from "./store.js";
import { type Batch, type Census, type Feed, type Update, Watches } from "./watch.js";

export interface StoredChange extends Update {
  readonly bucket: string;
}

export interface ChangePage {
  /** In revision order. May include changes to other buckets. */
  readonly changes: readonly StoredChange[];
  readonly mayHaveMissed: boolean;
}

export interface Snapshot {
  readonly places: readonly { readonly key: string; readonly revision: number }[];
  /** The store's revision when the keys were read. */
  readonly revision: number;
}

export interface ChangeSource {
  latestRevision(): Promise<number>;
  snapshot(bucket: string, pattern: string | undefined): Promise<Snapshot>;
  /** Returns the entries that are still at these revisions. May stop early, after at least one. */
  entriesAt(revisions: readonly number[]): Promise<(Entry | undefined)[]>;
  census(bucket: string, pattern: string | undefined): Promise<Census>;
  changesAfter(bucket: string, revision: number): Promise<ChangePage>;
  /** Called when the first watch begins and when the last one ends. */
  setWatched?(watched: boolean): void;
}

class QueryFeed implements Feed {
  wake: (() => void) | undefined;
  private readonly pattern: Pattern;
  private seen: number | undefined;
  /** The revisions of the current values that are still to be delivered, in reverse order. */
  private unread: number[] = [];
  private wasOverwritten = false;

  constructor(
    private readonly watchers: Watchers,
    private readonly bucket: string,
    private readonly options: WatchOptions,
  ) {
    this.pattern = parsePattern(options.pattern);
  }

  async next(): Promise<Batch> {
    const { watchers, bucket } = this;
    if (this.seen === undefined) return this.begin();
    if (this.unread.length > 0) return this.currentValues();
    while (this.seen >= watchers.latest) {
      await new Promise<void>((wake) => {
        this.wake = wake;
      });
    }
    const announced = watchers.latest;
    const { changes, mayHaveMissed } = await watchers.source.changesAfter(bucket, this.seen);
    this.seen = changes.at(-1)?.revision ?? announced;
    return {
      changes: changes.filter((change) => change.bucket === bucket && this.pattern.matches(change.key)),
      isCaughtUp: this.seen >= announced,
      isPastStart: true,
      mayHaveMissed,
    };
  }

  census(): Promise<Census> {
    return this.watchers.source.census(this.bucket, this.options.pattern);
  }

  async revisionReached(): Promise<number | undefined> {
    return this.seen;
  }

  close(): void {
    this.watchers.leave(this);
  }

  private async begin(): Promise<Batch> {
    const { source } = this.watchers;
    const { from, pattern } = this.options;
    if (from === "current") {
      const { places, revision } = await source.snapshot(this.bucket, pattern);
      this.unread = places.map((place) => place.revision).sort((a, b) => b - a);
      this.seen = revision;
      return this.currentValues();
    }
    const latest = await source.latestRevision();
    this.watchers.announce(latest);
    this.seen = from === "now" ? latest : from;
    return { changes: [], isCaughtUp: true, isPastStart: true, mayHaveMissed: false };
  }

  private async currentValues(): Promise<Batch> {
    const { source } = this.watchers;
    const found = await source.entriesAt(this.unread.slice(-pageSize).reverse());
    this.unread.length -= found.length;
    const changes = found.filter((entry) => entry !== undefined);
    if (changes.length < found.length) {
      this.wasOverwritten = true;
      this.watchers.announce(await source.latestRevision());
    }
    const isPastStart = this.unread.length === 0;
    return { changes, isCaughtUp: isPastStart && !this.wasOverwritten, isPastStart, mayHaveMissed: false };
  }
}

export class Watchers extends Watches {
  latest = 0;
  private readonly feeds = new Set<QueryFeed>();

  constructor(readonly source: ChangeSource) {
    super();
  }

  /** Wakes the feeds, because the store has reached this revision. */
  announce(revision: number): void {
    if (revision <= this.latest) return;
    this.latest = revision;
    for (const feed of this.feeds) feed.wake?.();
  }

  watch(bucket: string, options: WatchOptions, handler: Handler<Change>): Promise<Watch> {
    const join = (): Feed => {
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
