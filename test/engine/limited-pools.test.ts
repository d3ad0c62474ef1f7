// A worker that gets no lease in a pool with a store-wide limit.
import { expect, test } from "vitest";
import { storeKeys } from "../../src/core/records/store-keys.js";
import { Engine } from "../../src/engine/engine.js";
import { MemoryQueue } from "../support/memory-queue.js";
import { dirs, memoryPlatform, node, succeeded } from "./in-memory.js";

async function limitedEngine(options) {
  const sim = memoryPlatform();
  await sim.records.pools.put(storeKeys.pool("default"), { pool: "default", limit: 1 });
  const started = [];
  const execute = async ({ node }) => started.push(node) && succeeded;
  const engine = await Engine.start({ ...sim, role: "run", execute, slots: { each: 2, pools: {} }, ...options });
  return { ...sim, engine, started };
}

test("a crowded pool is asked for a few of the ready tasks, and all of them run once it has room", async () => {
  const { engine, records, clock, prepare, started, onError } = await limitedEngine();
  const others = Array.from({ length: 20 }, (_, number) => storeKeys.poolLease("default", number));
  for (const key of others) await records.leases.put(key, { holder: engine.heartbeat.id });
  const { limits } = engine.worker.gate;
  const take = limits.take.bind(limits);
  let asked = 0;
  limits.take = (...args) => ++asked && take(...args);
  const nodes = Array.from({ length: 100 }, (_, i) => node(`n${i}`));
  engine.serve({ graph: "g", partition: "none" }, { dirs, prepare: () => prepare("g", nodes) }).catch(onError);
  await clock.run(1000);
  expect(started).toEqual([]);
  expect(asked).toBeGreaterThan(0);
  expect(asked).toBeLessThan(20);

  for (const key of others) await records.leases.delete(key);
  await clock.run(10_000);
  expect(started).toEqual(nodes.map(({ name }) => name));
});

test("a worker stops after the store has failed its request for a lease", async () => {
  const errors = [];
  const { engine, records, clock } = await limitedEngine({ onError: (error) => errors.push(error.message) });
  records.leases.update = () => Promise.reject(new Error("refused"));
  const queue = new MemoryQueue();
  engine.worker.serve("default", queue);
  queue.offer("default", "a", { progress: {} });
  await clock.run(1000);
  expect(errors).toEqual(["refused"]);
  let hasStopped = false;
  engine.stop().then(() => {
    hasStopped = true;
  });
  expect(await clock.run(60_000, () => hasStopped)).toBe(true);
});
