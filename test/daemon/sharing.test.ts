// Daemons beside each other, and beside `run`.
import { expect, test } from "vitest";
import { parseDefinition } from "../../src/definition/toml/parse.js";
import { setPoolLimit } from "../../src/features/pools/pools.js";
import { start } from "../../src/features/runs/start.js";
import { prepareRun } from "../../src/features/runs/submit.js";
import { node } from "../engine/in-memory.js";
import { hour, minute, Site, second } from "./site.js";

const now = "2026-09-15T00:00Z";
const many = (count, rest) => Array.from({ length: count }, (_, i) => node(`n${i}`, rest));
const pidsOf = (site, name) => site.logged.filter(({ event }) => event === name).map(({ pid }) => pid);

test("a daemon that was frozen finds another in its place, and stands by", async () => {
  const site = new Site(now);
  await site.publish({}, many(6));
  site.behave = () => ({ ms: 5 * second });
  const first = site.daemon();
  await site.pass(second);
  site.daemon();
  await start(site.app, "g", ["none"]);
  await site.pass(second);
  first.freeze(minute);
  await site.pass(2 * minute);
  expect([pidsOf(site, "scheduling"), pidsOf(site, "deposed"), pidsOf(site, "standby")]).toEqual([[1, 2], [1], [2, 1]]);
  expect([(await site.run("none")).state, site.attempts.length]).toEqual(["complete", 8]);
});

test("when the whole machine sleeps, the standby does not take over, and no task runs twice", async () => {
  const site = new Site(now);
  await site.publish({}, many(2));
  site.behave = () => ({ ms: minute });
  site.daemon();
  await site.pass(1500);
  site.daemon();
  await start(site.app, "g", ["none"]);
  await site.pass(10 * second);
  site.clock.set(site.clock.now() + hour);
  for (const key of await site.store.bucket("freshet_pulses").keys("pulses.*"))
    await site.store.bucket("freshet_pulses").delete(key);
  await site.until(site.isIdle);
  expect([pidsOf(site, "scheduling"), site.attempts.length]).toEqual([[1], 2]);
});

test("a daemon leaves a run of an unpublished definition alone, until that is published", async () => {
  const site = new Site(now);
  await site.publish({}, [node("published")]);
  site.daemon();
  const text =
    '[graph]\nname = "g"\n\n[[node]]\nname = "own"\noperator = "subprocess"\n\n[node.params]\nargv = [ "task", "" ]\n';
  const definition = await parseDefinition("graph.toml", Buffer.from(text));
  await site.app.records.definitions.put(definition);
  await prepareRun(site.app, { definition, partition: "none" });
  await site.pass(minute);
  expect(site.attempts).toEqual([]);
  expect((await site.publish({}, [node("own")])).hash).toBe(definition.hash);
  await site.until(site.isIdle);
  expect(site.attempts).toMatchObject([{ node: "own" }]);
});

test("a run whose definition is lost is reported, and holds up no other", async () => {
  const site = new Site(now);
  const { hash } = await site.publish({ name: "lost" });
  await site.publish({});
  for (const graph of ["lost", "g"]) await start(site.app, graph, ["none"]);
  await site.store.blobs.removeIfOlder(`definitions/${hash}`, Infinity);
  site.daemon();
  await site.pass(5 * second);
  expect(site.events("run_stuck")).toEqual([
    expect.stringMatching(/^lost\/none cannot go on: the store has lost the definition/),
  ]);
  expect((await site.run("none")).state).toBe("complete");
});

test("a pool's limit takes effect at once, both ways", async () => {
  const site = new Site(now);
  await site.publish({}, many(60, { pool: "the warehouse" }));
  site.behave = () => ({ ms: second });
  await setPoolLimit(site.app, "the warehouse", 3);
  site.daemon({ slots: { each: 10, pools: {} } });
  await start(site.app, "g", ["none"]);
  const most = async (limit) => {
    await setPoolLimit(site.app, "the warehouse", limit);
    await site.pass(1100);
    site.attempts = [];
    await site.pass(2 * second);
    return Math.max(...site.attempts.map(({ beside }) => beside.length));
  };
  expect([await most(3), await most(1), await most(undefined)]).toEqual([3, 1, 10]);
});

test("a lost blob, an unknown zone and a backfill without its definition each stop only their own graph", async () => {
  const site = new Site(now);
  const { graphs } = site.app.records;
  await site.publish({ name: "zoned", partition: "daily", schedule: "@daily" });
  const { key, value } = await graphs.get("swale.graphs.zoned");
  await graphs.put(key, { ...value, schedule: { ...value.schedule, timezone: "Mars/Olympus" } });
  const { hash } = await site.publish({ name: "filled", partition: "daily" });
  const id = await site.backfill({ graph: "filled", from: "2026-01", to: "2026-01" });
  await site.publish({ name: "mapped" }, [node("a", { each: "[1]" })]);
  await site.publish({});
  await site.store.blobs.removeIfOlder(`definitions/${hash}`, Infinity);
  site.behave = ({ graph }) => ({ ms: graph === "mapped" ? hour : 0 });
  const first = site.daemon();
  await start(site.app, "mapped", ["none"]);
  await site.pass(second);
  first.crash();
  await site.store.blobs.removeUnder(["runs/"]);
  await start(site.app, "g", ["none"]);
  site.daemon();
  await site.pass(5 * second);
  expect([site.events("firing_failed")[0], site.events("task_failed")[0], (await site.backfillOf(id)).error]).toEqual(
    ["Mars/Olympus", "mapped/none a failed: its inputs cannot be read", "has lost the definition"].map((words) =>
      expect.stringContaining(words),
    ),
  );
  expect((await site.run("none")).state).toBe("complete");
});
