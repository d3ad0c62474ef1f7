import fc from "fast-check";
import { expect, test } from "vitest";
import { sleep } from "../../src/core/platform.js";
import { Readiness } from "../../src/core/runs/readiness.js";
import { retryWaitMs } from "../../src/core/runs/task-state.js";
import { parseDefinition } from "../../src/definition/toml/parse.js";
import { RunLimiter } from "../../src/engine/scheduler/run-limiter.js";
import { Scheduler } from "../../src/engine/scheduler/scheduler.js";
import { Turns } from "../../src/engine/turns/turns.js";
import { Worker } from "../../src/engine/worker/worker.js";
import { RunFeed } from "../../src/storage/records/run-feed.js";
import { randomDefinitions } from "../simulation/graphs.js";
import { expectedState } from "../simulation/oracle.js";
import { MemoryQueue } from "../support/memory-queue.js";
import { seededRng } from "../support/rng.js";
import { dirs, memoryEngine, memoryPlatform, node, succeeded } from "./in-memory.js";

const busy = { kind: "failed", cause: "transient", error: "exit status 75" };

test("readiness, kept up change by change, agrees with working it out afresh", async () => {
  const changes = fc.array(
    fc.tuple(fc.nat(), fc.constantFrom("succeeded", "succeeded", "failed", "cancelled", undefined)),
  );
  const agrees = async (seed, steps) => {
    const [{ graph }] = await randomDefinitions(seededRng(seed), { name: "g" }, [], 8);
    const statuses = new Map();
    const readiness = new Readiness(graph, (each) => statuses.get(each));
    for (const [index, status] of steps) {
      const changed = graph.nodes[index % graph.nodes.length];
      statuses.set(changed, status);
      readiness.update([changed]);
      const expected = graph.nodes.map((each) => expectedState(each, (upstream) => statuses.get(upstream)));
      expect(graph.nodes.map((each) => readiness.stateOf(each))).toEqual(expected);
    }
  };
  await fc.assert(fc.asyncProperty(fc.nat(), changes, agrees), { seed: 1, numRuns: 300 });
});

test("a failure at the head of 50,000 nodes blocks them all, with no recursion", async () => {
  const table = (i) =>
    `[[node]]\nname="n${i}"\nafter=[${i ? `"n${i - 1}"` : ""}]\noperator="shell"\nparams={command=""}\n`;
  const { graph } = await parseDefinition(
    "g",
    Buffer.from(`[graph]\nname="g"\n${Array.from({ length: 50_000 }, (_, i) => table(i)).join("")}`),
  );
  expect(new Readiness(graph, ({ index }) => (index === 0 ? "failed" : undefined)).totals.blocked).toBe(49_999);
});

test("waits double from the first delay, up to five minutes or that delay", () => {
  const waits = (firstDelayMs) => [1, 2, 3, 10, 4e9].map((failures) => retryWaitMs({ firstDelayMs }, failures));
  expect(waits(1000)).toEqual([1000, 2000, 4000, 300_000, 300_000]);
  expect(waits(0)).toEqual([0, 0, 0, 0, 0]);
  expect(waits(3_600_000)).toEqual(Array(5).fill(3_600_000));
});

test("2,000 retries are 2,001 attempts, the waits stay finite, and other graphs run meanwhile", async () => {
  const attempts = [];
  const engine = await memoryEngine(
    async ({ graph, number }) => (graph === "stubborn" ? attempts.push(number) && busy : succeeded),
    1,
  );
  const stubborn = engine.serve("stubborn", [node("a", { retries: 2000 })]);
  for (let attempt = 1; attempt <= 2000; attempt++) {
    await engine.clock.run(1);
    expect(attempts.length).toBe(attempt);
    const { value: claim } = (await engine.view("stubborn")).taskStateOf({ index: 0 });
    if (attempt === 1099) {
      expect(claim.until_ms - claim.started_at_ms).toBe(300_000);
      expect(await engine.finish("other", [node("a")])).toBe("complete");
      await engine.clock.run(claim.until_ms - engine.clock.now() - 1);
      expect(attempts.length).toBe(1099);
    }
    engine.clock.jump(claim.until_ms - engine.clock.now());
  }
  await engine.clock.run(3_600_000, () => stubborn.state);
  expect([stubborn.state, attempts.length, attempts.at(-1)]).toEqual(["failed", 2001, 2001]);
});

test("a task starts at once in an idle pool, while 5,000 older ones wait in another", async () => {
  const starts = [];
  const engine = await memoryEngine(async (attempt) => {
    starts.push([attempt.node, engine.clock.now() - began]);
    await sleep(engine.clock, attempt.node === "gate" ? 50 : 1e6);
    return succeeded;
  });
  const began = engine.clock.now();
  const loads = Array.from({ length: 5000 }, (_, i) => node(`load${i}`, { pool: "warehouse" }));
  engine.serve("g", [...loads, node("gate"), node("mail", { pool: "mail", after: ["gate"] })]);
  await engine.clock.run(20_000);
  expect(Object.fromEntries(starts)).toEqual({ load0: 0, load1: 0, gate: 0, mail: 50 });
});

test("ready tasks go by priority, then by age, and a node's members stay together", async () => {
  const order = [];
  const engine = await memoryEngine(async (attempt) => {
    order.push(attempt.node + attempt.params.argv[1]);
    await sleep(engine.clock, 10);
    return succeeded;
  }, 1);
  await engine.finish("g", [
    node("low", { priority: -1 }),
    node("a"),
    node("b"),
    node("m", { each: "[0,1,2]" }),
    node("high", { priority: 5 }),
  ]);
  expect(order).toEqual(["high", "a", "b", "m0", "m1", "m2", "low"]);
});

test("a sensor's polls are one attempt, and each poll has its own retries", async () => {
  const notYet = { kind: "not_yet", againMs: 60_000, reason: "it" };
  const results = [notYet, notYet, busy, notYet, busy, succeeded];
  const numbers = [];
  const engine = await memoryEngine(async ({ number }) => results[numbers.push(number) - 1]);
  expect(await engine.finish("g", [node("a", { retries: 1 })])).toBe("complete");
  expect(numbers).toEqual([1, 1, 1, 2, 2, 3]);
});

test("members' results are kept for a rerun, but not past seven days", async () => {
  const made = [];
  const engine = await memoryEngine(
    async ({ params }) => (made.push(params.argv[1]) && params.argv[1] === "1" ? busy : succeeded),
    1,
  );
  const nodes = [node("m", { each: "[0,1]" })];
  await engine.finish("g", nodes);
  for (const days of [6, 2]) {
    engine.clock.jump(days * 86_400_000);
    await engine.finish("g", nodes, { retryFailed: true });
  }
  await engine.finish("g", nodes, { all: true });
  expect(made.join("")).toBe("01" + "1" + "01" + "01");
});

test("counts past 32 KiB go to a blob, and still count", async () => {
  const engine = await memoryEngine(async () => succeeded, 100);
  const nodes = Array.from({ length: 1000 }, (_, i) => node(`a_node_with_quite_a_long_name_${i}`));
  await engine.finish("g", nodes);
  await engine.finish("g", nodes, { all: true });
  const view = await engine.view("g");
  expect(view.run.expected_reruns).toBeUndefined();
  expect(view.graph.nodes.map((each) => view.currentRecordOf(each).rerun)).toEqual(Array(1000).fill(1));
});

test("a task that an unwatched scheduler loses three times in a row fails, and says so", async () => {
  const sim = memoryPlatform();
  const queue = new MemoryQueue();
  const feed = new RunFeed(sim.records, sim.onError);
  await feed.start();
  const scheduler = new Scheduler({
    ...sim,
    feed,
    turns: new Turns({ ...sim, feed }),
    fleet: { queue, slotsOf: () => 1, seemsAlive: () => false, wasCutOff: () => false },
    limiter: new RunLimiter(),
    countsLosses: true,
  });
  // A worker without a heartbeat looks dead, and these attempts never end.
  const numbers = [];
  const worker = await Worker.start({
    ...sim,
    leases: { heartbeat: { id: "doomed" } },
    turns: new Turns(sim),
    slots: { each: 10, pools: {} },
    execute: ({ number }) => new Promise(() => numbers.push(number)),
  });
  worker.serve("default", queue);
  await sim.prepare("g", [node("a", { retries: 5 })]);
  scheduler.drive({ graph: "g", partition: "none" }, { dirs });
  await sim.clock.run(60_000);
  const view = await sim.view("g");
  expect([view.run.state, numbers]).toEqual(["failed", [1, 2, 3]]);
  expect(view.recordOf(view.graph.nodes[0]).error).toMatch("died 3 times in a row");
  expect(await sim.records.open.list({ pattern: "freshet.open.**" })).toEqual([]);
});
