import { expect, test } from "vitest";
import { sleep } from "../../src/core/platform.js";
import { runDoctor } from "../../src/features/doctor/doctor.js";
import { graphStatuses } from "../../src/features/graphs/status.js";
import { listProblems } from "../../src/features/health/problems.js";
import { start } from "../../src/features/runs/start.js";
import { setPaused } from "../../src/features/schedules/pause.js";
import { node } from "../engine/in-memory.js";
import { startsAtRandom } from "./random-starts.js";
import { day, minute, SimulatedSystem, second } from "./simulated-system.js";

const daily = { partition: "daily", schedule: "0 2 * * *" };
const broken = { kind: "failed", cause: "permanent", error: "the table is locked" };
const flaky = { kind: "failed", cause: "transient", error: "try again" };
const at = (dayOfMonth, time = "03:00") => `2026-09-${dayOfMonth}T${time}Z`;
/** Returns the attempts since the last call, as "graph/day" and sorted. */
const taken = (sim) =>
  sim.attempts
    .splice(0)
    .map(({ graph, partition }) => `${graph}/${partition.replace("202609", "")}`)
    .sort();

async function published(graph = daily, ...rest) {
  const sim = new SimulatedSystem(at(10));
  await sim.publish(graph, ...rest);
  return sim;
}

function webhook(sim) {
  const hook = { titles: [], result: { kind: "sent" } };
  const post = async ({ body }) => {
    if (hook.result.kind === "sent") hook.titles.push(JSON.parse(body).title);
    return hook.result;
  };
  hook.runOnce = (time) => sim.runOnce(time, { alertTransport: { post, page() {} } });
  return hook;
}

test("doctor warns once a tick has waited over a day for a start", async () => {
  const sim = await published();
  await sim.runOnce();
  const levelAt = async (time) => {
    sim.skipTo(time);
    return (await runDoctor(sim.app, {})).find(({ check }) => check === "daemon").level;
  };
  expect([await levelAt(at(12, "01:00")), await levelAt(at(12))]).toEqual(["ok", "warning"]);
});

test("each start runs the ticks since the last, across edits of the schedule, but none of a pause", async () => {
  const sim = await published();
  expect(await sim.runOnce()).toMatchObject({ outcome: "done", complete: 0, next_tick_at: "2026-09-11T02:00:00Z" });
  sim.skipTo(at(13));
  expect(await graphStatuses(sim.app)).toMatchObject([{ missed: 0 }]);
  await sim.publish({ ...daily, schedule: "30 2 * * *" });
  await sim.publish({ ...daily, schedule: "0 1 * * *" }, [node("b")]);
  expect(await sim.runOnce()).toMatchObject({ complete: 3, failed: [], errors: [], waiting: [] });
  expect(taken(sim)).toEqual(["g/10", "g/11", "g/12"]);

  sim.skipTo(at(14));
  await setPaused(sim.app, "g", true);
  expect(await sim.runOnce(at(15))).toMatchObject({ complete: 0, next_tick_at: undefined });
  sim.skipTo(at(16));
  await setPaused(sim.app, "g", false);
  await sim.runOnce(at(17));
  await sim.runOnce();
  expect(taken(sim)).toEqual(["g/13", "g/16"]);
  expect(await graphStatuses(sim.app)).toMatchObject([{ missed: 2 }]);
});

test("a long gap goes oldest first under `max_active_runs`", async () => {
  const sim = await published({ partition: "hourly", schedule: "0 * * * *", max_active_runs: 1 });
  await sim.runOnce(at(13));
  const partitions = sim.attempts.map(({ partition }) => partition);
  expect([partitions.length, partitions]).toEqual([73, partitions.toSorted()]);
});

test("`catchup` bounds a start, and lets the first reach back", async () => {
  const sim = await published({ ...daily, catchup: "2d" });
  await sim.runOnce();
  await sim.runOnce(at(20));
  expect([taken(sim), sim.events("missed").length]).toEqual([["g/08", "g/09", "g/18", "g/19"], 1]);
});

test("the ticks of a `current` partition merge, and a start ends although its runs outlast the next tick", async () => {
  const sim = await published({ schedule: "* * * * *", current: true });
  await sim.publish({ name: "days", partition: "daily", schedule: "*/5 * * * *", current: true });
  sim.behave = () => ({ ms: 6 * minute });
  await sim.runOnce(at(10, "12:00"));
  expect(taken(sim)).toEqual(["days/10", "g/none"]);
  await sim.runOnce(at(12, "12:00"));
  expect(taken(sim)).toEqual(["days/10", "days/11", "days/12", "g/none"]);
});

test("graphs go in the order in which they read each other, and triggers and backfills reach their end", async () => {
  const sim = await published({ ...daily, name: "shops", schedule: "0 1 * * *" }, [node("a", { produces: "names" })]);
  await sim.publish({ ...daily, name: "load", keys_from: "names" }, [node("a", { produces: "rows" })]);
  const reader = (name, asset, graph) =>
    sim.publish(
      { name, partition: "daily", ...graph },
      [node("a", { produces: name, consumes: [asset] })],
      [{ asset }],
    );
  await reader("total", "rows", { trigger: "sources" });
  await reader("mail", "total", { trigger: "sources" });
  sim.behave = ({ graph }) =>
    graph === "shops" ? { ms: minute, result: { kind: "succeeded", output: '["x","y"]' } } : {};
  expect(await sim.runOnce(at(11))).toMatchObject({ complete: 5, errors: [] });
  expect(taken(sim)).toEqual(["load/10=x", "load/10=y", "mail/10", "shops/10", "total/10"]);

  await sim.backfill({ graph: "load", from: "20260801", to: "20260831" });
  expect(await sim.runOnce()).toMatchObject({ complete: 4 * 31, active_backfills: 0, waiting: [] });
});

test("a start does not end while its work is on the way through a slow watch", async () => {
  const sim = await published(daily, [node("a", { produces: "rows" })]);
  const nodes = [node("a", { produces: "total", consumes: ["rows"] })];
  await sim.publish({ name: "total", partition: "daily", trigger: "sources" }, nodes, [{ asset: "rows" }]);
  await sim.backfill({ from: "20260901", to: "20260901" });
  const bucketOf = sim.store.bucket.bind(sim.store);
  sim.store.bucket = (...args) => {
    const bucket = bucketOf(...args);
    const slowly = (handler) => (change) => sleep(sim.clock, 2 * second).then(() => handler(change));
    return {
      ...bucket,
      watch: (options, handler) => bucket.watch(options, options.from === "now" ? slowly(handler) : handler),
    };
  };
  expect(await sim.runOnce(at(11))).toMatchObject({ complete: 4, waiting: [] });
});

test("a short retry is waited out, while a long one, a sensor, a source and a pool without slots are left", async () => {
  const sim = new SimulatedSystem(at(10));
  const graphs = {
    short: [[node("a", { retries: 2, retry_delay: "1m" })]],
    long: [[node("a", { retries: 1, retry_delay: "1h", produces: "slow" })]],
    sensor: [[node("a")]],
    source: [[node("a", { produces: "fast", consumes: ["slow"] })], [{ asset: "slow", timeout: "2h" }]],
    pool: [[node("a", { pool: "gpu" })]],
  };
  for (const [name, rest] of Object.entries(graphs)) {
    await sim.publish({ name }, ...rest);
    await start(sim.app, name, ["none"]);
  }
  const notYet = { kind: "not_yet", againMs: 50, reason: "a file" };
  sim.behave = ({ graph, number }) => ({ result: graph === "sensor" ? notYet : number < 3 ? flaky : undefined });
  const options = { slots: { each: 2, pools: { gpu: 0 } } };
  const { complete, waiting } = await sim.runOnce(undefined, options);
  expect([complete, taken(sim)]).toEqual([1, ["long/none", "sensor/none", ...Array(3).fill("short/none")]]);
  expect(Object.fromEntries(waiting.map(({ graph, waits_for }) => [graph, waits_for]))).toEqual({
    long: expect.stringContaining("attempt 2 at 2026-09-10T04:00"),
    sensor: expect.stringContaining("a file"),
    source: expect.stringContaining("the source slow"),
    pool: "a worker that serves the pool gpu",
  });
  notYet.againMs = 30 * day;
  await sim.runOnce(undefined, options);
  expect(taken(sim)).toEqual(["sensor/none"]);

  sim.behave = () => ({});
  expect(await sim.runOnce(at(11))).toMatchObject({ complete: 4, failed: [], waiting: [] });
});

test("a short timeout of optional sources is waited out, unless the node needs another source too", async () => {
  const sim = await published({ name: "feeds" }, [node("a", { produces: "rain" }), node("b", { produces: "sales" })]);
  const rain = (timeout) => ({ asset: "rain", optional: true, timeout });
  const graphs = {
    short: [rain("1m")],
    two: [rain("1m"), { asset: "sales", optional: true, timeout: "2m" }],
    long: [rain("1h")],
    needy: [rain("1m"), { asset: "sales", timeout: "3m" }],
  };
  for (const [name, sources] of Object.entries(graphs)) {
    await sim.publish({ name }, [node("a", { after: sources.map(({ asset }) => asset) })], sources);
    await start(sim.app, name, ["none"]);
  }
  const { failed, waiting } = await sim.runOnce();
  expect([taken(sim), failed]).toEqual([["short/none", "two/none"], []]);
  expect(waiting.map(({ graph }) => graph).sort()).toEqual(["long", "needy"]);
});

test("a short rate is waited for, and the tasks beyond a long one are left for a later start", async () => {
  const sim = new SimulatedSystem(at(10));
  const nodes = (pool) => ["a", "b", "c", "d", "e"].map((name) => node(name, { pool }));
  for (const [name, rate] of Object.entries({ short: "2/m", long: "3/h" })) {
    await sim.publish({ name, pools: { [name]: { rate } } }, nodes(name));
    await start(sim.app, name, ["none"]);
  }
  expect(await sim.runOnce()).toMatchObject({ complete: 1, waiting: [{ graph: "long" }] });
  expect(taken(sim)).toEqual([...Array(3).fill("long/none"), ...Array(5).fill("short/none")]);
  expect([await sim.runOnce(at(10, "03:30")), taken(sim)]).toMatchObject([{ complete: 0 }, []]);
  expect(await sim.runOnce(at(10, "04:01"))).toMatchObject({ complete: 1, waiting: [] });
});

test("between starts, a run that waits for an approval is shown as that, and not as stuck", async () => {
  const sim = await published({}, [{ name: "gate", operator: "state_key", params: { state: "ops.flags", key: "go" } }]);
  const wake = { bucket: "ops_flags", key: "go" };
  sim.behave = () => ({ result: { kind: "not_yet", againMs: day, reason: "go in ops.flags", wake } });
  await start(sim.app, "g", ["none"]);
  await sim.runOnce();
  expect((await listProblems(sim.app)).concerns).toMatchObject([{ kind: "approval", node: "gate" }]);
});

test("a failure counts for its own start only, and its alert is kept until the webhook takes it", async () => {
  const sim = await published(daily, undefined, undefined, [{ url: "http://hooks.test/x" }]);
  const hook = webhook(sim);
  sim.behave = () => ({ result: broken });
  hook.result = { kind: "retry", error: "no answer" };
  expect(await hook.runOnce(at(11))).toMatchObject({
    failed: [{ graph: "g", partition: "20260910" }],
    unsent_alerts: 1,
  });
  expect(sim.clock.now() - Date.parse(at(11))).toBeLessThan(30 * second);
  hook.result = { kind: "sent" };
  expect(await hook.runOnce()).toMatchObject({ failed: [], errors: [], sent_alerts: 1, unsent_alerts: 0 });
  expect(hook.titles).toEqual(["g/20260910 failed at a"]);

  // The last failures come after the minute's five messages have gone.
  sim.behave = () => ({ ms: 3 * second, result: broken });
  expect(await hook.runOnce(at(25))).toMatchObject({ sent_alerts: 14, unsent_alerts: 0 });
  expect(sim.clock.now() - Date.parse(at(25))).toBeLessThan(30 * second);
});

test("an asset is late only if the start has not brought it up to date", async () => {
  const nodes = [node("a", { produces: "orders", fresh_within: "26h" })];
  const sim = await published(daily, nodes, undefined, [{ url: "http://hooks.test/x", on: ["late"] }]);
  const hook = webhook(sim);
  sim.behave = () => ({ ms: minute });
  await hook.runOnce(at(14));
  expect(hook.titles).toEqual([]);
  sim.behave = () => ({ result: broken });
  await hook.runOnce(at(17));
  expect(hook.titles).toEqual([expect.stringMatching(/orders.* late/)]);
});

test("a start finalizes a provisional run, applies retention, and reports a schedule that cannot fire", async () => {
  const sim = await published();
  await start(sim.app, "g", ["20260910"]);
  await sim.runOnce();
  await sim.runOnce(at(11));
  expect(taken(sim)).toEqual(["g/10", "g/10"]);
  await sim.publish({ ...daily, name: "keyed", keys_from: "nothing" });
  const { errors } = await sim.runOnce(at(13), { retentionMs: day });
  expect([(await sim.run("20260910")).state, errors]).toEqual([
    "expired",
    [expect.stringContaining("keyed cannot fire")],
  ]);
});

test.each([true, false])(
  "a start waits for another, and leaves the work to a daemon (same machine: %s)",
  async (isNear) => {
    const sim = await published();
    sim.seesDeaths = isNear;
    sim.behave = () => ({ ms: 2 * minute });
    sim.skipTo(at(12, "01:57"));
    const first = sim.once();
    await sim.pass(second);
    await start(sim.app, "g", ["20260901"]);
    const later = await sim.runOnce();
    expect([first.summary.complete, later.outcome, later.complete]).toEqual([2, "done", 0]);
    sim.behave = () => ({});
    const daemon = sim.daemon();
    await sim.pass(2 * minute);
    expect(await sim.runOnce()).toMatchObject({ outcome: "left_to_daemon" });
    daemon.crash();
    expect(await sim.runOnce()).toMatchObject({ outcome: "done" });
    expect(taken(sim)).toEqual(["g/01", "g/10", "g/11"]);
  },
);

test("starts at random times, with kills, miss no partition and repeat none", { tags: "slow" }, async () => {
  let kills = 0;
  for (let seed = 1; seed <= 4; seed++) kills += await startsAtRandom(seed);
  expect(kills).toBeGreaterThan(5);
});

test("a daemon that stays up takes over the ticks that were due for the next start, and only those", async () => {
  const sim = await published();
  await sim.runOnce();
  sim.skipTo(at(13));
  const first = sim.daemon();
  await sim.until(async () => sim.attempts.length === 3 && !(await sim.app.records.once.read("freshet.once")));
  expect(taken(sim)).toEqual(["g/10", "g/11", "g/12"]);
  first.crash();
  sim.skipTo(at(15, "01:59"));
  sim.daemon();
  await sim.until(() => sim.attempts.some(({ partition }) => partition === "20260914"));
  expect(await graphStatuses(sim.app)).toMatchObject([{ missed: 1 }]);
});
