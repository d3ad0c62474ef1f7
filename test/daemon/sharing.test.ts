// Daemons beside each other, and beside `run`.
import { expect, test } from "vitest";
import { parseDefinition } from "../../src/definition/toml/parse.js";
import { setPoolLimit } from "../../src/features/pools/pools.js";
import { start } from "../../src/features/runs/start.js";
import { prepareRun } from "../../src/features/runs/submit.js";
import { node } from "../engine/in-memory.js";
import { hour, minute, SimulatedSystem, second } from "./simulated-system.js";

const now = "2026-09-15T00:00Z";
const many = (count, rest) => Array.from({ length: count }, (_, i) => node(`n${i}`, rest));
const pidsOf = (sim, name) => sim.logged.filter(({ event }) => event === name).map(({ pid }) => pid);

test("a daemon that was frozen finds another in its place, and stands by", async () => {
  const sim = new SimulatedSystem(now);
  await sim.publish({}, many(6));
  sim.behave = () => ({ ms: 5 * second });
  const first = sim.daemon();
  await sim.pass(second);
  sim.daemon();
  await start(sim.app, "g", ["none"]);
  await sim.pass(second);
  first.freeze(minute);
  await sim.pass(2 * minute);
  expect([pidsOf(sim, "scheduling"), pidsOf(sim, "deposed"), pidsOf(sim, "standby")]).toEqual([[1, 2], [1], [2, 1]]);
  expect([(await sim.run("none")).state, sim.attempts.length]).toEqual(["complete", 8]);
});

test("when the whole machine sleeps, the standby does not take over, and no task runs twice", async () => {
  const sim = new SimulatedSystem(now);
  await sim.publish({}, many(2));
  sim.behave = () => ({ ms: minute });
  sim.daemon();
  await sim.pass(1500);
  sim.daemon();
  await start(sim.app, "g", ["none"]);
  await sim.pass(10 * second);
  sim.clock.set(sim.clock.now() + hour);
  for (const key of await sim.store.bucket("freshet_pulses").keys("pulses.*"))
    await sim.store.bucket("freshet_pulses").delete(key);
  await sim.until(sim.isIdle);
  expect([pidsOf(sim, "scheduling"), sim.attempts.length]).toEqual([[1], 2]);
});

test("a daemon leaves a run of an unpublished definition alone, until that is published", async () => {
  const sim = new SimulatedSystem(now);
  await sim.publish({}, [node("published")]);
  sim.daemon();
  const text =
    '[graph]\nname = "g"\n\n[[node]]\nname = "own"\noperator = "subprocess"\n\n[node.params]\nargv = [ "task", "" ]\n';
  const definition = await parseDefinition("graph.toml", Buffer.from(text));
  await sim.app.records.definitions.put(definition);
  await prepareRun(sim.app, { definition, partition: "none" });
  await sim.pass(minute);
  expect(sim.attempts).toEqual([]);
  expect((await sim.publish({}, [node("own")])).hash).toBe(definition.hash);
  await sim.until(sim.isIdle);
  expect(sim.attempts).toMatchObject([{ node: "own" }]);
});

test("a run whose definition is lost is reported, and holds up no other", async () => {
  const sim = new SimulatedSystem(now);
  const { hash } = await sim.publish({ name: "lost" });
  await sim.publish({});
  for (const graph of ["lost", "g"]) await start(sim.app, graph, ["none"]);
  await sim.store.blobs.removeIfOlder(`definitions/${hash}`, Infinity);
  sim.daemon();
  await sim.pass(5 * second);
  expect(sim.events("run_stuck")).toEqual([
    expect.stringMatching(/^lost\/none cannot go on: the store has lost the definition/),
  ]);
  expect((await sim.run("none")).state).toBe("complete");
});

test("a pool's limit takes effect at once, both ways", async () => {
  const sim = new SimulatedSystem(now);
  await sim.publish({}, many(60, { pool: "the warehouse" }));
  sim.behave = () => ({ ms: second });
  await setPoolLimit(sim.app, "the warehouse", 3);
  sim.daemon({ slots: { each: 10, pools: {} } });
  await start(sim.app, "g", ["none"]);
  const most = async (limit) => {
    await setPoolLimit(sim.app, "the warehouse", limit);
    await sim.pass(1100);
    sim.attempts = [];
    await sim.pass(2 * second);
    return Math.max(...sim.attempts.map(({ beside }) => beside.length));
  };
  expect([await most(3), await most(1), await most(undefined)]).toEqual([3, 1, 10]);
});

test("a lost blob, an unknown zone and a backfill without its definition each stop only their own graph", async () => {
  const sim = new SimulatedSystem(now);
  const { graphs } = sim.app.records;
  await sim.publish({ name: "zoned", partition: "daily", schedule: "@daily" });
  const { key, value } = await graphs.get("swale.graphs.zoned");
  await graphs.put(key, { ...value, schedule: { ...value.schedule, timezone: "Mars/Olympus" } });
  const { hash } = await sim.publish({ name: "filled", partition: "daily" });
  const id = await sim.backfill({ graph: "filled", from: "2026-01", to: "2026-01" });
  await sim.publish({ name: "mapped" }, [node("a", { each: "[1]" })]);
  await sim.publish({});
  await sim.store.blobs.removeIfOlder(`definitions/${hash}`, Infinity);
  sim.behave = ({ graph }) => ({ ms: graph === "mapped" ? hour : 0 });
  const first = sim.daemon();
  await start(sim.app, "mapped", ["none"]);
  await sim.pass(second);
  first.crash();
  await sim.store.blobs.removeUnder(["runs/"]);
  await start(sim.app, "g", ["none"]);
  sim.daemon();
  await sim.pass(5 * second);
  expect([sim.events("firing_failed")[0], sim.events("task_failed")[0], (await sim.backfillOf(id)).error]).toEqual(
    ["Mars/Olympus", "mapped/none a failed: its inputs cannot be read", "has lost the definition"].map((words) =>
      expect.stringContaining(words),
    ),
  );
  expect((await sim.run("none")).state).toBe("complete");
});
