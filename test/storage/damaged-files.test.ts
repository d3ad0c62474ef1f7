// What may stand where a store's database should be.
import { readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Database } from "../../scripts/sqlite-driver.mjs";
import { openSqliteStore } from "../../src/storage/sqlite/store.js";
import { Project, scratchFolder, sh } from "../support/project.js";
import { expectRefusal } from "../support/refusal.js";

const isDamaged = /its freshet\.db is (damaged|cut short); restore the folder from a copy/;
const alter = (file, sql) => new Database(file).exec(sql).close();

async function usedFolder() {
  const folder = scratchFolder();
  const store = await openSqliteStore(folder);
  await store.bucket("b", "plain").put("k", "v".repeat(20_000));
  await store.close();
  return [folder, join(folder, "freshet.db")];
}

test("a database that is cut short at any length is refused, and is not taken for a new one", async () => {
  const [folder, file] = await usedFolder();
  const whole = readFileSync(file);
  for (const length of [0, 1, 15, 99, 100, 4096, 5000, whole.length - 4096, whole.length - 100, whole.length - 1]) {
    writeFileSync(file, whole.subarray(0, length));
    await expect(openSqliteStore(folder), `${length} bytes`).rejects.toThrow(isDamaged);
    expect(readFileSync(file).length).toBe(length);
  }
});

test("a folder whose database was removed becomes a new store", async () => {
  const [folder, file] = await usedFolder();
  rmSync(file);
  const stores = await Promise.all([openSqliteStore(folder), openSqliteStore(folder)]);
  expect(await stores[1].bucket("b", "plain").keys()).toEqual([]);
  await Promise.all(stores.map((store) => store.close()));
});

test("commands and daemons name what is wrong with the file, and leave it as it is", async () => {
  const project = new Project([sh("a", "echo ran >> ran; seq 9000 >&2; echo 7")]);
  await project.run();
  const file = project.path("store/freshet.db");
  const whole = readFileSync(file);
  const theirs = () => {
    rmSync(file);
    alter(file, "CREATE TABLE theirs (id)");
  };
  for (const [damage, message, lines] of [
    [() => truncateSync(file, 0), isDamaged, ["run graph.toml", "status"]],
    [() => truncateSync(file, 8192), isDamaged, ["daemon"]],
    [
      () => writeFileSync(file, Buffer.from(whole).fill(0xee, whole.length - 40_960)),
      isDamaged,
      ["backup b", "backup -"],
    ],
    [() => writeFileSync(file, "id,name\n".repeat(99)), /is not a database; move that file away/, ["run graph.toml"]],
    [theirs, /is another program's; give another --store/, ["daemon"]],
    [() => alter(file, "PRAGMA user_version = 99"), /has format 99.*upgrade freshet/, ["run graph.toml", "daemon"]],
  ]) {
    damage();
    const found = readFileSync(file);
    for (const line of lines) expectRefusal(await project.freshet(line), message, line);
    expect(readFileSync(file).equals(found), String(message)).toBe(true);
    writeFileSync(file, whole);
  }
  expect([await project.output("a"), project.lines("ran")]).toEqual(["7", ["ran"]]);
});
