// Stores blobs in the records' file, so one sync covers both and a copy of the folder is the whole store.
import type { Statement } from "better-sqlite3";
import type { Blobs } from "../contract/blobs.js";
import { damagedBlob, matchesHash } from "../validate.js";
import type { Committer } from "./committer.js";
import { type SqliteDb, statements } from "./database.js";
import { isCorrupt } from "./errors.js";
import { removeInSteps, rowsAtOnce } from "./removal.js";

const putBlob = "INSERT INTO blobs VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET written_at = excluded.written_at";

/** Returns a blob's bytes, or "broken" for a broken chain of pages. */
function selectBytes(select: Statement, name: string): Uint8Array | "broken" | undefined {
  try {
    return select.pluck().get(name) as Uint8Array | undefined;
  } catch (error) {
    if (!isCorrupt(error)) throw error;
    return "broken";
  }
}

/** Returns a blob's verified bytes. @throws DamagedError */
export function selectBlob(select: Statement, name: string): Uint8Array | undefined {
  const bytes = selectBytes(select, name);
  if (bytes === "broken" || (bytes && matchesHash(name, bytes) === false)) throw damagedBlob(name);
  return bytes;
}

export function sqliteBlobs(db: SqliteDb, committer: Committer, read: <T>(query: () => T) => Promise<T>): Blobs {
  const statement = statements(db, {
    put: putBlob,
    repair: `${putBlob}, bytes = excluded.bytes`,
    names: "SELECT name FROM blobs WHERE name BETWEEN ? AND ? ORDER BY name",
    dropOld: "DELETE FROM blobs WHERE name = ? AND written_at < ?",
    dropBlobs: `DELETE FROM blobs WHERE rowid IN (SELECT rowid FROM blobs WHERE name BETWEEN ? AND ? LIMIT ${rowsAtOnce})`,
    get: "SELECT bytes FROM blobs WHERE name = ?",
  });
  return {
    async put(name, bytes, options) {
      // SQLite cannot write over a broken chain of pages. The blob stays damaged, and `doctor` says what to do.
      if ((await read(() => selectBytes(statement("get"), name))) === "broken") return;
      const put = matchesHash(name, bytes) ? "repair" : "put";
      return committer.write(false, () => void statement(put).run(name, Date.now(), bytes), options?.urgent);
    },
    get: (name) => read(() => selectBlob(statement("get"), name)),
    names: (prefix) => read(() => statement("names").pluck().all(prefix, `${prefix}~`) as string[]),
    async removeUnder(prefixes) {
      await Promise.all(
        prefixes.map((prefix) => removeInSteps(committer, () => statement("dropBlobs").run(prefix, `${prefix}~`))),
      );
    },
    removeIfOlder: (name, beforeMs) =>
      committer.write(false, () => void statement("dropOld").run(name, beforeMs), true),
  };
}
