// The SQL behind buckets. Everything here is synchronous; the writes run inside the committer's transaction.

import { applyInOrder } from "../commit.js";
import type { BucketSettings } from "../contract/administration.js";
import type { ExpiringOptions } from "../contract/leases.js";
import { absent, type ChangedKeys, type Entry, type Watch, type Write, type WriteResult } from "../contract/records.js";
import { type PageOptions, trimEntry } from "../paging.js";
import type { ChangePage, Snapshot, StoredChange } from "../query-watches.js";
import { parsePattern } from "../validate.js";
import type { KnownKeys } from "../watch.js";
import { type SqliteDb, statements } from "./database.js";

/** Bounds what one step of a watch holds in memory. */
const pageChanges = 1000;
const pageCharacters = 4_000_000;

/** For how many revisions a removal is kept. A watcher that is further behind works out which keys went. */
const removalsKept = 4096;

const live = "(expires_at IS NULL OR expires_at > ?)";
const inRange = "FROM entries WHERE bucket = ? AND key BETWEEN ? AND ?";
const listing = `${inRange} AND ${live} ORDER BY key`;

const sql = {
  latest: `SELECT max((SELECT coalesce(max(revision), 0) FROM entries), (SELECT coalesce(max(revision), 0) FROM removals))`,
  get: `SELECT key, value, revision FROM entries WHERE bucket = ? AND key = ? AND ${live}`,
  find: "SELECT revision, expires_at FROM entries WHERE bucket = ? AND key = ?",
  ascending: `SELECT key, value, revision ${listing}`,
  descending: `SELECT key, value, revision ${listing} DESC`,
  keyRevisions: `SELECT key, revision ${listing}`,
  // The plus signs keep SQLite off the index by key, which would walk all of history.
  changedKeys: `SELECT key FROM entries WHERE revision > :after AND +bucket = :bucket AND +key BETWEEN :low AND :high
    UNION ALL SELECT key FROM removals WHERE revision > :after AND bucket = :bucket AND key BETWEEN :low AND :high`,
  at: "SELECT key, value, revision FROM entries WHERE revision = ?",
  held: `SELECT key ${inRange}`,
  removed: "SELECT key FROM removals WHERE bucket = ?",
  removedAt: "SELECT max(revision) FROM removals WHERE revision >= ? AND bucket = ? AND key = ?",
  compact: "DELETE FROM removals WHERE revision <= ?",
  declare: "INSERT INTO buckets VALUES (?, ?) ON CONFLICT DO UPDATE SET key_ttl = 1 WHERE excluded.key_ttl > key_ttl",
  describe: "SELECT key_ttl FROM buckets WHERE name = ?",
  put: "INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?)",
  create: "INSERT OR IGNORE INTO entries VALUES (?, ?, ?, NULL, ?)",
  replace:
    "UPDATE OR FAIL entries SET revision = ?, value = ? WHERE revision = ? AND bucket = ? AND key = ? AND expires_at IS NULL",
  drop: "DELETE FROM entries WHERE bucket = ? AND key = ?",
  removal: "INSERT INTO removals VALUES (?, ?, ?)",
  expired: "SELECT bucket, key FROM entries WHERE expires_at <= ? ORDER BY expires_at LIMIT ?",
  changes: `SELECT revision, key, value FROM entries WHERE revision > @after AND +bucket = @bucket
            UNION ALL SELECT revision, key, NULL FROM removals WHERE revision > @after AND bucket = @bucket
            ORDER BY revision`,
} as const;

/** Returns the range of the keys with a prefix. No character of a key sorts after `~`. */
const rangeOf = (prefix: string): [string, string] => [prefix, `${prefix}~`];

export class Entries {
  /** The changes of the open or last transaction. */
  changes: StoredChange[] = [];
  private revision = 0;
  private readonly statement;

  constructor(db: SqliteDb) {
    this.statement = statements(db, sql);
  }

  latestRevision(): number {
    return this.statement("latest").pluck().get() as number;
  }

  get(bucket: string, key: string): Entry | undefined {
    return this.statement("get").get(bucket, key, Date.now()) as Entry | undefined;
  }

  list(bucket: string, options: PageOptions): Entry[] {
    const { pattern, from, reverse, limit = Infinity } = options;
    let room = options.characters ?? Infinity;
    const { prefix, matches } = parsePattern(pattern);
    let [low, high] = rangeOf(prefix);
    if (from !== undefined && reverse && from < high) high = from;
    if (from !== undefined && !reverse && from > low) low = from;
    // The driver makes arrays much faster than objects.
    const rows = this.statement(reverse ? "descending" : "ascending")
      .raw()
      .iterate(bucket, low, high, Date.now());
    const found: Entry[] = [];
    for (const [key, value, revision] of rows as Iterable<[string, string, number]>) {
      if (found.length >= limit) break;
      if (!matches(key)) continue;
      found.push(trimEntry({ key, value, revision }, options));
      if (room < 0) break;
      room -= value.length;
    }
    return found;
  }

  keyRevisions(bucket: string, pattern: string | undefined): Snapshot["keys"] {
    const { prefix, matches } = parsePattern(pattern);
    const rows = this.statement("keyRevisions").all(bucket, ...rangeOf(prefix), Date.now()) as Snapshot["keys"];
    return rows.filter(({ key }) => matches(key));
  }

  changedSince(bucket: string, pattern: string, after: number | undefined): ChangedKeys {
    const { prefix, matches } = parsePattern(pattern);
    const [[low, high], revision] = [rangeOf(prefix), this.latestRevision()];
    const changed = this.statement("changedKeys")
      .pluck()
      .all({ bucket, low, high, after: after ?? revision }) as string[];
    return { keys: [...new Set(changed)].filter((key) => matches(key)), revision };
  }

  entriesAt(revisions: readonly number[]): (Entry | undefined)[] {
    const found: (Entry | undefined)[] = [];
    let characters = 0;
    for (const revision of revisions) {
      const entry = this.statement("at").get(revision) as Entry | undefined;
      found.push(entry);
      characters += entry?.value.length ?? 0;
      if (characters > pageCharacters) break;
    }
    return found;
  }

  knownKeys(bucket: string, pattern: string | undefined): KnownKeys {
    const { prefix, matches } = parsePattern(pattern);
    const removed = this.statement("removed").pluck().all(bucket) as string[];
    // An expired value counts until it is removed, since a watcher will receive that removal.
    const held = this.statement("held")
      .pluck()
      .all(bucket, ...rangeOf(prefix)) as string[];
    const known = new Map<string, boolean>();
    for (const key of removed) if (matches(key)) known.set(key, false);
    for (const key of held) if (matches(key)) known.set(key, true);
    return known;
  }

  changesAfter(bucket: string, after: number): ChangePage {
    const changes: StoredChange[] = [];
    let characters = 0;
    for (const row of this.statement("changes").iterate({ bucket, after }) as Iterable<Entry>) {
      changes.push({ bucket, key: row.key, value: row.value ?? undefined, revision: row.revision });
      characters += row.value?.length ?? 0;
      if (changes.length === pageChanges || characters > pageCharacters) break;
    }
    // The revision is read afterwards, so that it covers a compaction in between.
    return { changes, mayHaveMissed: after < this.latestRevision() - removalsKept };
  }

  hasExpired(): boolean {
    return this.statement("expired").get(Date.now(), 1) !== undefined;
  }

  describe(bucket: string): BucketSettings | undefined {
    const keyTtl = this.statement("describe").pluck().get(bucket);
    return keyTtl === undefined ? undefined : { keyTtl: keyTtl === 1 };
  }

  declare(bucket: string, { keyTtl }: BucketSettings): void {
    this.statement("declare").run(bucket, Number(keyTtl));
  }

  /** Raises the revision by recording the removal of a key in no bucket. */
  raiseRevision(revision: number): void {
    if (revision <= this.revision) return;
    this.revision = revision;
    this.statement("removal").run(revision, "", "");
  }

  beginTransaction(): void {
    this.revision = this.latestRevision();
    this.changes = [];
  }

  put(
    bucket: string,
    key: string,
    value: string,
    { expect, ttlMs }: ExpiringOptions,
    knownTo?: Watch,
  ): number | "conflict" {
    if (ttlMs === undefined && this.tryFastPut(bucket, key, value, expect))
      return this.recordChange(bucket, key, value, knownTo);
    if (!this.isAt(bucket, key, this.revisionOf(bucket, key), expect)) return "conflict";
    // Removes expired values faster than they are written, so that they do not pile up where nobody watches.
    if (ttlMs !== undefined) this.removeExpired(2);
    const revision = this.recordChange(bucket, key, value, knownTo);
    const expiresAt = ttlMs === undefined ? null : Math.ceil(Date.now() + ttlMs);
    this.statement("put").run(revision, bucket, key, expiresAt, value);
    return revision;
  }

  commit(bucket: string, writes: readonly Write[], knownTo: Watch | undefined): WriteResult[] {
    return applyInOrder(writes, (write) => this.put(bucket, write.key, write.value, write, knownTo));
  }

  delete(bucket: string, key: string, expect: number | undefined): "deleted" | "conflict" {
    const found = this.revisionOf(bucket, key);
    if (!this.isAt(bucket, key, found, expect)) return "conflict";
    if (found !== absent) this.remove(bucket, key);
    return "deleted";
  }

  removeExpired(limit: number): void {
    for (const { bucket, key } of this.statement("expired").all(Date.now(), limit) as StoredChange[])
      this.remove(bucket, key);
  }

  /** Tries the usual conditional write in one statement. False means that it needs the full checks. */
  private tryFastPut(bucket: string, key: string, value: string, expect: number | undefined): boolean {
    if (expect === undefined) return false;
    const next = this.revision + 1;
    if (expect === absent) return this.statement("create").run(next, bucket, key, value).changes === 1;
    return this.statement("replace").run(next, value, expect, bucket, key).changes === 1;
  }

  private isAt(bucket: string, key: string, found: number, expect: number | undefined): boolean {
    if (expect === undefined || expect === found) return true;
    return found === absent && this.statement("removedAt").pluck().get(expect, bucket, key) === expect;
  }

  /** Returns a key's revision. Removes an expired value first, so that watchers see its expiry before any new value. */
  private revisionOf(bucket: string, key: string): number {
    const row = this.statement("find").get(bucket, key) as { revision: number; expires_at: number | null } | undefined;
    if (!row) return absent;
    if (row.expires_at === null || row.expires_at > Date.now()) return row.revision;
    this.remove(bucket, key);
    return absent;
  }

  private remove(bucket: string, key: string): void {
    this.statement("drop").run(bucket, key);
    this.statement("removal").run(this.recordChange(bucket, key, undefined), bucket, key);
    this.statement("compact").run(this.revision - removalsKept);
  }

  private recordChange(bucket: string, key: string, value: string | undefined, knownTo?: Watch): number {
    this.changes.push({ bucket, key, value, revision: ++this.revision, knownTo });
    return this.revision;
  }
}
