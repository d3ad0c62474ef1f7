// Corrections of old partitions and newer `latest` sources, also in a store that the first release wrote.
import { expect, test } from "vitest";
import { digest, versionOf } from "../../src/core/staleness/fingerprint.js";
import { rerun } from "../../src/features/runs/rerun.js";
import { start } from "../../src/features/runs/start.js";
import { Planner } from "../../src/features/staleness/planner.js";
import { minute, Site } from "../daemon/site.js";
import { dirs, node, succeeded } from "../engine/in-memory.js";

const [old, recent] = ["20250101", "20260912"];
const made = (site, name) => site.attempts.filter((each) => each.node === name).map(({ partition }) => partition);
const reasons = async (site, { graph }, partition = "none") =>
  Array.from((await new Planner(site.app, graph, dirs).plan(partition)).values(), ({ reason }) => reason);

async function make(site, graph, ...partitions) {
  await start(site.app, graph, partitions);
  await site.pass(minute);
}

async function correct(site, ...partitions) {
  for (const partition of partitions) await rerun(site.app, { graph: "g", partition }, "sold");
  await site.pass(minute);
}

/** Leaves the assets' records as the first release wrote them. `sources` gives the versions that it noted, by key. */
async function asFirstRelease({ app: { records } }, sources = {}) {
  for (const { key, value } of await records.outcomes.list({ pattern: "swale.assets.*.*" })) {
    const fingerprint = { ...value.fingerprint, format: undefined, sources: sources[key] ?? value.fingerprint.sources };
    await records.outcomes.put(key, { ...value, fingerprint });
  }
}

async function shop(header, source, maker) {
  const site = new Site("2026-09-15T12:00Z");
  await site.publish({ partition: "daily" }, [node("sold", { produces: "sales", ...maker })]);
  const nodes = [node("book", { produces: "booked", consumes: ["sales"] })];
  const definition = await site.publish({ name: "books", ...header }, nodes, [{ asset: "sales", ...source }]);
  return { site, definition };
}

const following = { partition: "daily", trigger: "sources", refresh: true };

test.each([
  [{}, [old, recent]],
  [{ catchup: "10d" }, [recent]],
])("with %j, refresh follows corrections of %j", async (bound, expected) => {
  const { site } = await shop({ partition: "daily", refresh: true, ...bound });
  site.daemon();
  await make(site, "g", old, recent);
  await make(site, "books", old, recent);
  site.attempts.length = 0;
  await correct(site, old, recent);
  expect(made(site, "book")).toEqual(expected);
});

test("an upgrade replays no old correction, and a later one is followed even if no daemon sees it happen", async () => {
  const { site } = await shop(following);
  const work = async (runsSchedules, action) => {
    site.attempts.length = 0;
    const daemon = site.daemon({ runsSchedules });
    await action();
    daemon.crash();
    return made(site, "book");
  };
  await work(true, () => make(site, "g", old, recent));
  await work(false, () => correct(site, old, recent));
  await asFirstRelease(site);
  expect(await work(true, () => site.pass(minute))).toEqual([recent]);
  await work(false, () => correct(site, old));
  expect(await work(true, () => site.pass(minute))).toEqual([old]);
});

test("a graph without partitions is stale once its latest source has a newer one, and history is not", async () => {
  const { site, definition } = await shop({}, { latest: true });
  const nodes = [node("day", { after: ["sales"] })];
  const history = await site.publish({ name: "days", partition: "daily" }, nodes, [{ asset: "sales", latest: true }]);
  site.daemon();
  await make(site, "g", recent);
  await make(site, "books", "none");
  await make(site, "days", recent);
  await make(site, "g", old);
  expect(await reasons(site, definition)).toEqual([]);
  await make(site, "g", "20260913");
  expect(await reasons(site, definition)).toEqual(["its source sales: there is a newer sales, for 20260913"]);
  expect(await reasons(site, history, recent)).toEqual([]);
});

test.each([
  [false, 3],
  [true, 1],
])("with cutoff = %s on the same data, refresh runs it %i times", async (cutoff, count) => {
  const { site } = await shop({ refresh: true }, { latest: true }, { cutoff });
  site.daemon();
  await make(site, "g", recent);
  await make(site, "books", "none");
  await make(site, "g", "20260913");
  await correct(site, "20260913");
  expect(made(site, "book")).toHaveLength(count);
});

test("a result of the first release takes the newest at the upgrade as what it read", async () => {
  const { site, definition } = await shop({}, { latest: true });
  site.daemon();
  await make(site, "g", old);
  await make(site, "books", "none");
  await make(site, "g", recent);
  await asFirstRelease(site, { "swale.assets.booked.none": { sales: "latest" } });
  expect(await reasons(site, definition)).toEqual([]);
  await make(site, "g", "20260913");
  expect(await reasons(site, definition)).toHaveLength(1);
});

test("a result of the first release that read a skip in its own past stays up to date", async () => {
  const site = new Site("2026-09-15T12:00Z");
  const nodes = [node("add", { produces: "total", consumes: ["before"] })];
  const source = [{ name: "before", asset: "total", offset: -1 }];
  const definition = await site.publish({ partition: "daily", start: "2026-09-10" }, nodes, source);
  site.behave = ({ partition }) => (partition === "20260910" ? {} : { result: { ...succeeded, skips: "empty" } });
  site.daemon();
  await make(site, "g", "20260910", "20260911", recent);
  const { value: skipped } = await site.app.records.outcomes.get("swale.assets.total.20260911");
  const before = digest(JSON.stringify(["total", { partitions: ["20260911"], isList: false }, [versionOf(skipped)]]));
  await asFirstRelease(site, { [`swale.assets.total.${recent}`]: { before } });
  expect(await reasons(site, definition, recent)).toEqual([]);
});
