import { expect, test } from "vitest";
import { Site } from "../daemon/site.js";
import { node } from "../engine/in-memory.js";
import { meter } from "./meter.js";

async function readsPerKey(count) {
  const site = new Site("2026-09-15T00:00Z");
  const reading = meter(site.store);
  const keys = Array.from({ length: count }, (_, i) => `customer-${i}`);
  await site.publish({ partition: "daily", keys }, [node("a", { produces: "a" })]);
  await site.publish(
    { name: "total", partition: "daily", trigger: "sources", refresh: true },
    [node("t", { produces: "t", consumes: ["all"] })],
    [{ name: "all", asset: "a" }],
  );
  site.behave = () => ({ ms: site.dice.between(5, 50) });
  site.daemon({ slots: { each: 4, pools: {} } });
  const make = async (flags) => {
    await site.settled(await site.backfill({ from: "2026-09-14", to: "2026-09-14", ...flags }));
    await site.until(() => site.attempts.at(-1).graph === "total");
    await site.until(site.isIdle);
  };
  await make({});
  const before = reading.count;
  await make({ all: true });
  expect((await site.run("20260914", "total")).state).toBe("complete");
  return (reading.count - before) / count;
}

test("with refresh, a key costs no more among 300 than among 100", async () => {
  expect(await readsPerKey(300)).toBeLessThan(1.15 * (await readsPerKey(100)));
});
