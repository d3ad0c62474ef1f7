// What `publish` refuses, since it would stop or mislead a pipeline.
import { stringify } from "smol-toml";
import { expect, test } from "vitest";
import { storeKeys } from "../../src/core/records/store-keys.js";
import { parseDefinition } from "../../src/definition/toml/parse.js";
import { publish } from "../../src/features/publishing/publish.js";
import { hour, SimulatedSystem } from "../daemon/simulated-system.js";
import { dirs, node } from "../engine/in-memory.js";
import { startDaemon } from "../support/daemon.js";
import { Project, sh, until } from "../support/project.js";

const refused = (words) => ({ exit: 1, stderr: expect.stringContaining(words) });

function shop() {
  const project = new Project();
  const write = (name, graph, source, asset) =>
    project.write(
      `${name}.toml`,
      stringify({ graph: { name, ...graph }, source, node: [sh("n", "echo 1", { produces: asset })] }),
    );
  const makes = (name, asset) => write(name, {}, [], asset);
  const follows = (asset) => write("report", { trigger: "sources" }, [{ asset }], "rep");
  makes("a", "rev");
  follows("rev");
  const doctor = async () => (await project.json("doctor")).find(({ check }) => check === "sources");
  return { project, makes, follows, doctor };
}

test("an asset that another graph follows is dropped only with --force, and doctor then reports it", async () => {
  const { project, makes, doctor } = shop();
  await project.freshet("publish a.toml report.toml");
  makes("a", "revenue");
  makes("other", "thing");
  expect(await project.freshet("publish other.toml a.toml report.toml")).toMatchObject({
    ...refused('"rev", which report follows'),
    stdout: "",
  });
  expect(await doctor()).toMatchObject({ level: "ok" });
  expect(await project.freshet("publish a.toml --force")).toMatchObject({ exit: 0 });
  expect(await doctor()).toMatchObject({ level: "error", message: expect.stringContaining("rev (for report)") });
});

test("it may be renamed together with its consumer, or moved together with its new producer", async () => {
  const { project, makes, follows, doctor } = shop();
  await project.freshet("publish a.toml report.toml");
  makes("a", "revenue");
  follows("revenue");
  expect(await project.freshet("publish a.toml report.toml")).toMatchObject({
    exit: 0,
    stderr: expect.stringContaining('renamed_from = "rev"'),
  });
  makes("a", "rest");
  makes("b", "revenue");
  expect(await project.freshet("publish a.toml b.toml")).toMatchObject({ exit: 0, stderr: "" });
  expect(await doctor()).toMatchObject({ level: "ok" });
  await project.freshet("unpublish b");
  expect(await doctor()).toMatchObject({ level: "error" });
});

test("dev publishes a rename once the consumer's file has it too", async () => {
  const { project, makes, follows } = shop();
  const dev = await startDaemon(project, "a.toml report.toml", { command: "dev" });
  makes("a", "revenue");
  expect((await dev.logs("publish_failed")).message).toMatch("report follows");
  follows("revenue");
  await until(() => dev.events("published").filter(({ graph }) => graph === "a").length === 2);
});

test("a list of keys counts as followed, and an asset that was taken over is free to drop", async () => {
  const sim = new SimulatedSystem("2026-09-15T00:00Z");
  await sim.publish({}, [node("a", { produces: "shops" })]);
  await sim.publish({ name: "per_shop", keys_from: "shops" });
  await expect(sim.publish({})).rejects.toThrow("per_shop follows");
  const text = stringify({ graph: { name: "heir" }, node: [node("a", { produces: "shops" })] });
  const heir = await parseDefinition("heir.toml", Buffer.from(text));
  await publish(sim.app, heir, dirs, { takeAssets: true, force: false });
  await expect(sim.publish({})).resolves.toBeDefined();
});

test("validate and publish refuse a line that cron and swale read differently, with both spellings", async () => {
  const project = new Project([sh("a", "true")], { partition: "daily", schedule: "0 2 1-7 * */7" });
  for (const command of ["validate graph.toml", "publish graph.toml --force"]) {
    const { exit, stderr } = await project.freshet(command);
    expect([exit, stderr]).toEqual([
      1,
      expect.stringMatching(/graph\.toml:\d+:\d+.*"0 2 1-7 \* \+0".*"0 2 1-7 \* 0"/s),
    ]);
  }
  expect(await project.run()).toMatchObject({ exit: 0 });
});

test("a graph that was published with such a line keeps firing, and may be edited", async () => {
  const sim = new SimulatedSystem("2026-09-02T01:59Z");
  const graph = { partition: "daily", schedule: "0 2 1-7 * */7" };
  await sim.publish({ ...graph, schedule: "0 2 * * *" });
  const { graphs } = sim.app.records;
  const { value } = await graphs.get(storeKeys.graph("g"));
  await graphs.put(storeKeys.graph("g"), { ...value, schedule: { ...value.schedule, cron: graph.schedule } });
  await sim.publish(graph, [node("edited")]);
  sim.daemon();
  await sim.pass(hour / 30);
  expect(sim.attempts).toMatchObject([{ partition: "20260901", node: "edited" }]);
  await expect(sim.publish({ ...graph, schedule: "0 3 1-7 * */7" })).rejects.toThrow("different days in cron");
});
