// @module-tag slow
import { expect, test } from "vitest";
import { SimulatedSystem } from "../daemon/simulated-system.js";
import { node } from "../engine/in-memory.js";
import { meter } from "./meter.js";

async function readsPerKey(count) {
  const sim = new SimulatedSystem("2026-09-15T00:00Z");
  const reading = meter(sim.store);
  const keys = Array.from({ length: count }, (_, i) => `customer-${i}`);
  await sim.publish({ partition: "daily", keys }, [node("a", { produces: "a" })]);
  await sim.publish(
    { name: "total", partition: "daily", trigger: "sources", refresh: true },
    [node("t", { produces: "t", consumes: ["all"] })],
    [{ name: "all", asset: "a" }],
  );
  sim.behave = () => ({ ms: sim.rng.between(5, 50) });
  sim.daemon({ slots: { each: 4, pools: {} } });
  const make = async (flags) => {
    await sim.finishBackfill(await sim.backfill({ from: "2026-09-14", to: "2026-09-14", ...flags }));
    await sim.until(() => sim.attempts.at(-1).graph === "total");
    await sim.until(sim.isIdle);
  };
  await make({});
  const before = reading.count;
  await make({ all: true });
  expect((await sim.run("20260914", "total")).state).toBe("complete");
  return (reading.count - before) / count;
}

test("with refresh, a key costs no more among 300 than among 100", async () => {
  expect(await readsPerKey(300)).toBeLessThan(1.15 * (await readsPerKey(100)));
});
