// Blobs and logs share the records' file: one sync covers both, and a copy of the folder is the whole store.
import type { Blobs, LogPart } from "../store.js";
import type { Committer } from "./committer.js";
import type { Connection } from "./database.js";
import { statements } from "./statements.js";

export function sqliteBlobs(db: Connection, committer: Committer, read: <T>(query: () => T) => Promise<T>): Blobs {
  const statement = statements(db, {
    put: "INSERT OR IGNORE INTO blobs VALUES (?, ?, ?)",
    get: "SELECT bytes FROM blobs WHERE name = ?",
    append: "INSERT INTO logs VALUES (NULL, ?, ?, ?)",
    read: "SELECT position, bytes FROM logs WHERE name = ? AND position > ? ORDER BY position LIMIT 32",
    tail: "SELECT position, bytes FROM logs WHERE name = ? ORDER BY position DESC LIMIT ?",
    logs: "SELECT DISTINCT name FROM logs WHERE name BETWEEN ? AND ? ORDER BY name",
  });
  return {
    put: (name, bytes) => committer.write(false, () => void statement("put").run(name, Date.now(), bytes)),
    get: (name) => read(() => statement("get").pluck().get(name) as Uint8Array | undefined),
    append: (log, bytes) => committer.write(false, () => void statement("append").run(log, Date.now(), bytes)),
    read: (log, after) => read(() => statement("read").all(log, after) as LogPart[]),
    tail: (log, parts) => read(() => (statement("tail").all(log, parts) as LogPart[]).reverse()),
    logs: (prefix) => read(() => statement("logs").pluck().all(prefix, `${prefix}~`) as string[]),
  };
}
