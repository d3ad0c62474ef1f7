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
import { hour, Site } from "../daemon/site.js";
import { node } from "../engine/in-memory.js";

const [first, second] = ["20260101", "20260102"];
const name = { graph: "g", partition: first };
const fails = { result: { kind: "failed", cause: "permanent", error: "exit status 1" } };
const a = node("a", { produces: "a" });
const checked = [a, node("c", { checks: "a" }), node("b", { produces: "b", consumes: ["a"] })];

/** Returns a system with the graph published. `sim.next` says, by node, how its tasks of the first day end. */
async function siteOf(nodes, next = {}, graph = {}) {
  const site = Object.assign(new Site("2026-09-15T12:00Z"), { next });
  site.graph = (await site.publish({ partition: "daily", ...graph }, nodes)).graph;
  site.behave = ({ node, partition }) => (partition === first && site.next[node]) || {};
  site.daemon({ runsSchedules: false });
  site.make = async (graph, ...partitions) => {
    await start(site.app, graph, partitions);
    await site.until(site.isIdle);
  };
  site.reader = (graph, asset, source = {}, trigger = undefined) =>
    site.publish(
      { name: graph, partition: "daily", start: "2026-01-01", trigger },
      [node("x", { produces: graph, consumes: [asset] })],
      [{ asset, ...source }],
    );
  site.asset = (asset) => assetDetail(site.app, asset, 1);
  site.states = async () => Object.fromEntries((await site.asset("a")).lineage.map((each) => [each.asset, each.state]));
  site.concerns = async () => (await listProblems(site.app)).concerns.filter(({ kind }) => kind !== "stuck");
  site.cancel = async () => {
    await site.until(() => site.running.size > 0);
    await cancel(site.app, name);
    await site.until(site.isIdle);
  };
  site.mend = async (node) => {
    site.next = {};
    await rerun(site.app, name, node);
    await site.until(site.isIdle);
  };
  return site;
}

test.each(["a", "c"])("a failure of %s still shows through reruns and cancels, until it succeeds", async (failing) => {
  const site = await siteOf(checked, { [failing]: fails });
  await site.reader("far", "a", { last: 2 }, "sources");
  await site.make("g", first, second);
  const stands = async (note) => {
    expect(await site.states()).toEqual({ a: "failed", b: "blocked", far: "blocked" });
    expect(await site.concerns()).toMatchObject([
      { kind: "failed", ...name, node: failing, message: `exit status 1${note}` },
    ]);
    if (failing === "c")
      expect((await site.asset("a")).checks).toMatchObject([{ state: "failed", holds_up: ["b", "far"] }]);
  };
  await stands("");
  site.next = { [failing]: { ms: hour } };
  for (const _ of [1, 2]) {
    await rerun(site.app, name, failing);
    await stands(" (it is being rerun)");
    await site.cancel();
    await stands(" (its rerun was cancelled)");
  }
  await site.mend(failing);
  expect([await site.states(), await site.concerns()]).toEqual([{ a: "made", b: "made", far: "missing" }, []]);
});

test("a cancelled check says so, on an earlier day too, with what it holds up", async () => {
  const site = await siteOf(checked, { c: { ms: hour } });
  await start(site.app, "g", [first]);
  await site.until(() => site.attempts.some(({ node }) => node === "c"));
  await site.cancel();
  for (const newest_state of ["cancelled", "passed"]) {
    expect(await site.states()).toEqual({ a: "cancelled", b: "blocked" });
    expect((await site.asset("a")).checks).toMatchObject([
      { state: "cancelled", newest_state, partition: first, holds_up: ["b"] },
    ]);
    expect(await site.concerns()).toMatchObject([{ kind: "cancelled", ...name, node: "c", asset: "a" }]);
    await site.make("g", second);
  }
  await site.mend("c");
  expect([await site.states(), await site.concerns()]).toEqual([{ a: "made", b: "made" }, []]);
});

test("a cancelled check holds up only what it has not let through before", async () => {
  const site = await siteOf(checked, { c: fails });
  await site.reader("far", "b");
  await site.make("g", first, second);
  await rerun(site.app, { ...name, partition: second }, "c");
  await cancel(site.app, { ...name, partition: second });
  await site.until(site.isIdle);
  expect(await site.states()).toEqual({ a: "failed", b: "blocked", far: "missing" });
  expect((await site.asset("b")).blocked_by).toEqual({ ...name, node: "c" });
});

test.each([
  ["one_failed", false],
  ["one_failed", true],
  ["all_done", false],
])("a handler (%s, rearm %s) that did its job is not stale, though a plan lists it", async (trigger_rule, rearm) => {
  const handler = node("h", { after: ["a"], trigger_rule, rearm });
  const site = await siteOf([a, handler, node("z", { after: ["h"] })], { a: fails });
  await site.make("g", first);
  for (const kinds of [["failed"], []]) {
    expect((await site.concerns()).map(({ kind }) => kind)).toEqual(kinds);
    expect((await runDetail(site.app, name)).nodes.filter(({ stale }) => stale)).toEqual([]);
    expect((await gridColumns(site.app, site.graph, [first]))[0].cells).not.toContain("stale");
    expect([...(await staleNodesOf(site.app, name)).keys()]).toContain("h");
    await site.mend("a");
  }
});

test("what was computed from a stale source is stale, through any number of graphs", async () => {
  const site = await siteOf([a]);
  await site.reader("near", "a");
  await site.reader("far", "near");
  await site.reader("spared", "a", { latest: true });
  for (const graph of ["g", "near", "far", "spared"]) await site.make(graph, first, second);
  await site.publish({ partition: "daily" }, [{ ...a, params: { argv: ["edited"] } }]);
  expect(await site.states()).toEqual({ a: "stale", near: "stale", far: "stale", spared: "made" });
  await start(site.app, "g", [second], { stale: true });
  await site.until(site.isIdle);
  for (const graph of ["near", "far"]) {
    await start(site.app, graph, [second], { stale: true });
    await site.until(site.isIdle);
  }
  const stale = `it depends on near, and a of g/${first} is stale: its definition changed`;
  expect(await site.asset("far")).toMatchObject({ stale, stale_partition: first, stale_partitions: 1 });
  expect(await site.concerns()).toContainEqual(
    expect.objectContaining({ kind: "stale", graph: "far", message: `1 node not up to date; x: ${stale}` }),
  );
});

test("a check with warn_on names that status, and is an error by any other", async () => {
  const site = await siteOf([a, node("w", { checks: "a", severity: "warn", warn_on: 3 })], { w: fails });
  for (const partition of [first, second]) {
    await site.make("g", partition);
    expect(await site.asset("a")).toMatchObject({ state: "failed", checks: [{ severity: "error", warn_on: 3 }] });
  }
});

test("a history refuses a key that the graph never had", async () => {
  const site = await siteOf([a], {}, { keys: ["p", "q"] });
  await site.make("g", first);
  const history = (key) => assetHistory(site.app, site.graph, "a", { field: "", key });
  expect((await history("p")).points).toMatchObject([{ state: "succeeded" }]);
  await expect(history("zz")).rejects.toThrow('g has no key "zz"');
  await expect(history("p,q")).rejects.toThrow("takes one key");
});
