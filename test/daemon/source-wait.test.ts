import { expect, test } from "vitest";
import { start } from "../../src/features/runs/start.js";
import { node } from "../engine/in-memory.js";
import { minute, SimulatedSystem } from "./simulated-system.js";

/** Answers reads of an asset's records a minute late, from the first write of a waiting task state on. */
function delayReadsOf(asset, sim) {
  const bucketOf = sim.store.bucket.bind(sim.store);
  const delays = { count: 0 };
  let isWaiting = false;
  sim.store.bucket = (...args) => {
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
          await new Promise((resolve) => sim.clock.after(minute, resolve));
        return entry;
      },
    };
  };
  return delays;
}

test("a source that is materialized in the middle of a check for it is not missed", async () => {
  const sim = new SimulatedSystem("2026-09-15T00:00Z");
  const delays = delayReadsOf("orders", sim);
  await sim.publish({ name: "shop" }, [node("orders", { produces: "orders" })]);
  await sim.publish({}, [node("report", { produces: "report", consumes: ["orders"] })], [{ asset: "orders" }]);
  sim.behave = ({ graph }) => ({ ms: graph === "shop" ? minute / 2 : 100 });
  await start(sim.app, "shop", ["none"]);
  await start(sim.app, "g", ["none"]);
  sim.daemon();
  await sim.pass(0.9 * minute);
  expect([delays.count, (await sim.run("none", "shop")).state]).toEqual([1, "complete"]);
  expect(sim.attempts.map((attempt) => attempt.node)).toEqual(["orders"]);
  await sim.pass(minute);
  expect((await sim.run("none")).state).toBe("complete");
});
