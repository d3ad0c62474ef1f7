// Health and plots over more history than is looked at.
import { expect, test } from "vitest";
import { assetDetail } from "../../src/features/assets/asset-detail.js";
import { assetHistory } from "../../src/features/assets/asset-history.js";
import { sumOfDecimals } from "../../src/features/assets/decimal-sum.js";
import { numbersIn } from "../../src/features/assets/output-numbers.js";
import { HealthReport } from "../../src/features/health/asset-health.js";
import { listProblems } from "../../src/features/health/problems.js";
import { cancel } from "../../src/features/runs/cancel.js";
import { start } from "../../src/features/runs/start.js";
import { openRecords } from "../../src/storage/records/records.js";
import { day, minute, SimulatedSystem } from "../daemon/simulated-system.js";
import { node, succeeded } from "../engine/in-memory.js";
import { meter } from "../load/meter.js";

const fails = { kind: "failed", cause: "permanent", error: "no" };
const gives = (output) => ({ result: { ...succeeded, output } });
const dayAt = (at) => new Date(Date.parse("2020-01-01") + at * day).toISOString().slice(0, 10).replace(/-/g, "");
const nodes = [node("a", { produces: "a" }), node("c", { checks: "a" }), node("b", { produces: "b", consumes: ["a"] })];

async function simOf(behave, graph = {}, all = nodes) {
  const sim = new SimulatedSystem("2026-09-15T12:00Z");
  sim.reading = meter(sim.store);
  const { graph: checked } = await sim.publish({ partition: "daily", ...graph }, all);
  sim.behave = behave;
  sim.daemon({ runsSchedules: false, slots: { each: 50, pools: {} } });
  sim.make = async (...partitions) => {
    await start(sim.app, "g", partitions);
    await sim.until(sim.isIdle);
  };
  sim.history = (query) => assetHistory(sim.app, checked, "a", { field: "", ...query });
  sim.asset = (name) => assetDetail(sim.app, name, 120);
  return sim;
}

test("past its bound, health says how far it looked, still counts failed runs, and reads no more", async () => {
  const sim = await simOf(({ node, partition }) => (node === "c" && partition === dayAt(0) ? { result: fails } : {}));
  const make = (from, to) => sim.make(...Array.from({ length: to - from }, (_, at) => dayAt(from + at)));
  await make(0, 400);
  expect(await sim.asset("a")).toMatchObject({
    state: "failed",
    runs_examined: undefined,
    runs_examined_for_staleness: 121,
    checks: [{ state: "failed", newest_state: "passed", partition: dayAt(0), holds_up: ["b"] }],
  });
  const reads = async () => {
    const before = sim.reading.count;
    await (await HealthReport.of({ ...sim.app, records: openRecords(sim.store) })).judge(["a", "b"]);
    return sim.reading.count - before;
  };
  await make(400, 410);
  const fewer = await reads();
  await make(410, 500);
  expect(await reads()).toBe(fewer);
  expect(await sim.asset("a")).toMatchObject({ state: "made", runs_examined: 400 });
  expect(await listProblems(sim.app)).toEqual({
    concerns: [{ kind: "failed", graph: "g", message: "1 earlier run failed" }],
    partlyExamined: [{ graph: "g", runs: 400, runs_for_staleness: 121 }],
  });
  expect(await sim.history()).toMatchObject({ points: { length: 120 }, earlier: dayAt(379) });
  expect(await sim.history({ from: "2020-01" })).toMatchObject({ points: { length: 500 }, earlier: undefined });
});

test("a failure shows before its run finishes, and a cancel is no failure", async () => {
  const slow = [...nodes, node("slow", { produces: "slow" })];
  const sim = await simOf(({ node }) => ({ a: { result: fails }, slow: { ms: day } })[node] ?? {}, {}, slow);
  await start(sim.app, "g", [dayAt(0)]);
  await sim.pass(minute);
  expect((await listProblems(sim.app)).concerns).toMatchObject([{ kind: "failed", node: "a" }]);
  expect(await sim.asset("b")).toMatchObject({ state: "blocked", blocked_by: { node: "a", partition: dayAt(0) } });
  await sim.finish(cancel(sim.app, { graph: "g", partition: dayAt(0) }));
  await sim.until(sim.isIdle);
  expect(await sim.asset("slow")).toMatchObject({ state: "cancelled", cancelled_partition: dayAt(0) });
  const { graph } = await sim.publish({ partition: "daily" }, slow);
  expect((await assetHistory(sim.app, graph, "slow", { field: "" })).points).toMatchObject([{ state: "cancelled" }]);
});

test("a sum says which keys it lacks, and every number is plotted or counted", async () => {
  const wide = Object.fromEntries(Array.from({ length: 30 }, (_, at) => [`n${at}`, 0.1]));
  const output = JSON.stringify({ ...wide, rows: [1], text: "x".repeat(300_000) });
  const sim = await simOf(
    ({ partition }) => (partition.endsWith("=z") ? { result: fails } : gives(output)),
    { keys: ["w", "x", "y", "z"] },
    [nodes[0]],
  );
  await sim.make(dayAt(0), "trial");
  expect(await sim.history()).toMatchObject({
    points: [{ partition: dayAt(0), state: "failed", keys: 4, keys_made: 3, numbers: { n0: "0.3" } }],
    more_fields: 6,
    has_other_numbers: true,
    named: { length: 4 },
  });
  expect(await sim.history({ field: "n29", key: "x" })).toMatchObject({
    points: [{ numbers: { n29: "0.1" } }],
    more_fields: 0,
  });
  expect((await sim.asset("a")).partitions.at(-1).partition).toBe(`${dayAt(0)}=z`);
  await expect(sim.history({ from: "2021-01", to: "2020-01" })).rejects.toThrow('"from" is 20210101, which is after');
});

test("a graph without times plots its names, and `none` as the newest", async () => {
  const sim = await simOf(() => gives("1"), { partition: "none" });
  await sim.make("zeta", "none", "batch");
  const { points, named } = await sim.history();
  expect([points.map(({ partition }) => partition), named]).toEqual([["batch", "zeta", "none"], []]);
});

test.each([
  [["12345678901234567890", "1"], "12345678901234567891"],
  [["-0.25", "0.2"], "-0.05"],
  [["1e3", "2.5E-2"], "1000.025"],
  [["0.5", "-0.5"], "0"],
])("the sum of %j is %s", (texts, sum) => expect(sumOfDecimals(texts)).toBe(sum));

test("no two numbers of an output have one path", () => {
  const { numbers } = numbersIn('{"a":{"b":1,"c":{"d":4}},"a.b":2,"":3}');
  expect(Object.fromEntries(numbers)).toEqual({ "a.b": "1", "a.c.d": "4", '"a.b"': "2", '""': "3" });
});

test("an earlier failure blocks another graph only where one of its windows holds it", async () => {
  const sim = await simOf(({ graph, partition }) => (graph === "g" && partition === dayAt(0) ? { result: fails } : {}));
  await sim.publish(
    { name: "h", partition: "daily" },
    [node("sum", { produces: "sum", consumes: ["a"] })],
    [{ asset: "a", last: 2 }],
  );
  await sim.make(dayAt(0), dayAt(1), dayAt(2));
  const stateAfter = async (partition) => {
    await start(sim.app, "h", [partition]);
    await sim.pass(minute);
    return (await sim.asset("sum")).state;
  };
  expect([await stateAfter(dayAt(2)), await stateAfter(dayAt(1))]).toEqual(["made", "blocked"]);
});
