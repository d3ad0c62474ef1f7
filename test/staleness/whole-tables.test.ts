// Sources with `all`, `partial` and `optional` through the command: tables, plans across graphs, and branches.
import { stringify } from "smol-toml";
import { expect, test } from "vitest";
import { Project, sh } from "../support/project.js";

const write = (project, graph, source, nodes) =>
  project.write(`${graph.name}.toml`, stringify({ graph, source, node: nodes }));
const query = (name, text) => ({ name, produces: name, operator: "sql", params: { query: text } });
const asset = (name, command, consumes = []) => sh(name, command, { produces: name, consumes });

async function must(project, line) {
  const { exit, stdout, stderr } = await project.freshet(line);
  expect(exit, stderr + stdout).toBe(0);
  return stdout;
}
const rows = async (project, table, ...flags) =>
  JSON.parse(await must(project, ["query", `from ${table}`, "--json", ...flags]));
const planned = async (project, line) =>
  (await project.json(`plan ${line}`)).map(
    ({ graph, partition, blocked }) => `${graph}/${partition}${blocked ? "!" : ""}`,
  );

test("a table of all days follows a change across graphs, and on a branch", { tags: "slow" }, async () => {
  const project = new Project();
  const days = (amount) =>
    write(project, { name: "days", partition: "daily" }, [], [query("day", `select ${amount} n`)]);
  days(1);
  const total = query("total", "select sum(n)::int n, count(distinct _partition)::int as days from day");
  write(project, { name: "mart" }, [{ asset: "day", all: true }], [total]);
  await must(project, "publish days.toml mart.toml");
  expect(await planned(project, "mart.toml --upstream")).toEqual([expect.stringMatching(/^days/), "mart/none"]);
  await must(project, "run days.toml --from 2026-01-01 --to 2026-01-02 --downstream");
  await must(project, "run mart.toml");
  await must(project, "run days.toml --partition 2026-01-09 --downstream");
  expect(await rows(project, "total")).toEqual({ n: 3, days: 3 });

  days(10);
  await must(project, "run days.toml --partition 2026-01-01 --downstream --branch ten");
  expect([await rows(project, "total", "--branch", "ten"), await rows(project, "total")]).toMatchObject([
    { n: 12 },
    { n: 3 },
  ]);
  expect(await must(project, "diff ten")).toContain("total");
  await must(project, "promote ten --yes");
  expect([await rows(project, "total"), await planned(project, "mart.toml")]).toMatchObject([{ n: 12 }, []]);
  expect(await planned(project, "mart.toml --upstream")).toEqual(["days/20260102", "days/20260109", "mart/none"]);
});

test("a query gets a source that has not come as a table without rows", { tags: "slow" }, async () => {
  const project = new Project();
  write(project, { name: "late", partition: "daily" }, [], [query("t", "select 1 a"), asset("j", `echo '[{"b":2}]'`)]);
  const sources = ["t", "j"].map((name) => ({ asset: name, optional: true }));
  const both = query("seen", "select (select count(a) from t)::int a, (select count(b) from j)::int b");
  write(project, { name: "g", partition: "daily" }, sources, [both]);
  expect((await project.freshet("run g.toml --partition 2026-01-02")).stdout).toContain("cannot know its columns");
  for (const [made, count] of [
    ["2026-01-01", 0],
    ["2026-01-02", 1],
  ]) {
    await must(project, `run late.toml --partition ${made}`);
    await must(project, "run g.toml --partition 2026-01-02 --stale");
    expect(await rows(project, "seen")).toMatchObject({ a: count, b: count });
  }
});

test("--upstream makes the ended partitions of `partial`, and goes on past an optional source that fails", async () => {
  const project = new Project();
  write(project, { name: "days", partition: "daily", start: "2026-01-30" }, [], [asset("day", "echo 1")]);
  write(project, { name: "late" }, [], [asset("extra", "exit 1")]);
  const sources = [
    { asset: "day", partial: true },
    { asset: "extra", optional: true },
  ];
  const both = asset("both", "echo [{{ upstream.day }},{{ upstream.extra }}]", ["day", "extra"]);
  write(project, { name: "month", partition: "monthly" }, sources, [both]);
  await must(project, "publish days.toml late.toml");
  expect(await planned(project, "month.toml --partition 2999-01 --upstream")).toEqual(["late/none", "month/299901!"]);
  await must(project, "run days.toml --partition 2026-01-30");
  await must(project, "run month.toml --partition 2026-01");
  expect(await must(project, "why month 2026-01 both")).toContain(
    "is up to date, without day for 20260131, and without its source extra (late/none has no run yet)",
  );
  expect((await project.freshet("run month.toml --partition 2026-01 --upstream")).exit).toBe(1);
  expect(await must(project, "output month 2026-01 both")).toBe("[[1,1],null]\n");
});

test.each([
  [{ partition: "daily" }, {}, {}, 'x has time partitions and b has none.*"all".*"latest"'],
  [{}, { partition: "daily" }, { last: 2 }, 'x has no time partitions to count.*remove "last"'],
  [{ keys: ["us"] }, { keys: ["US"] }, {}, "b has none of the partition keys of x"],
])("validate and publish refuse a source that can never be read: %j, %j, %j", async (made, read, options, error) => {
  const project = new Project();
  write(project, { name: "a", ...made }, [], [asset("x", "true")]);
  write(project, { name: "b", ...read }, [{ asset: "x", ...options }], [asset("y", "true", ["x"])]);
  const told = (exit) => ({ exit, stderr: expect.stringMatching(new RegExp(error, "s")) });
  expect(await project.freshet("validate b.toml a.toml")).toMatchObject(told(1));
  expect(await project.freshet("publish b.toml a.toml")).toMatchObject(told(1));
  // Without its producer nothing is known against the source, and the producer is not to blame for it.
  await must(project, "publish b.toml");
  expect(await project.freshet("publish a.toml")).toMatchObject(told(0));
  expect(await project.freshet("validate b.toml")).toMatchObject(told(1));
});

test("no offset breaks a cycle through `all`", async () => {
  const project = new Project();
  write(project, { name: "a", partition: "daily" }, [{ asset: "y", offset: -1 }], [asset("x", "true", ["y"])]);
  write(project, { name: "b", partition: "daily" }, [{ asset: "x", all: true }], [asset("y", "true", ["x"])]);
  expect((await project.freshet("publish a.toml b.toml")).stderr).toMatch(/cycle.*remove one of these sources\n/);
});
