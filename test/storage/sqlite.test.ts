import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { Database } from "../../scripts/sqlite-driver.mjs";
import { openStore } from "../../src/storage/location.js";
import { Committer } from "../../src/storage/sqlite/committer.js";
import { openDatabase } from "../../src/storage/sqlite/database.js";
import { openSqliteStore } from "../../src/storage/sqlite/store.js";
import { scratchFolder, until } from "../support/project.js";
import { conformance } from "./conformance.js";

conformance(() => {
  const folder = scratchFolder();
  return Promise.all([openSqliteStore(folder), openSqliteStore(folder)]);
});

function alter(folder, sql) {
  new Database(join(folder, "freshet.db")).exec(sql).close();
}

async function countedCommitter() {
  const folder = scratchFolder();
  const db = await openDatabase(folder);
  onTestFinished(() => db.close());
  const commits = [];
  const committed = () => commits.push(db.pragma("synchronous", { simple: true }) === 2 ? "synced" : "unsynced");
  return { db, commits, committer: new Committer(db, folder, { began() {}, committed }) };
}

test("writes in flight share one commit, which is synced if any of them asks", async () => {
  const { commits, committer } = await countedCommitter();
  await Promise.all(Array.from({ length: 256 }, (_, i) => committer.write(i === 100, () => i)));
  await Promise.all([committer.write(false, () => {}), committer.write(false, () => {})]);
  await committer.write(true, () => {});
  expect(commits).toEqual(["synced", "unsynced", "synced"]);
});

test("an immediate write is committed before its call returns, with the writes that wait", async () => {
  const { commits, committer } = await countedCommitter();
  const order = [];
  const writes = [
    committer.write(false, () => order.push("log")),
    committer.writeNow(true, () => order.push("result")),
  ];
  expect([commits, order]).toEqual([["synced"], ["log", "result"]]);
  await Promise.all([...writes, committer.close()]);
  expect(commits).toEqual(["synced"]);
});

test("a commit waits for another process's lock, behind the writes that came before it", async () => {
  const folder = scratchFolder();
  const store = await openSqliteStore(folder);
  onTestFinished(() => store.close());
  const bucket = store.bucket("b", "tidy");
  const holder = new Database(join(folder, "freshet.db")).exec("BEGIN IMMEDIATE");
  const commit = (key) => bucket.commit([{ key, value: "1" }], { immediate: true });
  const early = [bucket.put("a", "1"), commit("b")];
  await new Promise(setImmediate);
  holder.exec("COMMIT").close();
  expect(await Promise.all([...early, commit("c")])).toEqual([1, [2], [3]]);
});

test("a watch is spared the commits that it knows, and still reports a forgotten delete of their keys", async () => {
  const folder = scratchFolder();
  const stores = await Promise.all([openSqliteStore(folder), openSqliteStore(folder)]);
  onTestFinished(() => Promise.all(stores.map((store) => store.close())));
  const [bucket, other] = stores.map((store) => store.bucket("b", "tidy"));
  const writesOf = (prefix, count) => Array.from({ length: count }, (_, i) => ({ key: `${prefix}.${i}`, value: "1" }));
  const heard = [];
  const resumes = [];
  const knownTo = await bucket.watch({ pattern: "k.*", from: "current" }, ({ key, value }) => {
    heard.push(`${key}=${value}`);
    return key === "k.pause" ? new Promise((resolve) => resumes.push(resolve)) : undefined;
  });
  await bucket.commit(writesOf("k", 3), { knownTo });
  await other.put("k.pause", "1");
  await until(() => resumes.length > 0);
  await other.delete("k.0");
  await other.commit(writesOf("other", 5000));
  await other.delete("other.0");
  resumes[0]();
  await until(() => heard.length === 2);
  expect(heard).toEqual(["k.pause=1", "k.0=undefined"]);
});

test("a write that fills the disk fails alone, and says so", async () => {
  const { db, committer } = await countedCommitter();
  db.pragma("max_page_count = 50");
  const insert = (name, size) =>
    committer.write(true, () => db.prepare("INSERT INTO blobs VALUES (?, 0, zeroblob(?))").run(name, size));
  const results = await Promise.allSettled([insert("before", 10), insert("huge", 1e6), insert("after", 10)]);
  expect(results[1].reason.message).toMatch(/the store at .*: its disk is full/);
  expect(db.prepare("SELECT name FROM blobs ORDER BY name").pluck().all()).toEqual(["after", "before"]);
});

test("a write waits for another process's lock without blocking its own process", async () => {
  const folder = scratchFolder();
  const store = await openSqliteStore(folder);
  const holder = new Database(join(folder, "freshet.db")).exec("BEGIN IMMEDIATE");
  const writing = store.bucket("b", "plain").put("a", "1");
  for (let turn = 0; turn < 5; turn++) await new Promise(setImmediate);
  expect(await store.bucket("b", "plain").get("a")).toBeUndefined();
  holder.exec("COMMIT").close();
  expect(await writing).toBe(1);
  await store.close();
});

test("closing finishes the writes in flight, and revisions go on from a removal", async () => {
  const folder = scratchFolder();
  const first = await openSqliteStore(folder);
  const writes = [
    first.bucket("b", "plain").put("kept", "1"),
    first.bucket("b", "plain").put("gone", "1"),
    first.bucket("b", "plain").delete("gone"),
  ];
  await Promise.all([first.close(), ...writes]);
  const second = await openSqliteStore(folder);
  expect(await second.bucket("b", "plain").list()).toEqual([{ key: "kept", value: "1", revision: 1 }]);
  expect(await second.bucket("b", "plain").put("gone", "2")).toBe(4);
  await second.close();
});

test("a store of a newer format is refused", async () => {
  const folder = scratchFolder();
  await (await openSqliteStore(folder)).close();
  alter(folder, "PRAGMA user_version = 3");
  await expect(openSqliteStore(folder)).rejects.toThrow(/has format 3.* up to format 2; upgrade freshet/);
});

test("files that are not a store are refused", async () => {
  const [foreign, text] = [scratchFolder(), scratchFolder()];
  alter(foreign, "CREATE TABLE theirs (id)");
  writeFileSync(join(text, "freshet.db"), "not a database, but long enough to have a header".repeat(10));
  await expect(openSqliteStore(foreign)).rejects.toThrow("another program's");
  await expect(openSqliteStore(text)).rejects.toThrow("is not a database");
  await expect(openStore({ kind: "folder", location: join(text, "freshet.db") }, { create: true })).rejects.toThrow(
    "is a file",
  );
  await expect(
    openStore({ kind: "folder", location: join(text, "freshet.db/below") }, { create: true }),
  ).rejects.toThrow("no folder can be created");
  await expect(openStore({ kind: "folder", location: "/proc/a/b" }, { create: true })).rejects.toThrow(
    "give another --store",
  );
});
