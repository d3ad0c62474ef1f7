// Limits, rates and several pools, on the real engine with a virtual clock.
import { stringify } from "smol-toml";
import { expect, test } from "vitest";
import { limits } from "../../src/core/limits.js";
import { sleep } from "../../src/core/platform.js";
import { slotsFrom } from "../../src/core/records/records.js";
import { storeKeys } from "../../src/core/records/store-keys.js";
import { defaultTimings } from "../../src/core/timings.js";
import { parseDefinition } from "../../src/definition/toml/parse.js";
import { Engine } from "../../src/engine/engine.js";
import { retryLaterResult } from "../../src/execution/retry-later.js";
import { setPoolLimit } from "../../src/features/pools/pools.js";
import { prepareRun } from "../../src/features/runs/submit.js";
import { dirs, memoryPlatform, node, succeeded } from "./in-memory.js";

const hour = 3_600_000;
const many = (count, pool, start = "n") => Array.from({ length: count }, (_, i) => node(start + i, { pool }));
const busiest = (times, ms) =>
  Math.max(...times.map((from) => times.filter((at) => at >= from && at < from + ms).length));

/** Runs an unpublished graph in a process of its own, whose clock is off by `skewMs`. Returns the run's state. */
async function run(sim, { name = "g", pools, nodes, execute, slots = slotsFrom(undefined, {}), skewMs = 0 }) {
  const { clock } = sim;
  const own = { now: () => clock.now() + skewMs, after: (ms, action) => clock.after(ms, action), soon: clock.soon };
  const app = { records: sim.records, platform: { ...sim.platform, clock: own } };
  const definition = await parseDefinition(name, Buffer.from(stringify({ graph: { name }, pools, node: nodes })));
  await app.records.definitions.put(definition);
  const engine = await Engine.start({ ...sim, ...app, role: "run", execute, slots });
  const prepare = () => prepareRun(app, { definition, partition: "none" });
  const view = await engine.serveAndStop(
    { graph: name, partition: "none" },
    { dirs, prepare },
    new AbortController().signal,
  );
  return view.run.state;
}

async function finish(sim, ...runs) {
  let states = null;
  Promise.all(runs.map((each) => run(sim, each))).then((all) => (states = all), sim.onError);
  await sim.clock.run(48 * hour, () => states !== null);
  return states;
}

/** An operator that takes `ms`, and notes when each task started and how many ran at most. */
function timed({ clock }, ms = 10) {
  const seen = { starts: {}, running: 0, most: 0 };
  seen.execute = async ({ graph, node, throttle }) => {
    seen.starts[`${graph}/${node}`] = clock.now();
    seen.most = Math.max(seen.most, ++seen.running);
    throttle.started(seen);
    await sleep(clock, ms);
    seen.running--;
    return succeeded;
  };
  return seen;
}

test.each([
  ["is the default for the slots", undefined, undefined, 20],
  ["gives way to --concurrency", 2, undefined, 2],
  ["gives way to a lower one from the command", undefined, 3, 3],
  ["holds beside a higher one from the command", 50, 30, 20],
])("a declared limit %s", async (_, concurrency, byCommand, most) => {
  const sim = memoryPlatform();
  const seen = timed(sim, 1000);
  if (byCommand) await setPoolLimit(sim, "api", byCommand);
  const slots = slotsFrom(concurrency, {});
  await finish(sim, { pools: { api: { limit: 20 } }, nodes: many(45, "api"), execute: seen.execute, slots });
  expect(seen.most).toBe(most);
});

test("processes whose clocks differ by hours share a limit and a rate, and each gets its part", async () => {
  const sim = memoryPlatform();
  const seen = timed(sim);
  const shared = { pools: { api: { limit: 3, rate: "10/s" } }, nodes: many(50, "api"), execute: seen.execute };
  const runs = [-hour, 0, 5 * hour].map((skewMs, i) => ({ ...shared, name: `g${i}`, skewMs }));
  expect(await finish(sim, ...runs)).toEqual(Array(3).fill("complete"));
  const times = Object.values(seen.starts);
  expect([seen.most, busiest(times, 1000)]).toEqual([3, 10]);
  expect(Math.max(...times) - times[0]).toBeLessThan(15_000);
  for (const { name } of runs) expect(seen.starts[`${name}/n10`] - times[0]).toBeLessThan(6000);
});

test("a slow rate holds across commands, counts the time between them, and holds no slot of another pool", async () => {
  const sim = memoryPlatform();
  const { execute, starts } = timed(sim);
  const pools = { api: { rate: "3/h" }, aux: { limit: 1 } };
  await finish(sim, { name: "first", pools, nodes: many(2, "api"), execute });
  await sim.clock.run(hour / 2);
  const nodes = [...many(2, ["aux", "api"]), node("b", { pool: "aux", after: ["n0"] })];
  await finish(sim, { name: "second", pools, nodes, execute, skewMs: 9 * hour });
  const minutes = (task) => Math.round((starts[task] - starts["first/n0"]) / 60_000);
  expect(["second/n0", "second/b", "second/n1"].map(minutes)).toEqual([30, 30, 60]);
});

test("a dead process's turn counts for a period, and its place in the line is freed", async () => {
  const sim = memoryPlatform();
  const { execute, starts } = timed(sim);
  const fromMs = sim.clock.now();
  await sim.records.rates.put(storeKeys.rate("api", "line"), { tickets: ["dead-0", "dead-1", "dead-2"] });
  await finish(sim, { pools: { api: { rate: "1/m" } }, nodes: many(1, "api"), execute });
  expect(starts["g/n0"] - fromMs).toBeCloseTo(61_000, -3);
});

test.each([0, 600])("a first throttle after %i ms is not counted beside the task's start", async (delayMs) => {
  const sim = memoryPlatform();
  const times = [];
  const execute = async ({ throttle, log }) => {
    throttle.started(times);
    await sleep(sim.clock, delayMs);
    for (const call of [1, 2]) {
      expect(await throttle.take(call, "api", log)).toBeUndefined();
      times.push(sim.clock.now());
      throttle.used(call, times);
    }
    return succeeded;
  };
  await finish(sim, { pools: { api: { rate: "8/5s" } }, nodes: many(4, "api"), execute });
  expect([times.length, times.at(-1) - times[0] < 100]).toEqual([8, true]);
});

test("a task that waits for room for its inputs does not keep the turn that a running one needs", async () => {
  const sim = memoryPlatform();
  sim.platform.heapBytes = async () => 2 ** 20;
  const times = [];
  const execute = async ({ node, throttle, log }) => {
    if (node.startsWith("large")) return { ...succeeded, output: JSON.stringify(node.repeat(2 ** 18)) };
    throttle.started(times);
    for (const call of [1, 2, 3]) {
      await throttle.take(call, "api", log);
      times.push(sim.clock.now());
      throttle.used(call, times);
    }
    return succeeded;
  };
  const nodes = [1, 2].flatMap((n) => [
    node(`large${n}`, { produces: `large${n}` }),
    node(`reader${n}`, { pool: "api", after: [`large${n}`] }),
  ]);
  expect(await finish(sim, { pools: { api: { rate: "1/s" } }, nodes, execute })).toEqual(["complete"]);
  expect([times.length, busiest(times, 1000)]).toEqual([6, 1]);
});

test("a task with several pools is not starved by tasks that need only one", async () => {
  const sim = memoryPlatform();
  const { execute, starts } = timed(sim, 1000);
  const crossed = [node("ab", { pool: ["a", "b"] }), node("ba", { pool: ["b", "a"] })];
  const nodes = [...many(30, "a", "a"), ...many(30, "b", "b"), ...crossed];
  expect(await finish(sim, { pools: { a: { limit: 1 } }, nodes, execute, slots: slotsFrom(2, {}) })).toEqual([
    "complete",
  ]);
  const seconds = (task) => (starts[`g/${task}`] - starts["g/b0"]) / 1000;
  expect(Math.max(seconds("ab"), seconds("ba"))).toBeLessThan(6);
  expect(seconds("b29")).toBeLessThan(18);
});

test.each([
  ["relents", "2", 5, "complete", 6],
  ["never relents", "2", Infinity, "failed", limits.retriesLater + 2],
  ["asks for a year", "52w", Infinity, "failed", 3],
])(
  "a server that %s puts a task off without using its retry, up to a bound",
  async (_, after, refusals, state, attempts) => {
    const sim = memoryPlatform({ timings: { ...defaultTimings, heartbeatPeriodMs: hour, heartbeatTtlMs: 5 * hour } });
    const times = [];
    const execute = async () =>
      times.push(sim.clock.now()) > refusals ? succeeded : retryLaterResult(after, "busy", 0);
    let states = null;
    run(sim, { nodes: [node("a", { retries: 1 })], execute }).then((last) => (states = last), sim.onError);
    await sim.clock.run(72 * hour, () => states !== null);
    expect([states, times.length, times[1] - times[0]]).toEqual([state, attempts, after === "2" ? 2000 : 24 * hour]);
  },
);

test.each([
  ["30", 30_000],
  ["1.5", 1500],
  [" 90s ", 90_000],
  ["", 0],
  ["-4", 0],
  ["Thu, 01 Jan 1970 00:01:00 GMT", 59_000],
  ["1970-01-01T00:00:00+00:00", 0],
  ["soon", undefined],
  ["NaN", undefined],
  ["5 minutes", undefined],
])("RetryLater after %j waits for %s ms", (after, retryAfterMs) => {
  const bad = { cause: "transient", error: expect.stringContaining('"after" cannot be') };
  expect(retryLaterResult(after, "busy", 1000)).toMatchObject(
    retryAfterMs === undefined ? bad : { cause: "later", retryAfterMs },
  );
});
