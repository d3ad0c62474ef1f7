// Results of format 1 say nothing of files, helpers or variables. They take those of the upgrade as their baseline.
// @module-tag tools
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { parseDefinition } from "../../src/definition/toml/parse.js";
import { Planner } from "../../src/features/staleness/planner.js";
import { takeBaselines } from "../../src/migration/staleness/take-baselines.js";
import { systemPlatform } from "../../src/platform/system-platform.js";
import { DeniedError } from "../../src/storage/contract/errors.js";
import { openStore } from "../../src/storage/location.js";
import { openRecords } from "../../src/storage/records/records.js";
import { startDaemon } from "../support/daemon.js";
import { Project, repository, Script } from "../support/project.js";
import { days, planned, runStale, writeAll } from "./plans.js";
import { project as files } from "./upgrade-project.js";
import { project as unfinished } from "./upgrade-unfinished-project.js";

async function upgraded(project) {
  writeAll(project, { ...files, "staged.csv": "2026-09-02", "run.log": "done\ndone\n" });
  project.env.REGION = "north";
  expect(await project.freshet(["restore", join(repository, "test/fixtures/upgrade/backup.gz")])).toMatchObject({
    exit: 0,
  });
  return project;
}

async function upgradedUnfinished(project) {
  writeAll(project, unfinished);
  const backup = join(repository, "test/fixtures/upgrade/unfinished.gz");
  expect(await project.freshet(["restore", backup])).toMatchObject({ exit: 0 });
  return project;
}

async function appOf(project) {
  const store = await openStore({ kind: "folder", location: project.path("store") }, { create: false });
  onTestFinished(() => store.close());
  return { records: openRecords(store), platform: systemPlatform() };
}

const inBoth = (node, reason) => ({ [`1 ${node}`]: reason, [`2 ${node}`]: reason });

test("an upgrade makes no program stale, and each later edit does", async () => {
  const project = await upgraded(new Project());
  expect(await planned(project, days(1, 2))).toEqual({});
  const afterEditing = async (file) => {
    project.write(file, `${files[file]}0`);
    const plan = await planned(project, days(1, 2));
    project.write(file, files[file]);
    return plan;
  };
  expect(await afterEditing("tasks/rates.py")).toMatchObject(inBoth("python", "tasks/rates.py changed"));
  expect(await afterEditing("q.sql")).toEqual(inBoth("shell", "q.sql changed"));
  expect(await afterEditing("export.csv")).toEqual({ "2 shell": "export.csv changed" });
  expect(await planned(project, days(1, 2), { env: { REGION: "south" } })).toEqual(
    inBoth("region", "the environment variable REGION changed"),
  );
  expect(Object.keys(await afterEditing("in/2026-09-01.csv"))).toEqual(["1 python", "1 shell"]);
  // That file now has its old content and a new time, as in a new checkout.
  expect(await planned(project, days(1, 2))).toEqual({});
  project.write("in/2026-09-01.csv", "77");

  // That writes the intermediate file and the log again, which the other day's results name too.
  await runStale(project, days(1, 1));
  expect(await planned(project, days(1, 2))).toEqual({});
});

test("a new run takes the baseline too, and an old result can be accepted", async () => {
  const project = await upgraded(new Project());
  project.write("in/2026-09-03.csv", "3");
  await runStale(project, days(3, 3));
  project.write("tasks/rates.py", "RATE = 1  # reworded");
  expect(await planned(project, days(1, 2))).toMatchObject(inBoth("python", "tasks/rates.py changed"));
  await project.freshet(`accept graph.toml ${days(1, 3)}`);
  expect(await planned(project, days(1, 3))).toEqual({});
  project.write("tasks/rates.py", "RATE = 2");
  expect(await planned(project, days(1, 2))).toMatchObject(inBoth("python", "tasks/rates.py changed"));
});

test("an old function goes by the helpers that it reaches and the settings that it uses", async () => {
  const project = await upgraded(new Script());
  expect(await planned(project, days(1, 2))).toEqual({});
  writeAll(project, { "graph.ts": files["graph.ts"].replace("hello", "good day"), "settings.json": "2" });
  expect(await planned(project, days(1, 2))).toEqual({
    ...inBoth("greeted", "a helper that it uses changed"),
    ...inBoth("set", "settings.json changed"),
  });
});

test.each([
  ["select 1", 1],
  ["select 2", 2],
])("what was published at the upgrade is the baseline of a daemon's results: %s", async (query, outcomes) => {
  const project = await upgraded(new Project());
  project.write("sql/q.sql", query);
  await project.freshet("publish shipped.ts");
  await startDaemon(project, "--no-web");
  expect(await project.freshet(`backfill shipped ${days(1, 1)} --stale --wait`)).toMatchObject({ exit: 0 });
  expect(await project.json("history shipped 20260901")).toHaveLength(outcomes);
  expect(JSON.parse((await project.freshet("output shipped 20260901 query")).stdout)).toBe(query);
});

test("an edit between the migration and the first plan counts, if the migration had the graph's folder", async () => {
  const project = await upgraded(new Project());
  const app = await appOf(project);
  for (const { key, value } of await app.records.runs.list({ pattern: "swale.runs.programs.*" }))
    await app.records.runs.put(key, { ...value, file: project.path("graph.toml"), work: project.dir });
  await takeBaselines(app);
  project.write("q.sql", "select 2");
  expect(await planned(project, days(1, 2))).toEqual(inBoth("shell", "q.sql changed"));
});

test("a viewer who may not write finds nothing stale, and then the edits since another's plan", async () => {
  const project = await upgraded(new Project());
  const { records, platform } = await appOf(project);
  const deny = () => Promise.reject(new DeniedError("denied", "records"));
  const viewer = {
    records: { ...records, blobs: { get: (name) => records.blobs.get(name), put: deny } },
    platform: { ...platform, env: { ...platform.env, REGION: "north" } },
  };
  const { graph } = await parseDefinition("graph.toml", Buffer.from(files["graph.toml"]));
  const reasons = async () => {
    const plan = await new Planner(viewer, graph, { dir: project.dir, work: project.dir }).plan("20260901");
    return Array.from(plan.values(), ({ reason }) => reason);
  };
  const before = await records.baselines.get("freshet.baselines.programs");
  expect(await reasons()).toEqual([]);
  expect(await records.baselines.get("freshet.baselines.programs")).toEqual(before);
  await planned(project, days(1, 2));
  project.write("q.sql", "select 2");
  expect(await reasons()).toEqual(["q.sql changed"]);
});

test("an old function goes by its captured values, and is reused after a cutoff", async () => {
  const project = await upgradedUnfinished(new Script());
  expect(await planned(project)).toEqual({});
  const total = (await project.freshet("output cutoff none total")).stdout;
  project.write("graph.ts", unfinished["graph.ts"].replace("100", "101").replace("() => 1;", "() => 2;"));
  expect(Object.keys(await planned(project)).sort()).toEqual(["large", "rated", "total"]);
  await runStale(project);
  expect(await project.freshet("output cutoff none total")).toMatchObject({ exit: 0, stdout: total });
  expect(await planned(project)).toEqual({});
});

test("what a daemon computes from an old definition stays up to date when the same file is published", async () => {
  const project = await upgradedUnfinished(new Script());
  await startDaemon(project, "--no-web");
  expect(await project.freshet(`backfill published ${days(1, 1)} --wait`)).toMatchObject({ exit: 0 });
  const staleAfterPublishing = async (text) => {
    project.write("published.ts", text);
    await project.freshet("publish published.ts");
    const whys = await Promise.all(
      ["greeted", "plain"].map((node) => project.freshet(`why published 20260901 ${node}`)),
    );
    return whys.map(({ stdout }) => /is (stale|up to date)/.exec(stdout)[1]);
  };
  expect(await staleAfterPublishing(unfinished["published.ts"])).toEqual(["up to date", "up to date"]);
  expect(await staleAfterPublishing(unfinished["published.ts"].replace("hello", "hi"))).toEqual([
    "stale",
    "up to date",
  ]);
});

test.each([
  ["", {}],
  ["# edited\n", { mapped: "member.sh changed" }],
])("a retry keeps the old members, which came from the script of the upgrade: %j", async (edit, expected) => {
  const project = await upgradedUnfinished(new Project());
  expect(await planned(project)).toEqual({ mapped: "it failed" });
  project.write("member.sh", edit + unfinished["member.sh"]);
  project.env.FIXED = "1";
  await runStale(project);
  expect(await planned(project)).toEqual(expected);
  await runStale(project);
  expect(await planned(project)).toEqual({});
});

test("if the store loses a baseline, the old results are stale until they have run again", async () => {
  const project = await upgraded(new Project());
  const { baselines } = (await appOf(project)).records;
  await baselines.modify("freshet.baselines.programs", (old) => ({ ...old, blob: `baselines/${"0".repeat(64)}` }));
  expect(await planned(project, days(1, 2))).toMatchObject(
    inBoth("python", "the store has lost the list of the files that it used"),
  );
  await runStale(project, days(1, 2));
  expect(await planned(project, days(1, 2))).toEqual({});
  expect((await project.freshet("doctor")).stdout).toContain("none is damaged or missing");
});
