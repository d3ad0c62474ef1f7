// Detects a truncated database. SQLite takes an emptied file for a new one, and reads zeros for a cut-off last page.
import { existsSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { StoreError } from "../store.js";
import { restoreAdvice } from "./errors.js";
import { databaseFile, notifierFile } from "./files.js";

const sizeOf = (folder: string, suffix = ""): number | undefined =>
  statSync(join(folder, databaseFile + suffix), { throwIfNoEntry: false })?.size;

const cutShort = (folder: string): StoreError =>
  new StoreError(`the store at ${folder}: its ${databaseFile} is cut short; ${restoreAdvice}`);

/** No page is smaller. */
const leastBytes = 512;

/** Call before opening the file, which would discard its log. The notifier's file marks a store that has been used. */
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
