// One dbt at a time for a project whose warehouse has one writer.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import Database from "better-sqlite3";
import { codeOf } from "../model/errors.js";
import { ownFolder } from "./program.js";

const lookEveryMs = 100;

/**
 * Resolves to what ends the turn. Node has no file locks, so an empty SQLite file stands in for one: the system lets
 * go of it when the process dies, however that happens.
 */
export async function takeTurn(project: string, onWait: () => void): Promise<() => void> {
  mkdirSync(ownFolder(project), { recursive: true });
  const file = new Database(join(ownFolder(project), "writer.lock"), { timeout: 0 });
  for (let looks = 0; ; looks++) {
    try {
      file.exec("BEGIN IMMEDIATE");
      return () => void file.close();
    } catch (error) {
      if (codeOf(error) !== "SQLITE_BUSY") throw error;
    }
    if (looks === 0) onWait();
    await sleep(lookEveryMs);
  }
}
