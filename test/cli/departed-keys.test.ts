// A key that has left its list still counts at the times that had it, until it is forgotten.
import { expect, test } from "vitest";
import { startDaemon } from "../support/daemon.js";
import { Project, sh, until } from "../support/project.js";

async function customers(command, rollUp) {
  const project = new Project();
  project.load = (text) =>
    project.graph([sh("load", text, { produces: "rows" })], { partition: "daily", keys_from: "names" });
  project.load(command);
  project.graph([sh("list", "cat list.json", { produces: "names", reads: ["list.json"] })], { name: "l" }, "l.toml");
  project.graph(
    [sh("all", "echo {{ upstream.rows }}", { after: ["rows"] })],
    { name: "t", partition: "daily", ...rollUp },
    "t.toml",
  );
  project.write("t.toml", `${project.read("t.toml")}\n[[source]]\nasset = "rows"\n`);
  project.list = (...keys) => {
    project.write("list.json", JSON.stringify(keys));
    return project.freshet("run l.toml --stale");
  };
  project.totals = (day, text) =>
    until(async () => (await project.freshet(`output t ${day} all`)).stdout.trim() === text);
  await project.list("acme", "gone");
  await project.run("--partition 2026-03-01");
  await project.list("acme");
  return project;
}

test("plan, --stale and backfills cover a key at the times that had it, and at no other", async () => {
  const project = await customers("echo 1", { trigger: "sources", refresh: true, catchup: "10000d" });
  const range = "--from 2026-03-01 --to 2026-03-02";
  project.load("echo 2");
  const planned = await project.json(`plan graph.toml ${range}`);
  expect(planned.map(({ partition }) => partition)).toEqual(["20260301=acme", "20260301=gone", "20260302=acme"]);
  await project.run(`${range} --stale`);
  expect((await project.freshet("output g 2026-03-01=gone load")).stdout).toBe("2\n");

  project.load("echo 3");
  await project.freshet("publish graph.toml t.toml");
  await startDaemon(project);
  expect(await project.freshet(`backfill g ${range} --stale --wait`)).toMatchObject({ exit: 0 });
  await project.totals("2026-03-01", '{"acme":3,"gone":3}');
  await project.totals("2026-03-02", '{"acme":3}');
  await project.freshet("forget g 2026-03-01=gone --yes");
  await project.totals("2026-03-01", '{"acme":3}');
});

test.each(["trigger", "waiting run"])("forgetting a key that failed wakes a roll-up's %s", async (kind) => {
  const project = await customers(
    "[ {{ partition.by }} != gone ] && echo 5",
    kind === "trigger" && { trigger: "sources" },
  );
  await project.freshet("publish t.toml");
  await startDaemon(project);
  if (kind !== "trigger") await project.freshet("start t 2026-03-01");
  await until(async () => (await project.freshet("why t 2026-03-01 all")).stdout.includes("20260301=gone failed"));
  expect(await project.freshet("forget g 2026-03-01=gone --yes")).toMatchObject({ exit: 0 });
  await project.totals("2026-03-01", '{"acme":5}');
});
