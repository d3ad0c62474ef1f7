import { expect, test } from "vitest";
import { planBackfill } from "../../src/features/backfills/request.js";
import { purgeExpired } from "../../src/features/retention/expire.js";
import { forget } from "../../src/features/runs/forget.js";
import { rerun } from "../../src/features/runs/rerun.js";
import { start } from "../../src/features/runs/start.js";
import { statusOf } from "../../src/features/runs/status.js";
import { node } from "../engine/in-memory.js";
import { day, hour, minute, Site, second } from "./site.js";

const large = JSON.stringify("x".repeat(300_000));
const nodes = [node("a", { produces: "big" }), node("b", { after: ["a"], each: "[1,2]" })];
const name = { graph: "g", partition: "20260901" };

/** Returns a system with one run that has history, a blob and logs. The daemon is down. */
async function withHistory(seed) {
  const site = new Site("2026-09-15T00:00Z", seed);
  site.behave = ({ log }) => {
    log.write("hello");
    return { result: { kind: "succeeded", output: large } };
  };
  await site.publish({ partition: "daily" }, nodes);
  const daemon = site.daemon();
  await site.settled(await site.backfill({ from: name.partition, to: name.partition }));
  await rerun(site.app, name, "a");
  await site.until(site.isIdle);
  daemon.crash();
  return site;
}

async function visit(site, options) {
  const daemon = site.daemon(options);
  await site.pass(20 * second);
  daemon.crash();
}

const families = async (site) => [...new Set((await site.keys()).map((key) => key.split(".")[1]))];
const stored = async ({ store: { blobs } }) => [
  (await blobs.names("runs/")).length,
  (await blobs.logs("runs/")).length,
];

test.each([1, 2, 3, 4, 5])(
  "an old run leaves only a small record, wherever the daemon is killed (seed %i)",
  async (seed) => {
    const site = await withHistory(seed);
    site.clock.jump(29 * day);
    await visit(site, { retentionMs: 30 * day });
    expect((await site.run(name.partition)).state).toBe("complete");
    site.clock.jump(2 * day);
    for (const crash of [0.01, 0.01, 0.01, 0]) {
      site.faults.crash = crash;
      await visit(site, { retentionMs: 30 * day });
    }
    expect(await families(site)).toEqual(["owners", "published", "retention", "graphs", "runs"]);
    expect(await stored(site)).toEqual([0, 0]);
    expect(await statusOf(site.app, name)).toMatchObject({ state: "expired", ended_as: "complete", nodes: [] });
  },
);

test("a pass that comes between the two writes of an expiry leaves nothing behind", async () => {
  const site = await withHistory();
  const overtaken = site.app.records.through((bucket) => ({
    ...bucket,
    async put(key, value, options) {
      if (value.includes('"expired"')) await purgeExpired(site.app);
      return bucket.put(key, value, options);
    },
  }));
  expect((await forget({ ...site.app, records: overtaken }, name)).outcome.kind).toBe("applied");
  expect([await families(site), await stored(site)]).toEqual([expect.not.arrayContaining(["claims"]), [0, 0]]);
});

test("operations refuse an expired run, backfills count it as done, and start runs it again", async () => {
  const site = await withHistory();
  const { id } = await site.run(name.partition);
  site.clock.jump(2 * day);
  site.daemon({ retentionMs: day });
  await site.pass(minute);
  expect((await rerun(site.app, name, "a")).outcome.reason).toMatch("has expired");
  expect((await planBackfill(site.app, { graph: "g", from: name.partition, to: name.partition })).work).toEqual([]);
  expect((await start(site.app, "g", [name.partition])).outcome.partitions).toEqual([name.partition]);
  await site.until(site.isIdle);
  expect(await site.run(name.partition)).toMatchObject({ state: "complete", id: expect.not.stringMatching(id) });
});

test("an active run stays however old it is, and a rerun restarts the clock", async () => {
  const site = await withHistory();
  site.clock.jump(20 * hour);
  await rerun(site.app, name, "b");
  site.clock.jump(10 * day);
  site.behave = () => ({ ms: 30 * second });
  site.daemon({ retentionMs: hour });
  await site.pass(40 * minute);
  expect((await site.run(name.partition)).state).toBe("complete");
});

test("without --retention records stay, while logs are removed after 90 days", async () => {
  const site = await withHistory();
  const [before, [blobs, logs]] = [await site.keys(), await stored(site)];
  site.clock.jump(89 * day);
  await visit(site);
  expect(await stored(site)).toEqual([blobs, logs]);
  site.clock.jump(2 * day);
  await visit(site);
  expect([await site.keys(), await stored(site), logs]).toEqual([
    [...before, "freshet.retention"].sort(),
    [blobs, 0],
    6,
  ]);
});

test("a definition is removed once nothing has used it for a day", async () => {
  const site = await withHistory();
  const ofRun = (await site.run(name.partition)).definition;
  site.clock.jump(10 * day);
  const unused = await site.publish({ partition: "daily" }, [node("unused")]);
  site.clock.jump(10 * day);
  const current = await site.publish({ partition: "daily" }, [node("current")]);
  const definitions = async () => (await site.store.blobs.names("definitions/")).map((blob) => blob.slice(12));
  await visit(site);
  expect(await definitions()).toContain(unused.hash);
  site.clock.jump(day);
  await visit(site);
  expect(await definitions()).toEqual([ofRun, current.hash].sort());
  expect(await site.keys("freshet.published.**")).toHaveLength(2);
});

test("after a long gap it waits for a day, also through a restart, in case the clock is wrong", async () => {
  const site = await withHistory();
  const options = { retentionMs: 400 * day };
  await visit(site, options);
  site.clock.jump(3650 * day);
  for (let i = 0; i < 2; i++) await visit(site, options);
  expect([(await site.run(name.partition)).state, site.events("retention_held").length]).toEqual(["complete", 1]);
  site.clock.jump(day);
  await visit(site, options);
  expect((await site.run(name.partition)).state).toBe("expired");
});

test("an expired run loses the records of an asset that only its earlier definition had", async () => {
  const site = await withHistory();
  await site.publish({ partition: "daily" }, [node("other")]);
  await rerun(site.app, name, "other", { latest: true });
  for (let i = 0; i < 4; i++) {
    await visit(site, { retentionMs: 5 * day });
    site.clock.jump(2 * day);
  }
  expect(await site.keys("swale.assets.**")).toEqual([]);
});

test("a partial run that expired still counts as not done", async () => {
  const site = new Site("2026-09-15T00:00Z");
  await site.publish({ partition: "daily" }, nodes);
  const range = { from: name.partition, to: name.partition };
  site.daemon({ retentionMs: minute });
  await site.backfill({ ...range, only: ["a"] });
  await site.until(async () => (await site.run(name.partition))?.state === "expired");
  expect((await planBackfill(site.app, { graph: "g", ...range })).work).toHaveLength(1);
});
