// Corrections of old partitions and newer `latest` sources, also in a store that the first release wrote.
import { expect, test } from "vitest";
import { digest, versionOf } from "../../src/core/staleness/fingerprint.js";
import { rerun } from "../../src/features/runs/rerun.js";
import { start } from "../../src/features/runs/start.js";
import { Planner } from "../../src/features/staleness/planner.js";
// The virtual clock does not wait for a module to load.
import "../../src/migration/staleness/completer.js";
import { takeBaselines } from "../../src/migration/staleness/take-baselines.js";
import { minute, SimulatedSystem } from "../daemon/simulated-system.js";
import { dirs, node, succeeded } from "../engine/in-memory.js";

const [old, recent] = ["20250101", "20260912"];
const ranFor = (sim, name) => sim.attempts.filter((each) => each.node === name).map(({ partition }) => partition);
const reasons = async (sim, { graph }, partition = "none") =>
  Array.from((await new Planner(sim.app, graph, dirs).plan(partition)).values(), ({ reason }) => reason);

async function runPartitions(sim, graph, ...partitions) {
  await start(sim.app, graph, partitions);
  await sim.pass(minute);
}

async function correct(sim, ...partitions) {
  for (const partition of partitions) await rerun(sim.app, { graph: "g", partition }, "sold");
  await sim.pass(minute);
}

/** Migrates the store as if the first release had written it. `sources` gives the versions that it noted, by key. */
async function asFirstRelease({ app }, sources = {}) {
  for (const [key, versions] of Object.entries(sources))
    await app.records.outcomes.modify(key, (old) => ({
      ...old,
      fingerprint: { ...old.fingerprint, sources: versions },
    }));
  await takeBaselines(app);
}

async function shop(header, source, producer) {
  const sim = new SimulatedSystem("2026-09-15T12:00Z");
  await sim.publish({ partition: "daily" }, [node("sold", { produces: "sales", ...producer })]);
  const nodes = [node("book", { produces: "booked", consumes: ["sales"] })];
  const definition = await sim.publish({ name: "books", ...header }, nodes, [{ asset: "sales", ...source }]);
  return { sim, definition };
}

const following = { partition: "daily", trigger: "sources", refresh: true };

test.each([
  [{}, [old, recent]],
  [{ catchup: "10d" }, [recent]],
])("with %j, refresh follows corrections of %j", async (bound, expected) => {
  const { sim } = await shop({ partition: "daily", refresh: true, ...bound });
  sim.daemon();
  await runPartitions(sim, "g", old, recent);
  await runPartitions(sim, "books", old, recent);
  sim.attempts.length = 0;
  await correct(sim, old, recent);
  expect(ranFor(sim, "book").sort()).toEqual(expected);
});

test("an upgrade replays no old correction, and a later one is followed even if no daemon sees it happen", async () => {
  const { sim } = await shop(following);
  const work = async (runsSchedules, action) => {
    sim.attempts.length = 0;
    const daemon = sim.daemon({ runsSchedules });
    await action();
    daemon.crash();
    return ranFor(sim, "book");
  };
  await work(true, () => runPartitions(sim, "g", old, recent));
  await work(false, () => correct(sim, old, recent));
  await asFirstRelease(sim);
  expect(await work(true, () => sim.pass(minute))).toEqual([recent]);
  await work(false, () => correct(sim, old));
  expect(await work(true, () => sim.pass(minute))).toEqual([old]);
});

test("a graph without partitions is stale once its latest source has a newer one, and history is not", async () => {
  const { sim, definition } = await shop({}, { latest: true });
  const nodes = [node("day", { after: ["sales"] })];
  const history = await sim.publish({ name: "days", partition: "daily" }, nodes, [{ asset: "sales", latest: true }]);
  sim.daemon();
  await runPartitions(sim, "g", recent);
  await runPartitions(sim, "books", "none");
  await runPartitions(sim, "days", recent);
  await runPartitions(sim, "g", old);
  expect(await reasons(sim, definition)).toEqual([]);
  await runPartitions(sim, "g", "20260913");
  expect(await reasons(sim, definition)).toEqual(["its source sales: there is a newer sales, for 20260913"]);
  expect(await reasons(sim, history, recent)).toEqual([]);
});

test.each([false, true])("history is stale once its latest source names another asset; migrated: %s", async (isOld) => {
  const sim = new SimulatedSystem("2026-09-15T12:00Z");
  await sim.publish({ partition: "daily" }, [node("sold", { produces: "sales" }), node("lent", { produces: "loans" })]);
  const reading = (asset) =>
    sim.publish(
      { name: "days", partition: "daily" },
      [node("day", { after: ["given"] })],
      [{ name: "given", asset, latest: true }],
    );
  const first = await reading("sales");
  sim.daemon();
  await runPartitions(sim, "g", recent);
  await runPartitions(sim, "days", recent);
  if (isOld) await asFirstRelease(sim, { [`swale.tasks.days.${recent}.day`]: { given: "latest" } });
  expect(await reasons(sim, first, recent)).toEqual([]);
  expect(await reasons(sim, await reading("loans"), recent)).toEqual([expect.stringMatching("^its source given: ")]);
});

test.each([
  [false, 3],
  [true, 1],
])("with cutoff = %s on the same data, refresh runs it %i times", async (cutoff, count) => {
  const { sim } = await shop({ refresh: true }, { latest: true }, { cutoff });
  sim.daemon();
  await runPartitions(sim, "g", recent);
  await runPartitions(sim, "books", "none");
  await runPartitions(sim, "g", "20260913");
  await correct(sim, "20260913");
  expect(ranFor(sim, "book")).toHaveLength(count);
});

test("a result of the first release takes the newest at the upgrade as what it read", async () => {
  const { sim, definition } = await shop({}, { latest: true });
  sim.daemon();
  await runPartitions(sim, "g", old);
  await runPartitions(sim, "books", "none");
  await runPartitions(sim, "g", recent);
  await asFirstRelease(sim, { "swale.assets.booked.none": { sales: "latest" } });
  expect(await reasons(sim, definition)).toEqual([]);
  await runPartitions(sim, "g", "20260913");
  expect(await reasons(sim, definition)).toHaveLength(1);
});

test("a result of the first release that read a skip in its own past stays up to date", async () => {
  const sim = new SimulatedSystem("2026-09-15T12:00Z");
  const nodes = [node("add", { produces: "total", consumes: ["before"] })];
  const source = [{ name: "before", asset: "total", offset: -1 }];
  const definition = await sim.publish({ partition: "daily", start: "2026-09-10" }, nodes, source);
  sim.behave = ({ partition }) => (partition === "20260910" ? {} : { result: { ...succeeded, skips: "empty" } });
  sim.daemon();
  await runPartitions(sim, "g", "20260910", "20260911", recent);
  const { value: skipped } = await sim.app.records.outcomes.get("swale.assets.total.20260911");
  const before = digest(JSON.stringify(["total", { partitions: ["20260911"], isList: false }, [versionOf(skipped)]]));
  await asFirstRelease(sim, { [`swale.assets.total.${recent}`]: { before } });
  expect(await reasons(sim, definition, recent)).toEqual([]);
});
