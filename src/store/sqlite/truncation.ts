// SQLite takes an emptied file for a new one, and reads zeros for the lost end of its last page. These checks do not.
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

/** Before the file is opened, which would discard its log. The bell comes after the schema, so it marks a used store. */
export function checkNotEmptied(folder: string): void {
  const bell = join(folder, bellFile);
  if (!existsSync(bell)) return;
  const size = sizeOf(folder);
  if (size === undefined) rmSync(bell, { force: true });
  // Looked at again, since another process may have removed that bell and begun a new store.
  else if (size < leastBytes && existsSync(bell) && (sizeOf(folder) ?? leastBytes) < leastBytes) throw cutShort(folder);
}

/** A full disk can leave part of a page too, but then the log still holds all of it. */
export function checkWholePages(folder: string, pageBytes: number): void {
  const isRagged = (): boolean => (sizeOf(folder) ?? 0) % pageBytes !== 0;
  if (isRagged() && !sizeOf(folder, "-wal") && isRagged()) throw cutShort(folder);
}
