// @module-tag slow
// Which partitions share an attempt, and what becomes of them when it goes wrong.
import { expect, test } from "vitest";
import { startDaemon } from "../support/daemon.js";
import { awaitFile, Project, sh, until } from "../support/project.js";
import { batchesOf, daily, days, noting, writeGraph } from "./support.js";

test("a range fills its batches, behind ordinary nodes and other batches, and around holes", async () => {
  const project = new Project(
    [
      sh("first", "echo 1", { produces: "first" }),
      noting("a", 6, "true", { consumes: ["first"] }),
      noting("b", 3, "true", { consumes: ["a"] }),
      sh("last", "true", { consumes: ["b"], produces: "last" }),
    ],
    daily,
  );
  expect(await project.run("--partition 20260105")).toMatchObject({ exit: 0 });
  expect(await project.run(`${days(1, 4)} --concurrency 3`)).toMatchObject({ exit: 0 });
  expect(await project.run(`${days(6, 20)} --concurrency 3`)).toMatchObject({ exit: 0 });
  expect(project.lines("a.log").sort()).toEqual(["01-04", "05-05", "06-11", "12-17", "18-20"]);
  expect(await batchesOf(project, "b")).toEqual([
    "01-03",
    "04-04",
    "05-05",
    "06-08",
    "09-11",
    "12-14",
    "15-17",
    "18-20",
  ]);
  expect((await project.freshet("why g 20260107 a")).stdout).toContain("in one batch from 20260106 to 20260111");

  await project.run("--partition 20260123");
  await project.run(days(21, 26));
  expect(project.lines("a.log").slice(6).sort()).toEqual(["21-22", "24-26"]);
});

test("a batch holds one key and one value of the vars, passes over days off, and keeps to max_active_runs", async () => {
  const project = new Project([noting("a", 4)], { ...daily, keys: ["x", "y"], days: "mon-fri" });
  await project.run(days(1, 8));
  expect(project.lines("a.log").sort()).toEqual(["01-06=x", "01-06=y", "07-08=x", "07-08=y"]);

  writeGraph(project, "h.toml", { name: "h", max_active_runs: 3 }, [noting("b", 5, "echo {{ vars.n }} >&2")], {
    vars: { n: 1 },
  });
  expect((await project.freshet("validate h.toml")).stderr).toContain("keeps its batches to 3 partitions");
  await project.freshet(`run h.toml ${days(1, 7)}`);
  expect(project.lines("b.log")).toEqual(["01-03", "04-06", "07-07"]);
  await project.freshet("run h.toml --partition 20260102 --var n=2 --stale");
  await project.freshet(`run h.toml ${days(1, 3)} --rerun b`);
  expect(project.lines("b.log").slice(4).sort()).toEqual(["01-01", "02-02", "03-03"]);
});

test("a failure fails them all, a retry keeps the batch and its key, and a fix remakes one day", async () => {
  const command = `echo $FRESHET_IDEMPOTENCY_KEY >> keys; echo trouble >&2; [ -e fixed ] || exit 75`;
  const project = new Project([noting("a", 5, command, { retries: 1, retry_delay: "20ms" })], daily);
  expect(await project.run(days(1, 4))).toMatchObject({ exit: 1 });
  expect((await project.nodes("g 20260103")).a).toMatchObject({ state: "failed", attempts: 2 });
  expect((await project.freshet("logs g 20260103 a")).stdout).toMatch(/The log of 20260101 has all.*\ntrouble\n$/);
  project.write("fixed");
  expect(await project.run("--partition 20260103 --retry-failed")).toMatchObject({ exit: 0 });
  expect(project.lines("a.log")).toEqual(["01-04", "01-04", "03-03"]);
  const [first, second, third] = project.lines("keys");
  expect([first === second, first === third]).toEqual([true, false]);
});

test("a crash loses no partition, and a cancel of one lets the others go on without it", async () => {
  const project = new Project([noting("a", 9, awaitFile("go"))], daily);
  const killed = project.startRun(days(1, 5));
  await until(() => project.lines("a.log").length === 1);
  killed.child.kill("SIGKILL");
  await killed.ended;
  const running = project.startRun(days(1, 5));
  await until(() => project.lines("a.log").length === 2);
  expect(await project.json("queues")).toMatchObject([{ running: 1 }]);
  await project.freshet("cancel g 20260103");
  await until(() => project.lines("a.log").length === 4);
  project.write("go");
  await running.ended;
  expect(project.lines("a.log").sort()).toEqual(["01-02", "01-05", "01-05", "04-05"]);
  const states = [];
  for (const day of [1, 3, 5]) states.push((await project.states(`g 2026010${day}`)).a);
  expect(states).toEqual(["succeeded", "cancelled", "succeeded"]);
});

test("a batch does not wait for a neighbour that waits, and not for ever for one that works", async () => {
  const slow = `case {{ partition }} in *03) ${awaitFile("go")};; *06) exit 75;; esac`;
  const first = sh("first", slow, { produces: "first", retries: 1, retry_delay: "1h" });
  const project = new Project([first, noting("a", 9, "true", { consumes: ["first"] })], daily);
  project.env.FRESHET_TEST_TIMINGS = JSON.stringify({ batchWaitMs: 1500 });
  project.startRun(`${days(1, 8)} --concurrency 4`);
  await until(() => project.lines("a.log").length === 3);
  expect([project.lines("a.log")[0], ...project.lines("a.log").slice(1).sort()]).toEqual(["07-08", "01-02", "04-05"]);
});

test("backfills in either direction, triggers and --upstream fill batches", async () => {
  const project = new Project(
    [sh("first", "true", { produces: "first" }), noting("a", 10, "true", { consumes: ["first"] })],
    daily,
  );
  const source = [{ asset: "a" }];
  writeGraph(project, "h.toml", { name: "h", trigger: "sources" }, [noting("b", 10, "true", { consumes: ["a"] })], {
    source,
  });
  for (const file of ["graph.toml", "h.toml"]) await project.freshet(`publish ${file}`);
  const daemon = await startDaemon(project);
  expect(await project.freshet(`backfill g ${days(1, 10)} --wait`)).toMatchObject({ exit: 0 });
  await daemon.logs("run_settled", 20);
  expect(project.lines("b.log")).toEqual(["01-10"]);
  expect(await project.freshet(`backfill g ${days(11, 31)} --newest-first --wait`)).toMatchObject({ exit: 0 });
  expect(project.lines("a.log").sort()).toEqual(["01-10", "11-11", "12-21", "22-31"]);
  await daemon.logs("run_settled", 62);
  await daemon.stop();

  expect(await project.freshet("run h.toml --from 2026-02-01 --to 2026-02-20 --upstream")).toMatchObject({ exit: 0 });
  for (const log of ["a.log", "b.log"])
    expect(project.lines(log).slice(-2).sort()).toEqual(["20260201-20260210", "20260211-20260220"]);
});

test("the latest tick does not wait for the upstreams of the days that are caught up with it", async () => {
  const dayBefore = (count) => new Date(Date.now() - count * 86_400_000).toISOString().slice(0, 10).replaceAll("-", "");
  const [latest, ...earlier] = [1, 2, 3, 4].map(dayBefore);
  const first = sh("first", `[ {{ partition }} -ge ${latest} ] || ${awaitFile("go")}`, { produces: "first" });
  const project = new Project([first, noting("a", 9, "true", { consumes: ["first"] })], {
    ...daily,
    start: earlier[2],
    schedule: "@daily",
    catchup: "9d",
  });
  await project.freshet("publish graph.toml");
  const daemon = await startDaemon(project, "--concurrency 5");
  await daemon.logs("run_settled");
  project.write("go");
  await daemon.logs("run_settled", 4);
  expect(project.lines("a.log")).toEqual([`${latest}-${latest}`, `${earlier[2]}-${earlier[0]}`]);
});

test("a program's batch is no longer than a variable can name", { tags: "long" }, async () => {
  const count = noting("a", 3000, "echo $FRESHET_PARTITIONS | wc -w >> sizes.log");
  const project = new Project([count], { ...daily, keys: ["k".repeat(40)] });
  expect(await project.run("--from 20260101 --to 20331231")).toMatchObject({ exit: 0 });
  expect(project.lines("sizes.log").map(Number)).toEqual([1969, 953]);
});
