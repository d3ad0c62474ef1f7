// Ticks that rerun runs, or start many: lookback, current and partition keys.
import { expect, test } from "vitest";
import { node } from "../engine/in-memory.js";
import { hour, minute, SimulatedSystem, second } from "./simulated-system.js";

const hourly = { partition: "hourly", schedule: "0 * * * *", start: "20260915T00" };
const clockTime = (ms) => new Date(ms).toISOString().slice(11, 16);

/** Records each start or rerun of each run, with the tick that caused it and the state that the run was in. */
function followRuns(sim) {
  const [raised, states] = [{}, {}];
  sim.checker.wrote = (key, run) => {
    if (!key.startsWith("swale.runs.")) return;
    const name = key.split(".").slice(2).join("/");
    raised[name] ??= [];
    if (run.state === "active")
      raised[name].push({ at: run.fired_at_ms && clockTime(run.fired_at_ms), was: states[name] });
    states[name] = run.state;
  };
  return raised;
}

async function throughCrashes(seed) {
  const sim = new SimulatedSystem("2026-09-15T00:59:50Z", seed);
  const raised = followRuns(sim);
  const mail = node("mail", { after: ["a"], once: true });
  const keyed = (keys) => sim.publish({ ...hourly, name: "keyed", keys, lookback: 1 });
  await sim.publish({ ...hourly, name: "late", lookback: 2 }, [node("a"), mail]);
  await sim.publish({ name: "table", schedule: "0 * * * *", current: true });
  await keyed(["gone", "kept"]);
  let deaths = 0;
  let daemons = [sim.daemon(), sim.daemon()];
  for (let tick = 1; tick <= 4; tick++) {
    if (tick === 3) await keyed(["kept", "new"]);
    for (let step = 0; step < 90; step++) {
      sim.faults.crash = step < 50 ? sim.rng.pick([0.002, 0.02]) : 0;
      await sim.pass(second);
      deaths += daemons.filter(({ isDead }) => isDead).length;
      daemons = daemons.map((process) => (process.isDead ? sim.daemon() : process));
    }
    for (const process of daemons) process.crash();
    sim.skipTo(`2026-09-15T0${tick}:59:50Z`);
    daemons = [sim.daemon(), sim.daemon()];
  }
  const ticks = Object.fromEntries(
    Object.entries(raised).map(([name, all]) => [name, all.map(({ at }) => at ?? "start").join(" ")]),
  );
  expect(ticks, `seed ${seed}`).toEqual({
    "late/20260915T00": "start 02:00 03:00",
    "late/20260915T01": "start 03:00 04:00",
    "late/20260915T02": "start 04:00",
    "late/20260915T03": "start",
    "table/none": "01:00 02:00 03:00 04:00",
    "keyed/20260915T00=gone": "start 02:00",
    "keyed/20260915T00=kept": "start 02:00",
    "keyed/20260915T01=gone": "start",
    "keyed/20260915T01=kept": "start 03:00",
    "keyed/20260915T02=kept": "start 04:00",
    "keyed/20260915T02=new": "start 04:00",
    "keyed/20260915T03=kept": "start",
    "keyed/20260915T03=new": "start",
  });
  expect(await sim.isIdle()).toBe(true);
  const mails = sim.attempts.filter((attempt) => attempt.node === "mail");
  // A task fails if three daemons in a row die under it, and no later tick reruns the last partition.
  const last = await sim.app.records.outcomes.get("swale.tasks.late.20260915T03.a");
  const due = /died 3 times/.test(last.value.error) ? 3 : 4;
  return { deaths, due, mails: new Set(mails.map(({ idempotencyKey }) => idempotencyKey)).size };
}

test("each tick is applied once to each run that it concerns, though daemons die at any await", async () => {
  let deaths = 0;
  for (let seed = 1; seed <= 12; seed++) {
    const seen = await throughCrashes(seed);
    expect(seen.mails, `seed ${seed}`).toBe(seen.due);
    deaths += seen.deaths;
  }
  expect(deaths).toBeGreaterThan(100);
});

test("ticks that find the open partition's run active wait as one, through a change of daemon", async () => {
  const sim = new SimulatedSystem("2026-09-15T09:59:30Z");
  const raised = followRuns(sim);
  sim.behave = () => ({ ms: sim.attempts.length === 0 ? hour : second });
  await sim.publish({ partition: "daily", schedule: "0-3 10 * * *", current: true });
  const first = sim.daemon();
  await sim.pass(5 * minute);
  expect(sim.events("firing_waits")).toHaveLength(3);
  first.crash();
  sim.daemon();
  await sim.pass(minute);
  expect(raised).toEqual({ "g/20260915": [{ at: "10:00" }, { at: "10:03", was: "complete" }] });
  expect(await sim.keys("freshet.waiting.**")).toEqual([]);
});

test("a tick for many keys lets another graph's task go first", async () => {
  const sim = new SimulatedSystem("2026-09-15T00:59:59Z");
  await sim.publish({ ...hourly, keys: Array.from({ length: 300 }, (_, i) => `k${i}`) });
  await sim.publish({ name: "other", partition: "hourly", schedule: "1 * * * *", start: "20260915T00" });
  sim.behave = () => ({ ms: second });
  sim.daemon();
  await sim.until(() => sim.attempts.length === 301);
  const { atMs } = sim.attempts.find(({ graph }) => graph === "other");
  expect(atMs - Date.parse("2026-09-15T01:01Z")).toBeLessThan(2 * second);
  expect(sim.attempts.at(-1).atMs - atMs).toBeGreaterThan(minute);
});
