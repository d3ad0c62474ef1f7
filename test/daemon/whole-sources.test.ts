// Sources with `all`, `partial` and `optional`, with `debounce` and `any_source`, under real daemons.
import { expect, test } from "vitest";
import { readRun } from "../../src/features/runs/find.js";
import { forget } from "../../src/features/runs/forget.js";
import { rerun } from "../../src/features/runs/rerun.js";
import { start, startEffect } from "../../src/features/runs/start.js";
import { Planner } from "../../src/features/staleness/planner.js";
import { dirs, node } from "../engine/in-memory.js";
import { hour, minute, SimulatedSystem, second } from "./simulated-system.js";

const failure = { kind: "failed", error: "as planned", cause: "final" };
const skip = { kind: "succeeded", skips: "nothing", output: "null" };
const [first, next, third] = ["20260101", "20260102", "20260103"];

/** The graphs `x` and `y` make the assets of their names, and `g` reads those. */
class Graphs extends SimulatedSystem {
  /** By `GRAPH/PARTITION`, or by `check/PARTITION`: an output, or a whole result. The default is 1. */
  results = {};
  /** The inputs of each attempt of `g`. */
  read = [];
  behave = ({ graph, partition, node, inputs }) => {
    if (graph === "g") this.read.push(JSON.parse(inputs.json));
    const given = this.results[`${node === "check" ? node : graph}/${partition}`] ?? 1;
    return { ms: given.ms, result: given.kind ? given : { kind: "succeeded", output: String(given) } };
  };

  static async of(consumer, sources, producer = {}) {
    const sim = new Graphs("2026-02-01T00:00:00Z");
    for (const name of "xy") {
      const nodes = [node("make", { produces: name }), node("check", { checks: name })];
      await sim.publish({ name, partition: "daily", ...producer }, nodes);
    }
    if (consumer) await sim.publishConsumer(consumer, sources);
    return sim;
  }

  async publishConsumer(consumer, sources) {
    const nodes = [node("use", { produces: "used", consumes: sources.map(({ asset }) => asset) })];
    this.graph = (await this.publish(consumer, nodes, sources)).graph;
  }

  /** Starts or reruns a partition, and lets ten seconds pass. */
  async make(graph, partition, results = {}) {
    Object.assign(this.results, results);
    if (await this.run(partition, graph)) await rerun(this.app, { graph, partition }, graph === "g" ? "use" : "make");
    else await start(this.app, graph, [partition]);
    await this.pass(10 * second);
  }

  plan = async (partition = "none") =>
    [...(await new Planner(this.app, this.graph, dirs).plan(partition)).values()].map(({ reason }) => reason);
  /** Returns what `g` has read since the last call. */
  news = () => this.read.splice(0);
}

const all = [{ asset: "x", all: true }];

test("`all` has a partition from its first checked success on, whatever happens to it later", async () => {
  const sim = await Graphs.of({ refresh: true }, all);
  sim.daemon();
  await sim.make("g", "none");
  await sim.make("x", next, { [`x/${next}`]: failure });
  await sim.make("x", "by_hand");
  expect(sim.news()).toEqual([]);
  await sim.make("x", first);
  await sim.make("x", next, { [`x/${next}`]: 2 });
  expect(sim.news()).toEqual([{ x: [1] }, { x: [1, 2] }]);

  // A rerun that fails, that fails its check or that is under way leaves the last good result in the total.
  await sim.make("x", first, { [`x/${first}`]: failure });
  await sim.make("x", first, { [`x/${first}`]: 9, [`check/${first}`]: failure });
  await sim.make("x", next, { [`x/${next}`]: { kind: "succeeded", output: "20", ms: minute } });
  expect([sim.news(), await sim.plan()]).toEqual([[], []]);
  await sim.make("x", third, { [`x/${third}`]: skip });
  await sim.pass(minute);
  expect(sim.news()).toEqual([{ x: [1, 2, null] }, { x: [1, 20, null] }]);

  await sim.make("x", "20260104", { "check/20260104": failure });
  expect([sim.news(), await sim.plan()]).toEqual([[], ["its source x: the check check of x/20260104 failed"]]);
  for (const partition of ["20260104", first]) await sim.finish(forget(sim.app, { graph: "x", partition }));
  await sim.pass(10 * second);
  expect([sim.news().at(-1), await sim.plan()]).toEqual([{ x: [20, null] }, []]);
});

test("retention spares what `all` reads, and what it removed earlier is an error and not a smaller total", async () => {
  const sim = await Graphs.of();
  sim.daemon({ retentionMs: hour });
  await sim.make("x", first);
  await sim.pass(2 * hour);
  await sim.publishConsumer({ refresh: true }, all);
  await sim.make("x", next, { [`x/${next}`]: 2 });
  await sim.make("x", next, { [`x/${next}`]: 9, [`check/${next}`]: failure });
  await sim.make("g", "none");
  const error = (await sim.app.records.getResult({ graph: "g", partition: "none" }, sim.graph.nodes[0])).error;
  expect([sim.news(), error]).toEqual([[], expect.stringContaining(`retention has removed ${first} of x`)]);
  await start(sim.app, "x", [first]);
  await sim.make("y", first);
  await sim.pass(3 * hour);
  expect([(await sim.run(first, "x")).state, (await sim.run(first, "y")).state]).toEqual(["complete", "expired"]);
  await start(sim.app, "g", ["none"]);
  await sim.pass(minute);
  expect(sim.news()).toEqual([{ x: [1, 2] }, { x: [1, 2] }]);
});

test("`all` reads its own partition key, or else an object by key for each period", async () => {
  const keys = ["a", "b"];
  for (const [consumer, partition, expected] of [
    [{ keys }, "none=a", [1, 3]],
    [{}, "none", [{ a: 1, b: 2 }, { a: 3 }]],
  ]) {
    const sim = await Graphs.of(consumer, all, { keys });
    sim.results = { [`x/${first}=b`]: 2, [`x/${next}=a`]: 3 };
    sim.daemon();
    await start(sim.app, "x", [`${first}=a`, `${first}=b`, `${next}=a`]);
    await sim.pass(minute);
    await start(sim.app, "g", [partition]);
    await sim.pass(minute);
    expect(sim.news()).toEqual([{ x: expected }]);
  }
});

test("`partial` starts a month with its first day and follows the others, as a preview says", async () => {
  const sim = await Graphs.of({ partition: "monthly", trigger: "sources", refresh: true }, [
    { asset: "x", partial: true },
  ]);
  sim.daemon();
  for (const [partition, how] of [
    [third, "triggered"],
    [first, "refreshed"],
  ]) {
    const { downstream } = await startEffect(sim.app, "x", [partition], {});
    expect(downstream.runs).toEqual([{ graph: "g", partition: "202601", how }]);
    await sim.make("x", partition, { [`x/${third}`]: 3 });
  }
  expect(sim.news()).toEqual([{ x: [3] }, { x: [1, 3] }]);
  await sim.make("x", "20251231", { "x/20251231": skip });
  expect([sim.news(), (await readRun(sim.app, { graph: "g", partition: "202512" })).run.has_skips]).toEqual([[], true]);
});

async function debounced() {
  const sim = await Graphs.of({ refresh: true, debounce: "5m" }, all);
  const daemon = sim.daemon();
  await sim.make("x", first);
  await sim.make("g", "none");
  sim.news();
  return { sim, daemon };
}

test("`debounce` makes a burst one refresh, at the same time although the daemon dies", async () => {
  const { sim, daemon } = await debounced();
  const { downstream } = await startEffect(sim.app, "x", [next], {});
  expect(downstream.runs).toEqual([{ graph: "g", partition: "none", how: "refreshed" }]);
  for (const partition of [next, third]) {
    await sim.make("x", partition);
    await sim.pass(4 * minute);
  }
  daemon.crash();
  sim.daemon();
  await sim.pass(40 * second);
  expect(sim.news()).toEqual([]);
  await sim.pass(20 * second);
  expect(sim.news()).toEqual([{ x: [1, 1, 1] }]);
});

test("a steady stream puts a refresh off for ten times its `debounce`, and no longer", async () => {
  const { sim } = await debounced();
  const beganMs = sim.clock.now();
  for (let change = 0; change < 60 && sim.read.length === 0; change++) {
    await sim.make("x", first);
    await sim.pass(50 * second);
  }
  expect(Math.round((sim.attempts.findLast(({ graph }) => graph === "g").atMs - beganMs) / minute)).toBe(50);
});

test("`daemon --once` refreshes once after a backfill, and does not wait for `debounce`", async () => {
  const { sim, daemon } = await debounced();
  daemon.crash();
  await sim.backfill({ graph: "x", from: next, to: "20260120" });
  const beganMs = sim.clock.now();
  await sim.runOnce();
  expect([sim.news(), sim.clock.now() - beganMs < minute]).toEqual([[{ x: Array(20).fill(1) }], true]);
});

const daily = { partition: "daily", refresh: true };

test("an optional source is null after its timeout, even if it failed, and a run waits for it only once", async () => {
  const sources = ["x", "y"].map((asset) => ({ asset, optional: true, timeout: "1h" }));
  const sim = await Graphs.of(daily, sources);
  sim.daemon();
  await sim.make("g", first);
  await sim.make("y", first, { [`y/${first}`]: failure });
  await sim.pass(59 * minute);
  expect(sim.news()).toEqual([]);
  await sim.pass(minute);
  expect([sim.news(), await sim.plan(first)]).toEqual([[{ x: null, y: null }], []]);
  await sim.make("x", first);
  await sim.make("y", first, { [`y/${first}`]: 2 });
  expect(sim.news()).toEqual([
    { x: 1, y: null },
    { x: 1, y: 2 },
  ]);
});

test("the trigger `sources` waits for no optional source, and one that is skipped skips nothing", async () => {
  const sim = await Graphs.of({ partition: "daily", trigger: "sources" }, [
    { asset: "y", optional: true },
    { asset: "x" },
  ]);
  sim.daemon();
  await sim.make("y", next, { [`y/${next}`]: skip });
  expect(await sim.run(next)).toBeUndefined();
  for (const partition of [first, next]) await sim.make("x", partition);
  await sim.make("y", first);
  expect(sim.news()).toEqual(Array(2).fill({ x: 1, y: null }));
  expect([await sim.plan(first), await sim.plan(next)]).toEqual([[`its source y: y was made for ${first}`], []]);
});

test("`any_source` starts each period that some source has, also those from before the daemon", async () => {
  const sim = await Graphs.of();
  const daemon = sim.daemon();
  await sim.make("x", first);
  await sim.make("y", third);
  daemon.crash();
  const sources = ["x", "y"].map((asset) => ({ asset, optional: true }));
  await sim.publishConsumer({ ...daily, trigger: "any_source" }, sources);
  sim.daemon();
  await sim.pass(minute);
  await sim.make("y", first);
  expect([await sim.run(next), sim.news()]).toEqual([
    undefined,
    [
      { x: 1, y: null },
      { x: null, y: 1 },
      { x: 1, y: 1 },
    ],
  ]);
});

test("the first success of an optional `latest` refreshes the runs that went without it, and no later one does", async () => {
  const sim = await Graphs.of(daily, [{ asset: "x", latest: true, optional: true }]);
  sim.daemon();
  await sim.make("g", third);
  for (const partition of [first, next]) await sim.make("x", partition);
  expect(sim.news()).toEqual([{ x: null }, { x: 1 }]);
});
