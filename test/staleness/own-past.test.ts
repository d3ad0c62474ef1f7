// A source that is the graph's own past: which partitions it passes over, and which it waits for.
import { expect, test } from "vitest";
import { cancel } from "../../src/features/runs/cancel.js";
import { rerun } from "../../src/features/runs/rerun.js";
import { start } from "../../src/features/runs/start.js";
import { Planner } from "../../src/features/staleness/planner.js";
import { day, minute, SimulatedSystem } from "../daemon/simulated-system.js";
import { dirs, node, succeeded } from "../engine/in-memory.js";
import { Project, sh } from "../support/project.js";

// 4 September 2026 is a Friday.
const weekdays = { partition: "daily", start: "2026-09-03", schedule: "0 6 * * mon-fri" };
const daily = { partition: "daily", start: "2026-09-03" };
const date = (number) => `202609${String(number).padStart(2, "0")}`;

/** Publishes a graph whose output for each day is its date. `results` overrides that, by date. */
async function books(graph, steps = {}, others = []) {
  const sim = new SimulatedSystem("2026-09-16T05:00Z");
  const params = { argv: ["task", "{{ upstream.before | json }}"] };
  const nodes = [
    node("load", { produces: "rows", consumes: others }),
    node("add", { produces: "total", consumes: ["before", "rows"], params }),
  ];
  const sources = [{ name: "before", asset: "total", offset: -1, ...steps }, ...others.map((asset) => ({ asset }))];
  const publish = (header) => sim.publish(header, nodes, sources);
  const results = {};
  sim.behave = ({ graph, node, partition }) => {
    const number = Number(partition.slice(6, 8));
    return (graph === "g" && results[`${node} ${number}`]) || { result: { ...succeeded, output: String(number) } };
  };
  const definition = await publish(graph);
  const make = async (...numbers) => {
    await start(sim.app, "g", numbers.map(date));
    await sim.pass(minute);
  };
  /** What the day's last attempt read. */
  const read = (number, key = "") =>
    sim.attempts.findLast((each) => each.node === "add" && each.partition === date(number) + key)?.argv[1];
  const stale = async (numbers, { graph } = definition) => {
    const found = [];
    for await (const [partition, plan] of new Planner(sim.app, graph, dirs).planEach(numbers.map(date), {}))
      if (plan.size > 0) found.push(Number(partition.slice(6)));
    return found;
  };
  const again = async (number, name) => {
    await rerun(sim.app, { graph: "g", partition: date(number) }, name);
    await sim.pass(minute);
  };
  return { sim, results, make, read, stale, again, publish };
}

const skip = { result: { ...succeeded, skips: "empty" } };

test("the days after an empty one are loaded", async () => {
  const load = sh(
    "load",
    "[ -e {{ partition }}.csv ] || exit 99; echo {{ partition }} {{ upstream.before }} >> done; echo 1",
    {
      produces: "loaded",
      consumes: ["before"],
      skip_on: 99,
    },
  );
  const project = new Project([load], daily);
  project.write(
    "graph.toml",
    `${project.read("graph.toml")}\n[[source]]\nname = "before"\nasset = "loaded"\noffset = -1\n`,
  );
  for (const number of [4, 6]) project.write(`${date(number)}.csv`);
  expect(await project.run("--from 2026-09-03 --to 2026-09-06")).toMatchObject({ exit: 0 });
  expect(project.lines("done")).toEqual(["20260904 null", "20260906 1"]);
});

test("it passes over a day that skipped, or whose upstream did, until that day is materialized after all", async () => {
  const { sim, results, make, read, stale, again } = await books(daily);
  Object.assign(results, { "add 4": skip, "load 5": skip });
  sim.daemon();
  await make(3, 4, 5, 6, 7);
  expect([read(6), read(7), await stale([3, 4, 5, 6, 7])]).toEqual(["3", "6", []]);
  await again(5, "load");
  expect(await stale([6, 7])).toEqual([]);
  delete results["load 5"];
  await again(5, "load");
  expect(await stale([3, 4, 5, 6, 7])).toEqual([6, 7]);
});

test.each(["failed", "cancelled", "missing"])("behind a skip, it waits for a day that is %s", async (state) => {
  const { sim, results, make, read } = await books(daily);
  results["add 3"] = state === "failed" ? { result: { kind: "failed", error: "no", cause: "final" } } : { ms: day };
  results["load 4"] = skip;
  sim.daemon();
  await make(...(state === "missing" ? [] : [3]), 4, 5);
  if (state === "cancelled") await cancel(sim.app, { graph: "g", partition: date(3) });
  await sim.pass(minute);
  expect(read(5)).toBeUndefined();
  delete results["add 3"];
  await start(sim.app, "g", [date(3)], { stale: true });
  await sim.pass(minute);
  expect(read(5)).toBe("3");
});

test("on a weekday schedule Monday follows Friday, and is stale once Saturday has run", async () => {
  const { sim, make, read, stale } = await books({ ...weekdays, catchup: "20d" });
  sim.daemon();
  await sim.pass(minute);
  expect([read(7), read(14), await stale([4, 7, 8])]).toEqual(["4", "11", []]);
  expect(await stale([4, 5, 7])).toEqual([5, 7]);
  await make(5);
  expect([read(5), await stale([7, 8])]).toEqual(["4", [7, 8]]);
});

test.each([
  [{ last: 3 }, "[4,7,9]"],
  [{ last: 9 }, "[3,4,7,9]"],
  [{ offset: -7 }, "3"],
  [{ offset: -2, last: 2 }, "[4,7]"],
])("with %j, and a Tuesday that skipped, Thursday reads %s", async (steps, expected) => {
  const { sim, results, read, stale } = await books({ ...weekdays, catchup: "20d" }, steps);
  results["add 8"] = skip;
  sim.daemon();
  await sim.pass(minute);
  expect([read(10), await stale([3, 4, 7, 8, 9, 10, 11, 14])]).toEqual([expected, []]);
});

test("each key passes over its own", async () => {
  const { sim, read } = await books({ ...weekdays, catchup: "20d", keys: ["x", "y"] });
  const { behave } = sim;
  sim.behave = (attempt) => (attempt.partition === `${date(4)}=y` ? skip : behave(attempt));
  sim.daemon();
  await sim.pass(minute);
  expect([read(7, "=x"), read(7, "=y")]).toEqual(["4", "3"]);
});

test("refresh carries a correction across a weekend, and a weekend day into Monday", async () => {
  const { sim, results, make, read, again } = await books({ ...weekdays, catchup: "20d", refresh: true });
  sim.daemon();
  await sim.pass(minute);
  results["add 4"] = { result: { ...succeeded, output: "400" } };
  await again(4, "add");
  expect(read(7)).toBe("400");
  await make(5);
  expect(read(7)).toBe("5");
});

test("a trigger passes over the days that its source's schedule never runs", async () => {
  const { sim, read } = await books({ ...daily, trigger: "sources" }, {}, ["trades"]);
  await sim.publish({ ...weekdays, name: "market", catchup: "20d" }, [node("a", { produces: "trades" })]);
  sim.daemon();
  await sim.pass(minute);
  expect([read(5), read(7), read(14)]).toEqual([undefined, "4", "11"]);
});

test("a schedule that is extended to weekends leaves earlier Mondays up to date", async () => {
  const { sim, stale, publish } = await books({ ...weekdays, catchup: "20d" });
  sim.daemon();
  await sim.pass(minute);
  expect(await stale([7, 14], await publish({ ...weekdays, schedule: "0 6 * * *" }))).toEqual([]);
});

test("retention protects the day behind those that the next run passes over", async () => {
  const { sim, results, read } = await books({ ...weekdays, catchup: "20d" });
  results["add 14"] = skip;
  sim.daemon({ retentionMs: minute });
  await sim.runTo("2026-09-16T06:01Z");
  expect([(await sim.run(date(10))).state, read(15)]).toEqual(["expired", "11"]);
});
