import { expect, test } from "vitest";
import { rerun } from "../../src/features/runs/rerun.js";
import { node } from "../engine/in-memory.js";
import { day, hour, minute, SimulatedSystem, second } from "./simulated-system.js";

const broken = { kind: "failed", cause: "permanent", error: "the table is locked" };
const hourly = { partition: "hourly", schedule: "0 * * * *", start: "20260915T00" };
const first = { graph: "g", partition: "20260915T00" };

async function alertingSim({ graph = hourly, nodes, on, seed } = {}) {
  const sim = new SimulatedSystem("2026-09-15T00:59:55Z", seed);
  await sim.publish(graph, nodes, undefined, [{ url: "http://hooks.test/x", on }]);
  sim.posts = [];
  sim.answer = () => ({ kind: "sent" });
  sim.titles = () => sim.posts.map(({ title }) => title);
  sim.behave = () => ({ result: broken });
  const post = async ({ body }) => {
    sim.posts.push({ ...JSON.parse(body), sentMs: sim.clock.now() });
    return sim.answer();
  };
  sim.start = () => sim.daemon({ alertTransport: { post, page: () => "https://page.test/f" } });
  return sim;
}

test("each failure is reported once by two daemons, and so is the recovery", async () => {
  const sim = await alertingSim({ nodes: [node("a", { owner: "data", tags: ["money"] })] });
  sim.start();
  sim.start();
  for (const isFixed of [false, true, true]) {
    await sim.pass(minute);
    if (isFixed) sim.behave = () => ({});
    await rerun(sim.app, first, "a");
  }
  await sim.pass(minute);
  expect(sim.titles()).toEqual(["g/20260915T00 failed at a", "g/20260915T00 failed at a", "g/20260915T00 recovered"]);
  expect(sim.posts[0]).toMatchObject({
    event: "failed",
    cause: "the table is locked",
    owner: "data",
    tags: ["money"],
    link: "https://page.test/f/graphs/g/runs/20260915T00/nodes/a",
  });
  expect(new Set(sim.posts.map(({ id }) => id)).size).toBe(3);
  expect(await sim.keys("freshet.alerted.**")).toEqual([]);
});

test("an alert is sent only for the events in its `on`", async () => {
  const sim = await alertingSim({ on: ["recovered"] });
  sim.start();
  await sim.pass(minute);
  sim.behave = () => ({});
  await rerun(sim.app, first, "a");
  await sim.pass(minute);
  expect(sim.titles()).toEqual(["g/20260915T00 recovered"]);
});

test("a delivery waits as long as the receiver asks, through a restart, and is forgotten after a week", async () => {
  const sim = await alertingSim();
  sim.answer = () => (sim.posts.length === 1 ? { kind: "retry", error: "429", afterMs: 5 * minute } : { kind: "sent" });
  const daemon = sim.start();
  await sim.pass(minute);
  daemon.crash();
  sim.start();
  await sim.pass(10 * minute);
  const [tried, again, ...others] = sim.posts;
  expect([again.id, others]).toEqual([tried.id, []]);
  expect(again.sentMs - tried.sentMs).toBeGreaterThanOrEqual(5 * minute);
  expect(await sim.keys("freshet.deliveries.**")).toHaveLength(1);
  sim.behave = () => ({});
  sim.clock.jump(8 * day);
  await sim.pass(hour);
  expect(await sim.keys("freshet.deliveries.**")).toEqual([]);
});

test("a refusal is not tried again, and is logged", async () => {
  const sim = await alertingSim();
  sim.answer = () => ({ kind: "refused", error: "hooks.test answered 404: no_service" });
  sim.start();
  await sim.pass(10 * minute);
  expect(sim.posts).toHaveLength(1);
  expect(sim.events("alert_abandoned")).toEqual([expect.stringContaining("no_service")]);
});

test("no failure goes unreported, and none gets a second id, though daemons die at any await", async () => {
  let deaths = 0;
  for (let seed = 1; seed <= 25; seed++) {
    const sim = await alertingSim({ seed });
    let daemon = sim.start();
    for (let step = 0; step < 150; step++) {
      sim.faults.crash = step < 60 ? 0.015 : 0;
      await sim.pass(second);
      if (!daemon.isDead) continue;
      deaths++;
      daemon = sim.start();
    }
    expect(new Set(sim.posts.map(({ id }) => id)).size, `seed ${seed}`).toBe(1);
  }
  expect(deaths).toBeGreaterThan(100);
});

test("a backfill that fails 500 times reports the first failure, and then a summary", async () => {
  const sim = await alertingSim({ graph: { partition: "hourly" } });
  sim.start();
  const id = await sim.backfill({ from: "20260101T00", to: "20260121T19" });
  await sim.finishBackfill(id);
  await sim.pass(2 * minute);
  expect(sim.titles()).toEqual([
    expect.stringMatching(/failed at a, in a backfill/),
    "The backfill of g from 20260101T00 to 20260121T19 ended: 500 of 500 runs failed",
  ]);
  expect(sim.posts[1].cause).toBe("20260101T00 at a: the table is locked");
});

test("many failures at once come as a few digests, which leave none out", async () => {
  const sim = await alertingSim({ graph: { ...hourly, keys: Array.from({ length: 200 }, (_, i) => `k${i}`) } });
  sim.start();
  await sim.pass(5 * minute);
  expect(sim.posts.length).toBeLessThanOrEqual(6);
  expect(new Set(sim.posts.flatMap((post) => post.alerts ?? post).map(({ partition }) => partition)).size).toBe(200);
  expect(sim.titles().at(-1)).toMatch(/^\d+ alerts of g: \d+ failed$/);
});

test("an asset is reported late once, recovered when it is materialized, and late again", async () => {
  const nodes = [node("a", { produces: "orders", fresh_within: "10m" })];
  const sim = await alertingSim({ graph: { ...hourly, schedule: "20 * * * *" }, nodes });
  sim.behave = () => ({});
  const daemon = sim.start();
  await sim.runTo("2026-09-15T01:15Z");
  daemon.crash();
  sim.start();
  await sim.runTo("2026-09-15T01:40Z");
  expect(sim.posts.map(({ title, sentMs }) => `${new Date(sentMs).toISOString().slice(11, 16)} ${title}`)).toEqual([
    "01:09 orders of g is late",
    "01:20 orders of g recovered",
    "01:30 orders of g is late",
  ]);
});
