// Renaming a graph, through the command.
import { stringify } from "smol-toml";
import { expect, test } from "vitest";
import { startDaemon } from "../support/daemon.js";
import { awaitFile, Project, Script, sh, until } from "../support/project.js";
import { expectRefusal } from "../support/refusal.js";
import { eventStream, serve } from "../support/web.js";

const noted = (name, rest) => sh(name, `echo $FRESHET_GRAPH ${name} >> ran.log; echo said ${name} >&2; echo 1`, rest);
const tasks = [noted("a"), noted("b", { after: ["a"] })];
const withAsset = [noted("a", { produces: "orders" }), noted("b", { after: ["a"] })];
const renamed = { name: "h", renamed_from: "g" };
const graphsOf = async (project) => (await project.json("status")).map(({ graph }) => graph);

async function succeeds(project, line) {
  const result = await project.freshet(line);
  expect(result.exit, `${line}: ${result.stderr}`).toBe(0);
  return result;
}

async function ranOnce(nodes = tasks) {
  const project = new Project(nodes);
  await succeeds(project, "run graph.toml");
  return project;
}

test("a renamed graph has its runs, results, logs, requests and assets, and nothing runs again", async () => {
  const [daily, range] = [{ partition: "daily", keys: ["x", "y"] }, "--from 2026-09-01 --to 2026-09-02"];
  const project = new Project(withAsset, daily);
  await succeeds(project, `run graph.toml ${range}`);
  await succeeds(project, "run graph.toml --partition 2026-09-01 --key x --rerun b");
  const reports = async (graph) => {
    const run = `${graph} 2026-09-01=x`;
    const lines = [`status ${graph}`, `status ${run}`, `history ${run} b`, `logs ${run} a`, `output ${run} a`];
    const all = [];
    for (const line of [...lines, `why ${run} b`, "status", "assets"])
      all.push(await succeeds(project, `${line} --json`));
    return all.map(({ stdout }) => stdout.replace(/"g"/g, '"h"').replace(/"g-/g, '"h-'));
  };
  const [before, stored] = [await reports("g"), await project.records("")];

  project.graph(withAsset, { ...daily, ...renamed });
  expect(await succeeds(project, `plan graph.toml ${range}`)).toMatchObject({ stdout: "" });
  expect(await project.records("")).toEqual(stored);
  expect((await succeeds(project, `run graph.toml ${range}`)).stderr).toContain("renamed g to h");
  expect(await reports("h")).toEqual(before);
  expect((await succeeds(project, "status --json")).stdout).not.toContain('"g"');

  await succeeds(project, `run graph.toml ${range} --stale`);
  project.graph(withAsset, { ...daily, name: "h" });
  await succeeds(project, `run graph.toml ${range} --stale`);
  expect(project.lines("ran.log")).toHaveLength(9);
  for (const line of ["status g", "logs g 2026-09-01=x a", "start g latest", "pause g", "why g latest a"])
    expectRefusal(await project.freshet(line), "the graph g was renamed to h", line);
});

test("the line is harmless in a new store, and one that is misspelt gets a warning", async () => {
  const project = new Project(tasks, { name: "sales", renamed_from: "orders" });
  expect((await succeeds(project, "run graph.toml")).stderr).not.toMatch(/renamed|warning/);
  project.graph(tasks, { name: "orders" }, "later.toml");
  await succeeds(project, "run later.toml");
  await succeeds(project, "run graph.toml");
  expect(await graphsOf(project)).toEqual(["orders", "sales"]);
  project.graph(tasks, { name: "revenue", renamed_from: "salse" });
  expect((await succeeds(project, "plan graph.toml")).stderr).toMatch(/no graph "salse".*"sales"/);
});

test("renames can be chained and undone", async () => {
  const project = await ranOnce(withAsset);
  for (const [from, name] of ["gh", "hi", "ig", "gh"]) {
    project.graph(withAsset, { name, renamed_from: from });
    await succeeds(project, "run graph.toml --stale");
    expect(await graphsOf(project)).toEqual([name]);
    expectRefusal(await project.freshet(`status ${from}`), `renamed to ${name}`);
  }
  expect(project.lines("ran.log")).toEqual(["g a", "g b"]);
  project.graph(withAsset, { name: "copy", renamed_from: "i" });
  expectRefusal(await project.run(), 'i was already renamed to h; write renamed_from = "h"');
});

test("a copy of the old file is refused, and a new graph may take the old name", async () => {
  const project = await ranOnce();
  project.graph(tasks, {}, "old.toml");
  project.graph(tasks, renamed);
  const untouched = await project.records("");
  expectRefusal(await project.freshet("publish old.toml graph.toml"), "looks like its old file");
  expect(await project.records("")).toEqual(untouched);
  await succeeds(project, "run graph.toml");
  for (const command of ["run", "plan", "publish"])
    expectRefusal(await project.freshet(`${command} old.toml`), "g was renamed to h, and this looks like its old file");

  project.graph([noted("c")], {}, "old.toml");
  expect((await succeeds(project, "run old.toml")).stderr).toContain("g starts without a history");
  await succeeds(project, "run graph.toml --stale");
  expect(await graphsOf(project)).toEqual(["g", "h"]);
  expect(await project.states("g none")).toEqual({ c: "succeeded" });
  expect(await project.states("h none")).toEqual({ a: "succeeded", b: "succeeded" });
  expect(project.lines("ran.log")).toEqual(["g a", "g b", "g c"]);
});

test("with --force the very same file starts a new graph, in the command that renames the old one", async () => {
  const project = await ranOnce();
  project.graph(tasks, renamed, "new.toml");
  await succeeds(project, "publish graph.toml new.toml --force");
  await succeeds(project, "run graph.toml");
  await succeeds(project, "run new.toml --rerun b");
  expect(project.lines("ran.log")).toEqual(["g a", "g b", "g a", "g b", "h b"]);
});

test("a rename onto a graph with a history is refused, and the way out works", async () => {
  const project = await ranOnce();
  project.graph([noted("other")], { name: "h" });
  await succeeds(project, "publish graph.toml");
  await succeeds(project, "run graph.toml");
  project.graph(tasks, renamed);
  const ways = /h, which has runs of its own.*"freshet unpublish h" and "freshet forget h PARTITION"/;
  expectRefusal(await project.freshet("publish graph.toml --force"), ways);
  await succeeds(project, "unpublish h");
  await succeeds(project, "forget h none --yes");
  await succeeds(project, "run graph.toml --stale");
  expect(await graphsOf(project)).toEqual(["h"]);
  expect(project.lines("ran.log")).toEqual(["g a", "g b", "h other"]);
});

test("run and dev do not rename what production published", async () => {
  const project = new Project(tasks);
  await succeeds(project, "publish graph.toml");
  project.graph(tasks, renamed);
  for (const command of ["run", "dev"])
    expectRefusal(await project.freshet(`${command} graph.toml`), "would rename it to h for production too");
  expect(await graphsOf(project)).toEqual(["g"]);
  await succeeds(project, "run graph.toml --force");
  expect(await graphsOf(project)).toEqual(["h"]);
});

test("a daemon stops cleanly while a task from before the rename is running", async () => {
  const nodes = [sh("a", `touch begun; ${awaitFile("go")}`)];
  const project = new Project(nodes);
  for (const line of ["publish graph.toml", "start g none"]) await succeeds(project, line);
  const daemon = await startDaemon(project, "--no-web");
  await until(() => project.has("begun"));
  project.graph(nodes, renamed);
  await succeeds(project, "publish graph.toml");
  await daemon.logs("renamed");
  const stopped = daemon.stop("SIGTERM");
  await daemon.logs("draining");
  project.write("go");
  expect(await stopped).toMatchObject({ exit: 0 });
  expect(await project.json("status h none")).toMatchObject([{ state: "complete" }]);
});

test("dev renames its graph when the file is saved", async () => {
  const project = new Project(tasks);
  const dev = await startDaemon(project, "graph.toml --no-web", { command: "dev" });
  await succeeds(project, "start g none");
  await dev.logs("run_settled");
  project.graph(tasks, renamed);
  await Promise.all([dev.logs("renamed"), dev.logs("published", 2)]);
  await succeeds(project, "rerun h none b");
  await dev.logs("run_settled", 2);
  expect(await graphsOf(project)).toEqual(["h"]);
  expect(project.lines("ran.log")).toEqual(["g a", "g b", "h b"]);
});

test("a graph is renamed together with its nodes and assets, and its follower stays up to date", async () => {
  const project = await ranOnce(withAsset);
  const follower = { graph: { name: "f" }, source: [{ asset: "orders" }], node: [noted("use", { after: ["orders"] })] };
  project.write("follower.toml", stringify(follower));
  await succeeds(project, "run follower.toml");
  const a = { ...withAsset[0], name: "load", produces: "sales", renamed_from: { load: "a", sales: "orders" } };
  project.graph([a, { ...withAsset[1], after: ["load"] }], renamed);
  await succeeds(project, "run graph.toml --stale");
  await succeeds(project, "run follower.toml --stale");
  expect(project.lines("ran.log")).toEqual(["g a", "g b", "f use"]);
  expect(await project.json("assets")).toMatchObject([{ asset: "sales", graph: "h" }]);
});

test("a task that is running carries on, and the API and its events follow the rename", async () => {
  const nodes = [
    sh("a", `echo $FRESHET_GRAPH a >> ran.log; ${awaitFile("go")}`),
    { name: "ok", after: ["a"], operator: "state_key", params: { state: "shop.approvals", key: "ok" } },
    noted("b", { after: ["ok"] }),
  ];
  const project = new Project(nodes);
  await succeeds(project, "publish graph.toml");
  const site = await serve(project);
  const stream = await eventStream(site);
  await succeeds(project, "start g none");
  await until(() => project.has("ran.log"));

  project.graph(nodes, renamed);
  expect((await succeeds(project, "publish graph.toml")).stderr).toContain("renamed g to h");
  expect(await site.get("/graphs/h/runs/none")).toMatchObject({ graph: "h", state: "active" });
  expect(await site.call("GET", "/graphs/g")).toMatchObject({ status: 404, text: expect.stringContaining("to h") });
  await until(() => stream.events.some(({ all }) => all));
  await site.daemon.logs("renamed");
  project.write("go");
  await until(async () => (await project.freshet("approve h none ok")).exit === 0);
  expect(await site.daemon.logs("run_settled")).toMatchObject({ graph: "h", state: "complete" });
  await until(() =>
    stream.events.some(({ runs }) => runs?.some((run) => run.graph === "h" && run.state === "complete")),
  );
  expect(project.lines("ran.log")).toEqual(["g a", "h b"]);
  expect(JSON.stringify([await site.get("/requests"), await site.get("/graphs")])).not.toContain('"g"');
});

test("a script keeps its State, and an old run reruns under its old definition", async () => {
  const source = (options) => `export default graph(${options})
    .task("count", async ({ state }) => {
      const next = ((await state.get("n"))?.value ?? 0) + 1;
      await state.put("n", next);
      return next;
    });`;
  const project = new Script(source('{ name: "g" }'));
  await succeeds(project, "publish graph.ts");
  const daemon = await startDaemon(project, "--no-web");
  await succeeds(project, "start g none");
  await daemon.logs("run_settled");
  project.write("graph.ts", project.read("graph.ts").replace('name: "g"', 'name: "h", renamedFrom: "g"'));
  await succeeds(project, "publish graph.ts");
  expect(await succeeds(project, "plan graph.ts")).toMatchObject({ stdout: "" });

  await succeeds(project, "rerun h none count");
  await daemon.logs("run_settled", 2);
  expect(await succeeds(project, "state get freshet.graphs h.n")).toMatchObject({ stdout: "2\n" });
  await succeeds(project, "state put freshet.graphs g.n 10");
  await succeeds(project, "rerun h none count --latest");
  await daemon.logs("run_settled", 3);
  expect(await succeeds(project, "output h none count")).toMatchObject({ stdout: "11\n" });
  expect(await succeeds(project, "state keys freshet.graphs")).toMatchObject({ stdout: "h.n\n" });
});
