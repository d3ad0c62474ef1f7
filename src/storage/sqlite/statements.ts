import type { Statement } from "better-sqlite3";
import type { SqliteDb } from "./database.js";

export type Statements<Name extends string> = (name: Name) => Statement;

/** Prepares each statement when it is first used, since most commands use few. */
export function statements<Name extends string>(db: SqliteDb, sql: Readonly<Record<Name, string>>): Statements<Name> {
  const prepared: Partial<Record<Name, Statement>> = {};
  return (name) => (prepared[name] ??= db.prepare(sql[name]));
}
