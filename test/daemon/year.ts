// A year of schedules. The daemon is killed at random awaits, sleeps, and stays down for days; graphs are edited,
// paused and resumed.
import { expect } from "vitest";
import { setPaused } from "../../src/features/schedules/pause.js";
import { node } from "../engine/in-memory.js";
import { day, hour, SimulatedSystem, second } from "./simulated-system.js";

const dates = (from, count) =>
  Array.from({ length: count }, (_, i) =>
    new Date(Date.parse(from) + i * day).toISOString().slice(0, 10).replaceAll("-", ""),
  );
const numbered = (prefix, count) =>
  Array.from({ length: count }, (_, i) => `${prefix}${String(i + 1).padStart(2, "0")}`);

/** Times that the clocks skip or repeat are among them. */
const times = ["0 0", "30 2", "59 23", "30 1", "0 12", "30 23"];
const graphs = [
  { name: "berlin", partition: "daily", timezone: "Europe/Berlin", days: "* * *", expected: dates("2026-01-01", 365) },
  { name: "havana", partition: "daily", timezone: "America/Havana", days: "* * *", expected: dates("2026-01-01", 365) },
  { name: "weeks", partition: "weekly", timezone: "America/Nuuk", days: "* * sat", expected: numbered("2026W", 53) },
  { name: "months", partition: "monthly", timezone: "Pacific/Auckland", days: "L * *", expected: numbered("2026", 12) },
];

export async function simulateYear(seed) {
  const sim = new SimulatedSystem("2025-12-28T12:00Z", seed);
  const { rng, clock } = sim;
  const edit = ({ name, partition, timezone, days }) =>
    sim.publish(
      { name, partition, timezone, start: "2026-01-01", catchup: "60d", schedule: `${rng.pick(times)} ${days}` },
      [node(rng.pick(["a", "b"]))],
    );
  for (const graph of graphs) await edit(graph);
  const seen = { deaths: 0, edits: 0 };
  let daemons = [];
  const paused = new Set();
  const revive = () => {
    const living = daemons.filter(({ isDead }) => !isDead);
    seen.deaths += daemons.length - living.length;
    daemons = living.length === 0 || (living.length === 1 && rng.chance(0.1)) ? [...living, sim.daemon()] : living;
  };
  while (clock.now() < Date.parse("2027-02-02T00:00Z")) {
    revive();
    sim.faults.crash = rng.pick([0, 0.002, 0.02]);
    await sim.pass(rng.between(0, 3 * second));
    if (rng.chance(0.1)) {
      await edit(rng.pick(graphs));
      seen.edits++;
    }
    for (const name of paused) if (rng.chance(0.5) && paused.delete(name)) await setPaused(sim.app, name, false);
    const { name } = rng.pick(graphs);
    if (rng.chance(0.05) && paused.add(name)) await setPaused(sim.app, name, true);
    await sim.pass(rng.between(0, 2 * second));
    if (rng.chance(0.1)) for (const process of daemons) process.crash();
    clock.jump(rng.between(0, rng.pick([hour, day, day, 4 * day])));
  }
  sim.faults.crash = 0;
  for (const name of paused) await setPaused(sim.app, name, false);
  revive();
  await sim.pass(60 * second);

  for (const { name, expected } of graphs) {
    const made = sim.created.flatMap(({ run }) => (run.startsWith(`${name}/2026`) ? run.split("/")[1] : []));
    expect(made.sort(), name).toEqual(expected);
    const runs = await Promise.all(expected.map((partition) => sim.run(partition, name)));
    // A task that was under three of the kills fails, by design.
    expect(runs.filter(({ state, epoch }) => state === "active" || epoch > 0)).toEqual([]);
  }
  expect(sim.created.filter(({ run }) => run.includes("/2025"))).toEqual([]);
  return seen;
}
