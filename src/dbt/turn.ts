// One dbt at a time for a warehouse that has one writer.
import { mkdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import Database from "better-sqlite3";
import { codeOf } from "../model/errors.js";
import { realPathOf } from "./profile.js";
import { ownFolder } from "./program.js";

const lookEveryMs = 100;

/** Node has no file locks, so an empty SQLite file stands in for one: the system lets go of it when the process dies. */
async function lock(path: string, onWait: () => void): Promise<Database.Database> {
  const file = new Database(path, { timeout: 0 });
  for (;;) {
    try {
      file.exec("PRAGMA journal_mode = MEMORY; BEGIN IMMEDIATE");
      return file;
    } catch (error) {
      if (codeOf(error) !== "SQLITE_BUSY") throw error;
    }
    onWait();
    await sleep(lookEveryMs);
  }
}

/**
 * Resolves to what ends the turn. A lock lies beside each of `databases`, where every project and every copy of one finds
 * it. The project's own serves where those are not known.
 */
export async function takeTurn(project: string, databases: readonly string[], onWait: () => void): Promise<() => void> {
  let hasWaited = false;
  const tell = (): void => {
    if (!hasWaited) onWait();
    hasWaited = true;
  };
  mkdirSync(ownFolder(project), { recursive: true });
  const held = [await lock(join(ownFolder(project), "writer.lock"), tell)];
  for (const path of [...new Set(databases.map(realPathOf))].sort()) {
    // The name ends as the database's does, so that git ignores both. Where it cannot be made, the database's own lock remains.
    const file = await lock(join(dirname(path), `.freshet-lock.${basename(path)}`), tell).catch(() => undefined);
    if (file) held.push(file);
  }
  return () => {
    for (const file of held) file.close();
  };
}
