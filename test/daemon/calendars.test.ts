// Schedules and triggers over days off, on a virtual clock.
import { expect, test } from "vitest";
import { missingRuns } from "../../src/features/schedules/missing-runs.js";
import { node } from "../engine/in-memory.js";
import { SimulatedSystem } from "./simulated-system.js";

// Christmas is a Friday.
const calendar = { days: "mon-fri", except: ["2026-12-25"] };
const daily = { partition: "daily", start: "2026-12-23" };
const ran = (sim, graph) => sim.attempts.flatMap((each) => (each.graph === graph ? each.partition.slice(6) : []));
const reader = (sim, name, graph, source) =>
  sim.publish(
    { name, trigger: "sources", ...graph },
    [node(name, { produces: name, consumes: [source.asset] })],
    [source],
  );

test("ticks, lookback and triggers pass over days off, and an added day was not missed", async () => {
  const sim = new SimulatedSystem("2026-12-24T00:00:00Z");
  const market = { ...daily, name: "market", schedule: "0 6 * * mon-fri" };
  await sim.publish({ ...market, ...calendar }, [node("close", { produces: "close" })]);
  await sim.publish({ ...market, ...calendar, name: "late", lookback: 1 });
  await sim.publish({ ...daily, name: "web", schedule: "0 6 * * *" }, [node("hits", { produces: "hits" })]);
  await reader(sim, "always", daily, { asset: "close" });
  await reader(sim, "week", { partition: "weekly" }, { asset: "close" });
  const past = [node("sum", { produces: "sum", consumes: ["close", "before"] })];
  const sources = [{ asset: "close" }, { name: "before", asset: "sum", offset: -1 }];
  await sim.publish({ ...daily, ...calendar, name: "running", trigger: "sources" }, past, sources);
  for (const date of ["24", "25", "26", "27", "28"]) await sim.runOnce(`2026-12-${date}T07:00:00Z`);
  // Its source ends on a Sunday when it is first published.
  await reader(sim, "office", { ...daily, ...calendar }, { asset: "hits" });
  await sim.runOnce("2026-12-28T08:00:00Z");
  expect(ran(sim, "office")).toEqual(["23", "24"]);
  // The week has all its days on Friday, which is before its end.
  const weeks = sim.attempts.filter(({ graph }) => graph === "week");
  expect(weeks.map(({ atMs }) => new Date(atMs).getUTCDate())).toEqual([25, 28]);
  await sim.runOnce("2026-12-29T07:00:00Z");
  for (const graph of ["market", "running", "office"]) expect(ran(sim, graph), graph).toEqual(["23", "24", "28"]);
  expect(ran(sim, "late").sort()).toEqual(["23", "23", "24", "24", "28"]);
  expect(ran(sim, "always").sort()).toEqual(["23", "24", "25", "26", "27", "28"]);

  const existing = new Set(["20261223", "20261224", "20261228"]);
  const missing = async () => missingRuns(sim.app, "market", await sim.app.records.getGraph("market"), { existing });
  expect(await missing()).toEqual([]);
  await sim.publish(market, [node("close", { produces: "close" })]);
  expect(await missing()).toEqual([]);
});
