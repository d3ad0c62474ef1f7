// Eight processes each add to one counter 200 times, and take turns in one lock, while things are killed. The counter
// is the list of its increments, so that one applied twice cannot hide one that was lost.
import { join } from "node:path";
import { expect, vi } from "vitest";
import { jsonLines, Project, repository } from "../support/project.js";
import { billing, rises, times } from "../support/state.js";

const steps = 200;

function checkCounter(counter, logger) {
  const [tried, added] = ["tries", "added"].map((kind) => logger.filter(({ event }) => event === kind));
  expect(new Set(counter).size).toBe(counter.length);
  expect(added.filter(({ id, count }) => counter[count - 1] !== id)).toEqual([]);
  expect(tried).toHaveLength(8 * steps);
  expect(added.length).toBeGreaterThan(0.9 * tried.length);
}

function checkLock(logger) {
  const turns = logger.filter(({ event }) => ["enters", "leaves", "held", "lost"].includes(event));
  const entries = turns.flatMap((turn, at) => (turn.event === "enters" ? { ...turn, at } : []));
  // Only a turn that its process saw through, and was told had held, is promised to be alone.
  const held = entries.filter(({ name, at }) => {
    const [left, verdict] = turns.slice(at + 1).filter((turn) => turn.name === name);
    return left?.event === "leaves" && verdict?.event === "held";
  });
  const intrusions = held.filter(
    ({ name, at }) =>
      turns.slice(at + 1).find((turn) => turn.event === "enters" || turn.name === name).event !== "leaves",
  );
  expect(intrusions).toEqual([]);
  expect(rises(entries.map(({ fence }) => fence))).toBe(true);
  expect(held.length).toBeGreaterThan(250);
}

/** `disturb` is called `kills` times along the way, with the processes that are running. */
export async function contend(store, kills, disturb) {
  const project = new Project();
  const logger = () => jsonLines(project.read("journal").replace(/[^\n]*$/, ""));
  const tries = () => logger().filter(({ event }) => event === "tries");
  const running = new Set();
  const working = times(8, async (i) => {
    for (;;) {
      const from = tries().filter(({ name }) => name === `p${i}`).length;
      const args = [join(repository, "test/state/contender.mjs"), store, "journal", `p${i}`, from, steps];
      const { child, ended } = project.spawn(process.execPath, args);
      running.add(child);
      const { exit, stderr } = await ended;
      running.delete(child);
      if (exit !== "SIGKILL") return expect([exit, stderr]).toEqual([0, ""]);
    }
  });
  for (let kill = 1; kill <= kills; kill++) {
    const isTime = () => tries().length >= (kill * 8 * steps) / (kills + 1);
    await Promise.race([working, vi.waitUntil(isTime, { timeout: 100_000, interval: 25 })]);
    await disturb([...running], kill);
  }
  await working;
  checkCounter((await (await billing(store)).cursors.get("counter")).value, logger());
  checkLock(logger());
}
