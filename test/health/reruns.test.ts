// Health through reruns, cancels, handlers and sources.
import { expect, test } from "vitest";
import { assetDetail } from "../../src/features/assets/asset-detail.js";
import { assetHistory } from "../../src/features/assets/asset-history.js";
import { gridColumns } from "../../src/features/graphs/grid.js";
import { listProblems } from "../../src/features/health/problems.js";
import { cancel } from "../../src/features/runs/cancel.js";
import { rerun } from "../../src/features/runs/rerun.js";
import { runDetail, staleNodesOf } from "../../src/features/runs/run-detail.js";
import { start } from "../../src/features/runs/start.js";
import { hour, SimulatedSystem } from "../daemon/simulated-system.js";
import { node } from "../engine/in-memory.js";

const [first, second] = ["20260101", "20260102"];
const name = { graph: "g", partition: first };
const fails = { result: { kind: "failed", cause: "permanent", error: "exit status 1" } };
const a = node("a", { produces: "a" });
const checked = [a, node("c", { checks: "a" }), node("b", { produces: "b", consumes: ["a"] })];

/** Returns a system with the graph published. `sim.next` says, by node, how its tasks of the first day end. */
async function simOf(nodes, next = {}, graph = {}) {
  const sim = Object.assign(new SimulatedSystem("2026-09-15T12:00Z"), { next });
  sim.graph = (await sim.publish({ partition: "daily", ...graph }, nodes)).graph;
  sim.behave = ({ node, partition }) => (partition === first && sim.next[node]) || {};
  sim.daemon({ runsSchedules: false });
  sim.make = async (graph, ...partitions) => {
    await start(sim.app, graph, partitions);
    await sim.until(sim.isIdle);
  };
  sim.reader = (graph, asset, source = {}, trigger = undefined) =>
    sim.publish(
      { name: graph, partition: "daily", start: "2026-01-01", trigger },
      [node("x", { produces: graph, consumes: [asset] })],
      [{ asset, ...source }],
    );
  sim.asset = (asset) => assetDetail(sim.app, asset, 1);
  sim.states = async () => Object.fromEntries((await sim.asset("a")).lineage.map((each) => [each.asset, each.state]));
  sim.concerns = async () => (await listProblems(sim.app)).concerns.filter(({ kind }) => kind !== "stuck");
  sim.cancel = async () => {
    await sim.until(() => sim.running.size > 0);
    await cancel(sim.app, name);
    await sim.until(sim.isIdle);
  };
  sim.fix = async (node) => {
    sim.next = {};
    await rerun(sim.app, name, node);
    await sim.until(sim.isIdle);
  };
  return sim;
}

test.each(["a", "c"])("a failure of %s still shows through reruns and cancels, until it succeeds", async (failing) => {
  const sim = await simOf(checked, { [failing]: fails });
  await sim.reader("far", "a", { last: 2 }, "sources");
  await sim.make("g", first, second);
  const stands = async (note) => {
    expect(await sim.states()).toEqual({ a: "failed", b: "blocked", far: "blocked" });
    expect(await sim.concerns()).toMatchObject([
      { kind: "failed", ...name, node: failing, message: `exit status 1${note}` },
    ]);
    if (failing === "c")
      expect((await sim.asset("a")).checks).toMatchObject([{ state: "failed", holds_up: ["b", "far"] }]);
  };
  await stands("");
  sim.next = { [failing]: { ms: hour } };
  for (const _ of [1, 2]) {
    await rerun(sim.app, name, failing);
    await stands(" (it is being rerun)");
    await sim.cancel();
    await stands(" (its rerun was cancelled)");
  }
  await sim.fix(failing);
  expect([await sim.states(), await sim.concerns()]).toEqual([{ a: "made", b: "made", far: "missing" }, []]);
});

test("a cancelled check says so, on an earlier day too, with what it holds up", async () => {
  const sim = await simOf(checked, { c: { ms: hour } });
  await start(sim.app, "g", [first]);
  await sim.until(() => sim.attempts.some(({ node }) => node === "c"));
  await sim.cancel();
  for (const newest_state of ["cancelled", "passed"]) {
    expect(await sim.states()).toEqual({ a: "cancelled", b: "blocked" });
    expect((await sim.asset("a")).checks).toMatchObject([
      { state: "cancelled", newest_state, partition: first, holds_up: ["b"] },
    ]);
    expect(await sim.concerns()).toMatchObject([{ kind: "cancelled", ...name, node: "c", asset: "a" }]);
    await sim.make("g", second);
  }
  await sim.fix("c");
  expect([await sim.states(), await sim.concerns()]).toEqual([{ a: "made", b: "made" }, []]);
});

test("a cancelled check holds up only what it has not let through before", async () => {
  const sim = await simOf(checked, { c: fails });
  await sim.reader("far", "b");
  await sim.make("g", first, second);
  await rerun(sim.app, { ...name, partition: second }, "c");
  await cancel(sim.app, { ...name, partition: second });
  await sim.until(sim.isIdle);
  expect(await sim.states()).toEqual({ a: "failed", b: "blocked", far: "missing" });
  expect((await sim.asset("b")).blocked_by).toEqual({ ...name, node: "c" });
});

test.each([
  ["one_failed", false],
  ["one_failed", true],
  ["all_done", false],
])("a handler (%s, rearm %s) that did its job is not stale, though a plan lists it", async (trigger_rule, rearm) => {
  const handler = node("h", { after: ["a"], trigger_rule, rearm });
  const sim = await simOf([a, handler, node("z", { after: ["h"] })], { a: fails });
  await sim.make("g", first);
  for (const kinds of [["failed"], []]) {
    expect((await sim.concerns()).map(({ kind }) => kind)).toEqual(kinds);
    expect((await runDetail(sim.app, name)).nodes.filter(({ stale }) => stale)).toEqual([]);
    expect((await gridColumns(sim.app, sim.graph, [first]))[0].cells).not.toContain("stale");
    expect([...(await staleNodesOf(sim.app, name)).keys()]).toContain("h");
    await sim.fix("a");
  }
});

test("what was computed from a stale source is stale, through any number of graphs", async () => {
  const sim = await simOf([a]);
  await sim.reader("near", "a");
  await sim.reader("far", "near");
  await sim.reader("spared", "a", { latest: true });
  for (const graph of ["g", "near", "far", "spared"]) await sim.make(graph, first, second);
  await sim.publish({ partition: "daily" }, [{ ...a, params: { argv: ["edited"] } }]);
  expect(await sim.states()).toEqual({ a: "stale", near: "stale", far: "stale", spared: "made" });
  await start(sim.app, "g", [second], { stale: true });
  await sim.until(sim.isIdle);
  for (const graph of ["near", "far"]) {
    await start(sim.app, graph, [second], { stale: true });
    await sim.until(sim.isIdle);
  }
  const stale = `it depends on near, and a of g/${first} is stale: its definition changed`;
  expect(await sim.asset("far")).toMatchObject({ stale, stale_partition: first, stale_partitions: 1 });
  expect(await sim.concerns()).toContainEqual(
    expect.objectContaining({ kind: "stale", graph: "far", message: `1 node not up to date; x: ${stale}` }),
  );
});

test("a check with warn_on names that status, and is an error by any other", async () => {
  const sim = await simOf([a, node("w", { checks: "a", severity: "warn", warn_on: 3 })], { w: fails });
  for (const partition of [first, second]) {
    await sim.make("g", partition);
    expect(await sim.asset("a")).toMatchObject({ state: "failed", checks: [{ severity: "error", warn_on: 3 }] });
  }
});

test("a history refuses a key that the graph never had", async () => {
  const sim = await simOf([a], {}, { keys: ["p", "q"] });
  await sim.make("g", first);
  const history = (key) => assetHistory(sim.app, sim.graph, "a", { field: "", key });
  expect((await history("p")).points).toMatchObject([{ state: "succeeded" }]);
  await expect(history("zz")).rejects.toThrow('g has no key "zz"');
  await expect(history("p,q")).rejects.toThrow("takes one key");
});
