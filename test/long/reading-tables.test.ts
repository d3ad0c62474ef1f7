// Reads the tables of nodes with several assets or members, and counts what a query of one day reads.
import { expect, test } from "vitest";
import { runQuery } from "../../src/features/tables/query.js";
import { openApp } from "../../src/runtime/open-app.js";
import { locateStore } from "../../src/storage/location.js";
import { sql } from "../sql/support.js";
import { jsonLines, Project, Script, sh } from "../support/project.js";
import { retain } from "../support/tables.js";

async function ask(project, query) {
  const { stdout, stderr } = await project.freshet(["query", query, "--json"]);
  return [jsonLines(stdout).flatMap(Object.values), stderr.trimEnd()];
}

test("each asset of a node has its own checked version, and members are one table", async () => {
  const project = new Script();
  const make = async (n) => {
    project.write(
      "graph.ts",
      `import { graph, table } from "freshet";
      export default graph({ name: "g" })
        .assets("split", { produces: ["a", "b"] }, () => ({ a: table([{ n: ${n} }]), b: table([{ n: ${n} }]) }))
        .check("small", { checks: "a" }, () => ${n} < 2)
        .asset("list", () => [1, 2])
        .asset("each", { each: "list" }, ({ item }) => table([item === 1 ? { n: ${n} } : { n: 9, more: "x" }]))
        .check("few", { checks: "each" }, () => ${n} < 3);`,
    );
    await project.run("--stale");
  };
  for (const n of [1, 2, 3]) await make(n);
  expect(await ask(project, "select a.n, b.n from a, b")).toEqual([
    [1, 3],
    "warning: a is an older version: its check small failed",
  ]);
  expect(await ask(project, "select n, more from each")).toEqual([
    [2, null, 9, "x"],
    "warning: each is an older version: its check few failed",
  ]);
  expect((await project.freshet("export each out")).stdout).toBe("wrote 2 rows in 2 files to out\n");
  expect((await ask(project, "select n, more from 'out/*.parquet'"))[0]).toEqual([2, null, 9, "x"]);
  expect((await ask(project, "from list"))[1]).toMatch("list is left out: its output is not a table");

  expect(await project.freshet("mark g none small")).toMatchObject({ exit: 0 });
  expect(await ask(project, "from a")).toEqual([[3], ""]);
});

test("a query of one hour reads as many records among many hours as among few, and names those that it lacks", async () => {
  const project = new Project(
    [
      sh("landed", `test {{ partition }} != 20260101T03 && echo '[{"n": 1}]'`, { produces: "landed" }),
      sql("t", "from landed", { not_null: ["n"] }),
    ],
    { partition: "hourly", timezone: "Asia/Tokyo" },
  );
  async function recordsRead() {
    const { app, close } = await openApp(locateStore(project.env.FRESHET_STORE, {}, project.dir), { create: false });
    let count = 0;
    const counting = (bucket) =>
      new Proxy(bucket, {
        get:
          (_, method) =>
          async (...given) => {
            const answer = await bucket[method](...given);
            count += [answer].flat().length;
            return answer;
          },
      });
    const query = "select n from t where _partition = '2026-01-01 14:00'";
    await runQuery({ ...app, records: app.records.through(counting) }, query, true, async ({ batches }) => {
      for await (const rows of batches) expect(rows).toEqual([["1"]]);
    }).finally(close);
    return count;
  }
  await project.run("--from 2026-01-01T00 --to 2026-01-01T15");
  const amongFew = await recordsRead();
  await project.run("--from 2026-01-01T16 --to 2026-01-02T15");
  expect(await recordsRead()).toBe(amongFew);
  await project.run("--partition trial");
  expect(await ask(project, "select count(*), min(_partition) from t")).toEqual([
    [39, "2026-01-01 09:00:00+09"],
    "warning: t in 20260101T03 is left out: its run ended without making it\n" +
      "warning: t in trial is left out: it has a name of its own, or is not among the partitions that the graph has now",
  ]);
  expect((await project.json("export t --list --partition trial"))[0].rows).toBe(1);
});

test("retention leaves a query its checked version, and a query says what keep has removed", async () => {
  const project = new Project();
  const define = (n, rest) =>
    project.graph([sql("t", `select ${n} as n`, { not_null: ["n"], ...rest })], { partition: "daily" });
  for (const n of ["1", "2", "null::int"]) {
    define(n);
    await project.run("--partition 2020-01-01 --stale");
  }
  await retain(project, 0);
  await retain(project, 0);
  expect(await ask(project, "select n from t")).toEqual([
    [2],
    expect.stringMatching(/older version: its check .* failed/),
  ]);

  define("3", { keep: "30d" });
  await project.run("--partition latest");
  await retain(project, 0);
  expect(await ask(project, "select n from t")).toEqual([
    [3],
    `warning: t in 20200101 was removed: its run has expired, past the asset's "keep"`,
  ]);
  expect(await ask(project, "select n from t where _partition > '2021-01-01'")).toEqual([[3], ""]);
});
