// A copy of the database may be older than its original, which may have used higher revisions since. So the database
// records which file it is in, and its first write in another file raises its revisions.
import { statSync } from "node:fs";
import type { SqliteDb } from "./database.js";

/** Records the file's identity, inside a transaction. Returns true if the database was last written as another file. */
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
