// Watches for a backend that can say what changed after a revision. Each watcher pulls at its own pace,
// so a slow one holds no queue in memory.
import { parsePattern } from "./names.js";
import { type Change, type Entry, type Handler, StoreError, type Watch, type WatchOptions } from "./store.js";

export interface StoredChange extends Change {
  readonly bucket: string;
}

export interface ChangeSource {
  latestRevision(): Promise<number>;
  /** The matching values, and the revision that they were read at. */
  snapshot(bucket: string, pattern: string | undefined): Promise<{ entries: Entry[]; revision: number }>;
  /** The next changes of all buckets, in order. */
  changesAfter(revision: number): Promise<readonly StoredChange[]>;
  /** Called when the first watch begins and when the last one ends. */
  setWatched?(watched: boolean): void;
}

interface Watcher {
  wake: (() => void) | undefined;
  end: "stopped" | Error | undefined;
}

export class Watchers {
  private readonly watchers = new Set<Watcher>();
  private latest = 0;

  constructor(private readonly source: ChangeSource) {}

  /** The store has reached this revision. */
  announce(revision: number): void {
    if (revision <= this.latest) return;
    this.latest = revision;
    for (const watcher of this.watchers) watcher.wake?.();
  }

  fail(error: Error): void {
    for (const watcher of this.watchers) this.end(watcher, error);
  }

  close(): void {
    this.fail(new StoreError("the store was closed"));
  }

  async watch(bucket: string, options: WatchOptions, handler: Handler<Change>): Promise<Watch> {
    const { matches } = parsePattern(options.pattern);
    const watcher: Watcher = { wake: undefined, end: undefined };
    if (this.watchers.add(watcher).size === 1) this.source.setWatched?.(true);
    const stop = (): void => this.end(watcher, "stopped");
    try {
      const start = await this.begin(watcher, bucket, options, handler);
      const wanted = (change: StoredChange): boolean => change.bucket === bucket && matches(change.key);
      const done = this.follow(watcher, start, wanted, handler).finally(stop);
      // A caller that never looks at `done` must not bring the process down.
      done.catch(() => {});
      return { stop, done };
    } catch (error) {
      stop();
      throw error;
    }
  }

  private end(watcher: Watcher, end: "stopped" | Error): void {
    if (!this.watchers.delete(watcher)) return;
    watcher.end = end;
    watcher.wake?.();
    if (this.watchers.size === 0) this.source.setWatched?.(false);
  }

  /** Gives the revision to follow from. */
  private async begin(
    watcher: Watcher,
    bucket: string,
    options: WatchOptions,
    handler: Handler<Change>,
  ): Promise<number> {
    if (options.from !== "current") {
      const latest = await this.source.latestRevision();
      this.announce(latest);
      return options.from === "now" ? latest : options.from;
    }
    const { entries, revision } = await this.source.snapshot(bucket, options.pattern);
    for (const entry of entries.sort((a, b) => a.revision - b.revision)) {
      await handler({ ...entry, current: true });
      if (watcher.end) throw watcher.end;
    }
    return revision;
  }

  private async follow(
    watcher: Watcher,
    start: number,
    wanted: (change: StoredChange) => boolean,
    handler: Handler<Change>,
  ): Promise<void> {
    for (let seen = start; !watcher.end; ) {
      if (seen >= this.latest) {
        await new Promise<void>((wake) => {
          watcher.wake = wake;
        });
        continue;
      }
      const announced = this.latest;
      const changes = await this.source.changesAfter(seen);
      for (const change of changes) {
        if (watcher.end) break;
        const handling = wanted(change) && handler(change);
        if (handling) await handling;
      }
      seen = changes.at(-1)?.revision ?? announced;
    }
    if (watcher.end !== "stopped") throw watcher.end;
  }
}
