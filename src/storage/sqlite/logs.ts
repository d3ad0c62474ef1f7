// Stores logs in the records' file, one row for each part.
import type { LogPart, Logs } from "../contract/logs.js";
import type { Committer } from "./committer.js";
import { type SqliteDb, statements } from "./database.js";
import { removeInSteps, rowsAtOnce } from "./removal.js";

export function sqliteLogs(db: SqliteDb, committer: Committer, read: <T>(query: () => T) => Promise<T>): Logs {
  const statement = statements(db, {
    append: "INSERT INTO logs VALUES (NULL, ?, ?, ?)",
    read: "SELECT position, bytes FROM logs WHERE name = ? AND position > ? ORDER BY position LIMIT 32",
    tail: "SELECT position, bytes FROM logs WHERE name = ? AND position < ? ORDER BY position DESC LIMIT ?",
    names: "SELECT DISTINCT name FROM logs WHERE name BETWEEN ? AND ? ORDER BY name",
    drop: `DELETE FROM logs WHERE position IN (SELECT position FROM logs WHERE name BETWEEN ? AND ? LIMIT ${rowsAtOnce})`,
    trim: `DELETE FROM logs WHERE position IN (SELECT position FROM logs WHERE written_at < ? LIMIT ${rowsAtOnce})`,
  });
  return {
    append: (log, bytes) => committer.write(false, () => void statement("append").run(log, Date.now(), bytes)),
    read: (log, after) => read(() => statement("read").all(log, after) as LogPart[]),
    tail: (log, parts, before = Number.MAX_SAFE_INTEGER) =>
      read(() => (statement("tail").all(log, before, parts) as LogPart[]).reverse()),
    names: (prefix) => read(() => statement("names").pluck().all(prefix, `${prefix}~`) as string[]),
    async removeUnder(prefixes) {
      await Promise.all(
        prefixes.map((prefix) => removeInSteps(committer, () => statement("drop").run(prefix, `${prefix}~`))),
      );
    },
    trim: (beforeMs) => removeInSteps(committer, () => statement("trim").run(beforeMs)),
  };
}
