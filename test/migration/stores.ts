// Stores of format 1, made from the released fixture, and ways to look into them without migrating them.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { Database } from "../../scripts/sqlite-driver.mjs";
import { processLocation } from "../../src/platform/processes.js";
import { projectOn } from "../compatibility/fixtures.js";
import { jsonLines, repository } from "../support/project.js";

export const fixture = join(repository, "test/fixtures/stores/format-1");

/** Calls `use` with a plain connection, which is how the older release has the database open. */
export function inDatabase(project, use) {
  const db = new Database(project.path("store/freshet.db"));
  try {
    return use(db);
  } finally {
    db.close();
  }
}

export function putEntry(db, bucket, key, value) {
  const next = "SELECT max(revision) + 1 FROM (SELECT revision FROM entries UNION ALL SELECT revision FROM removals)";
  db.prepare(`INSERT OR REPLACE INTO entries VALUES ((${next}), ?, ?, NULL, ?)`).run(
    bucket,
    key,
    JSON.stringify(value),
  );
}

export const putRecord = (project, key, value) =>
  inDatabase(project, (db) => putEntry(db, "freshet_records", key, value));

/** Returns the records by key, as text. */
export const recordsOf = (project) =>
  inDatabase(project, (db) =>
    Object.fromEntries(db.prepare("SELECT key, value FROM entries WHERE bucket = 'freshet_records'").raw().all()),
  );

export const formatOf = (project) => JSON.parse(recordsOf(project)["freshet.restoring"] ?? '{"format":1}').format;

/** A store with published graphs and runs under way, whose daemon is gone. */
export const production = () => projectOn(fixture);

/** A store in which graphs were only run from their files. */
export function laptop() {
  const project = production();
  inDatabase(project, (db) =>
    db.exec("DELETE FROM entries WHERE key GLOB 'swale.graphs.*' OR key GLOB 'swale.requests.*'"),
  );
  return project;
}

/** Gives the store a heartbeat that lasts as long as the process does. */
export function addEngine(project, role, { pid } = process) {
  const heartbeat = { ...processLocation(), process: { pid }, role, started_at_ms: 0, renewed_at_ms: 0 };
  inDatabase(project, (db) => putEntry(db, "freshet_pulses", `pulses.${role}`, heartbeat));
}

export function backupsOf(project) {
  const folder = project.path("store/backups");
  return existsSync(folder) ? readdirSync(folder).map((name) => join(folder, name)) : [];
}

export function readBackup(file) {
  const [header, ...lines] = jsonLines(gunzipSync(readFileSync(file)).toString());
  const entries = lines.filter(({ bucket, key }) => bucket === "freshet_records" && key);
  return { format: header.freshet_backup, records: Object.fromEntries(entries.map(({ key, value }) => [key, value])) };
}
