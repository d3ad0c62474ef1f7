// Checks the ninth invariant by counting a daemon's reads from and writes to its store.
import { expect, test } from "vitest";
import { start } from "../../src/features/runs/start.js";
import { day, SimulatedSystem } from "../daemon/simulated-system.js";
import { node } from "../engine/in-memory.js";
import { meter } from "../load/meter.js";

/** Chains of five, side by side. */
const chains = (size) => Array.from({ length: size }, (_, i) => node(`n${i}`, { after: i % 5 ? [`n${i - 1}`] : [] }));

async function costOfTask({ size, earlierRuns }) {
  const sim = new SimulatedSystem("2026-09-15T00:00Z");
  const reading = meter(sim.store);
  await sim.publish({ partition: "daily" }, chains(size));
  sim.daemon({ slots: { each: 20, pools: {} } });
  const make = async (daysAgo) => {
    await start(sim.app, "g", [new Date(sim.clock.now() - daysAgo * day).toISOString().slice(0, 10)]);
    const goal = sim.attempts.length + size;
    await sim.until(() => sim.attempts.length === goal);
    await sim.pass(1000);
  };
  // The first pass of retention reads the runs' records, whatever the tasks do.
  await sim.pass(15_000);
  for (let run = 0; run < earlierRuns; run++) await make(run + 2);
  const before = reading.count;
  await make(1);
  expect((await sim.run("20260914")).state).toBe("complete");
  return (reading.count - before) / size;
}

test("a task costs no more in a graph of ten times the size, or after twenty earlier runs", async () => {
  const usual = await costOfTask({ size: 50, earlierRuns: 0 });
  expect(usual).toBeGreaterThan(3);
  expect(await costOfTask({ size: 500, earlierRuns: 0 })).toBeLessThan(usual * 1.05);
  expect(await costOfTask({ size: 50, earlierRuns: 20 })).toBeLessThan(usual * 1.05);
});
