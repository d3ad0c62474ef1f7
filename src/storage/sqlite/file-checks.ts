// Detects a truncated or copied database. SQLite takes an emptied file for a new one, and reads a missing end as zeros.

import { existsSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { StoreError } from "../contract/errors.js";
import type { SqliteDb } from "./database.js";
import { restoreAdvice } from "./errors.js";
import { databaseFile, notifierFile } from "./files.js";

const sizeOf = (folder: string, suffix = ""): number | undefined =>
  statSync(join(folder, databaseFile + suffix), { throwIfNoEntry: false })?.size;

const cutShort = (folder: string): StoreError =>
  new StoreError(`the store at ${folder}: its ${databaseFile} is cut short; ${restoreAdvice}`);

/** The smallest size of a page. */
const leastBytes = 512;

/** Rejects an emptied database, before opening it discards its log. The notifier's file marks a used store. */
export function checkNotEmptied(folder: string): void {
  const marker = join(folder, notifierFile);
  if (!existsSync(marker)) return;
  const size = sizeOf(folder);
  if (size === undefined) rmSync(marker, { force: true });
  // Checked again, since another process may have removed the notifier's file and begun a new store.
  else if (size < leastBytes && existsSync(marker) && (sizeOf(folder) ?? leastBytes) < leastBytes)
    throw cutShort(folder);
}

/** Rejects a partial last page. A full disk can leave one too, but then the log still holds the whole page. */
export function checkWholePages(folder: string, pageBytes: number): void {
  const hasPartialPage = (): boolean => (sizeOf(folder) ?? 0) % pageBytes !== 0;
  if (hasPartialPage() && !sizeOf(folder, "-wal") && hasPartialPage()) throw cutShort(folder);
}

/**
 * Records the file's identity, inside a transaction. Returns true if the database was last written as another file.
 * Such a copy must raise its revisions, since its original may have used higher ones.
 */
export function detectCopy(db: SqliteDb): boolean {
  const { ino, birthtimeNs, ctimeNs } = statSync(db.name, { bigint: true });
  const [inode, born] = [`${ino}`, `${birthtimeNs}`];
  db.exec("CREATE TABLE IF NOT EXISTS file (inode TEXT NOT NULL, born TEXT NOT NULL) STRICT");
  const recorded = db.prepare("SELECT inode, born FROM file").get() as { inode: string; born: string } | undefined;
  // Inode numbers are soon reused. On a file system without birth times, Node returns the time of the last change.
  if (recorded?.inode === inode && (recorded.born === born || birthtimeNs === ctimeNs)) return false;
  db.exec("DELETE FROM file");
  db.prepare("INSERT INTO file VALUES (?, ?)").run(inode, born);
  return recorded !== undefined;
}
