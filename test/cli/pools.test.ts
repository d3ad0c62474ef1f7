// Pools that graphs declare, through the command, and `throttle` and `RetryLater` in real functions.
// @module-tag tools
import { join } from "node:path";
import { expect, test } from "vitest";
import { graph, RetryLater } from "../../src/sdk/index.js";
import { runGraph } from "../../src/sdk/testing.js";
import { pageNamed, samplesOf } from "../manual/pages.js";
import { Project, repository, Script, until } from "../support/project.js";
import { PythonProject } from "../support/python.js";
import { httpServer } from "../support/servers.js";

const busiest = (times, ms) =>
  Math.max(...times.map((from) => times.filter((at) => at >= from && at < from + ms).length));

const toml = (name, terms, rest = "") => `[graph]
name = "${name}"
${rest}
[pools.api]
${terms}
[[node]]
name = "load"
produces = "${name}_load"
pool = ["api", "db"]
branchable = true
operator = "shell"
params.command = "echo 1"`;

test("limits are published with their graphs, which must agree, and changing them makes nothing stale", async () => {
  const project = new Project();
  const said = async (line) => project.freshet(line).then(({ stdout, stderr }) => stdout + stderr);
  const api = async () => (await project.json("queues")).find(({ pool }) => pool === "api");
  project.write("a.toml", toml("a", 'limit = 2\nrate = "60/m"'));
  project.write("b.toml", toml("b", 'limit = 2\nrate = "60/60s"'));
  await project.freshet("run a.toml");
  expect(await said("publish a.toml b.toml")).toContain("b: published");
  expect((await project.nodes("a none")).load).toMatchObject({ pool: "api", pools: ["api", "db"] });

  project.write("a.toml", toml("a", 'limit = 5\nrate = "60/m"'));
  const problem = 'a gives the pool "api" the limit 5 and rate 60/m, but';
  for (const line of [
    "publish a.toml",
    "publish a.toml b.toml",
    "validate b.toml a.toml",
    "plan a.toml",
    "run a.toml --stale",
  ])
    expect(await said(line), line).toContain(problem);
  expect(await said("plan a.toml")).toContain("a is up to date");
  await project.freshet("publish a.toml --force");
  expect(await api()).toMatchObject({ limit: 2, rate: "60/m" });
  project.write("b.toml", toml("b", 'limit = 7\nrate = "1/s"'));
  project.write("a.toml", toml("c", 'limit = 7\nrate = "1/s"', 'renamed_from = "a"').replace("c_load", "a_load"));
  expect(await said("publish a.toml b.toml")).toContain("b: published");
  expect(await said("pool api --limit 9")).toContain("a published graph declares the limit 7");
  expect(await said("publish b.toml")).not.toContain("keeps the limit");
  await project.freshet("pool api --limit 1");
  expect(await said("publish b.toml")).toContain('keeps the limit 1 that "freshet pool" gave it; for the declared 7');
  await project.freshet("pool api --no-limit");
  await project.freshet("unpublish b");
  expect(await api()).toMatchObject({ limit: 7, rate: "1/s" });

  project.write("a.toml", toml("c", "limit = 8").replace("c_load", "a_load").replace("echo 1", "echo 2"));
  expect(await said("run a.toml --branch wider")).toContain("both hold for this run");
  expect(await api()).toMatchObject({ limit: 7 });
  expect(await said("promote wider --yes")).not.toContain("error");
  expect(await api()).toEqual({ pool: "api", pending: 0, scheduled: 0, running: 0, slots: 0, limit: 8 });
  await project.freshet("unpublish c");
  expect(await api()).toBeUndefined();
});

test("bad limits are refused, and a run that waits for a rate says so and can be cancelled", async () => {
  const project = new Project();
  for (const [terms, message] of [
    ['rate = "20/sec"', '"pools.api.rate" cannot be "20/sec"'],
    ['rate = "0/s"', "write a number from 1"],
    ["rate = 20", "must be a string"],
    ["limit = 0", "a whole number from 1"],
    ["limt = 2", 'did you mean "limit"'],
    ["", 'has neither a "limit" nor a "rate"'],
  ]) {
    project.write("g.toml", toml("g", terms));
    expect(await project.freshet("validate g.toml")).toMatchObject({
      exit: 1,
      stderr: expect.stringContaining(message),
    });
  }
  project.write("g.toml", toml("g", 'limit = 2\nrate = "1/h"', 'partition = "daily"'));
  expect((await project.freshet("plan g.toml --from 2026-01-01 --to 2026-01-03")).stderr).toContain("at least 2h");
  project.write("b.toml", `${toml("b", 'rate = "1/h"', 'partition = "daily"\nkeys = ["x", "y"]')}\nbatch = 2\n`);
  expect((await project.freshet("plan b.toml --from 2026-01-01 --to 2026-01-03")).stderr).toContain("at least 3h");
  await project.freshet("run g.toml --partition 2026-01-01");
  const run = project.start("run g.toml --partition 2026-01-02");
  await until(async () =>
    (await project.freshet("why g 2026-01-02 load")).stdout.includes("whose rate is 1/h, and a slot in the pool db"),
  );
  expect(await project.json("queues db")).toMatchObject([{ state: "pending", pools: ["api", "db"] }]);
  await project.freshet("cancel g 2026-01-02");
  expect(await run.ended).toMatchObject({ exit: 1 });
});

test.each([
  ["ts", "ts"],
  ["py", "python"],
])("the guide's loader keeps the rate and meets a 429, in %s", async (extension, language) => {
  const times = [];
  const { url } = await httpServer(({ url }) => {
    if (times.push(performance.now()) === 3) return [429, "", { "retry-after": "0.2" }];
    return [200, url.endsWith("=25") ? "[]" : "[1]"];
  });
  const project = extension === "py" ? new PythonProject() : new Project();
  project.write(`orders.${extension}`, samplesOf(pageNamed("rate-limits"), language)[1]);
  const { exit, stdout } = await project.freshet(`run orders.${extension}`, { env: { API_URL: url } });
  expect([exit, times.length], stdout).toEqual([0, 28]);
  expect(busiest(times, 1000)).toBeLessThanOrEqual(20);
  expect(times[3] - times[2]).toBeGreaterThan(190);
  expect((await project.nodes("orders none")).orders.attempts).toBe(2);
});

test("a function that runs again because its process died takes another turn", async () => {
  const project = new Script(`import { appendFileSync, readFileSync } from "node:fs";
    export default graph({ name: "g", pools: { api: { rate: "1/s" } } }).task("load", { pool: "api" }, () => {
      appendFileSync("times", Date.now() + " ");
      if (readFileSync("times", "utf8").split(" ").length === 2) process.kill(process.pid, "SIGKILL");
    }).task("other", () => new Promise((resolve) => setTimeout(resolve, 500)));`);
  await project.freshet("run graph.ts");
  const [first, second] = project.read("times").split(" ").map(Number);
  expect(await project.log("load")).toContain("running it again");
  expect(second - first).toBeGreaterThanOrEqual(1000);
});

const errors = {
  late: expect.stringContaining("timed out after 300ms"),
  typo: expect.stringContaining('the pool "apii", which has no rate; did you mean "api"?'),
  forgot: expect.stringContaining("did not wait for"),
  bad: expect.stringContaining('"after" cannot be "soon"'),
};
const errorsOf = async (project) =>
  Object.fromEntries(
    Object.entries(await project.nodes()).flatMap(([name, { error }]) => (error ? [[name, error]] : [])),
  );

test("a timeout ends a wait in TypeScript, and misuse fails the task", async () => {
  const project = new Script(`import { RetryLater } from "freshet";
    export default graph({ name: "g", pools: { api: { rate: "50/s" }, slow: { rate: "1/h" } } })
      .task("many", ({ throttle }) => Promise.all(Array.from({ length: 30 }, () => throttle("api"))).then(() => 1))
      .task("late", { timeout: "300ms" }, async ({ throttle }) => { await throttle("slow"); await throttle("slow"); })
      .task("typo", ({ throttle }) => throttle("apii"))
      .task("forgot", ({ throttle }) => void throttle("api"))
      .task("bad", () => { throw new RetryLater({ after: "soon" }); });`);
  await project.freshet("run graph.ts");
  expect(await errorsOf(project)).toEqual(errors);
  expect(await project.log("late")).not.toContain("ignores its signal");
});

test("the same holds in Python, with coroutines and threads, and run_graph waits for nothing", async () => {
  const project = new PythonProject();
  project.write(
    "graph.py",
    `import asyncio, datetime
from concurrent.futures import ThreadPoolExecutor
from freshet import Graph, RetryLater
g = Graph("g", pools={"api": {"rate": "50/s"}, "slow": {"rate": "1/h"}})
@g.task
async def many(ctx):
    await asyncio.gather(*(ctx.throttle("api") for _ in range(10)))
    await asyncio.to_thread(lambda: list(ThreadPoolExecutor(4).map(ctx.throttle, ["api"] * 10)))
    if ctx.attempt == 1:
        raise RetryLater(datetime.timedelta(milliseconds=1))
@g.task(timeout="300ms")
async def late(ctx):
    await ctx.throttle("slow")
    await ctx.throttle("slow")
@g.task
def typo(ctx):
    ctx.throttle("apii")
@g.task
async def forgot(ctx):
    ctx.throttle("api")
@g.task
def bad():
    raise RetryLater(after="soon")
`,
  );
  await project.freshet("run graph.py");
  expect(await errorsOf(project)).toEqual(errors);
  const code = "from graph import g; from freshet.testing import run_graph; print(sorted(run_graph(g).errors))";
  const env = { PYTHONPATH: join(repository, "python"), PYTHONDONTWRITEBYTECODE: "1" };
  expect((await project.spawn("python3", ["-c", code], { env }).ended).stdout).toContain("['bad', 'forgot', 'typo']");
});

test("runGraph waits neither for a rate nor for RetryLater", async () => {
  const tested = graph({ name: "g", pools: { api: { rate: "1/h" } } })
    .task("a", { pool: "api" }, async ({ throttle, attempt }) => {
      await Promise.all([throttle("api"), throttle("api")]);
      if (attempt < 3) throw new RetryLater({ after: "1h" });
      return attempt;
    })
    .task("typo", ({ throttle }) => throttle("apii"));
  expect(await runGraph(tested)).toMatchObject({ outputs: { a: 3 }, errors: { typo: errors.typo } });
});
