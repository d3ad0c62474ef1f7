// Results of format 1 say nothing of files, helpers or variables. They take those of the upgrade as their baseline.
// @module-tag tools
import { join } from "node:path";
import { expect, test } from "vitest";
import { startDaemon } from "../support/daemon.js";
import { Project, repository, Script } from "../support/project.js";
import { days, planned, runStale, writeAll } from "./plans.js";
import { project as files } from "./upgrade-project.js";

async function upgraded(project) {
  writeAll(project, { ...files, "staged.csv": "2026-09-02", "run.log": "done\ndone\n" });
  project.env.REGION = "north";
  expect(await project.freshet(["restore", join(repository, "test/fixtures/upgrade/backup.gz")])).toMatchObject({
    exit: 0,
  });
  return project;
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
