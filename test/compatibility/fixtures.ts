// Opens the stores that scripts/fixture wrote, and checks that this version reads them.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { expect } from "vitest";
import { Database } from "../../scripts/sqlite-driver.mjs";
import { blobNames, storeKeys } from "../../src/core/records/store-keys.js";
import { startDaemon } from "../support/daemon.js";
import { jsonLines, Project, repository, until } from "../support/project.js";

const folder = join(repository, "test/fixtures/stores");
export const fixtures = readdirSync(folder).map((name) => join(folder, name));

export const unzipped = (fixture, name) => gunzipSync(readFileSync(join(fixture, name)));

/** A migration takes running tasks from their workers, and renames a token's hash. */
function migrated(key, value) {
  if (key === "worker") return expect.any(String);
  if (!value?.role || !value.hash) return value;
  const { hash, ...token } = value;
  return { ...token, secret_hash: hash };
}
const answersIn = (fixture) => JSON.parse(unzipped(fixture, "answers.json.gz").toString(), migrated);

export function projectOn(fixture, database = "freshet.db.gz") {
  const project = new Project();
  project.write("store/freshet.db", unzipped(fixture, database));
  // A fixture's tables are kept only in its backup. Each is one part.
  const lines = database === "freshet.db.gz" ? jsonLines(unzipped(fixture, "backup.gz").toString()) : [];
  for (const { table, base64 } of lines)
    if (table && base64) project.write(`store/tables/${table}`, Buffer.from(base64, "base64"));
  return project;
}

function namesIn(fixture) {
  const sql = "SELECT key FROM entries UNION SELECT name FROM blobs UNION SELECT name FROM logs";
  return ["freshet.db.gz", "half-restored.db.gz"].flatMap((database) => {
    const db = new Database(projectOn(fixture, database).path("store/freshet.db"));
    const names = db.prepare(sql).pluck().all();
    db.close();
    return names;
  });
}

/**
 * Returns the families of src/core/records/store-keys.ts that no fixture has a member of. `ANY` stands for a part that
 * varies.
 */
export function missingFamilies(fixtures) {
  const any = new Proxy({}, { get: (_, name) => (name === Symbol.toPrimitive ? () => "ANY" : "ANY") });
  // These are caches, or hold only while a process lives. No backup has them, so no later release needs to read them.
  // Only a NATS store has `engineStop`.
  const { dbtTable, dbtLock, permits, runIndex, runRemoved, engineStop, result, ...stored } = storeKeys;
  const families = [...Object.values(stored), ...Object.values(blobNames)]
    .map((build) => (typeof build === "string" ? build : build(any, any, any)))
    .concat(storeKeys.record(any, { id: "ANY", assetId: undefined }), storeKeys.taskState("ANY", { node: "ANY" }))
    // A result's id has further parts after an `accept`, and for one asset of a node with several.
    .concat(["ANY.ANY.ANY", "ANY.ANY.ANY.ANY", "ANY.ANY.ANY.ANY.ANY"].map(result))
    // A place in the line for a pool lasts an instant, and is a lease like the others.
    .map((family) => family.replace("wait-", ""));
  const names = fixtures.flatMap(namesIn);
  return families.filter((family) => {
    const shape = new RegExp(
      `^${family.replaceAll(".", "\\.").replaceAll("ANY", "[^./]+")}${family.endsWith("/") ? "" : "$"}`,
    );
    return !names.some((name) => shape.test(name));
  });
}

/**
 * An index of open runs is named by revisions, which a restore begins anew. A migration adds baselines, and a backup
 * lacks the location of tables.
 */
const lasting = (lines) => lines.filter(({ key }) => !/^freshet\/(open\/|baselines\/|tables$)/.test(key));

/** Expects the saved commands to print what they printed then, though their output may have gained fields. */
export async function expectWhole(project, fixture) {
  expect(await project.freshet("migrate")).toMatchObject({ exit: 0 });
  for (const [question, answer] of Object.entries(answersIn(fixture).answers))
    expect(lasting(await project.json(question)), question).toMatchObject(lasting(answer));
  await project.freshet("backup again.gz");
  const bytesIn = (...file) => jsonLines(unzipped(...file).toString()).filter((line) => "base64" in line);
  expect(bytesIn(project.dir, "again.gz")).toEqual(expect.arrayContaining(bytesIn(fixture, "backup.gz")));
  expect((await project.freshet("state get billing.cursors orders")).stdout).toBe(
    '{"at":1705320000000000001,"name":"café"}\n',
  );
}

export async function expectCarriesOn(project, fixture) {
  const { token, answers } = answersIn(fixture);
  await project.freshet("state put reports.approvals live 7");
  const daemon = await startDaemon(project, "--work-dir work", { env: { GO_ON: "1" } });
  const { url } = await daemon.logs("listening");
  const ask = (path, key = token) => fetch(`${url}api/v1/${path}`, { headers: { authorization: `Bearer ${key}` } });
  const get = async (path) => (await ask(`graphs/${path}`)).json();
  expect([(await ask("session")).status, (await ask("session", "wrong")).status]).toEqual([200, 401]);

  await project.freshet("rerun sales 2024-01-02 gate");
  for (const run of ["sales/runs/20240102", "sales/runs/20240103", "usage/runs/20240104=acme", "live/runs/none"]) {
    await until(async () => (await get(run)).state !== "active");
    expect(await get(run), daemon.stderr).toMatchObject({ state: "complete" });
  }
  expect(await daemon.logs("backfill_settled")).toMatchObject({ level: "info" });
  expect(await get("sales/runs/20240103/nodes/report/output")).toEqual([[6, 10, 16], "12345678901234567890"]);
  expect(await get("usage/runs/20240104=acme/nodes/sort/output")).toEqual({ clean: [3, 5, 8], rejects: [] });
  expect(await get("live/runs/none/nodes/told/output")).toEqual({ heard: 7 });

  const made = answers["status sales 2024-01-03"][0].nodes.filter(({ state }) => state === "succeeded");
  expect(made).toHaveLength(4);
  const nodes = await project.nodes("sales 2024-01-03");
  expect(made.map(({ node }) => nodes[node])).toMatchObject(made);
  expect((await daemon.stop("SIGTERM")).exit).toBe(0);
}
