// What freshet writes with users' data in it is closed to other users, whatever the umask.
import { chmodSync, mkdirSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, expect, test } from "vitest";
import { startDaemon } from "../support/daemon.js";
import { Project, sh } from "../support/project.js";

beforeEach(() => {
  const before = process.umask(0o022);
  return () => process.umask(before);
});

const modeOf = (path) => statSync(path).mode & 0o777;
const openIn = (folder) => readdirSync(folder).filter((name) => modeOf(join(folder, name)) & 0o077);
const privacyOf = async (project) => (await project.json("doctor")).find(({ check }) => check === "privacy");

test("a new store is private, whether a run, a restore or State creates it, or its empty folder was there", async () => {
  const project = new Project([sh("a", "echo private >&2")]).withPackage();
  mkdirSync(project.path("empty"));
  project.write(
    "app.mjs",
    `await (await (await import("freshet/state")).connect({ store: "state", module: "m", states: {} })).close();`,
  );
  await project.run();
  await project.freshet("backup all.gz");
  await Promise.all([
    project.freshet("restore all.gz --store deep/restored"),
    project.run("--store empty"),
    project.spawn(process.execPath, ["app.mjs"]).ended,
  ]);
  for (const store of ["store", "deep/restored", "empty", "state"])
    expect([store, ...[".", "freshet.db"].map((name) => modeOf(project.path(join(store, name))))]).toEqual([
      store,
      0o700,
      0o600,
    ]);
  expect([modeOf(project.path("deep")), modeOf(project.path("all.gz"))]).toEqual([0o755, 0o600]);
});

test("in a folder that holds other things, each of the store's files is private", async () => {
  const project = new Project([sh("a", "cat {{ graph.dir }}/n.json")], { files: ["n.json"] });
  project.write("n.json", "1");
  project.write("store/notes.txt");
  await project.freshet("publish graph.toml");
  await project.freshet("start g none");
  await (await startDaemon(project)).logs("run_settled");
  expect(readdirSync(project.path("store"))).toEqual(expect.arrayContaining(["freshet.db-wal", "files"]));
  expect([modeOf(project.path("store")), openIn(project.path("store"))]).toEqual([0o755, ["notes.txt"]]);
  expect(await privacyOf(project)).toMatchObject({ level: "ok" });
});

test("an old store keeps its modes, and the command that doctor gives closes it", async () => {
  const project = new Project([sh("a", "true")]);
  await project.run();
  chmodSync(project.path("store"), 0o755);
  chmodSync(project.path("store/freshet.db"), 0o644);
  const { level, message } = await privacyOf(project);
  expect([level, message]).toEqual(["warning", expect.stringContaining("every user of this machine can read")]);
  await project.spawn("sh", ["-c", message.split("close it with: ")[1]]).ended;
  expect(await privacyOf(project)).toMatchObject({ level: "ok" });
});
