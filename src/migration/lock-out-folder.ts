// In a folder, triggers refuse the writes of every connection that does not name the new format. `user_version` cannot
// do that, since the older `freshet/state` checks it too.

import { recordsBucket, storeFormat } from "../storage/format.js";
import { heartbeatsBucket } from "../storage/records/records.js";
import { formatFunction, openDatabase } from "../storage/sqlite/database.js";
import { retryWhileBusy } from "../storage/sqlite/errors.js";
import type { LockOut } from "./lock-out.js";

const isOwn = `NEW.bucket IN ('${recordsBucket}', '${heartbeatsBucket}')`;

/** The refused writes. Any connection may delete a heartbeat, since `freshet/state` removes all keys that expire. */
const refused: readonly (readonly [event: string, table: string, condition?: string])[] = [
  ["INSERT", "entries", isOwn],
  ["UPDATE", "entries", isOwn],
  ["DELETE", "entries", `OLD.bucket = '${recordsBucket}'`],
  ...["blobs", "logs"].flatMap((table) => ["INSERT", "UPDATE", "DELETE"].map((event) => [event, table] as const)),
];

const nameOf = (event: string, table: string): string => `format_${table}_${event.toLowerCase()}`;

const message = `it has format ${storeFormat} now, and this freshet reads up to format 1; upgrade freshet`;

const create = refused.map(
  ([event, table, condition = "true"]) =>
    `CREATE TRIGGER IF NOT EXISTS ${nameOf(event, table)} BEFORE ${event} ON ${table}
     WHEN ${condition} AND ${formatFunction}() IS NOT ${storeFormat} BEGIN SELECT RAISE(FAIL, '${message}'); END`,
);

const drop = refused.map(([event, table]) => `DROP TRIGGER IF EXISTS ${nameOf(event, table)}`);

async function execute(folder: string, statements: readonly string[]): Promise<void> {
  const db = await openDatabase(folder);
  try {
    await retryWhileBusy(folder, () => db.transaction(() => db.exec(statements.join(";"))).immediate());
  } finally {
    db.close();
  }
}

export function folderLockOut(folder: string): LockOut {
  const impose = (): Promise<void> => execute(folder, create);
  return { impose, lift: () => execute(folder, drop), complete: impose };
}
