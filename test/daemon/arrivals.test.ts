// `trigger = "keys"` and items, on a virtual clock.
import { expect, test } from "vitest";
import { forget } from "../../src/features/runs/forget.js";
import { start } from "../../src/features/runs/start.js";
import { setPaused } from "../../src/features/schedules/pause.js";
import { node, succeeded } from "../engine/in-memory.js";
import { day, hour, minute, SimulatedSystem, second } from "./simulated-system.js";

const everyMinute = { name: "inbox", schedule: "* * * * *", current: true };
const loads = { name: "loads", keys_from: "files", trigger: "keys" };

/** Publishes a graph that lists `sim.list(attempt)`, and one that loads each key. `sim.loaded` has each load's item. */
async function inbox(lister, loader, seed = 1) {
  const sim = new SimulatedSystem("2026-09-15T00:00:30Z", seed);
  sim.loaded = [];
  sim.behave = (attempt) => {
    if (attempt.graph === "inbox") return { result: { ...succeeded, output: JSON.stringify(sim.list(attempt)) } };
    if (attempt.graph === "loads") sim.loaded.push(`${attempt.partition} ${attempt.partitionItem}`);
    else sim.total = Object.keys(JSON.parse(attempt.inputs.json).loaded);
    return {};
  };
  await sim.publish(lister, [node("list", { produces: "files" })]);
  await sim.publish({ ...loads, ...loader }, [node("load", { produces: "loaded" })]);
  return sim;
}

const publishTotal = (sim, graph) =>
  sim.publish(
    { name: "total", trigger: "sources", refresh: true, ...graph },
    [node("sum", { produces: "sum", consumes: ["loaded"] })],
    [{ asset: "loaded" }],
  );

async function listNext(sim, list) {
  sim.list = () => list;
  await sim.pass(minute);
  return sim.loaded.splice(0).sort();
}

test("a key runs once, through restarts, absences and retention, and a changed item refreshes it", async () => {
  const sim = await inbox(everyMinute, { refresh: true });
  let daemon = sim.daemon();
  const odd = 'it\'s/../é "x"';
  expect(await listNext(sim, [{ id: "a", v: 1 }, 7, "7", odd])).toEqual([
    'none=7 "7"',
    'none=a {"id":"a","v":1}',
    `none=${odd} ${JSON.stringify(odd)}`,
  ]);
  expect(await listNext(sim, [{ id: "a", v: 2 }, "b"])).toEqual(['none=a {"id":"a","v":2}', 'none=b "b"']);
  expect(await listNext(sim, [])).toEqual([]);
  expect((await sim.run("none=a", "loads")).item).toBe('{"id":"a","v":2}');

  daemon.crash();
  daemon = sim.daemon({ retentionMs: 2 * minute });
  await sim.until(async () => (await sim.run("none=a", "loads")).state === "expired");
  expect(await listNext(sim, [{ id: "a", v: 2 }, 7, "b", "c"])).toEqual(['none=c "c"']);
  await sim.until(async () => (await sim.run("none=7", "loads")).state === "expired");
  expect(await listNext(sim, [{ id: 7, v: 3 }])).toEqual(['none=7 {"id":7,"v":3}']);

  // A bad list starts nothing, and a forgotten key is new.
  expect(await listNext(sim, ["d", { id: "e", v: 1 }, { id: "e", v: 2 }])).toEqual([]);
  expect(sim.events("firing_failed")[0]).toContain('lists different items for the key "e"');
  await sim.finish(forget(sim.app, { graph: "loads", partition: "none=b" }));
  expect(await listNext(sim, ["b", "d"])).toEqual(['none=b "b"', 'none=d "d"']);

  // An expired run that a person starts again has its item, although the key has left the list.
  await sim.finish(start(sim.app, "loads", ["none=a"]));
  expect(await listNext(sim, [])).toEqual(['none=a {"id":"a","v":2}']);
});

test("the keys of expired runs make room for new ones", { tags: "long" }, async () => {
  const sim = await inbox({ ...everyMinute, schedule: "0 * * * *" }, {});
  const listOf = (letter) => Array.from({ length: 900 }, (_, at) => `${letter}${at}`.padEnd(200, "字"));
  for (const [at, letter] of ["a", "b"].entries()) {
    sim.list = () => listOf(letter);
    await sim.runOnce(`2026-09-15T0${at + 1}:00:10Z`);
  }
  expect([sim.loaded.length, sim.events("firing_failed")[0]]).toEqual([900, expect.stringContaining("900 KiB")]);
  sim.daemon({ retentionMs: 2 * minute });
  await sim.until(() => sim.loaded.length === 1800);
});

test("each key gets one run, though daemons die at any await, and a roll-up has them all", async () => {
  for (const seed of [1, 2, 3]) {
    const sim = await inbox(everyMinute, {}, seed);
    await publishTotal(sim);
    const keys = [];
    sim.list = () => keys;
    let daemon = sim.daemon();
    for (let step = 0; step < 60; step++) {
      if (step % 6 === 0 && step < 30) keys.push(`k${step}`, `l${step}`);
      sim.faults.crash = step < 36 ? 0.004 : 0;
      await sim.pass(10 * second);
      if (daemon.isDead) daemon = sim.daemon();
    }
    const created = sim.created.flatMap(({ run }) => (run.startsWith("loads/") ? run.slice(11) : []));
    expect([created.sort(), sim.total], `seed ${seed}`).toEqual([keys.toSorted(), keys.toSorted()]);
  }
});

test("with time partitions, a key belongs to the period of its first list, even of one made during a pause", async () => {
  const hourly = { name: "inbox", partition: "hourly", schedule: "0 * * * *", start: "20260914T22", catchup: "1d" };
  const sim = await inbox(hourly, { partition: "daily" });
  await publishTotal(sim, { partition: "daily" });
  const lists = { "20260914T22": [{ id: "a", n: 1 }], "20260914T23": ["b"], "20260915T00": ["b", "c"] };
  sim.list = ({ partition }) => lists[partition] ?? [];
  expect((await sim.runOnce("2026-09-16T00:00:30Z")).outcome).toBe("done");
  // The schedule's catchup does not reach the first day, so that is backfilled later.
  expect(sim.loaded.splice(0).sort()).toEqual(['20260915=b "b"', '20260915=c "c"']);
  expect(sim.total).toEqual(["b", "c"]);
  await sim.backfill({ graph: "inbox", from: "2026-09-14", to: "2026-09-14" });
  await sim.runOnce("2026-09-16T00:10:00Z");
  expect([sim.loaded, sim.total]).toEqual([['20260914=a {"id":"a","n":1}'], ["a"]]);
});

test("a key that arrives during its day runs once, and the day's roll-up has every key", async () => {
  const sim = await inbox({ ...everyMinute, schedule: "0 * * * *" }, { partition: "daily" });
  await publishTotal(sim, { partition: "daily" });
  sim.list = () => ["a"];
  await sim.runOnce("2026-09-15T01:00:10Z");
  sim.list = () => ["b"];
  await sim.runOnce(new Date(sim.clock.now() + hour).toISOString());
  await sim.runOnce(new Date(sim.clock.now() + day).toISOString());
  expect(sim.loaded).toEqual(['20260915=a "a"', '20260915=b "b"']);
  expect(sim.total).toEqual(["a", "b"]);
});

test("the keys of lists that were replaced during a pause start, but not those of a list that was followed", async () => {
  const sim = await inbox(everyMinute, {});
  let daemon = sim.daemon();
  expect(await listNext(sim, ["a", "gone"])).toEqual(['none=a "a"', 'none=gone "gone"']);
  await sim.finish(setPaused(sim.app, "loads", true));
  await sim.finish(forget(sim.app, { graph: "loads", partition: "none=gone" }));
  for (const list of [["b", { id: "c", v: 1 }], [], "no list", ["a"], [{ id: "c", v: 2 }]])
    expect(await listNext(sim, list)).toEqual([]);
  daemon.crash();
  daemon = sim.daemon();
  await sim.finish(setPaused(sim.app, "loads", false));
  await sim.until(() => sim.loaded.length === 2);
  expect(await listNext(sim, [])).toEqual(['none=b "b"', 'none=c {"id":"c","v":2}']);
  expect(sim.events("firing_failed")).toEqual([expect.stringContaining("passes over a list")]);
});
