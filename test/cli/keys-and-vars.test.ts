import { expect, test } from "vitest";
import { startDaemon } from "../support/daemon.js";
import { Project, Script, sh } from "../support/project.js";

const usage = `export default graph({ name: "g", keys: ["acme", "north"], vars: { factor: 2, label: "x" } })
  .asset("rows", () => [1, 2])
  .asset("scaled", { each: "rows" }, ({ item, vars }) => item * vars.factor)
  .task("labelled", { tags: ["text"] }, shell({ command: "echo {{ vars.label | json }}" }));`;

test("a wrong variable, key or tag is a wrong argument, which says what there is", async () => {
  const project = new Script(usage);
  for (const [flags, said] of [
    ["--var factor=big", 'the variable factor takes a number, not "big"'],
    ["--var factr=1", 'g has no variable "factr"; did you mean "factor"?'],
    ["--key zenith", 'g has no key "zenith"; it has acme, north'],
    ["--tag mail", 'no node of g has the tag "mail"; its tags are text'],
  ])
    expect(await project.run(flags)).toMatchObject({ exit: 2, stderr: `error: ${said}\n` });
  expect(await project.freshet("status g --tag text")).toMatchObject({
    exit: 2,
    stderr: expect.stringContaining("name one run"),
  });
});

test("a run keeps its variables until it is moved, and forget removes one key's run alone", async () => {
  const project = new Script(usage);
  const scaled = async (key) => (await project.freshet(`output g none=${key} scaled`)).stdout;
  await project.run("--key acme");
  expect((await project.run("--var factor=10")).stderr).toMatch("an existing run keeps its variables");
  expect([await scaled("acme"), await scaled("north")]).toEqual(["[2,4]\n", "[10,20]\n"]);
  expect(await project.json("plan graph.ts --var factor=10")).toEqual([
    { partition: "none=acme", node: "scaled", reason: "the variable factor changed from 2 to 10" },
  ]);

  expect(await project.freshet("forget g none=north")).toMatchObject({
    exit: 2,
    stderr: expect.stringContaining("add --yes"),
  });
  expect((await project.freshet("forget g none --yes")).stderr).toMatch("name one, as in none=acme");
  await project.freshet("forget g none=north --yes");
  const left = Object.keys(await project.records("swale/"));
  expect(left.filter((key) => key.includes("north"))).toEqual([]);
  expect(left).toContain("swale/assets/scaled/none=acme");
});

test("the commands that are suggested for one key work, and keep to that key", async () => {
  const project = new Project();
  const publish = (command) => {
    project.graph([sh("a", command)], { partition: "daily", keys: ["acme", "north"] });
    project.write("graph.toml", `${project.read("graph.toml")}\n[vars]\nn = 1\n`);
    return project.freshet("publish graph.toml");
  };
  const follow = (said) => project.freshet(`${said.trimEnd().split("freshet ").at(-1)} --wait`);
  await publish("exit 1");
  await startDaemon(project);
  const failed = await project.freshet("backfill g --from 2026-09-15 --to 2026-09-15 --key acme --wait");
  await publish("echo 1");
  expect((await follow(failed.stderr)).exit).toBe(0);
  await publish("echo 2");
  const why = await project.freshet("why g 2026-09-15=acme a");
  expect((await follow(why.stdout.split("If the code change")[0])).exit).toBe(0);
  expect((await project.freshet("output g 2026-09-15=acme a")).stdout).toBe("2\n");
  expect(await project.json("status g")).toMatchObject([{ partition: "20260915=acme" }]);
  expect((await project.freshet("start g 2026-09-15 --var n=2")).stderr).toMatch("keeps its variables");
});

test("one key's failure is not hidden by a later key's success, and status keeps to its flags", async () => {
  const node = sh("a", "test {{ partition.by }} = zed", { produces: "x" });
  const project = new Project([node], { partition: "daily", keys: ["acme", "zed"] });
  await project.run("--from 2026-01-01 --to 2026-01-02");
  expect(await project.json("status")).toMatchObject([{ latest: { partition: "20260102=acme", state: "failed" } }]);
  expect(await project.json("assets")).toMatchObject([
    { partition: "20260102=zed", failed_partition: "20260102=acme" },
  ]);
  expect(await project.json("status g --key zed --from 2026-01-02")).toMatchObject([{ partition: "20260102=zed" }]);
  expect((await project.freshet("status g 2026-01-02 --key x --key y")).stderr).toContain("has no run for x or y");
  expect((await project.freshet("status g 2026-01-02 --tag t")).exit).toBe(2);
});

test("an asset with keys shows the key that was materialized last as its newest", async () => {
  const others = Array.from({ length: 110 }, (_, at) => `k${at}`);
  const project = new Project([sh("a", "true", { produces: "x" })], { keys: ["acme", ...others] });
  await project.run(others.map((key) => `--key ${key}`).join(" "));
  await project.run("--key acme");
  expect(await project.json("assets")).toMatchObject([{ partition: "none=acme" }]);
});

test("a check that was marked stays so when a cutoff keeps its result", async () => {
  const nodes = (command) => [
    sh("a", command, { produces: "x", cutoff: true }),
    sh("c", "exit 1", { checks: "x", retries: 0 }),
  ];
  const project = new Project(nodes("echo 1"));
  await project.run();
  await project.freshet("mark g none c");
  project.graph(nodes("echo  1"));
  await project.run("--stale");
  expect((await project.nodes()).c).toMatchObject({ state: "succeeded", reused: true });
  expect((await project.freshet("assets")).stdout).toContain("1 marked");
});
