import { expect, test } from "vitest";
import { rerun } from "../../src/features/runs/rerun.js";
import { node } from "../engine/in-memory.js";
import { day, hour, minute, Site, second } from "./site.js";

const broken = { kind: "failed", cause: "permanent", error: "the table is locked" };
const hourly = { partition: "hourly", schedule: "0 * * * *", start: "20260915T00" };
const first = { graph: "g", partition: "20260915T00" };

async function alertingSite({ graph = hourly, nodes, on, seed } = {}) {
  const site = new Site("2026-09-15T00:59:55Z", seed);
  await site.publish(graph, nodes, undefined, [{ url: "http://hooks.test/x", on }]);
  site.posts = [];
  site.answer = () => ({ kind: "sent" });
  site.titles = () => site.posts.map(({ title }) => title);
  site.behave = () => ({ result: broken });
  const post = async ({ body }) => {
    site.posts.push({ ...JSON.parse(body), sentMs: site.clock.now() });
    return site.answer();
  };
  site.start = () => site.daemon({ alertTransport: { post, page: () => "https://page.test/f" } });
  return site;
}

test("each failure is reported once by two daemons, and so is the recovery", async () => {
  const site = await alertingSite({ nodes: [node("a", { owner: "data", tags: ["money"] })] });
  site.start();
  site.start();
  for (const mends of [false, true, true]) {
    await site.pass(minute);
    if (mends) site.behave = () => ({});
    await rerun(site.app, first, "a");
  }
  await site.pass(minute);
  expect(site.titles()).toEqual(["g/20260915T00 failed at a", "g/20260915T00 failed at a", "g/20260915T00 recovered"]);
  expect(site.posts[0]).toMatchObject({
    event: "failed",
    cause: "the table is locked",
    owner: "data",
    tags: ["money"],
    link: "https://page.test/f/graphs/g/runs/20260915T00/nodes/a",
  });
  expect(new Set(site.posts.map(({ id }) => id)).size).toBe(3);
  expect(await site.keys("freshet.alerted.**")).toEqual([]);
});

test("an alert is sent only for the events in its `on`", async () => {
  const site = await alertingSite({ on: ["recovered"] });
  site.start();
  await site.pass(minute);
  site.behave = () => ({});
  await rerun(site.app, first, "a");
  await site.pass(minute);
  expect(site.titles()).toEqual(["g/20260915T00 recovered"]);
});

test("a delivery waits as long as the receiver asks, through a restart, and is forgotten after a week", async () => {
  const site = await alertingSite();
  site.answer = () =>
    site.posts.length === 1 ? { kind: "again", error: "429", afterMs: 5 * minute } : { kind: "sent" };
  const daemon = site.start();
  await site.pass(minute);
  daemon.crash();
  site.start();
  await site.pass(10 * minute);
  const [tried, again, ...others] = site.posts;
  expect([again.id, others]).toEqual([tried.id, []]);
  expect(again.sentMs - tried.sentMs).toBeGreaterThanOrEqual(5 * minute);
  expect(await site.keys("freshet.deliveries.**")).toHaveLength(1);
  site.behave = () => ({});
  site.clock.jump(8 * day);
  await site.pass(hour);
  expect(await site.keys("freshet.deliveries.**")).toEqual([]);
});

test("a refusal is not tried again, and is logged", async () => {
  const site = await alertingSite();
  site.answer = () => ({ kind: "refused", error: "hooks.test answered 404: no_service" });
  site.start();
  await site.pass(10 * minute);
  expect(site.posts).toHaveLength(1);
  expect(site.events("alert_abandoned")).toEqual([expect.stringContaining("no_service")]);
});

test("no failure goes unreported, and none gets a second id, though daemons die at any await", async () => {
  let deaths = 0;
  for (let seed = 1; seed <= 25; seed++) {
    const site = await alertingSite({ seed });
    let daemon = site.start();
    for (let step = 0; step < 150; step++) {
      site.faults.crash = step < 60 ? 0.015 : 0;
      await site.pass(second);
      if (!daemon.isDead) continue;
      deaths++;
      daemon = site.start();
    }
    expect(new Set(site.posts.map(({ id }) => id)).size, `seed ${seed}`).toBe(1);
  }
  expect(deaths).toBeGreaterThan(100);
});

test("a backfill that fails 500 times reports the first failure, and then a summary", async () => {
  const site = await alertingSite({ graph: { partition: "hourly" } });
  site.start();
  const id = await site.backfill({ from: "20260101T00", to: "20260121T19" });
  await site.settled(id);
  await site.pass(2 * minute);
  expect(site.titles()).toEqual([
    expect.stringMatching(/failed at a, in a backfill/),
    "The backfill of g from 20260101T00 to 20260121T19 ended: 500 of 500 runs failed",
  ]);
  expect(site.posts[1].cause).toBe("20260101T00 at a: the table is locked");
});

test("many failures at once come as a few digests, which leave none out", async () => {
  const site = await alertingSite({ graph: { ...hourly, keys: Array.from({ length: 200 }, (_, i) => `k${i}`) } });
  site.start();
  await site.pass(5 * minute);
  expect(site.posts.length).toBeLessThanOrEqual(6);
  expect(new Set(site.posts.flatMap((post) => post.alerts ?? post).map(({ partition }) => partition)).size).toBe(200);
  expect(site.titles().at(-1)).toMatch(/^\d+ alerts of g: \d+ failed$/);
});

test("an asset is reported late once, recovered when it is materialized, and late again", async () => {
  const nodes = [node("a", { produces: "orders", fresh_within: "10m" })];
  const site = await alertingSite({ graph: { ...hourly, schedule: "20 * * * *" }, nodes });
  site.behave = () => ({});
  const daemon = site.start();
  await site.runTo("2026-09-15T01:15Z");
  daemon.crash();
  site.start();
  await site.runTo("2026-09-15T01:40Z");
  expect(site.posts.map(({ title, sentMs }) => `${new Date(sentMs).toISOString().slice(11, 16)} ${title}`)).toEqual([
    "01:09 orders of g is late",
    "01:20 orders of g recovered",
    "01:30 orders of g is late",
  ]);
});
