import { expect, test } from "vitest";
import { timeOf } from "../../src/core/partitions/partition-keys.js";
import { lastKeyPart, storeKeys } from "../../src/core/records/store-keys.js";
import { graphOverview, graphStatuses } from "../../src/features/graphs/status.js";
import { forget } from "../../src/features/runs/forget.js";
import { missingRuns } from "../../src/features/schedules/missing-runs.js";
import { openRecords } from "../../src/storage/records/records.js";
import { hour, SimulatedSystem } from "../daemon/simulated-system.js";
import { meter } from "./meter.js";

const begin = "2026-01-01T00:00Z";
const states = ["active", "complete", "failed", "cancelled", "expired"];
const partitionAt = (hours) => new Date(Date.parse(begin) + hours * hour).toISOString().slice(0, 13).replace(/-/g, "");

/** Its records are written directly, as by a release that knows of no index. */
async function history(hours, { schedule = "0 * * * *", ...graph } = {}, seed = 1) {
  const sim = new SimulatedSystem(begin, seed);
  const reading = meter(sim.store);
  const app = () => ({ ...sim.app, records: openRecords(sim.store) });
  const { hash } = await sim.publish({ partition: "hourly", schedule, ...graph });
  sim.clock.jump(hours * hour + 1000);
  const put = (partition, state = sim.rng.pick(states)) =>
    sim.app.records.runs.put(storeKeys.run({ graph: "g", partition }), {
      ...{ definition: hash, id: partition.replace(/\W/g, ""), state, epoch: 0, cancels: 0, requested_at_ms: 0 },
      bounds: /^\d/.test(partition) ? { start_ms: 0, end_ms: 1 } : undefined,
    });
  const suffixes = graph.keys?.map((key) => `=${key}`) ?? [""];
  for (let at = 0; at < hours; at++)
    if (sim.rng.chance(0.9)) for (const suffix of suffixes) await put(partitionAt(at) + suffix);
  return { sim, reading, app, put, suffixes };
}

async function countedOneByOne(app) {
  const runs = await app.records.runs.list({ pattern: "swale.runs.g.*" });
  const made = new Set(runs.map(({ key }) => timeOf(lastKeyPart(key))));
  const missing = await missingRuns(app, "g", (await app.records.graphs.get("swale.graphs.g")).value, {
    existing: made,
  });
  const count = (state) => [state, runs.filter(({ value }) => value.state === state).length];
  return {
    status: {
      ...Object.fromEntries(states.map(count)),
      missed: missing.filter(({ state }) => state === "missed").length,
    },
    recent: runs.slice(-30).map(({ key }) => lastKeyPart(key)),
    latestTime: timeOf(lastKeyPart(runs.findLast(({ value }) => value.bounds).key)),
  };
}

test.each([
  ["an hourly schedule", 1200, {}],
  ["a schedule with gaps and catchup", 1200, { schedule: "30 9-17 * * 1-5", catchup: "600h" }],
  ["current", 1200, { schedule: "*/20 * * * *", current: true }],
  ["keys", 400, { keys: ["a", "b c", "d"] }],
])("with %s, a server and a new process count what is there through any change", async (_, hours, graph) => {
  const { sim, app, put, suffixes } = await history(hours, graph);
  const { rng } = sim;
  const server = app();
  for (let round = 0; round < 6; round++) {
    const { latestTime, ...expected } = await countedOneByOne(sim.app);
    for (const reader of [server, app()]) {
      const overview = await graphOverview(reader, "g", 30);
      expect(overview).toMatchObject(expected);
      expect(timeOf(overview.status.latest.partition)).toBe(latestTime);
    }
    const any = () => partitionAt(rng.between(-50, hours + 5)) + rng.pick(suffixes);
    for (let left = rng.pick([1, 5, 400]); left > 0; left--) await put(any());
    if (round === 1) await put("by-hand");
    if (round === 3) {
      const partition = any();
      await put(partition, "expired");
      await graphStatuses(server);
      await forget(sim.app, { graph: "g", partition });
    }
    sim.clock.jump(rng.between(0, 30) * hour);
  }
});

async function readsAfterANewRun(hours) {
  const { reading, app, put } = await history(hours);
  const server = app();
  await graphStatuses(server);
  await put(partitionAt(hours));
  const readsOf = async (reader) => {
    const before = reading.count;
    await graphStatuses(reader);
    return reading.count - before;
  };
  return { server: await readsOf(server), command: await readsOf(app()) };
}

test("a status reads no more after 5,000 hours of runs than after 700", async () => {
  const [short, long] = [await readsAfterANewRun(700), await readsAfterANewRun(5000)];
  expect(long.server).toBe(short.server);
  expect(long.server).toBeLessThan(20);
  // At most the last span.
  expect(long.command).toBeLessThan(520);
});
