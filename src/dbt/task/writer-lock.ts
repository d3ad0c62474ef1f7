import { mkdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Database } from "better-sqlite3";
import { realPathOf } from "../../platform/folders.js";
import { openSqliteFile } from "../../platform/sqlite-driver.js";
import { errorCode } from "../../util/errors.js";
import { freshetFolder } from "../project/program.js";

const pollMs = 100;

/** Locks an empty SQLite file, since Node has no file locks. The system releases the lock if the process dies. */
async function lock(path: string, onWait: () => void): Promise<Database> {
  const file = openSqliteFile(path);
  for (;;) {
    try {
      file.exec("PRAGMA journal_mode = MEMORY; BEGIN IMMEDIATE");
      return file;
    } catch (error) {
      if (errorCode(error) !== "SQLITE_BUSY") throw error;
    }
    onWait();
    await sleep(pollMs);
  }
}

/**
 * Waits until this is the only dbt process on a single-writer warehouse, and returns a function that unlocks it. It
 * locks a file beside each database, which every project finds, and one in the project, in case they are unknown.
 */
export async function lockWarehouse(
  project: string,
  databases: readonly string[],
  onWait: () => void,
): Promise<() => void> {
  let hasWaited = false;
  const notifyOnce = (): void => {
    if (!hasWaited) onWait();
    hasWaited = true;
  };
  mkdirSync(freshetFolder(project), { recursive: true });
  const held = [await lock(join(freshetFolder(project), "writer.lock"), notifyOnce)];
  for (const path of [...new Set(databases.map((each) => realPathOf(each)))].sort()) {
    // The name ends like the database's, so git ignores both. If it cannot be created, the database's own lock applies.
    const file = await lock(join(dirname(path), `.freshet-lock.${basename(path)}`), notifyOnce).catch(() => undefined);
    if (file) held.push(file);
  }
  return () => {
    for (const file of held) file.close();
  };
}
