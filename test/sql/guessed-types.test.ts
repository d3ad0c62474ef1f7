// @module-tag tools
import { expect, test } from "vitest";
import { Project, sh } from "../support/project.js";
import { rowsOf, sql } from "./support.js";

test("days whose types were guessed from their files are one table, unless a value would change", async () => {
  const project = new Project();
  const header = "n,id,ok,day,at\n";
  project.write("2026-03-01.csv", header);
  project.write(
    "2026-03-02.csv",
    `${header}-9007199254740992,9007199254740993,true,2026-01-02,1800-01-02 03:04:05.678901Z\n`,
  );
  project.write("2026-03-03.csv", `${header}0.5,,,,\n`);
  project.write("2026-03-04.csv", `${header}1,0.5,,,\n`);
  const nodes = [
    sql(
      "days",
      "select *, null as nothing, [] as none, {'a b': 1} as nested from read_csv('{{ partition.date }}.csv', header = true)",
    ),
    sh("listed", `echo '[{"n": 1}, {"n": 2}]'`, { produces: "listed" }),
  ];
  project.graph(nodes, { partition: "daily" });
  expect(await project.run("--from 2026-03-01 --to 2026-03-03")).toMatchObject({ exit: 0 });
  project.write(
    "mart.toml",
    `graph = { name = "mart", timezone = "Europe/Amsterdam" }
    source = [{ asset = "days", all = true }, { asset = "listed", all = true }]
    [[node]]
    name = "whole"
    produces = "whole"
    operator = "sql"
    params.query = "select n::decimal(20,1), id + 1, not ok, day + 1, \\"at\\" from days order by _partition"
    [[node]]
    name = "total"
    produces = "total"
    operator = "sql"
    params.query = "select sum(n), max(_partition) + 1 from listed"`,
  );
  expect(await project.freshet("run mart.toml")).toMatchObject({ exit: 0 });
  expect(await rowsOf(project, "whole", "mart none")).toEqual([
    ["-9007199254740992.0", "9007199254740994", "false", "2026-01-03", "1800-01-02 03:04:05.678901+00"],
    ["0.5", null, null, null, null],
  ]);
  expect(await rowsOf(project, "total", "mart none")).toEqual([["9", "2026-03-04"]]);

  await project.run("--partition 2026-03-04");
  expect((await project.freshet(["query", "from days"])).stderr).toContain(
    'the column "id" is of the type BIGINT in 20260302, but DOUBLE in 20260304, which would round its integers',
  );
});
