// Detects a truncated database. SQLite takes an emptied file for a new one, and reads zeros for a cut-off last page.
import { existsSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { StoreError } from "../store.js";
import { restoreIt } from "./faults.js";
import { bellFile, databaseFile } from "./files.js";

const sizeOf = (folder: string, suffix = ""): number | undefined =>
  statSync(join(folder, databaseFile + suffix), { throwIfNoEntry: false })?.size;

const cutShort = (folder: string): StoreError =>
  new StoreError(`the store at ${folder}: its ${databaseFile} is cut short; ${restoreIt}`);

/** No page is smaller. */
const leastBytes = 512;

/** Call before opening the file, which would discard its log. The notifier's file marks a store that has been used. */
export function checkNotEmptied(folder: string): void {
  const bell = join(folder, bellFile);
  if (!existsSync(bell)) return;
  const size = sizeOf(folder);
  if (size === undefined) rmSync(bell, { force: true });
  // Checked again, since another process may have removed the notifier's file and begun a new store.
  else if (size < leastBytes && existsSync(bell) && (sizeOf(folder) ?? leastBytes) < leastBytes) throw cutShort(folder);
}

/** Rejects a partial last page. A full disk can leave one too, but then the log still holds the whole page. */
export function checkWholePages(folder: string, pageBytes: number): void {
  const isRagged = (): boolean => (sizeOf(folder) ?? 0) % pageBytes !== 0;
  if (isRagged() && !sizeOf(folder, "-wal") && isRagged()) throw cutShort(folder);
}
