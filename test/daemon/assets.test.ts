// Freshness and checks, as reports and alerts have them.
import { describe, expect, test } from "vitest";
import { newestSuccess } from "../../src/engine/sources/newest-success.js";
import { assetCatalogue, assetStatus } from "../../src/features/assets/catalogue.js";
import { listProblems } from "../../src/features/health/problems.js";
import { mark } from "../../src/features/runs/mark.js";
import { rerun } from "../../src/features/runs/rerun.js";
import { start } from "../../src/features/runs/start.js";
import { node, succeeded } from "../engine/in-memory.js";
import { minute, SimulatedSystem } from "./simulated-system.js";

const skips = { ...succeeded, skips: "nothing came" };
const fails = { kind: "failed", cause: "permanent", error: "no" };
const daily = { partition: "daily" };
const orders = (fresh_within = "26h") => [node("a", { produces: "orders", fresh_within })];

/** Returns a system with the graph published, at noon on Tuesday the 15th. `results` is keyed by "NODE PARTITION". */
async function simOf(graph, nodes) {
  const sim = new SimulatedSystem("2026-09-15T12:00Z");
  sim.definition = await sim.publish(graph, nodes, undefined, [{ url: "http://hooks.test/x" }]);
  sim.results = {};
  sim.posts = [];
  sim.behave = ({ node, partition }) => ({ result: sim.results[`${node} ${partition}`] });
  const post = async ({ body }) => sim.posts.push(JSON.parse(body)) && { kind: "sent" };
  sim.daemon({ runsSchedules: false, alertTransport: { post, page: () => undefined } });
  sim.make = async (...partitions) => {
    await start(sim.app, "g", partitions);
    await sim.pass(minute);
  };
  sim.again = async (partition) => {
    await rerun(sim.app, { graph: "g", partition }, "a");
    await sim.pass(minute);
  };
  sim.orders = async () => {
    const [graph, node] = (await assetCatalogue(sim.app)).producers.get("orders") ?? [];
    return graph && assetStatus(sim.app, graph, node, "orders");
  };
  return sim;
}

describe("freshness", () => {
  test.each([
    ["when it was made, if that was in time", daily, "20260914", "2026-09-16T14:00"],
    ["one partition after its end", daily, "20260905", "2026-09-08T02:00"],
    ["its tick", { ...daily, schedule: "0 2 * * *" }, "20260914", "2026-09-16T04:00"],
    ["Monday's tick, for a Friday", { ...daily, schedule: "0 2 * * 1-5" }, "20260911", "2026-09-15T04:00"],
    ["the next day's end, where nothing fires", { ...daily, schedule: "0 2 * * 1-5" }, "20260912", "2026-09-15T02:00"],
    ["the tick after its end", { ...daily, schedule: "30 * * * *", current: true }, "20260913", "2026-09-15T02:30"],
    ["the end of the next month", { partition: "monthly" }, "202601", "2026-03-02T02:00"],
    ["the end of a short day", { ...daily, timezone: "Europe/Berlin" }, "20260328", "2026-03-31T00:00"],
    ["when it was made, without times", {}, "none", "2026-09-16T14:00"],
  ])("age counts from %s", async (_, graph, partition, until) => {
    const sim = await simOf(graph, orders());
    await sim.make(partition);
    const { fresh_until, freshness } = await sim.orders();
    expect([fresh_until.slice(0, 16), freshness]).toEqual([until, until < "2026-09-15T12" ? "late" : "fresh"]);
  });

  test("old days, reruns and skips leave an asset late, which is reported once", async () => {
    const sim = await simOf(daily, orders());
    sim.results["a 20260914"] = skips;
    for (const day of ["20260905", "20260906", "20260914"]) await sim.make(day);
    await sim.again("20260906");
    expect(await sim.orders()).toMatchObject({
      freshness: "late",
      partition: "20260906",
      skipped_partition: "20260914",
    });
    expect((await listProblems(sim.app)).concerns).toContainEqual(
      expect.objectContaining({ kind: "late", asset: "orders" }),
    );
    await sim.make("20260913");
    expect(sim.posts.map(({ event }) => event)).toEqual(["late", "recovered"]);
  });

  test("an asset that is updated in place keeps the age of its data through any number of skips and failures", async () => {
    const sim = await simOf({}, orders("2h"));
    await sim.make("none");
    const { fresh_until } = await sim.orders();
    for (let turn = 0; turn < 60; turn++) {
      sim.results["a none"] = turn % 7 ? skips : fails;
      await sim.again("none");
    }
    expect(await sim.orders()).toMatchObject({ freshness: "fresh", fresh_until });
    await sim.pass(60 * minute);
    await sim.again("none");
    expect(await sim.orders()).toMatchObject({ freshness: "late", fresh_until });
  });

  test("the worst of today's keys counts, and neither one that has left nor one that has had no turn", async () => {
    const sim = await simOf({ ...daily, keys: ["acme", "slow"] }, orders());
    sim.results["a 20260914=slow"] = skips;
    await sim.make("20260905", "20260914");
    expect(await sim.orders()).toMatchObject({ freshness: "late", worst_key: "slow" });
    expect(sim.posts.at(-1).cause).toContain("none for slow since 2026-09-07T00:00");
    await sim.publish({ ...daily, keys: ["acme", "new"] }, orders());
    expect(await sim.orders()).toMatchObject({ freshness: "fresh" });
  });

  test("a key that never gives data is late from its first run, though the graph is published again", async () => {
    const graph = { keys: ["acme", "idle"] };
    const sim = await simOf(graph, orders("10m"));
    sim.results["a none=idle"] = skips;
    await sim.make("none");
    expect((await sim.orders()).freshness).toBeUndefined();
    await sim.pass(10 * minute);
    await sim.publish(graph, orders("9m"));
    await sim.again("none=acme");
    await sim.again("none=idle");
    expect(await sim.orders()).toMatchObject({ freshness: "late", worst_key: "idle" });
  });

  test("a key whose data is older than the search goes is late", async () => {
    const sim = await simOf({ ...daily, keys: ["acme", "slow"] }, orders());
    await sim.make("20260701");
    await sim.finishBackfill(await sim.backfill({ from: "2026-08-01", to: "2026-09-14", keys: ["acme"] }));
    expect(await sim.orders()).toMatchObject({ freshness: "late", worst_key: "slow" });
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
    const sim = await simOf(keyed, checked("warn"));
    sim.results = results;
    await sim.make("20260914");
    const partition = state === "passed" ? undefined : "20260914=acme";
    expect((await sim.orders()).checks).toMatchObject([{ state, partition }]);
  });

  test("a key without a run keeps a check from passing, and its older failure still shows", async () => {
    const sim = await simOf(keyed, checked("warn"));
    await sim.make("20260913=zed");
    expect((await sim.orders()).checks).toMatchObject([{ state: "pending", keys: 1 }]);
    sim.results["c 20260913=acme"] = fails;
    await sim.make("20260913=acme", "20260914=zed");
    expect((await sim.orders()).checks).toMatchObject([{ state: "failed", partition: "20260913=acme" }]);
  });

  test("a check is skipped when a skip passes over its asset too", async () => {
    const sim = await simOf(daily, [
      node("a", { produces: "raw" }),
      node("b", { produces: "orders", consumes: ["raw"] }),
      checked()[1],
    ]);
    sim.results["a 20260914"] = skips;
    await sim.make("20260914");
    expect((await sim.orders()).checks).toMatchObject([{ state: "skipped" }]);
  });

  test("a marked check shows as marked, and holds nothing back", async () => {
    const sim = await simOf(daily, checked("error"));
    await sim.finish(mark(sim.app, { graph: "g", partitions: { from: "20260901", to: "20260903" }, output: "0" }));
    expect((await sim.orders()).checks).toMatchObject([{ state: "marked" }]);
    expect((await newestSuccess(sim.app.records, sim.definition.graph, "orders"))?.[0]).toBe("20260903");
  });

  test("a check that a skip passes over holds nothing back", async () => {
    const sim = await simOf({}, [
      node("a", { produces: "orders" }),
      node("sample"),
      node("c", { checks: "orders", after: ["sample"] }),
      node("use", { produces: "report", consumes: ["orders"] }),
      node("mail", { after: ["c"] }),
    ]);
    sim.results["sample none"] = skips;
    await sim.make("none");
    expect(sim.attempts.map(({ node }) => node).sort()).toEqual(["a", "sample", "use"]);
    expect((await sim.orders()).checks).toMatchObject([{ state: "skipped" }]);
    expect((await newestSuccess(sim.app.records, sim.definition.graph, "orders"))?.[0]).toBe("none");
  });
});

test("a list with an item that is no key is reported once, and no run starts", async () => {
  const sim = new SimulatedSystem("2026-09-15T00:50Z");
  await sim.publish({ name: "l" }, [node("list", { produces: "names" })]);
  const graph = { partition: "hourly", schedule: "0 * * * *", keys_from: "names" };
  await sim.publish(graph, undefined, undefined, [{ url: "http://hooks.test/x" }]);
  sim.behave = () => ({ result: { ...succeeded, output: '["acme",null]' } });
  const posts = [];
  sim.daemon({
    alertTransport: { post: async ({ body }) => posts.push(JSON.parse(body)) && { kind: "sent" }, page() {} },
  });
  await start(sim.app, "l", ["none"]);
  await sim.runTo("2026-09-15T02:20Z");
  expect(posts).toMatchObject([{ event: "failed", cause: expect.stringContaining("cannot be a key: null") }]);
  expect(sim.attempts).toHaveLength(1);
});
