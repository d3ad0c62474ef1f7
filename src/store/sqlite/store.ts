// A store in a folder, which any number of processes on one machine share.
import { statSync } from "node:fs";
import { checkKey, checkWrite } from "../names.js";
import { pagedScan } from "../paging.js";
import { revisionAfter } from "../revisions.js";
import {
  type Blobs,
  type Bucket,
  type BucketTraits,
  type BucketUse,
  closedError,
  type DumpOptions,
  FullError,
  mayFollow,
  type Observation,
  type Obstruction,
  type Piece,
  type Store,
  StoreError,
} from "../store.js";
import { type StoredChange, Watchers } from "../watchers.js";
import { Bell } from "./bell.js";
import { sqliteBlobs } from "./blobs.js";
import { Committer } from "./committer.js";
import { type Connection, openDatabase } from "./database.js";
import { dumpFolder } from "./dump.js";
import { Entries } from "./entries.js";
import { examineFolder } from "./examine.js";
import { mayPass, whenFree } from "./faults.js";
import { noteFile } from "./identity.js";
import { examinePrivacy } from "./privacy.js";
import { Reserve, releaseReserve, restoreReserve } from "./reserve.js";

/** Bounds how long one sweep locks the file. */
const expiredAtOnce = 10_000;

class SqliteStore implements Store {
  readonly blobs: Blobs;
  private readonly entries: Entries;
  private readonly committer: Committer;
  private readonly reserve: Reserve;
  private readonly bell: Bell;
  private readonly inode: number;
  private readonly watchers: Watchers;
  /** This process's last commit. A watcher that keeps up gets it from here, without a query. */
  private recent: readonly StoredChange[] = [];
  private knowsFile = false;
  private closing: Promise<void> | undefined;

  constructor(
    readonly location: string,
    private readonly db: Connection,
    obstruction: Obstruction | undefined,
    /** True if the reserve was released to open the database. */
    private readonly wasFull: boolean,
  ) {
    const entries = new Entries(db);
    this.entries = entries;
    this.bell = new Bell(location);
    this.inode = statSync(db.name).ino;
    this.reserve = new Reserve(db, location);
    this.committer = new Committer(
      db,
      location,
      {
        began: (isDurable) => {
          if (isDurable) this.checkInPlace();
          entries.beginTransaction();
          if (!this.knowsFile && noteFile(db))
            entries.raiseRevision(revisionAfter(entries.latestRevision(), Date.now()));
        },
        committed: () => {
          this.knowsFile = true;
          this.publish(entries.changes);
        },
      },
      obstruction,
      this.reserve,
    );
    this.blobs = sqliteBlobs(db, this.committer, (query) => this.read(query));
    this.watchers = new Watchers({
      latestRevision: () => this.read(() => entries.latestRevision()),
      snapshot: (bucket, pattern) =>
        this.read(
          db.transaction(() => ({ places: entries.places(bucket, pattern), revision: entries.latestRevision() })),
        ),
      entriesAt: (revisions) => this.read(() => entries.entriesAt(revisions)),
      census: (bucket, pattern) => this.read(db.transaction(() => entries.census(bucket, pattern))),
      changesAfter: async (bucket, revision) =>
        this.recent[0]?.revision === revision + 1
          ? { changes: this.recent, mayHaveMissed: false }
          : this.read(() => entries.changesAfter(bucket, revision)),
      setWatched: (watched) =>
        watched
          ? this.bell.listen(
              () => void this.lookForChanges(false),
              () => void this.lookForChanges(true),
            )
          : this.bell.stopListening(),
    });
  }

  bucket(bucket: string, use: BucketUse): Bucket {
    const { entries, committer } = this;
    const list: Bucket["list"] = (options = {}) => this.read(() => entries.list(bucket, options));
    let isDeclared = false;
    const declareOnce = (urgent: boolean | undefined): void => {
      if (isDeclared) return;
      isDeclared = true;
      // The declaration shares a commit with the first write, and fails when that does.
      committer
        .write(false, () => entries.declare(bucket, { keyTtl: use === "expiring" }), urgent)
        .catch(() => {
          isDeclared = false;
        });
    };
    return {
      get: async (key) => {
        checkKey(key);
        return this.read(() => entries.get(bucket, key));
      },
      // Not async: most calls are this one, and that would cost it two more promises.
      put: (key, value, options = {}) => {
        try {
          checkWrite(key, value);
        } catch (error) {
          return Promise.reject(error);
        }
        const { follows, ordered, urgent } = options;
        declareOnce(urgent);
        const apply = (): number | "conflict" => entries.put(bucket, key, value, options);
        if (!follows) return committer.write(!ordered, apply, urgent);
        const earlier = !urgent && committer.resultOf(follows);
        if (earlier) return committer.write(!ordered, () => (typeof earlier() === "number" ? apply() : "conflict"));
        return mayFollow(follows).then((may) => (may ? committer.write(!ordered, apply, urgent) : "conflict"));
      },
      delete: async (key, { expect, ordered, urgent } = {}) => {
        checkKey(key);
        return committer.write(!ordered, () => entries.delete(bucket, key, expect), urgent);
      },
      list,
      scan: pagedScan(list),
      keys: (pattern) => this.read(() => entries.places(bucket, pattern).map(({ key }) => key)),
      changedSince: (pattern, revision) =>
        this.read(this.db.transaction(() => entries.changedSince(bucket, pattern, revision))),
      watch: (options, handler) => this.watchers.watch(bucket, options, handler),
    };
  }

  declare(bucket: string, traits: BucketTraits): Promise<void> {
    return this.committer.write(true, () => this.entries.declare(bucket, traits));
  }

  describe(bucket: string): Promise<BucketTraits | undefined> {
    return this.read(() => this.entries.describe(bucket));
  }

  /** All buckets share one revision counter. */
  raiseRevisions(_buckets: readonly string[], revision: number): Promise<void> {
    return this.committer.write(true, () => this.entries.raiseRevision(revision));
  }

  async reclaim(): Promise<void> {
    const { db } = this;
    const freePages = (): number => db.pragma("freelist_count", { simple: true }) as number;
    for (let before = await this.read(freePages); before > 0; ) {
      await this.committer.write(false, () => db.exec(`PRAGMA incremental_vacuum(${this.reserve.vacuumPages})`), true);
      const after = await this.read(freePages);
      before = after < before ? after : 0;
      // The file shrinks at a checkpoint.
      if (before === 0) await this.read(() => this.reserve.shortenLog());
    }
    restoreReserve(this.location);
  }

  examine(): Promise<Observation[]> {
    return this.read(() => [...examineFolder(this.location, this.db), examinePrivacy(this.location)]);
  }

  dump(options: DumpOptions): AsyncIterable<Piece[]> {
    return dumpFolder(this.location, options);
  }

  /** The database has all its tables from the start. */
  async provision(): Promise<void> {}

  close(): Promise<void> {
    this.watchers.close();
    this.closing ??= this.committer.close().then(() => {
      this.bell.close();
      this.db.close();
      if (this.wasFull || this.reserve.wasReleased) restoreReserve(this.location);
    });
    return this.closing;
  }

  private read<T>(query: () => T): Promise<T> {
    return whenFree(this.location, () => {
      if (!this.db.open) throw closedError();
      return query();
    });
  }

  /** SQLite would go on writing to a file that has been removed, where nobody else would see the writes. */
  private checkInPlace(): void {
    if (statSync(this.db.name, { throwIfNoEntry: false })?.ino === this.inode) return;
    throw new StoreError(`the store at ${this.location} was removed or moved while in use; start again`);
  }

  private publish(changes: readonly StoredChange[]): void {
    const last = changes.at(-1);
    if (!last) return;
    this.recent = changes;
    this.watchers.announce(last.revision);
    this.bell.ring();
  }

  /** Wakes the watches. With `andExpired`, also removes expired keys, since their writer may be dead. */
  private async lookForChanges(andExpired: boolean): Promise<void> {
    try {
      if (andExpired) this.checkInPlace();
      this.watchers.announce(await this.read(() => this.entries.latestRevision()));
      if (andExpired && (await this.read(() => this.entries.hasExpired()))) {
        // Readers already skip expired keys, so a full disk need not end their watches.
        await this.committer
          .write(true, () => this.entries.removeExpired(expiredAtOnce))
          .catch((error) => {
            if (!mayPass(error)) throw error;
          });
      }
    } catch (error) {
      this.watchers.fail(error as Error);
    }
  }
}

export async function openSqliteStore(folder: string, obstruction?: Obstruction): Promise<Store> {
  try {
    return new SqliteStore(folder, await openDatabase(folder), obstruction, false);
  } catch (error) {
    // Even a reader needs space, for SQLite's shared memory file.
    if (!(error instanceof FullError && releaseReserve(folder))) throw error;
    return new SqliteStore(folder, await openDatabase(folder), obstruction, true);
  }
}
