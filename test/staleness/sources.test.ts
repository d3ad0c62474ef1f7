import { stringify } from "smol-toml";
import { describe, expect, test } from "vitest";
import { partitionsUsing, windowOf } from "../../src/core/partitions/windows.js";
import { boundsIn } from "../../src/core/schedules/timeline.js";
import { parseDefinition } from "../../src/definition/toml/parse.js";
import { day, minute, SimulatedSystem } from "../daemon/simulated-system.js";
import { node } from "../engine/in-memory.js";
import { startDaemon } from "../support/daemon.js";
import { hasNats, sharedDeployment } from "../support/nats.js";
import { Project, Script, sh, until } from "../support/project.js";

const write = (project, graph, source, nodes) =>
  project.write(`${graph.name}.toml`, stringify({ graph, source, node: nodes }));
const asset = (name, command, consumes = []) =>
  sh(name, `echo ${name} {{ partition }} >> ran; ${command}`, { produces: name, consumes });
const sum = (name) => `echo $(( $(echo {{ upstream.${name} }} | tr '[,]' ' + ') ))`;

test("hours feed a day of 25, which feeds a window; rerunning one hour reruns one day and its seven windows", async () => {
  const project = new Project();
  const following = {
    partition: "daily",
    timezone: "America/Los_Angeles",
    trigger: "sources",
    refresh: true,
    catchup: "5000w",
  };
  write(
    project,
    { name: "hours", partition: "hourly", timezone: following.timezone },
    [],
    [asset("reading", "cat value")],
  );
  write(
    project,
    { name: "days", ...following, start: "2026-10-30" },
    [{ asset: "reading" }],
    [asset("day", sum("reading"), ["reading"])],
  );
  write(
    project,
    { name: "weeks", ...following },
    [{ name: "week", asset: "day", last: 7 }],
    [asset("window", sum("week"), ["week"])],
  );
  project.write("value", "1");
  expect(await project.freshet("publish hours.toml days.toml weeks.toml")).toMatchObject({ exit: 0, stderr: "" });
  const output = async (run) => (await project.freshet(`output ${run}`)).stdout.trim();
  const settled = (daemon, count) =>
    until(() => daemon.events("run_settled").filter(({ graph }) => graph === "weeks").length >= count);
  const first = await startDaemon(project);
  await project.freshet("backfill hours --from 2026-10-30 --to 2026-11-09 --wait");
  await settled(first, 11);
  expect([
    await output("days 2026-11-01 day"),
    await output("weeks 2026-10-30 window"),
    await output("weeks 2026-11-07 window"),
  ]).toEqual(["25", "24", "169"]);

  project.write("ran");
  project.write("value", "101");
  await project.freshet("rerun hours 2026-11-02T07 reading");
  await settled(first, 18);
  await first.stop("SIGTERM");
  const windows = [1, 2, 3, 4, 5, 6, 7].map((date) => `window 2026110${date}`);
  expect(project.lines("ran").sort()).toEqual(["day 20261101", "reading 20261102T07", ...windows]);
  expect([await output("weeks 2026-11-07 window"), await output("weeks 2026-11-08 window")]).toEqual(["269", "168"]);
  expect((await project.freshet("plan weeks.toml --from 2026-10-30 --to 2026-11-09")).stderr).toMatch("up to date");
  expect(await project.json("assets day")).toMatchObject([
    { partition: "20261109", ancestors: ["reading"], descendants: ["window"] },
  ]);
  expect((await project.freshet("assets --mermaid")).stdout).toMatch("a_reading --> a_day\n  a_day --> a_window");

  // A daemon catches up on what changed while none was up.
  await project.freshet("run hours.toml --partition 2026-11-10T07 --all");
  await settled(await startDaemon(project), 1);
  expect(await output("weeks 2026-11-09 window")).toBe("268");
});

test("a day of 25 hours waits for the last of them", async () => {
  const project = new Project();
  const timezone = "America/Los_Angeles";
  write(project, { name: "hours", partition: "hourly", timezone }, [], [asset("reading", "echo 1")]);
  const day = asset("day", sum("reading"), ["reading"]);
  write(project, { name: "days", partition: "daily", timezone }, [{ asset: "reading" }], [day]);
  await project.freshet("run hours.toml --from 2026-11-01T07 --to 2026-11-02T06");
  const run = project.start("run days.toml --partition 2026-11-01");
  await until(() => run.stderr.includes("waits for the source reading") || run.child.exitCode !== null);
  expect([run.stderr, project.lines("ran").length]).toEqual([expect.stringContaining("20261102T07"), 24]);
  await project.freshet("run hours.toml --partition 2026-11-02T07");
  await run.ended;
  expect((await project.freshet("output days 2026-11-01 day")).stdout).toBe("25\n");
});

test("a running total starts from null, goes in order, and is rerun from the partition that changed", async () => {
  const project = new Script(`export default graph({ name: "g", partition: "daily", start: "2026-01-01" })
  .source("previous", { asset: "total", offset: -1 })
  .asset("amount", { reads: ["in/{{ partition }}"] }, ({ partition }) => Number(fs.readFileSync("in/" + partition.key, "utf8")))
  .asset("total", { consumes: ["previous", "amount"] }, ({ inputs }) => (inputs.previous ?? 0) + inputs.amount);`);
  for (const date of [1, 2, 3, 4]) project.write(`in/2026010${date}`, "1");
  const range = "--from 2026-01-01 --to 2026-01-04";
  const total = async () => (await project.freshet("output g 2026-01-04 total")).stdout;
  await project.run(range);
  expect(await total()).toBe("4\n");
  project.write("in/20260102", "11");
  const plan = await project.json(`plan graph.ts ${range}`);
  expect(plan.map(({ partition, node }) => `${partition.at(-1)} ${node}`)).toEqual([
    "2 amount",
    "2 total",
    "3 total",
    "4 total",
  ]);
  await project.run(`${range} --stale`);
  expect(await total()).toBe("14\n");
  project.write("in/20260101", "101");
  await project.freshet("publish graph.ts");
  await startDaemon(project);
  expect((await project.freshet(`backfill g ${range} --stale --newest-first --wait`)).stderr).toMatch("oldest first");
  expect(await total()).toBe("114\n");
});

test("a run waits for its source and that one's check, holds no slot, says what for, and times out", async () => {
  const project = new Project();
  write(project, { name: "up" }, [], [asset("orders", "echo 7"), sh("sane", "test -e fixed", { checks: "orders" })]);
  const nodes = [
    asset("report", "echo {{ upstream.orders }}", ["orders"]),
    asset("other", "true"),
    asset("hasty", "true", ["soon"]),
  ];
  write(project, { name: "g" }, [{ asset: "orders" }, { name: "soon", asset: "orders", timeout: "100ms" }], nodes);
  const run = project.start("run g.toml --concurrency 1");
  await until(
    () => run.stdout.includes("other: succeeded") && run.stdout.includes("its source soon was not ready within 100ms"),
  );
  expect(run.stderr).toMatch(
    "report of g/none waits for the source orders: no graph of this store produces orders yet",
  );
  await project.freshet("run up.toml");
  await until(
    async () => (await project.nodes()).report.waits_for === "the source orders: the check sane of up/none failed",
  );
  expect(await project.json("why g none report")).toMatchObject([
    { causes: [{ graph: "up", node: "sane", state: "failed" }] },
  ]);
  project.write("fixed");
  await project.freshet("run up.toml --stale");
  await run.ended;
  expect(await project.output("report")).toBe("7");
});

test("publish refuses a cycle across graphs, unless it goes back in time", async () => {
  const project = new Project();
  const graph = (name, source) =>
    write(project, { name, partition: "daily" }, [source], [asset(`${name}_out`, "true", [source.asset])]);
  graph("a", { asset: "b_out" });
  graph("b", { asset: "a_out" });
  expect((await project.freshet("publish a.toml")).stderr).toMatch("no graph of this store produces b_out yet");
  expect(await project.freshet("publish b.toml")).toMatchObject({
    exit: 1,
    stderr: expect.stringContaining("b_out (b) -> a_out (a) -> b_out (b)"),
  });
  graph("b", { asset: "a_out", offset: -1 });
  expect((await project.freshet("publish b.toml")).exit).toBe(0);
});

test.each([
  ["daily", "UTC", "20260310", "daily", "UTC", {}, "20260310"],
  ["daily", "UTC", "20260310", "monthly", "UTC", { offset: -1 }, "202602"],
  ["hourly", "UTC", "20260310T05", "daily", "America/New_York", {}, "20260310"],
  ["hourly", "UTC", "20260310T18", "daily", "Asia/Kolkata", {}, ["20260310", "20260311"]],
  ["daily", "Asia/Tokyo", "20260310", "daily", "UTC", {}, ["20260309", "20260310"]],
  ["weekly", "UTC", "2026W11", "monthly", "UTC", {}, ["202603"]],
  ["weekly", "UTC", "2026W11", "daily", "UTC", { last: 2, offset: -1 }, ["20260313", "20260314"]],
])(
  "a %s run in %s for %s takes from a %s graph in %s, with %j: %j",
  (kind, timezone, partition, theirs, zone, steps, expected) => {
    const [consumer, producer] = [
      { partitioning: { kind, timezone } },
      { partitioning: { kind: theirs, timezone: zone } },
    ];
    const source = { offset: 0, ...steps };
    const { partitions, isList } = windowOf(
      source,
      consumer,
      { partition, bounds: boundsIn(consumer, partition) },
      producer,
    );
    expect(isList ? partitions : partitions.join()).toEqual(expected);
    for (const made of partitions) expect(partitionsUsing(source, consumer, producer, made)).toContain(partition);
  },
);

test.each([
  [{}, [{ name: "p", asset: "a" }], {}, "only an earlier partition"],
  [{}, [{ name: "p", asset: "a", offset: -1 }], {}, "for ever"],
  [{ start: "2026-01-01" }, [{ asset: "a", offset: -1 }], {}, 'is named "a" too'],
  [{ trigger: "sources" }, [], {}, "needs a source from another graph"],
  [{}, [], { reads: ["{{ run.id }}"] }, '"reads" cannot hold'],
  [{}, [], { severity: "warn" }, "is for checks"],
])("the graph %j with the sources %j and the node %j is an error", async (graph, source, rest, words) => {
  const text = stringify({
    graph: { name: "g", partition: "daily", ...graph },
    source,
    node: [node("n", { produces: "a", ...rest })],
  });
  await expect(parseDefinition("g.toml", Buffer.from(text))).rejects.toThrow(words);
});

test("retention protects what the next run's source needs", async () => {
  const sim = new SimulatedSystem("2026-09-15T12:00Z");
  await sim.publish({ partition: "daily" }, [node("a", { produces: "a" })]);
  await sim.publish({ name: "user", partition: "daily" }, [node("b", { after: ["a"] })], [{ asset: "a", last: 2 }]);
  sim.daemon({ retentionMs: minute, logRetentionMs: day });
  await sim.backfill({ from: "2026-09-12", to: "2026-09-14" });
  await sim.pass(5 * minute);
  const runs = await Promise.all([12, 13, 14].map((date) => sim.run(`202609${date}`)));
  expect(runs.map(({ state }) => state)).toEqual(["expired", "complete", "complete"]);
});

async function approves(store) {
  const waiting = (name, timeout) => ({
    name,
    operator: "state_key",
    params: { state: "billing.flags", key: `${name}.{{ partition }}`, timeout },
  });
  const project = new Project([
    waiting("approve", "1h"),
    waiting("never", "200ms"),
    sh("pay", "echo {{ upstream.approve.by | json }}", { after: ["approve"] }),
  ]);
  if (store) project.env.FRESHET_STORE = store;
  const run = project.startRun("--concurrency 1");
  await until(() => run.stdout.includes("never.none in billing.flags got no value within 200ms"));
  expect((await project.nodes()).approve.waits_for).toMatch("approve.none in billing.flags to get a value");
  await project.freshet(["state", "put", "billing.flags", "approve.none", '{"by":"finance"}']);
  await run.ended;
  expect(await project.output("pay")).toBe('"finance"');

  const staleAfterWriting = async (value) => {
    await project.freshet(["state", "put", "billing.flags", "approve.none", value]);
    return (await project.freshet("plan graph.toml --only pay")).stdout;
  };
  expect(await staleAfterWriting('{"by":"finance"}')).not.toContain("approve");
  expect(await staleAfterWriting('{"by":"audit"}')).toContain("state:billing.flags/approve.none was delivered again");
  await project.run("--stale --only pay");
  expect(await project.output("pay")).toBe('"audit"');
}

test("state_key is woken by a write to State, outputs the value, and is stale once that changes", () => approves());

describe.runIf(hasNats)("on NATS", { tags: "servers" }, () => {
  const deployment = sharedDeployment(1);
  test("state_key works in a bucket that did not exist", () => approves(deployment.newStore()));
});
