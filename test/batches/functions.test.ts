// @module-tag tools
import { expect, test } from "vitest";
import { graph } from "../../src/sdk/index.js";
import { runGraph } from "../../src/sdk/testing.js";
import { repository, Script } from "../support/project.js";
import { PythonProject } from "../support/python.js";
import { days, errorOf, query } from "./support.js";

test("a TypeScript function gets the range, and returns a table or an object by partition", async () => {
  const project = new Script(`import { table } from "freshet";
    export default graph({ name: "g", partition: "daily" })
      .asset("rows", { batch: 5, partitionBy: "at" }, ({ partitions }) =>
        table(partitions.slice(1).flatMap(({ start }) => [3, 1, 2].map((n) => ({ at: start, n })))))
      .asset("seen", { batch: 5, consumes: ["rows"] }, ({ partition, partitions }) =>
        Object.fromEntries(partitions.map(({ key, date }) => [key, [date, partition.key, partition.end]])))
      .asset("own", { batch: 5 }, ({ partitions }) => Object.fromEntries(partitions.map(({ key }) => [key, table([{ key }])])))
      .asset("dated", { batch: 5 }, (context) => context.partition["date"])
      .asset("unsplit", { batch: 5 }, () => table([{ n: 1 }]));`);
  await project.run(days(1, 3));
  expect(await query(project, "select list(n), min(_partition) from rows")).toEqual(["3,1,2,3,1,2 2026-01-02"]);
  expect(await query(project, "from own where key = '20260102'")).toEqual(["20260102 2026-01-02"]);
  expect(JSON.parse((await project.freshet("output g 20260102 seen")).stdout)).toEqual([
    "2026-01-02",
    "20260101-20260103",
    "2026-01-04T00:00:00.000Z",
  ]);
  expect(await errorOf(project, "dated")).toContain("a batch has no partition.date");
  expect(await errorOf(project, "unsplit")).toContain('name the column that dates its rows in "partition_by"');
});

test("no partition of a batch that has read its branch is promoted as it is", async () => {
  const code = `export default graph({ name: "g", partition: "daily" })
    .asset("a", { batch: 5, branchable: true }, ({ partitions, branch }) =>
      Object.fromEntries(partitions.map(({ key }) => [key, ["old", branch ?? null]])));`;
  const project = new Script(code);
  await project.freshet("publish graph.ts");
  await project.run(days(1, 2));
  project.write("graph.ts", project.read("graph.ts").replace("old", "new"));
  expect(await project.run(`${days(1, 2)} --stale --branch b`)).toMatchObject({ exit: 0 });
  expect(await project.freshet("promote b --yes")).toMatchObject({ exit: 0 });
  expect(await project.json("output g 20260102 a")).toEqual([["old", null]]);
});

test("a Python function does too, and a test can call it with a range", async () => {
  const project = new PythonProject(
    `
    @g.asset
    def day(ctx):
        return ctx.partition.date.day

    @g.asset(batch=5)
    def doubled(ctx, day):
        return {each.key: [2 * day[each.key], ctx.partition.end.day] for each in ctx.partitions}
    `,
    'partition="daily"',
  );
  expect(await project.run(days(1, 3))).toMatchObject({ exit: 0 });
  expect((await project.freshet("output g 20260102 doubled")).stdout).toBe("[4,4]\n");
  project.module(
    "check.py",
    `
    from datetime import date
    from freshet.testing import context, run_graph
    from graph import doubled, g
    print(doubled(context(date(2026, 1, 1), through=date(2026, 1, 2)), {"20260101": 1, "20260102": 2}))
    print(run_graph(g, partition="2026-01-07").outputs["doubled"], run_graph(g, stubs={"doubled": 5}).outputs["doubled"])
    `,
  );
  const env = { PYTHONPATH: `${repository}/dist/python` };
  expect(await project.spawn("python3", ["check.py"], { env }).ended).toMatchObject({
    stdout: "{'20260101': [2, 3], '20260102': [4, 3]}\n[14, 8] 5\n",
  });
});

test("validate refuses a function with batch that reads partition.date", async () => {
  const script = new Script(
    `export default graph({ name: "g", partition: "daily" }).asset("a", { batch: 2 }, ({ partition }) => partition.date);`,
  );
  const python = new PythonProject(
    "@g.asset(batch=2)\ndef a(ctx):\n    return ctx.partition.date",
    'partition="daily"',
  );
  for (const project of [script, python])
    expect((await project.freshet(`validate ${project.file}`)).stderr).toContain('does not go with "partition.date"');
});

test("runGraph runs a batch of one, whose inputs have the shape of any batch's", async () => {
  const tested = graph({ name: "g", partition: "daily" })
    .source("own")
    .source("newest", { latest: true })
    .asset("a", { batch: 9, consumes: ["own", "newest"] }, ({ inputs, partitions }) => ({
      [partitions[0].key]: inputs,
    }));
  const { outputs } = await runGraph(tested, { partition: "2026-01-01", stubs: { own: 1, newest: { n: 2 } } });
  expect(outputs.a).toEqual({ own: { 20260101: 1 }, newest: { n: 2 } });
});
