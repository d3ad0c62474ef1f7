import { expect, test } from "vitest";
import { rerun } from "../../src/features/runs/rerun.js";
import { start } from "../../src/features/runs/start.js";
import { day, SimulatedSystem } from "../daemon/simulated-system.js";
import { node, succeeded } from "../engine/in-memory.js";
import { meter } from "./meter.js";

const date = (days) => new Date(Date.parse("2025-01-01") + days * day).toISOString().slice(0, 10).replaceAll("-", "");

/** Every day skips but those in `loaded`, whose output is their date. */
async function afterSkips(days) {
  const sim = new SimulatedSystem("2026-09-15T00:00Z");
  const reading = meter(sim.store);
  const loaded = new Set([date(0)]);
  const params = { argv: ["task", "{{ upstream.before | json }}"] };
  await sim.publish(
    { partition: "daily", start: "2025-01-01" },
    [node("add", { produces: "total", consumes: ["before"], params })],
    [{ name: "before", asset: "total", offset: -1 }],
  );
  sim.behave = ({ partition }) => ({
    result: loaded.has(partition) ? { ...succeeded, output: partition } : { ...succeeded, skips: "empty" },
  });
  sim.daemon();
  await sim.finishBackfill(await sim.backfill({ from: date(0), to: date(days) }));
  return { sim, loaded, readsPerDay: reading.count / days, lastRead: () => sim.attempts.at(-1).argv[1] };
}

test("a day costs no more after 240 skips than after 80", async () => {
  const [short, long] = [await afterSkips(80), await afterSkips(240)];
  expect(long.lastRead()).toBe(date(0));
  expect(long.readsPerDay).toBeLessThan(1.15 * short.readsPerDay);
});

test("a day in a long row of skips that is materialized after all is what later days read", async () => {
  const { sim, loaded, lastRead } = await afterSkips(40);
  loaded.add(date(15));
  await rerun(sim.app, { graph: "g", partition: date(15) }, "add");
  await sim.until(sim.isIdle);
  await start(sim.app, "g", [date(41)]);
  await sim.until(sim.isIdle);
  expect(lastRead()).toBe(date(15));
});
