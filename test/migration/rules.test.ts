// Who migrates a store of format 1, and when. test/long/last-release.test.ts does the same with the real release.
import { once } from "node:events";
import { readFileSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { Database } from "../../scripts/sqlite-driver.mjs";
import { startDaemon } from "../support/daemon.js";
import { Project, sh } from "../support/project.js";
import * as stores from "./stores.js";

const { addEngine, backupsOf, formatOf, inDatabase, laptop, production, putRecord, readBackup, recordsOf } = stores;

const refusal = (reason) => ({ exit: 1, stdout: "", stderr: expect.stringMatching(reason) });

async function expectUntouched(project, lines, reason) {
  const before = recordsOf(project);
  for (const line of lines) expect(await project.freshet(line), line).toMatchObject(refusal(reason));
  expect([recordsOf(project), backupsOf(project)]).toEqual([before, []]);
}

test("commands that only read leave a store with published graphs alone, and say what to do", async () => {
  const project = production();
  project.graph([sh("a", "true")]);
  const readers = ["status", "doctor", "records", "plan graph.toml", "token list", "backfill list", "pool warehouse"];
  const previews = ["accept sales --dry-run", "backfill sales --from 2024-01-01 --to 2024-01-02 --dry-run"];
  await expectUntouched(project, [...readers, ...previews], /has format 1.*published graphs.*"freshet migrate"/);
});

test("a command that writes migrates, after keeping a private backup of the store as it was", async () => {
  const project = production();
  const before = recordsOf(project);
  const { exit, stderr } = await project.freshet("cancel sales 2024-01-03");
  const [backup, ...others] = backupsOf(project);
  expect([exit, formatOf(project), others]).toEqual([0, 2, []]);
  expect(stderr).toContain(backup);
  expect(readBackup(backup)).toEqual({ format: 1, records: before });
  expect([backup, dirname(backup)].map((path) => statSync(path).mode & 0o777)).toEqual([0o600, 0o700]);
  expect(await project.freshet("migrate")).toMatchObject({ exit: 0, stderr: "" });
  expect(backupsOf(project)).toEqual([backup]);
});

test("status migrates a folder that nothing else uses", async () => {
  const project = laptop();
  expect(await project.freshet("status sales")).toMatchObject({ exit: 0, stdout: expect.stringContaining("20240103") });
  expect([formatOf(project), backupsOf(project).length]).toEqual([2, 1]);
});

test("status leaves a folder that is open elsewhere, that another user has used, or that cron runs", async () => {
  const open = laptop();
  const db = new Database(open.path("store/freshet.db"));
  onTestFinished(() => db.close());
  db.prepare("SELECT count(*) FROM entries").get();
  await expectUntouched(open, ["status"], /another process has it open/);

  const shared = laptop();
  putRecord(shared, "swale.requests.01", { by: "ada@elsewhere" });
  await expectUntouched(shared, ["status"], /ada@elsewhere has used it too/);

  const timed = laptop();
  for (const day of [1, 2, 3])
    putRecord(timed, `swale.runs.nightly.2025010${day}`, { requested_at_ms: Date.UTC(2025, 0, day, 2, 30, day) });
  await expectUntouched(timed, ["status"], /runs of nightly begin on the minute/);
});

test("nothing migrates while an older engine is alive, and State and backups go on working", async () => {
  const project = laptop();
  addEngine(project, "run");
  await expectUntouched(
    project,
    ["migrate", "cancel sales 2024-01-03", "status"],
    new RegExp(`process ${process.pid} on`),
  );
  expect(await project.freshet("state put billing.cursors new 1")).toMatchObject({ exit: 0 });
  expect(await project.json("backup b")).toMatchObject([{ format: 1 }]);
  expect(readBackup(project.path("b"))).toEqual({ format: 1, records: recordsOf(project) });
});

test("a backup that cannot be kept leaves the store to the older release", async () => {
  const project = production();
  project.write("taken", "somebody's file");
  await expectUntouched(project, ["migrate --backup missing/b"], /cannot keep a backup in .*missing\/b.*not migrated/);
  await expectUntouched(project, ["migrate --backup taken"], /taken exists/);
  putRecord(project, "freshet.cursors.sales", {});
  expect(await project.freshet("migrate --backup b")).toMatchObject({ exit: 0 });
  expect([readBackup(project.path("b")).format, backupsOf(project)]).toEqual([1, []]);
});

test("a connection from before the migration can still write State, and nothing else", async () => {
  const project = production();
  const db = new Database(project.path("store/freshet.db"));
  onTestFinished(() => db.close());
  const prepared = [
    "UPDATE entries SET value = '{}' WHERE key GLOB 'swale.*'",
    "DELETE FROM entries",
    "DELETE FROM blobs",
  ];
  const writes = [...prepared, "INSERT INTO logs VALUES (NULL, 'a', 0, x'')"].map((sql) => db.prepare(sql));
  await project.freshet("migrate");
  stores.putEntry(db, "billing_cursors", "new", 1);
  expect((await project.freshet("state get billing.cursors new")).stdout).toBe("1\n");
  for (const write of writes) expect(() => write.run()).toThrow(/has format 2.*upgrade freshet/);
  expect(() => stores.putEntry(db, "freshet_pulses", "pulses.a", {})).toThrow(/has format 2/);
  expect(db.pragma("user_version", { simple: true })).toBe(1);
});

test("a head gets its last good result and its last failure, and other results are not rewritten", async () => {
  const project = production();
  const key = "swale.assets.orders.20240101";
  const good = JSON.parse(recordsOf(project)[key]);
  const history = `freshet.history.${good.run}.orders`;
  const later = (rerun, status) => ({ ...good, output: undefined, rerun, status, terminated_at_ms: rerun });
  putRecord(project, `${history}.1`, good);
  putRecord(project, `${history}.3`, later(3, "failed"));
  putRecord(project, key, later(4, "cancelled"));
  putRecord(project, "swale.assets.orders.20200101", 0);
  inDatabase(project, (db) => db.exec("UPDATE entries SET value = '{' WHERE key = 'swale.assets.orders.20200101'"));
  const others = `SELECT * FROM entries WHERE key GLOB 'swale.[atr]*' AND key != '${key}'`;
  const before = inDatabase(project, (db) => db.prepare(others).all());
  expect(await project.freshet("migrate")).toMatchObject({ exit: 0 });
  expect(JSON.parse(recordsOf(project)[key])).toMatchObject({
    status: "cancelled",
    last_good: { id: `${good.run}.orders.1`, terminated_at_ms: good.terminated_at_ms },
    last_failure: { id: `${good.run}.orders.3` },
  });
  expect(inDatabase(project, (db) => db.prepare(others).all())).toEqual(before);
});

test("a restore migrates a backup of format 1, and later backups have format 2", async () => {
  const project = new Project();
  const restored = await project.freshet(["restore", join(stores.fixture, "backup.gz")]);
  expect(restored).toMatchObject({ exit: 0, stderr: expect.stringContaining("has format 1, and was migrated") });
  expect([formatOf(project), backupsOf(project)]).toEqual([2, []]);
  expect((await project.records("swale/graphs/"))["swale/graphs/sales"].published_by).toBe("unknown");
  expect(await project.json("backup b")).toMatchObject([{ format: 2 }]);
  expect(readBackup(project.path("b")).format).toBe(2);
});

test("a store that holds only State is left alone by readers, and becomes current without a backup", async () => {
  const project = new Project([sh("a", "true")]);
  await project.freshet("state put billing.cursors a 1");
  expect(await project.freshet("status")).toMatchObject({ exit: 0 });
  expect(recordsOf(project)).toEqual({});
  expect(await project.freshet("publish graph.toml")).toMatchObject({
    exit: 0,
    stderr: expect.not.stringContaining("migrat"),
  });
  expect([formatOf(project), backupsOf(project)]).toEqual([2, []]);
});

test("a store of a later format, or of none, is refused", async () => {
  const project = new Project([sh("a", "true")]);
  await project.run();
  await project.freshet("backup b");
  putRecord(project, "freshet.restoring", { format: 3, file: "" });
  const lines = ["status", "run graph.toml", "migrate", "backup c", "restore b"];
  await expectUntouched(project, lines, /has format 3, and this freshet reads up to format 2; upgrade freshet/);
  putRecord(project, "freshet.restoring", {});
  await expectUntouched(project, ["status", "migrate"], /damaged format record/);
});

test("a client migrates only in a call that writes", { tags: "slow" }, async () => {
  const project = production().withPackage();
  project.write(
    "client.mjs",
    `import { open } from "freshet";
    const client = await open();
    console.log(await client.status("sales").catch((error) => error.message));
    await Promise.all([client.cancel("sales", "20240103"), client.cancel("live", "none")]);
    console.log((await client.status("sales", "20240103")).state);
    await client.close();`,
  );
  const ended = await project.spawn(process.execPath, ["client.mjs"]).ended;
  expect(ended).toMatchObject({ exit: 0, stdout: expect.stringMatching(/has format 1.*\ncancelled\n$/) });
  expect([formatOf(project), backupsOf(project).length]).toEqual([2, 1]);
});

test("of several commands at once, one migrates and the others wait for it", { tags: "slow" }, async () => {
  const project = production();
  const ended = await Promise.all([1, 2, 3, 4].map(() => project.start("migrate").ended));
  expect(ended.map(({ exit }) => exit)).toEqual([0, 0, 0, 0]);
  expect(ended.filter(({ stderr }) => stderr.includes("migrated the store"))).toHaveLength(1);
  expect(backupsOf(project)).toHaveLength(1);
});

test("a daemon stands by, healthy, until the older one has gone", { tags: "slow" }, async () => {
  const project = production();
  const { child: older } = project.spawn("sleep", ["600"]);
  addEngine(project, "daemon", older);
  const [daemon, stopped] = await Promise.all([1, 2].map(() => startDaemon(project, "", { ready: "standby" })));
  expect(daemon.events("standby")[0].message).toContain(`process ${older.pid} on`);
  const { url } = await daemon.logs("standby_listening");
  expect(await (await fetch(url)).json()).toEqual({ status: "ok", scheduling: true });
  expect((await fetch(new URL("/api/v1/graphs", url))).status).toBe(503);
  expect([(await stopped.stop("SIGTERM")).exit, formatOf(project)]).toEqual([0, 1]);
  older.kill();
  await once(older, "exit");
  await daemon.logs("scheduling");
  expect(readFileSync((await daemon.logs("migrated")).backup).length).toBeGreaterThan(0);
  expect((await daemon.stop("SIGINT")).exit).toBe(0);
});
