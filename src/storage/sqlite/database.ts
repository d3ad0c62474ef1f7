// Opens the database file and checks its format. A change to the schema needs a new version and a migration.
import { join } from "node:path";
import type { Database, Statement } from "better-sqlite3";
import { MissingDriverError, openSqliteFile } from "../../platform/sqlite-driver.js";
import { StoreError } from "../contract/errors.js";
import { checkFormat, storeFormat } from "../format.js";
import { retryWhileBusy } from "./errors.js";
import { checkNotEmptied, checkWholePages } from "./file-checks.js";
import { databaseFile } from "./files.js";
import { makeDatabaseFile, makeStoreFolder } from "./privacy.js";

/** The tables' version. `freshet/state` checks it, so it rises only with a format that older programs cannot use. */
const schemaVersion = 1;
/**
 * The function by which triggers tell which format a connection writes. It replaces a built-in one, since a connection
 * that lacked it could write nothing at all, not even State.
 */
export const formatFunction = "sqlite_source_id";
/** "frsh" */
const applicationId = 0x66727368;

// Each key has one row, which each write moves to the end, so `revision > ?` lists the changes. Removals have their own
// table, so that a listing never steps over them, and only the recent ones are kept.
const schema = `
  CREATE TABLE entries (
    revision INTEGER PRIMARY KEY,
    bucket TEXT NOT NULL,
    key TEXT NOT NULL,
    expires_at INTEGER,
    value TEXT NOT NULL
  ) STRICT;
  CREATE UNIQUE INDEX entries_by_key ON entries (bucket, key);
  CREATE INDEX entries_by_expiry ON entries (expires_at) WHERE expires_at IS NOT NULL;
  CREATE TABLE removals (
    revision INTEGER PRIMARY KEY,
    bucket TEXT NOT NULL,
    key TEXT NOT NULL
  ) STRICT;
  CREATE TABLE buckets (name TEXT PRIMARY KEY, key_ttl INTEGER NOT NULL) STRICT, WITHOUT ROWID;
  CREATE TABLE blobs (name TEXT NOT NULL UNIQUE, written_at INTEGER NOT NULL, bytes BLOB NOT NULL) STRICT;
  CREATE TABLE logs (
    position INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    written_at INTEGER NOT NULL,
    bytes BLOB NOT NULL
  ) STRICT;
  CREATE INDEX logs_by_name ON logs (name);
  CREATE INDEX logs_by_time ON logs (written_at);
  PRAGMA application_id = ${applicationId};
  PRAGMA user_version = ${schemaVersion};
`;

export type SqliteDb = Database;

/** Returns true for a new, empty file. @throws StoreError for a file that this version must not touch. */
function needsSchema(db: SqliteDb, folder: string): boolean {
  const { application, version, tables } = db
    .prepare(
      `SELECT application_id AS application, user_version AS version, (SELECT count(*) FROM sqlite_schema) AS tables
       FROM pragma_application_id, pragma_user_version`,
    )
    .get() as { application: number; version: number; tables: number };
  if (application === 0 && tables === 0) return true;
  if (application !== applicationId) {
    throw new StoreError(`the store at ${folder}: its ${databaseFile} is another program's; give another --store`);
  }
  checkFormat(folder, version);
  return false;
}

function setUp(db: SqliteDb, folder: string): void {
  // On macOS a plain fsync leaves the data in the drive's cache.
  db.exec("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 16777216");
  // The driver's default is 16 MB, which would mostly repeat what the system's own cache holds.
  db.exec("PRAGMA cache_size = -4000");
  db.function(formatFunction, { deterministic: true }, () => storeFormat);
  if (needsSchema(db, folder)) create(db, folder);
  else checkWholePages(folder, db.pragma("page_size", { simple: true }) as number);
}

function create(db: SqliteDb, folder: string): void {
  db.exec("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL");
  // Checked again under the lock, since another process may be creating the same store.
  db.transaction(() => needsSchema(db, folder) && db.exec(schema)).immediate();
}

function connect(folder: string): SqliteDb {
  makeStoreFolder(folder);
  checkNotEmptied(folder);
  makeDatabaseFile(folder);
  try {
    return openSqliteFile(join(folder, databaseFile));
  } catch (error) {
    throw error instanceof MissingDriverError ? new StoreError(error.message) : error;
  }
}

export async function openDatabase(folder: string): Promise<SqliteDb> {
  const db = await retryWhileBusy(folder, () => connect(folder));
  try {
    await retryWhileBusy(folder, () => setUp(db, folder));
    return db;
  } catch (error) {
    db.close();
    throw error;
  }
}

/** Prepares each statement when it is first used, since most commands use few. */
export function statements<Name extends string>(db: SqliteDb, sql: Readonly<Record<Name, string>>) {
  const prepared: Partial<Record<Name, Statement>> = {};
  return (name: Name): Statement => (prepared[name] ??= db.prepare(sql[name]));
}
