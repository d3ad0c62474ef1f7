import { expect, test } from "vitest";
import { start } from "../../src/features/runs/start.js";
import { node } from "../engine/in-memory.js";
import { minute, Site } from "./site.js";

/** Answers reads of an asset's records a minute late, from the first write of a waiting task state on. */
function delayReadsOf(asset, site) {
  const bucketOf = site.store.bucket.bind(site.store);
  const delays = { count: 0 };
  let isWaiting = false;
  site.store.bucket = (...args) => {
    const bucket = bucketOf(...args);
    return {
      ...bucket,
      put(key, value, options) {
        isWaiting ||= value.includes('"for":"source"');
        return bucket.put(key, value, options);
      },
      async get(key) {
        const entry = await bucket.get(key);
        if (isWaiting && key.startsWith(`swale.assets.${asset}.`) && delays.count++ === 0)
          await new Promise((resolve) => site.clock.after(minute, resolve));
        return entry;
      },
    };
  };
  return delays;
}

test("a source that is materialized in the middle of a check for it is not missed", async () => {
  const site = new Site("2026-09-15T00:00Z");
  const delays = delayReadsOf("orders", site);
  await site.publish({ name: "shop" }, [node("orders", { produces: "orders" })]);
  await site.publish({}, [node("report", { produces: "report", consumes: ["orders"] })], [{ asset: "orders" }]);
  site.behave = ({ graph }) => ({ ms: graph === "shop" ? minute / 2 : 100 });
  await start(site.app, "shop", ["none"]);
  await start(site.app, "g", ["none"]);
  site.daemon();
  await site.pass(0.9 * minute);
  expect([delays.count, (await site.run("none", "shop")).state]).toEqual([1, "complete"]);
  expect(site.attempts.map((attempt) => attempt.node)).toEqual(["orders"]);
  await site.pass(minute);
  expect((await site.run("none")).state).toBe("complete");
});
