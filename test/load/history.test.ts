import { expect, test } from "vitest";
import { forget } from "../../src/control/forget.js";
import { graphOverview, graphStatuses } from "../../src/control/graph-status.js";
import { missingRuns } from "../../src/control/schedules.js";
import { timeOf } from "../../src/model/keyed.js";
import { keys, lastName } from "../../src/model/keys.js";
import { openRecords } from "../../src/records/records.js";
import { hour, Site } from "../daemon/site.js";
import { meter } from "./meter.js";

const begin = "2026-01-01T00:00Z";
const states = ["active", "complete", "failed", "cancelled", "expired"];
const partitionAt = (hours) => new Date(Date.parse(begin) + hours * hour).toISOString().slice(0, 13).replace(/-/g, "");

/** Its records are written directly, as by a release that knows of no index. */
async function history(hours, { schedule = "0 * * * *", ...graph } = {}, seed = 1) {
  const site = new Site(begin, seed);
  const reading = meter(site.store);
  const control = () => ({ ...site.control, records: openRecords(site.store) });
  const { hash } = await site.publish({ partition: "hourly", schedule, ...graph });
  site.clock.jump(hours * hour + 1000);
  const put = (partition, state = site.dice.pick(states)) =>
    site.control.records.runs.put(keys.run({ graph: "g", partition }), {
      ...{ definition: hash, id: partition.replace(/\W/g, ""), state, epoch: 0, cancels: 0, requested_at_ms: 0 },
      bounds: /^\d/.test(partition) ? { start_ms: 0, end_ms: 1 } : undefined,
    });
  const suffixes = graph.keys?.map((key) => `=${key}`) ?? [""];
  for (let at = 0; at < hours; at++)
    if (site.dice.chance(0.9)) for (const suffix of suffixes) await put(partitionAt(at) + suffix);
  return { site, reading, control, put, suffixes };
}

async function countedOneByOne(control) {
  const runs = await control.records.runs.list({ pattern: "swale.runs.g.*" });
  const made = new Set(runs.map(({ key }) => timeOf(lastName(key))));
  const missing = await missingRuns(control, "g", (await control.records.graphs.get("swale.graphs.g")).value, { made });
  const count = (state) => [state, runs.filter(({ value }) => value.state === state).length];
  return {
    status: {
      ...Object.fromEntries(states.map(count)),
      missed: missing.filter(({ state }) => state === "missed").length,
    },
    recent: runs.slice(-30).map(({ key }) => lastName(key)),
    latestTime: timeOf(lastName(runs.findLast(({ value }) => value.bounds).key)),
  };
}

test.each([
  ["an hourly schedule", 1200, {}],
  ["a schedule with gaps and catchup", 1200, { schedule: "30 9-17 * * 1-5", catchup: "600h" }],
  ["current", 1200, { schedule: "*/20 * * * *", current: true }],
  ["keys", 400, { keys: ["a", "b c", "d"] }],
])("with %s, a server and a new process count what is there through any change", async (_, hours, graph) => {
  const { site, control, put, suffixes } = await history(hours, graph);
  const { dice } = site;
  const server = control();
  for (let round = 0; round < 6; round++) {
    const { latestTime, ...expected } = await countedOneByOne(site.control);
    for (const reader of [server, control()]) {
      const overview = await graphOverview(reader, "g", 30);
      expect(overview).toMatchObject(expected);
      expect(timeOf(overview.status.latest.partition)).toBe(latestTime);
    }
    const any = () => partitionAt(dice.between(-50, hours + 5)) + dice.pick(suffixes);
    for (let left = dice.pick([1, 5, 400]); left > 0; left--) await put(any());
    if (round === 1) await put("by-hand");
    if (round === 3) {
      const partition = any();
      await put(partition, "expired");
      await graphStatuses(server);
      await forget(site.control, { graph: "g", partition });
    }
    site.clock.jump(dice.between(0, 30) * hour);
  }
});

async function readsAfterANewRun(hours) {
  const { reading, control, put } = await history(hours);
  const server = control();
  await graphStatuses(server);
  await put(partitionAt(hours));
  const readsOf = async (reader) => {
    const before = reading.count;
    await graphStatuses(reader);
    return reading.count - before;
  };
  return { server: await readsOf(server), command: await readsOf(control()) };
}

test("a status reads no more after 5,000 hours of runs than after 700", async () => {
  const [short, long] = [await readsAfterANewRun(700), await readsAfterANewRun(5000)];
  expect(long.server).toBe(short.server);
  expect(long.server).toBeLessThan(20);
  // At most the last span.
  expect(long.command).toBeLessThan(520);
});
