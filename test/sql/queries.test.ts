// @module-tag tools
import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { Project, sh, until } from "../support/project.js";
import { planOf, rowsOf, sql } from "./support.js";

const ok = { exit: 0 };
const filesIn = (project) =>
  readdirSync(project.path("store/tables"), { recursive: true }).filter((name) => name.includes("."));
const remade = async (project, run) =>
  Object.values(await project.nodes(run)).flatMap(({ node, reused }) => (reused ? [] : node));

test("references are values, types stay exact, and a query that cannot be stored says why", async () => {
  const text = `x'); drop table t; -- "{{ vars.n }}" $1`;
  const project = new Project();
  const nodes = [
    sql(
      "values",
      `select {{ vars.text }} a, '<{{ vars.text }}>' b, {{ vars.n }} + 1 c, {{ partition.date }} - interval {{ vars.n }} day d,
        date '{{ partition.date }}' + 1 e, hour({{ partition.start }}) f, 2 in {{ vars.list }} g /* {{ vars.none }} */;`,
    ),
    sql(
      "wide",
      `select sum(x) "a ""b""", [sum(x)] l, max(x) m from (values (9223372036854775807), (9223372036854775807)) t(x)`,
    ),
    sh("listed", `echo '[{"id": 1, "tag": "a"}, {"id": 9007199254740993}]'`, { produces: "rows" }),
    sql("of_json", "with wide as (from rows) select id, tag from wide order by id"),
    sh("texts", `echo '[{"v": "1-2-3", "l": ["01-02-2026"], "day": "2026-01-02"}]'`, { produces: "texts" }),
    sql("of_texts", "select v, l[1], day + 1 from texts"),
    sql("empty", "from of_json where false"),
    sql("of_empty", "select count(tag) from EMPTY"),
    sql("interval", "select interval 1 month as gap"),
    sql("late", "select [time '24:00:00'] as closes"),
    sql("twice", "select 1 as a, 2 as A"),
    sql("cast", "select 1,\n cast(tag as int) from of_json"),
    { ...sql("slow", ""), params: { query: "select max(hash(range)) from range(1000000000000)", timeout: "100ms" } },
  ];
  project.graph(nodes, { partition: "daily", timezone: "Asia/Tokyo" });
  project.write(
    "graph.toml",
    `${project.read("graph.toml")}\n[vars]\ntext = ${JSON.stringify(text)}\nn = 2\nlist = [1, 2]\n`,
  );
  await project.run("--partition 2026-03-10");
  const rows = (node) => rowsOf(project, node, "g 2026-03-10");

  expect(await rows("values")).toEqual([[text, `<${text}>`, "3", "2026-03-08 00:00:00", "2026-03-11", "0", "true"]]);
  expect(await rows("wide")).toEqual([["18446744073709551614", "[18446744073709551614]", "9223372036854775807"]]);
  expect(await rows("of_json")).toEqual([
    ["1", "a"],
    ["9007199254740993", null],
  ]);
  expect(await rows("of_texts")).toEqual([["1-2-3", "01-02-2026", "2026-01-03"]]);
  expect(await rows("of_empty")).toEqual([["0"]]);
  const { interval, late, twice, cast, slow } = await project.nodes("g 2026-03-10");
  expect(interval.error).toMatch(/column "gap" has the type INTERVAL/);
  expect(late.error).toMatch(/column "closes" has the time 24:00:00/);
  expect(twice.error).toMatch(/the column "A" twice/);
  expect(cast.error).toMatch(/Could not convert string 'a'/);
  expect(slow.error).toMatch(/timed out after 100ms/);
  expect(filesIn(project)).toHaveLength(6);
});

test("files and meaning make a query stale, and an identical table stops there", async () => {
  const project = new Project();
  const nodes = (raw, total, name = "raw") => [
    sql(name, raw, name === "raw" ? {} : { renamed_from: "raw" }),
    sql("sorted", `from ${name} order by id`),
    sql("total", total.replaceAll("raw", name)),
    sh("copy", 'cp {{ upstream.sorted }} "$FRESHET_TABLE"', { produces: "copy", consumes: ["sorted"] }),
  ];
  const [raw, total] = ["from read_csv('in/*.csv')", "select sum(raw.n) as n from raw"];
  project.graph(nodes(raw, total));
  project.write("in/a.csv", "id,n\n1,5\n2,7\n");
  expect(await project.run()).toMatchObject(ok);

  project.graph(nodes(`-- all files\nFROM  read_csv( 'in/*.csv' );`, total, "loaded"));
  expect(await planOf(project)).toEqual([]);
  project.graph(nodes(raw, total.replace("as n", "as N")));
  expect(await planOf(project)).toEqual([expect.stringMatching(/^total: /)]);
  project.graph(nodes(raw, total));

  project.write("in/a.csv", "id,n\n2,7\n1,5\n");
  expect(await project.run("--stale")).toMatchObject(ok);
  expect(await remade(project)).toEqual(["raw"]);

  project.write("in/b.csv", "id,n\n3,1\n");
  expect(await planOf(project)).toHaveLength(4);
  expect(await project.run("--stale")).toMatchObject(ok);
  expect(await rowsOf(project, "total")).toEqual([["13"]]);

  project.graph(nodes(raw, total).with(1, sql("sorted", "from raw order by id desc")));
  expect(await project.run("--stale")).toMatchObject(ok);
  expect((await rowsOf(project, "copy")).map(([id]) => id)).toEqual(["3", "2", "1"]);
  expect(await planOf(project)).toEqual([]);
});

test("the same rows in another order are identical, whatever their types", async () => {
  const project = new Project();
  const cells = `i, -i as negative, i::ubigint << 62 as unsigned, null as nothing, 'nan'::double as nan, i / 7 as ratio,
    i::decimal(9, 2) as money, [i, null] as list, {a: i::varchar} as fields, map {i: 'x'} as map, i::variant as anything,
    to_json([i]) as json, 'POINT (1 2)'::geometry as place, date '2026-01-01' + i as day`;
  for (const values of ["(1), (2), (3)", "(3), (1), (2)"]) {
    project.graph([
      sql("all_types", `select ${cells} from (values ${values}) t(i)`),
      sql("next", "select i from all_types"),
    ]);
    expect(await project.run("--stale")).toMatchObject(ok);
  }
  expect(await remade(project)).toEqual(["all_types"]);
});

test("a query that gains an order is compared with the order that its consumers saw", async () => {
  const project = new Project();
  for (const query of ["from (values (2), (1))", "from (values (1), (2))", "from (values (1), (2)) order by 1"]) {
    project.graph([sql("numbers", query), sql("first", "from numbers limit 1")]);
    expect(await project.run("--stale")).toMatchObject(ok);
  }
  expect(await rowsOf(project, "first")).toEqual([["1"]]);
  const inner = "with sorted as (from (values (1), (2)) order by 1 desc) from sorted";
  project.graph([sql("numbers", inner), sql("first", "from numbers limit 1")]);
  expect(await project.run("--stale")).toMatchObject(ok);
  expect(await rowsOf(project, "first")).toEqual([["2"]]);
});

test("a change that is easy to miss reaches the consumers", async () => {
  const project = new Project();
  const run = async (numbers, first, zero, field) => {
    project.graph([
      sql("numbers", numbers),
      sql("first", first),
      sql("zero", `select '${zero}'::double as z`),
      sql("zeros", `select ['${zero}'::double] as z order by 1`),
      sql("sign", "select z::varchar from zero"),
      sql("signs", "select z::varchar from zeros"),
      sql("field", `select {${field}: 1}`),
    ]);
    expect(await project.run("--stale")).toMatchObject(ok);
  };
  await run("from (values (1), (2))", "from numbers limit 1", "0.0", "Partition");
  await run("from (values (2), (1))", "from numbers limit 1 offset 0", "-0.0", "partition");
  await run("from (values (1), (2)) order by 1", "from numbers limit 1 offset 0", "-0.0", "partition");
  const values = await Promise.all(["first", "sign", "signs", "field"].map((node) => rowsOf(project, node)));
  expect(values.flat(2)).toEqual(["1", "-0.0", "[-0.0]", "{'partition': 1}"]);
});

test("a query's files count in each form that DuckDB takes", async () => {
  const project = new Project();
  const paths = {
    folder: "in",
    slash: "in/",
    home: "~/h.csv",
    url: `file://${project.path("u.csv")}`,
    marks: "*(1).csv",
    dotfile: "dots/*.csv",
    dot_folder: "deep/**/*.csv",
    other_type: "any/*",
  };
  project.graph(Object.entries(paths).map(([name, path]) => sql(name, `from read_csv('${path}')`)));
  const freshet = (command) => project.freshet(command, { env: { HOME: project.path("me") } });
  for (const path of ["in/a.csv", "me/h.csv", "u.csv", "a (1).csv", "dots/.a.csv", "deep/a.csv", "any/a.csv"])
    project.write(path, "n\n1\n");
  expect(await freshet("run graph.toml")).toMatchObject(ok);
  expect(await planOf(project)).toEqual([]);
  for (const path of ["in/new/b.csv", "me/h.csv", "u.csv", "b (1).csv", "dots/.b.csv", "deep/.new/b.csv", "any/b.txt"])
    project.write(path, "n\n22\n");
  expect((await planOf(project)).map((line) => line.split(":")[0])).toEqual(Object.keys(paths));
});

test("a new dotfile counts for each program that would list it", async () => {
  const project = new Project([
    sh("by_shell", "cat in/*.csv > /dev/null"),
    sh("by_glob", `python3 -c 'import glob; [open(each) for each in glob.glob("in/*" + "sv")]'`),
    sh("by_pathlib", "python3 paths.py"),
    sh("by_node", "node list.cjs"),
  ]);
  project.write("paths.py", 'import pathlib\nfor each in pathlib.Path("in").glob("*sv"): each.read_text()');
  project.write(
    "list.cjs",
    'const fs = require("fs"); for (const each of fs.readdirSync("in")) fs.readFileSync("in/" + each)',
  );
  project.write("in/a.csv");
  expect(await project.run()).toMatchObject(ok);
  project.write("in/.DS_Store");
  expect(await planOf(project)).toEqual([]);
  project.write("in/.b.csv");
  expect((await planOf(project)).map((line) => line.split(":")[0])).toEqual(["by_pathlib", "by_node"]);
});

test("a check shows its rows and holds back the consumers", async () => {
  const project = new Project([
    sql("users", "from (values (1, 'a'), (1, null), (2, 'b')) t(id, \"{{ \"{{\" }}name\")", {
      unique: ["id"],
      not_null: ["{{name"],
    }),
    { name: "few", checks: "users", severity: "warn", operator: "sql", params: { query: "from users where id > 5" } },
    sh("of_program", 'cp {{ upstream.users }} "$FRESHET_TABLE"', { checks: "users" }),
    sql("report", "from users"),
  ]);
  expect(await project.run()).toMatchObject({ exit: 1 });
  const nodes = await project.nodes();
  expect(nodes.users_unique.error).toBe("the check found 1 row:\n  id  times\n  1   2");
  expect(nodes.users_not_null.error).toBe("the check found 1 row:\n  id  {{name\n  1   NULL");
  expect(nodes.of_program.error).toBe("the check found 3 rows");
  expect([nodes.few.state, nodes.report.state]).toEqual(["succeeded", "blocked"]);
});

test("a source over partitions and keys is one table, also for a daemon that has no query file", async () => {
  const project = new Project();
  const days = (query) =>
    project.graph([sql("sales", query)], { name: "days", partition: "daily", keys: ["a", "b-1"] }, "days.toml");
  const make = async (day, flags = "") =>
    expect(await project.freshet(`run days.toml --partition 2026-03-0${day} ${flags}`.trim())).toMatchObject(ok);
  days("select 1 as n");
  await make(1);
  days("select 2::bigint as n, {{ partition.by }} as shop");
  await make(2);
  project.write("week.sql", "\ufeffselect _partition, _key, n, shop\r\nfrom sales order by all\r\n");
  project.graph([{ ...sql("week", ""), params: { file: "week.sql" } }], { partition: "daily" });
  project.write("graph.toml", `${project.read("graph.toml")}\n[[source]]\nasset = "sales"\nlast = 2\n`);
  expect(await project.freshet("publish graph.toml")).toMatchObject(ok);
  project.write("week.sql", "select nothing from sales");
  expect((await project.freshet("plan graph.toml --partition 2026-03-02")).stderr).toMatch(
    /week.sql:1:8: .*"nothing" not found/,
  );

  await project.freshet("start g 2026-03-02");
  const daemon = project.start("daemon --no-web");
  await until(async () => (await project.states("g 2026-03-02")).week === "succeeded");
  daemon.child.kill("SIGTERM");
  await daemon.ended;
  expect(await rowsOf(project, "week", "g 2026-03-02")).toEqual([
    ["2026-03-01", "a", "1", null],
    ["2026-03-01", "b-1", "1", null],
    ["2026-03-02", "a", "2", "a"],
    ["2026-03-02", "b-1", "2", "b-1"],
  ]);

  // The week has a `_partition` of its own, which must not hide the days'.
  const ask = async (query) => (await project.freshet(["query", query, "--csv"])).stdout;
  const dates = "2026-03-01,2026-03-02\n2026-03-02,2026-03-02\n";
  expect(await ask("select distinct _partition_1, _partition from week order by 1")).toMatch(dates);
  await project.freshet("export week out");
  expect(await ask("select distinct _partition_1, partition_start from 'out/*/*.parquet' order by 1")).toMatch(dates);

  days("select 'many' as n");
  await make(3);
  project.write("week.sql", "from sales");
  expect((await project.run("--partition 2026-03-03")).stdout).toMatch(
    /column "n" is of the type BIGINT in 20260302=a, but VARCHAR in 20260303=a/,
  );
});
