// Freshness and checks, as reports and alerts have them.
import { describe, expect, test } from "vitest";
import { newestSuccess } from "../../src/engine/sources/newest-success.js";
import { assetCatalogue, assetStatus } from "../../src/features/assets/catalogue.js";
import { listProblems } from "../../src/features/health/problems.js";
import { mark } from "../../src/features/runs/mark.js";
import { rerun } from "../../src/features/runs/rerun.js";
import { start } from "../../src/features/runs/start.js";
import { node, succeeded } from "../engine/in-memory.js";
import { minute, Site } from "./site.js";

const skips = { ...succeeded, skips: "nothing came" };
const fails = { kind: "failed", cause: "permanent", error: "no" };
const daily = { partition: "daily" };
const orders = (fresh_within = "26h") => [node("a", { produces: "orders", fresh_within })];

/** Returns a system with the graph published, at noon on Tuesday the 15th. `results` is keyed by "NODE PARTITION". */
async function siteOf(graph, nodes) {
  const site = new Site("2026-09-15T12:00Z");
  site.definition = await site.publish(graph, nodes, undefined, [{ url: "http://hooks.test/x" }]);
  site.results = {};
  site.posts = [];
  site.behave = ({ node, partition }) => ({ result: site.results[`${node} ${partition}`] });
  const post = async ({ body }) => site.posts.push(JSON.parse(body)) && { kind: "sent" };
  site.daemon({ runsSchedules: false, alertTransport: { post, page: () => undefined } });
  site.make = async (...partitions) => {
    await start(site.app, "g", partitions);
    await site.pass(minute);
  };
  site.again = async (partition) => {
    await rerun(site.app, { graph: "g", partition }, "a");
    await site.pass(minute);
  };
  site.orders = async () => {
    const [graph, node] = (await assetCatalogue(site.app)).producers.get("orders") ?? [];
    return graph && assetStatus(site.app, graph, node, "orders");
  };
  return site;
}

describe("freshness", () => {
  test.each([
    ["when it was made, if that was in time", daily, "20260914", "2026-09-16T14:00"],
    ["one partition after its end", daily, "20260905", "2026-09-08T02:00"],
    ["its firing", { ...daily, schedule: "0 2 * * *" }, "20260914", "2026-09-16T04:00"],
    ["Monday's firing, for a Friday", { ...daily, schedule: "0 2 * * 1-5" }, "20260911", "2026-09-15T04:00"],
    ["the next day's end, where nothing fires", { ...daily, schedule: "0 2 * * 1-5" }, "20260912", "2026-09-15T02:00"],
    ["the firing after its end", { ...daily, schedule: "30 * * * *", current: true }, "20260913", "2026-09-15T02:30"],
    ["the end of the next month", { partition: "monthly" }, "202601", "2026-03-02T02:00"],
    ["the end of a short day", { ...daily, timezone: "Europe/Berlin" }, "20260328", "2026-03-31T00:00"],
    ["when it was made, without times", {}, "none", "2026-09-16T14:00"],
  ])("age counts from %s", async (_, graph, partition, until) => {
    const site = await siteOf(graph, orders());
    await site.make(partition);
    const { fresh_until, freshness } = await site.orders();
    expect([fresh_until.slice(0, 16), freshness]).toEqual([until, until < "2026-09-15T12" ? "late" : "fresh"]);
  });

  test("old days, reruns and skips leave an asset late, which is reported once", async () => {
    const site = await siteOf(daily, orders());
    site.results["a 20260914"] = skips;
    for (const day of ["20260905", "20260906", "20260914"]) await site.make(day);
    await site.again("20260906");
    expect(await site.orders()).toMatchObject({
      freshness: "late",
      partition: "20260906",
      skipped_partition: "20260914",
    });
    expect((await listProblems(site.app)).concerns).toContainEqual(
      expect.objectContaining({ kind: "late", asset: "orders" }),
    );
    await site.make("20260913");
    expect(site.posts.map(({ event }) => event)).toEqual(["late", "recovered"]);
  });

  test("an asset that is updated in place keeps the age of its data through any number of skips and failures", async () => {
    const site = await siteOf({}, orders("2h"));
    await site.make("none");
    const { fresh_until } = await site.orders();
    for (let turn = 0; turn < 60; turn++) {
      site.results["a none"] = turn % 7 ? skips : fails;
      await site.again("none");
    }
    expect(await site.orders()).toMatchObject({ freshness: "fresh", fresh_until });
    await site.pass(60 * minute);
    await site.again("none");
    expect(await site.orders()).toMatchObject({ freshness: "late", fresh_until });
  });

  test("the worst of today's keys counts, and neither one that has left nor one that has had no turn", async () => {
    const site = await siteOf({ ...daily, keys: ["acme", "slow"] }, orders());
    site.results["a 20260914=slow"] = skips;
    await site.make("20260905", "20260914");
    expect(await site.orders()).toMatchObject({ freshness: "late", worst_key: "slow" });
    expect(site.posts.at(-1).cause).toContain("none for slow since 2026-09-07T00:00");
    await site.publish({ ...daily, keys: ["acme", "new"] }, orders());
    expect(await site.orders()).toMatchObject({ freshness: "fresh" });
  });

  test("a key that never gives data is late from its first run, though the graph is published again", async () => {
    const graph = { keys: ["acme", "idle"] };
    const site = await siteOf(graph, orders("10m"));
    site.results["a none=idle"] = skips;
    await site.make("none");
    expect((await site.orders()).freshness).toBeUndefined();
    await site.pass(10 * minute);
    await site.publish(graph, orders("9m"));
    await site.again("none=acme");
    await site.again("none=idle");
    expect(await site.orders()).toMatchObject({ freshness: "late", worst_key: "idle" });
  });

  test("a key whose data is older than the search goes is late", async () => {
    const site = await siteOf({ ...daily, keys: ["acme", "slow"] }, orders());
    await site.make("20260701");
    await site.settled(await site.backfill({ from: "2026-08-01", to: "2026-09-14", keys: ["acme"] }));
    expect(await site.orders()).toMatchObject({ freshness: "late", worst_key: "slow" });
  });
});

describe("checks", () => {
  const checked = (severity) => [node("a", { produces: "orders" }), node("c", { checks: "orders", severity })];
  const keyed = { ...daily, keys: ["acme", "zed"] };

  test.each([
    ["passed", {}],
    ["failed", { "c 20260914=acme": fails }],
    ["failed", { "c 20260914=acme": fails, "c 20260914=zed": skips }],
    ["skipped", { "c 20260914=acme": skips }],
    ["skipped", { "a 20260914=acme": skips }],
    ["pending", { "a 20260914=acme": fails }],
  ])("a check is %s after %j", async (state, results) => {
    const site = await siteOf(keyed, checked("warn"));
    site.results = results;
    await site.make("20260914");
    const partition = state === "passed" ? undefined : "20260914=acme";
    expect((await site.orders()).checks).toMatchObject([{ state, partition }]);
  });

  test("a key without a run keeps a check from passing, and its older failure still shows", async () => {
    const site = await siteOf(keyed, checked("warn"));
    await site.make("20260913=zed");
    expect((await site.orders()).checks).toMatchObject([{ state: "pending", keys: 1 }]);
    site.results["c 20260913=acme"] = fails;
    await site.make("20260913=acme", "20260914=zed");
    expect((await site.orders()).checks).toMatchObject([{ state: "failed", partition: "20260913=acme" }]);
  });

  test("a check is skipped when a skip passes over its asset too", async () => {
    const site = await siteOf(daily, [
      node("a", { produces: "raw" }),
      node("b", { produces: "orders", consumes: ["raw"] }),
      checked()[1],
    ]);
    site.results["a 20260914"] = skips;
    await site.make("20260914");
    expect((await site.orders()).checks).toMatchObject([{ state: "skipped" }]);
  });

  test("a marked check shows as marked, and holds nothing back", async () => {
    const site = await siteOf(daily, checked("error"));
    await site.finish(mark(site.app, { graph: "g", partitions: { from: "20260901", to: "20260903" }, output: "0" }));
    expect((await site.orders()).checks).toMatchObject([{ state: "marked" }]);
    expect((await newestSuccess(site.app.records, site.definition.graph, "orders"))?.[0]).toBe("20260903");
  });

  test("a check that a skip passes over holds nothing back", async () => {
    const site = await siteOf({}, [
      node("a", { produces: "orders" }),
      node("sample"),
      node("c", { checks: "orders", after: ["sample"] }),
      node("use", { produces: "report", consumes: ["orders"] }),
      node("mail", { after: ["c"] }),
    ]);
    site.results["sample none"] = skips;
    await site.make("none");
    expect(site.attempts.map(({ node }) => node).sort()).toEqual(["a", "sample", "use"]);
    expect((await site.orders()).checks).toMatchObject([{ state: "skipped" }]);
    expect((await newestSuccess(site.app.records, site.definition.graph, "orders"))?.[0]).toBe("none");
  });
});

test("a list with an item that is no key is reported once, and no run starts", async () => {
  const site = new Site("2026-09-15T00:50Z");
  await site.publish({ name: "l" }, [node("list", { produces: "names" })]);
  const graph = { partition: "hourly", schedule: "0 * * * *", keys_from: "names" };
  await site.publish(graph, undefined, undefined, [{ url: "http://hooks.test/x" }]);
  site.behave = () => ({ result: { ...succeeded, output: '["acme",null]' } });
  const posts = [];
  site.daemon({
    alertTransport: { post: async ({ body }) => posts.push(JSON.parse(body)) && { kind: "sent" }, page() {} },
  });
  await start(site.app, "l", ["none"]);
  await site.runTo("2026-09-15T02:20Z");
  expect(posts).toMatchObject([{ event: "failed", cause: expect.stringContaining("cannot be a key: null") }]);
  expect(site.attempts).toHaveLength(1);
});
