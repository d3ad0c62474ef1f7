// The SQL behind buckets. Everything here is synchronous; the writes run inside the committer's transaction.
import { parsePattern } from "../names.js";
import { absent, type Entry, type ListOptions, type PutOptions } from "../store.js";
import type { StoredChange } from "../watchers.js";
import type { Connection } from "./database.js";
import { type Statements, statements } from "./statements.js";

/** Bounds what one step of a watch holds in memory. */
const pageChanges = 1000;
const pageCharacters = 4_000_000;

const live = "(expires_at IS NULL OR expires_at > ?)";
const listing = `SELECT key, value, revision FROM entries WHERE bucket = ? AND key BETWEEN ? AND ? AND ${live} ORDER BY key`;

const sql = {
  latest: `SELECT max((SELECT coalesce(max(revision), 0) FROM entries), (SELECT coalesce(max(revision), 0) FROM removals))`,
  get: `SELECT key, value, revision FROM entries WHERE bucket = ? AND key = ? AND ${live}`,
  find: "SELECT revision, expires_at FROM entries WHERE bucket = ? AND key = ?",
  ascending: listing,
  descending: `${listing} DESC`,
  put: "INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?)",
  drop: "DELETE FROM entries WHERE bucket = ? AND key = ?",
  removal: "INSERT INTO removals VALUES (?, ?, ?, ?)",
  expired: "SELECT bucket, key FROM entries WHERE expires_at <= ? ORDER BY expires_at",
  changes: `SELECT revision, bucket, key, value FROM entries WHERE revision > @after
            UNION ALL SELECT revision, bucket, key, NULL FROM removals WHERE revision > @after
            ORDER BY revision`,
} as const;

interface Place {
  readonly bucket: string;
  readonly key: string;
}

export class Entries {
  /** The changes of the transaction that is open, or of the last one. */
  changes: StoredChange[] = [];
  private revision = 0;
  private readonly statement: Statements<keyof typeof sql>;

  constructor(db: Connection) {
    this.statement = statements(db, sql);
  }

  latestRevision(): number {
    return this.statement("latest").pluck().get() as number;
  }

  get(bucket: string, key: string): Entry | undefined {
    return this.statement("get").get(bucket, key, Date.now()) as Entry | undefined;
  }

  list(bucket: string, { pattern, from, reverse, limit = Infinity }: ListOptions): Entry[] {
    const { prefix, matches } = parsePattern(pattern);
    // No character of a key sorts after `~`.
    let [low, high] = [prefix, `${prefix}~`];
    if (from !== undefined && reverse && from < high) high = from;
    if (from !== undefined && !reverse && from > low) low = from;
    const rows = this.statement(reverse ? "descending" : "ascending").iterate(bucket, low, high, Date.now());
    const found: Entry[] = [];
    for (const entry of rows as Iterable<Entry>) {
      if (found.length >= limit) break;
      if (matches(entry.key)) found.push(entry);
    }
    return found;
  }

  changesAfter(after: number): StoredChange[] {
    const changes: StoredChange[] = [];
    let characters = 0;
    for (const row of this.statement("changes").iterate({ after }) as Iterable<Place & Entry>) {
      changes.push({ ...row, value: row.value ?? undefined, current: false });
      characters += row.value?.length ?? 0;
      if (changes.length === pageChanges || characters > pageCharacters) break;
    }
    return changes;
  }

  hasExpired(): boolean {
    return this.statement("expired").get(Date.now()) !== undefined;
  }

  beginTransaction(): void {
    this.revision = this.latestRevision();
    this.changes = [];
  }

  put(bucket: string, key: string, value: string, { expect, ttlMs }: PutOptions): number | "conflict" {
    const found = this.revisionOf(bucket, key);
    if (expect !== undefined && expect !== found) return "conflict";
    const revision = this.note(bucket, key, value);
    const expiresAt = ttlMs === undefined ? null : Math.ceil(Date.now() + ttlMs);
    this.statement("put").run(revision, bucket, key, expiresAt, value);
    return revision;
  }

  delete(bucket: string, key: string, expect: number | undefined): "deleted" | "conflict" {
    const found = this.revisionOf(bucket, key);
    if (expect !== undefined && expect !== found) return "conflict";
    if (found !== absent) this.remove(bucket, key);
    return "deleted";
  }

  removeExpired(): void {
    for (const { bucket, key } of this.statement("expired").all(Date.now()) as Place[]) this.remove(bucket, key);
  }

  /** A value that has expired is removed here, so that watchers hear of that before any new one. */
  private revisionOf(bucket: string, key: string): number {
    const row = this.statement("find").get(bucket, key) as { revision: number; expires_at: number | null } | undefined;
    if (!row) return absent;
    if (row.expires_at === null || row.expires_at > Date.now()) return row.revision;
    this.remove(bucket, key);
    return absent;
  }

  private remove(bucket: string, key: string): void {
    this.statement("drop").run(bucket, key);
    this.statement("removal").run(this.note(bucket, key, undefined), bucket, key, Date.now());
  }

  private note(bucket: string, key: string, value: string | undefined): number {
    this.changes.push({ bucket, key, value, revision: ++this.revision, current: false });
    return this.revision;
  }
}
