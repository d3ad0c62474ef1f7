// A folder that any number of processes on one machine share.
import { checkKey, checkWrite } from "../names.js";
import { type Blobs, type Bucket, type Store, StoreError } from "../store.js";
import { type StoredChange, Watchers } from "../watchers.js";
import { Bell } from "./bell.js";
import { sqliteBlobs } from "./blobs.js";
import { Committer } from "./committer.js";
import { type Connection, openDatabase } from "./database.js";
import { Entries } from "./entries.js";
import { whenFree } from "./faults.js";

class SqliteStore implements Store {
  readonly blobs: Blobs;
  private readonly entries: Entries;
  private readonly committer: Committer;
  private readonly bell: Bell;
  private readonly watchers: Watchers;
  /** This process's last commit. A watcher that keeps up gets it from here, without a query. */
  private recent: readonly StoredChange[] = [];
  private closing: Promise<void> | undefined;

  constructor(
    readonly location: string,
    private readonly db: Connection,
  ) {
    const entries = new Entries(db);
    this.entries = entries;
    this.bell = new Bell(location);
    this.committer = new Committer(db, location, {
      began: () => entries.beginTransaction(),
      committed: () => this.publish(entries.changes),
    });
    this.blobs = sqliteBlobs(db, this.committer, (query) => this.read(query));
    this.watchers = new Watchers({
      latestRevision: () => this.read(() => entries.latestRevision()),
      snapshot: (bucket, pattern) =>
        this.read(() =>
          db.transaction(() => ({ entries: entries.list(bucket, { pattern }), revision: entries.latestRevision() }))(),
        ),
      changesAfter: async (revision) =>
        this.recent[0]?.revision === revision + 1 ? this.recent : this.read(() => entries.changesAfter(revision)),
      setWatched: (watched) =>
        watched
          ? this.bell.listen(
              () => void this.lookForChanges(false),
              () => void this.lookForChanges(true),
            )
          : this.bell.stopListening(),
    });
  }

  bucket(bucket: string): Bucket {
    const { entries, committer } = this;
    return {
      get: async (key) => {
        checkKey(key);
        return this.read(() => entries.get(bucket, key));
      },
      put: async (key, value, options = {}) => {
        checkWrite(key, value);
        return committer.write(!options.ordered, () => entries.put(bucket, key, value, options));
      },
      delete: async (key, { expect, ordered } = {}) => {
        checkKey(key);
        return committer.write(!ordered, () => entries.delete(bucket, key, expect));
      },
      list: (options = {}) => this.read(() => entries.list(bucket, options)),
      watch: (options, handler) => this.watchers.watch(bucket, options, handler),
    };
  }

  close(): Promise<void> {
    this.watchers.close();
    this.closing ??= this.committer.close().then(() => {
      this.bell.close();
      this.db.close();
    });
    return this.closing;
  }

  private read<T>(query: () => T): Promise<T> {
    return whenFree(this.location, () => {
      if (!this.db.open) throw new StoreError("the store was closed");
      return query();
    });
  }

  private publish(changes: readonly StoredChange[]): void {
    const last = changes.at(-1);
    if (!last) return;
    this.recent = changes;
    this.watchers.announce(last.revision);
    this.bell.ring();
  }

  /** Whoever watches also removes what has expired, since its writer may be dead. */
  private async lookForChanges(andExpired: boolean): Promise<void> {
    try {
      this.watchers.announce(await this.read(() => this.entries.latestRevision()));
      if (andExpired && (await this.read(() => this.entries.hasExpired()))) {
        await this.committer.write(true, () => this.entries.removeExpired());
      }
    } catch (error) {
      this.watchers.fail(error as Error);
    }
  }
}

export async function openSqliteStore(folder: string): Promise<Store> {
  return new SqliteStore(folder, await openDatabase(folder));
}
