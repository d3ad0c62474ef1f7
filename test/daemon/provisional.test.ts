// Results from before a partition's end, and the ticks and triggers that rerun them.
import { expect, test } from "vitest";
import { cancel } from "../../src/features/runs/cancel.js";
import { start } from "../../src/features/runs/start.js";
import { submitRun } from "../../src/features/runs/submit.js";
import { setPaused } from "../../src/features/schedules/pause.js";
import { Planner } from "../../src/features/staleness/planner.js";
import { dirs, node, succeeded } from "../engine/in-memory.js";
import { Project, sh } from "../support/project.js";
import { hour, minute, SimulatedSystem, second } from "./simulated-system.js";

const hourly = { partition: "hourly", schedule: "10 * * * *" };
const open = "20260915T09";
const skips = { ...succeeded, skips: "nothing yet" };
const failed = { kind: "failed", error: "nothing yet", cause: "final" };

/** When each attempt of a node began. */
const times = (sim, name, partition = open) =>
  sim.attempts
    .filter((each) => each.node === name && each.partition === partition)
    .map(({ atMs }) => new Date(atMs).toISOString().slice(11, 16));
const causes = async (sim, { graph }, partition = open) =>
  Array.from(await new Planner(sim.app, graph, dirs).plan(partition), ([{ name }, { kind }]) => `${name} ${kind}`);

async function trial(graph, nodes, behave = () => ({})) {
  const sim = new SimulatedSystem("2026-09-15T09:30Z");
  const definition = await sim.publish(graph, nodes);
  sim.behave = (attempt) => (sim.clock.now() < Date.parse("2026-09-15T10:00Z") ? behave(attempt) : {});
  const daemon = sim.daemon();
  await start(sim.app, "g", [open]);
  await sim.pass(second * 10);
  return { sim, definition, daemon };
}

test("a trial run is stale once its partition has ended, and its tick reruns every node except those that run once", async () => {
  const nodes = [node("a"), node("each", { each: "[1, 2]", after: ["a"] }), node("mail", { after: ["a"], once: true })];
  const { sim, definition } = await trial(hourly, nodes);
  expect(await causes(sim, definition)).toEqual([]);
  await sim.runTo("2026-09-15T10:05Z");
  expect(await causes(sim, definition)).toEqual(["a provisional", "each provisional"]);
  await sim.runTo("2026-09-15T11:15Z");
  expect(["a", "each", "mail"].map((name) => times(sim, name).join(" "))).toEqual([
    "09:30 10:10",
    "09:30 09:30 10:10 10:10",
    "09:30",
  ]);
  expect([await causes(sim, definition), await sim.keys("freshet.provisional.**")]).toEqual([[], []]);
  expect(sim.events("firing_skipped")).toEqual([]);
});

test("run and why say that a result is provisional", async () => {
  const project = new Project([sh("a", "echo 1")], { partition: "daily" });
  expect((await project.run("--partition 2099-01-01")).stderr).toMatch("20990101 has not ended");
  expect((await project.freshet("why g 2099-01-01 a")).stdout).toMatch("until its partition ends at 2099-01-02");
});

test.each([
  ["skipped", { result: skips }],
  ["failed", { result: failed }],
  ["is still running", { ms: 45 * minute }],
])("a trial run that %s is rerun by its tick", async (_, behaviour) => {
  const { sim, definition } = await trial(hourly, [node("a"), node("b", { after: ["a"] })], () => behaviour);
  await sim.runTo("2026-09-15T10:20Z");
  expect([times(sim, "a").length, times(sim, "b").length, await causes(sim, definition)]).toEqual([2, 1, []]);
});

test("a tick reruns a trial run that was cancelled, and one that was left unfinished under a definition that is not published", async () => {
  const { sim } = await trial({ ...hourly, keys: ["cancelled"] }, [node("a")], () => ({ ms: hour }));
  await cancel(sim.app, { graph: "g", partition: `${open}=cancelled` });
  const { graph } = await sim.publish({ ...hourly, name: "left" });
  const draft = await new SimulatedSystem("2026-09-15T09:30Z").publish({ ...hourly, name: "left" }, [
    node("a"),
    node("draft"),
  ]);
  await sim.app.records.definitions.put(draft);
  await submitRun(sim.app, { definition: draft, partition: open }, { kind: "start", by: "tester" }, () => true);
  await sim.runTo("2026-09-15T10:15Z");
  expect([await sim.run(`${open}=cancelled`), await sim.run(open, graph.name)]).toMatchObject([
    { state: "complete" },
    { state: "complete" },
  ]);
  expect(times(sim, "draft")).toEqual([]);
});

test("the rest of a partial trial run runs on final results", async () => {
  const sim = new SimulatedSystem("2026-09-15T09:30Z");
  const definition = await sim.publish(hourly, [node("a"), node("mail", { after: ["a"], once: true })]);
  await submitRun(sim.app, { definition, partition: open, only: ["a"] }, { kind: "start", by: "t" }, () => true);
  sim.daemon();
  await sim.runTo("2026-09-15T10:15Z");
  expect(sim.attempts.map((each) => each.node)).toEqual(["a", "a", "mail"]);
});

test("a tick leaves a trial run that was brought up to date after its end", async () => {
  const { sim } = await trial(hourly);
  await sim.runTo("2026-09-15T10:05Z");
  await start(sim.app, "g", [open], { stale: true });
  await sim.runTo("2026-09-15T10:15Z");
  expect(times(sim, "a")).toEqual(["09:30", "10:05"]);
});

test("if its own tick is missed, the next tick reruns a trial run", async () => {
  const { sim, daemon } = await trial(hourly);
  daemon.crash();
  sim.skipTo("2026-09-15T11:05Z");
  sim.daemon();
  await sim.pass(10 * minute);
  expect(times(sim, "a")).toEqual(["09:30", "11:10"]);
});

test("a backfill reruns a provisional run once its partition has ended", async () => {
  const { sim } = await trial({ partition: "hourly" });
  for (const time of ["09:40", "10:01", "10:02"]) {
    await sim.runTo(`2026-09-15T${time}Z`);
    await sim.finishBackfill(await sim.backfill({ from: open, to: open }));
  }
  expect(times(sim, "a")).toEqual(["09:30", "10:01"]);
});

test.each([0, 1])("current takes the last data once, with lookback = %i", async (lookback) => {
  const sim = new SimulatedSystem("2026-09-15T09:25Z");
  await sim.publish({ partition: "hourly", schedule: "0,30 * * * *", current: true, ...(lookback && { lookback }) });
  sim.daemon();
  await sim.runTo("2026-09-15T10:25Z");
  expect([times(sim, "a"), times(sim, "a", "20260915T10")]).toEqual([["09:30", "10:00"], ["10:00"]]);
});

test("another graph waits for a provisional source to be rerun, once that has ended", async () => {
  const { sim } = await trial(hourly, [node("a", { produces: "a" })]);
  const report = [node("mail", { after: ["a"], once: true })];
  await sim.publish({ name: "report", partition: "hourly", schedule: "5 * * * *" }, report, [{ asset: "a" }]);
  await sim.runTo("2026-09-15T10:15Z");
  expect(times(sim, "mail")).toEqual(["10:10"]);
});

const follower = (name, partition, asset, rest) => [
  { name, partition, trigger: "sources" },
  [node(name, { produces: `${name}_out`, consumes: [asset] })],
  [{ asset, ...rest }],
];

test("a trigger that started early reruns its run at the end, though the daemon was replaced or paused", async () => {
  const sim = new SimulatedSystem("2026-09-15T09:05Z");
  await sim.publish({ ...hourly, start: "20260915T08" }, [node("a", { produces: "a" })]);
  await sim.publish(...follower("ahead", "hourly", "a", { offset: -1 }));
  const first = sim.daemon();
  await sim.runTo("2026-09-15T09:30Z");
  first.crash();
  sim.daemon();
  await sim.runTo("2026-09-15T10:30Z");
  await setPaused(sim.app, "ahead", true);
  await sim.runTo("2026-09-15T11:05Z");
  await setPaused(sim.app, "ahead", false);
  await sim.pass(minute);
  expect([times(sim, "ahead"), times(sim, "ahead", "20260915T10")]).toEqual([
    ["09:10", "10:00"],
    ["10:10", "11:05"],
  ]);
});

test("what a trial run triggered is rerun once from the final data, all the way down, without refresh", async () => {
  const sim = new SimulatedSystem("2026-09-15T23:30Z");
  await sim.publish({ partition: "daily", schedule: "20 0 * * *" }, [node("a", { produces: "a" })]);
  const followers = [
    await sim.publish(...follower("days", "daily", "a")),
    await sim.publish(...follower("hours", "hourly", "a")),
    await sim.publish(...follower("below", "hourly", "hours_out")),
  ];
  sim.daemon();
  await start(sim.app, "g", ["20260915"]);
  await sim.runTo("2026-09-16T00:40Z");
  expect([times(sim, "days", "20260915"), times(sim, "hours"), times(sim, "below")]).toEqual(
    Array(3).fill(["23:30", "00:20"]),
  );
  expect([await causes(sim, followers[2]), await sim.keys("freshet.provisional.**")]).toEqual([[], []]);
});

test("a triggered run that fails when it is rerun is not tried for ever", async () => {
  const { sim } = await trial(hourly, [node("a", { produces: "a" })]);
  sim.behave = (attempt) => (attempt.node === "broken" ? { result: failed } : {});
  await sim.publish(...follower("broken", "hourly", "a"));
  await sim.runTo("2026-09-15T10:30Z");
  expect(times(sim, "broken")).toEqual(["09:30", "10:10"]);
});

test("each provisional run is rerun exactly once, though daemons die at any await", async () => {
  let deaths = 0;
  for (let seed = 1; seed <= 20; seed++) {
    const sim = new SimulatedSystem("2026-09-15T09:59:30Z", seed);
    const made = [
      await sim.publish({ ...hourly, schedule: "0 * * * *" }, [node("a", { produces: "a" })]),
      await sim.publish(...follower("next", "hourly", "a")),
    ];
    await start(sim.app, "g", [open]);
    let daemon = sim.daemon();
    for (let step = 0; step < 120; step++) {
      // A third death in a row would fail the task.
      const tasks = await sim.app.records.taskStates.list({ pattern: "freshet.claims.**" });
      const isAtRisk = tasks.some(({ value }) => value.state === "running" && value.losses > 0);
      sim.faults.crash = step > 25 && step < 70 && !isAtRisk ? 0.005 : 0;
      await sim.pass(second);
      if (!daemon.isDead) continue;
      daemon = sim.daemon();
      deaths++;
    }
    const runs = [await sim.run(open), await sim.run(open, "next")];
    expect(runs, `seed ${seed}`).toMatchObject(Array(2).fill({ state: "complete", epoch: 1 }));
    expect([await causes(sim, made[0]), await causes(sim, made[1])], `seed ${seed}`).toEqual([[], []]);
  }
  expect(deaths).toBeGreaterThan(20);
});
