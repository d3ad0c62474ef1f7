// The SQLite driver that freshet uses on this Node. A second copy of SQLite in one process would not see the locks of the first.
import { createRequire } from "node:module";

const load = createRequire(import.meta.url);

export const driverPath = load.resolve(Number(process.versions.napi) >= 10 ? "better-sqlite3-13" : "better-sqlite3");

export const Database = load(driverPath);
