// Chooses between two releases of SQLite's driver. Release 13 has its binaries inside its package, so it needs neither
// a compiler nor an install script. It crashes a Node without Node-API 10, which gets release 12 instead.
import { createRequire } from "node:module";
import { dirname } from "node:path";
import type Database from "better-sqlite3";
import { errorCode, messageOf } from "../util/errors.js";
import { tryOr } from "../util/try-or.js";

export class MissingDriverError extends Error {}

const load = createRequire(import.meta.url);

/** The packages that may still work, best first. */
const drivers = Number(process.versions.napi) >= 10 ? ["better-sqlite3-13", "better-sqlite3"] : ["better-sqlite3"];
/** Why the best one did not load. */
let reason: string | undefined;

/** A driver may be absent, not built, built for another Node, or built for a newer C library. */
const cannotLoad = (error: unknown): boolean =>
  ["MODULE_NOT_FOUND", "ERR_DLOPEN_FAILED"].includes(errorCode(error) ?? "") ||
  /bindings file|NODE_MODULE_VERSION/.test(messageOf(error));

function advice(): string {
  const home = tryOr(() => dirname(load.resolve("better-sqlite3/package.json")), undefined);
  // Not "npm rebuild": where the script is not allowed, it skips it and reports success.
  if (home) return `SQLite's driver is not built for Node ${process.version}; run "npm run install" in ${home}`;
  const needs = "Node 22.14 or later and glibc 2.34, or else with Python, make and a C++ compiler";
  return `SQLite's driver cannot be loaded (${reason}); install freshet again with npm, with ${needs}`;
}

/** Opens a database file, whose statements never wait for a lock. @throws MissingDriverError */
export function openSqliteFile(path: string): Database.Database {
  for (; drivers[0]; drivers.shift()) {
    try {
      return new (load(drivers[0]) as typeof Database)(path, { timeout: 0 });
    } catch (error) {
      if (!cannotLoad(error)) throw error;
      reason ??= messageOf(error).split("\n")[0];
    }
  }
  throw new MissingDriverError(advice());
}
