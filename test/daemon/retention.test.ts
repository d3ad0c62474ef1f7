import { expect, test } from "vitest";
import { planBackfill } from "../../src/features/backfills/request.js";
import { purgeExpired } from "../../src/features/retention/expire.js";
import { forget } from "../../src/features/runs/forget.js";
import { rerun } from "../../src/features/runs/rerun.js";
import { start } from "../../src/features/runs/start.js";
import { statusOf } from "../../src/features/runs/status.js";
import { StoredBaseline } from "../../src/migration/staleness/baseline.js";
import { node } from "../engine/in-memory.js";
import { day, hour, minute, SimulatedSystem, second } from "./simulated-system.js";

const large = JSON.stringify("x".repeat(300_000));
const nodes = [node("a", { produces: "big" }), node("b", { after: ["a"], each: "[1,2]" })];
const name = { graph: "g", partition: "20260901" };

/** Returns a system with one run that has history, a blob and logs. The daemon is down. */
async function withHistory(seed) {
  const sim = new SimulatedSystem("2026-09-15T00:00Z", seed);
  sim.behave = ({ log }) => {
    log.write("hello");
    return { result: { kind: "succeeded", output: large } };
  };
  await sim.publish({ partition: "daily" }, nodes);
  const daemon = sim.daemon();
  await sim.finishBackfill(await sim.backfill({ from: name.partition, to: name.partition }));
  await rerun(sim.app, name, "a");
  await sim.until(sim.isIdle);
  daemon.crash();
  return sim;
}

async function visit(sim, options) {
  const daemon = sim.daemon(options);
  await sim.pass(20 * second);
  daemon.crash();
}

const families = async (sim) => [...new Set((await sim.keys()).map((key) => key.split(".")[1]))];
const stored = async ({ store: { blobs, logs } }) => [
  (await blobs.names("runs/")).length,
  (await logs.names("runs/")).length,
];

test.each([1, 2, 3, 4, 5])(
  "an old run leaves only a small record, wherever the daemon is killed (seed %i)",
  async (seed) => {
    const sim = await withHistory(seed);
    sim.clock.jump(29 * day);
    await visit(sim, { retentionMs: 30 * day });
    expect((await sim.run(name.partition)).state).toBe("complete");
    sim.clock.jump(2 * day);
    for (const crash of [0.01, 0.01, 0.01, 0]) {
      sim.faults.crash = crash;
      await visit(sim, { retentionMs: 30 * day });
    }
    expect(await families(sim)).toEqual(["owners", "published", "retention", "graphs", "runs"]);
    expect(await stored(sim)).toEqual([0, 0]);
    expect(await statusOf(sim.app, name)).toMatchObject({ state: "expired", ended_as: "complete", nodes: [] });
  },
);

test("a pass that comes between the two writes of an expiry leaves nothing behind", async () => {
  const sim = await withHistory();
  const overtaken = sim.app.records.through((bucket) => ({
    ...bucket,
    async put(key, value, options) {
      if (value.includes('"expired"')) await purgeExpired(sim.app);
      return bucket.put(key, value, options);
    },
  }));
  expect((await forget({ ...sim.app, records: overtaken }, name)).outcome.kind).toBe("applied");
  expect([await families(sim), await stored(sim)]).toEqual([expect.not.arrayContaining(["claims"]), [0, 0]]);
});

test("operations refuse an expired run, backfills count it as done, and start runs it again", async () => {
  const sim = await withHistory();
  const { id } = await sim.run(name.partition);
  sim.clock.jump(2 * day);
  sim.daemon({ retentionMs: day });
  await sim.pass(minute);
  expect((await rerun(sim.app, name, "a")).outcome.reason).toMatch("has expired");
  expect((await planBackfill(sim.app, { graph: "g", from: name.partition, to: name.partition })).work).toEqual([]);
  expect((await start(sim.app, "g", [name.partition])).outcome.partitions).toEqual([name.partition]);
  await sim.until(sim.isIdle);
  expect(await sim.run(name.partition)).toMatchObject({ state: "complete", id: expect.not.stringMatching(id) });
});

test("an active run stays however old it is, and a rerun restarts the clock", async () => {
  const sim = await withHistory();
  sim.clock.jump(20 * hour);
  await rerun(sim.app, name, "b");
  sim.clock.jump(10 * day);
  sim.behave = () => ({ ms: 30 * second });
  sim.daemon({ retentionMs: hour });
  await sim.pass(40 * minute);
  expect((await sim.run(name.partition)).state).toBe("complete");
});

test("without --retention records stay, while logs are removed after 90 days", async () => {
  const sim = await withHistory();
  const [before, [blobs, logs]] = [await sim.keys(), await stored(sim)];
  sim.clock.jump(89 * day);
  await visit(sim);
  expect(await stored(sim)).toEqual([blobs, logs]);
  sim.clock.jump(2 * day);
  await visit(sim);
  expect([await sim.keys(), await stored(sim), logs]).toEqual([[...before, "freshet.retention"].sort(), [blobs, 0], 6]);
});

test("a definition is removed once nothing has used it for a day", async () => {
  const sim = await withHistory();
  const ofRun = (await sim.run(name.partition)).definition;
  sim.clock.jump(10 * day);
  const unused = await sim.publish({ partition: "daily" }, [node("unused")]);
  sim.clock.jump(10 * day);
  const current = await sim.publish({ partition: "daily" }, [node("current")]);
  const definitions = async () => (await sim.store.blobs.names("definitions/")).map((blob) => blob.slice(12));
  await visit(sim);
  expect(await definitions()).toContain(unused.hash);
  sim.clock.jump(day);
  await visit(sim);
  expect(await definitions()).toEqual([ofRun, current.hash].sort());
  expect(await sim.keys("freshet.published.**")).toHaveLength(2);
});

test("a baseline's blob is removed a day after another has replaced it", async () => {
  const sim = await withHistory();
  const baseline = new StoredBaseline(sim.app.records, "other");
  const blobs = () => sim.store.blobs.names("baselines/");
  await baseline.update((old) => ({ ...old, env: { A: "1" } }));
  sim.clock.jump(2 * day);
  await baseline.update((old) => ({ ...old, env: { A: "2" } }));
  await visit(sim);
  expect(await blobs()).toHaveLength(2);
  sim.clock.jump(day);
  await visit(sim);
  expect(await blobs()).toEqual([(await sim.app.records.baselines.read("freshet.baselines.other")).blob]);
});

test("after a long gap it waits for a day, also through a restart, in case the clock is wrong", async () => {
  const sim = await withHistory();
  const options = { retentionMs: 400 * day };
  await visit(sim, options);
  sim.clock.jump(3650 * day);
  for (let i = 0; i < 2; i++) await visit(sim, options);
  expect([(await sim.run(name.partition)).state, sim.events("retention_held").length]).toEqual(["complete", 1]);
  sim.clock.jump(day);
  await visit(sim, options);
  expect((await sim.run(name.partition)).state).toBe("expired");
});

test("an expired run loses the records of an asset that only its earlier definition had", async () => {
  const sim = await withHistory();
  await sim.publish({ partition: "daily" }, [node("other")]);
  await rerun(sim.app, name, "other", { latest: true });
  for (let i = 0; i < 4; i++) {
    await visit(sim, { retentionMs: 5 * day });
    sim.clock.jump(2 * day);
  }
  expect(await sim.keys("swale.assets.**")).toEqual([]);
});

test("a partial run that expired still counts as not done", async () => {
  const sim = new SimulatedSystem("2026-09-15T00:00Z");
  await sim.publish({ partition: "daily" }, nodes);
  const range = { from: name.partition, to: name.partition };
  sim.daemon({ retentionMs: minute });
  await sim.backfill({ ...range, only: ["a"] });
  await sim.until(async () => (await sim.run(name.partition))?.state === "expired");
  expect((await planBackfill(sim.app, { graph: "g", ...range })).work).toHaveLength(1);
});
