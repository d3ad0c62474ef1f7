// @module-tag slow
// What a batch gets and gives, and what each of its partitions then depends on.
import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { faultsOf, sql } from "../sql/support.js";
import { Project, sh } from "../support/project.js";
import { doctorOf } from "../support/tables.js";
import { batchesOf, daily, days, errorOf, query, staleIn, writeGraph } from "./support.js";

const inRange = (column) => `${column} >= {{ partition.start }} and ${column} < {{ partition.end }}`;
const batched = (name, text, by, rest) => sql(name, text, { batch: 10, partition_by: by, ...rest });

test("a table is split by day, and a corrected file makes only its day stale, on a branch too", async () => {
  const nodes = [
    batched("sales", `from 'in/*/*.csv' where ${inRange("day")} order by n desc`, "day", { unique: ["n"] }),
    batched("totals", "select _partition, sum(n)::int as total from sales group by all", "_partition"),
    sql("plain", "select count(*) as n from sales"),
  ];
  const project = new Project(nodes, daily);
  for (const day of [1, 2, 4, 5]) project.write(`in/day=2026-01-0${day}/a.csv`, `n\n${day}\n${day}0\n`);
  expect(await project.run(days(1, 5))).toMatchObject({ exit: 0 });
  expect([await batchesOf(project, "sales"), await batchesOf(project, "totals")]).toEqual([["01-05"], ["01-05"]]);
  expect(await query(project, "select n from sales where _partition < '2026-01-03'")).toEqual(["10", "1", "20", "2"]);
  expect(await query(project, "select list(n order by _partition) from plain")).toEqual(["2,2,0,2,2"]);
  expect(await query(project, "from totals where _partition = '2026-01-04'")).toEqual(["44 2026-01-04"]);
  expect(await staleIn(project, days(1, 5))).toEqual([]);

  project.write("in/day=2026-01-02/a.csv", "n\n7\n");
  project.write("in/day=2026-01-03/a.csv", "n\n8\n");
  const stale = await staleIn(project, days(1, 5));
  expect(stale.filter((each) => each.endsWith(" sales"))).toEqual(["02 sales", "03 sales"]);
  expect(await project.run(`${days(1, 5)} --stale`)).toMatchObject({ exit: 0 });
  expect(await batchesOf(project, "totals")).toEqual(["01-05", "02-03"]);

  // Only the day whose rows differ has new data, so only its consumers run.
  nodes[0] = batched("sales", `from 'in/*/*.csv' where ${inRange("day")} and n <> 50 order by n desc`, "day", {
    unique: ["n"],
  });
  project.graph(nodes, daily);
  expect(await project.run(`${days(1, 5)} --stale`)).toMatchObject({ exit: 0 });
  expect([
    (await project.nodes("g 20260104")).totals.reused,
    (await project.nodes("g 20260105")).totals.batch.size,
  ]).toEqual([true, 1]);

  // The size of a batch is no part of its code.
  project.graph(nodes.with(0, { ...nodes[0], batch: 2 }), daily);
  expect(await staleIn(project, days(1, 5))).toEqual([]);

  await project.freshet("publish graph.toml");
  project.graph(
    nodes.with(1, batched("totals", "select _partition, -sum(n)::int as total from sales group by all", "_partition")),
    daily,
  );
  expect(await project.run(`${days(1, 5)} --stale --branch minus`)).toMatchObject({ exit: 0 });
  expect(await query(project, "select sum(total)::int from totals")).toEqual(["75"]);
  expect(await project.freshet("promote minus --yes")).toMatchObject({ exit: 0 });
  expect(await query(project, "select sum(total)::int from totals")).toEqual(["-75"]);
  expect(await staleIn(project, days(1, 5))).toEqual([]);
  expect(await doctorOf(project)).toMatch(/^ok/);
});

test("files count for every partition if the batch has chosen one from outside its range, or one file has it all", async () => {
  const project = new Project(
    [
      sh("rolling", "cat in/20260101.txt in/20260102.txt in/20260103.txt in/20260104.txt >&2", { batch: 9 }),
      sh("snapshot", "cat export-20260103.txt >&2", { batch: 9 }),
      sh("carried", "cat in/20260102.txt in/20260104.txt >&2", { batch: 9 }),
      sh("declared", "true", { batch: 9, reads: ["in/{{ partition }}.txt"] }),
    ],
    daily,
  );
  for (const name of ["export-20260103", "in/20260101", "in/20260102", "in/20260103", "in/20260104"])
    project.write(`${name}.txt`, "1");
  await project.run(days(2, 4));
  for (const name of ["export-20260103", "in/20260103"]) project.write(`${name}.txt`, "22");
  const stale = await staleIn(project, days(2, 4));
  expect(stale.filter((each) => each.endsWith("declared"))).toEqual(["03 declared"]);
  expect(stale.filter((each) => /^0[34] (rolling|snapshot)/.test(each))).toHaveLength(4);
  // A day without a file of its own may have used the one before, as a weekend uses Friday's.
  project.write("in/20260102.txt", "22");
  expect((await staleIn(project, days(2, 4))).filter((each) => each.endsWith("carried"))).toEqual([
    "02 carried",
    "03 carried",
  ]);
});

test("a file that a query names counts for its day, and one that a pattern matches for the days whose rows it may hold", async () => {
  const named = "from read_csv(list_transform({{ partitions }}, lambda day: 'in/' || day || '.csv'))";
  const matched = `from 'in/*.csv' where ${inRange("day")}`;
  const project = new Project([batched("named", named, "day"), batched("matched", matched, "day")], daily);
  for (const day of [1, 2, 3, 4]) project.write(`in/2026010${day}.csv`, `day\n2026-01-0${day}\n`);
  expect(await project.run(days(1, 4))).toMatchObject({ exit: 0 });
  project.write("in/20260103.csv", "day\n2026-01-02\n2026-01-03\n");
  expect(await staleIn(project, days(1, 4))).toEqual(["02 matched", "03 named", "03 matched", "04 matched"]);
});

test("a folder dates its rows only while the query keeps them apart", async () => {
  const queries = {
    plain: `select day, sum(n)::int as n from 'sent/*/*.csv' where ${inRange("day")} group by day`,
    running: `select day, sum(n) over (order by day)::int as n from 'in/*/*.csv' qualify ${inRange("day")}`,
    shifted: `from (select * replace (day + 1 as day) from 'in/*/*.csv') where ${inRange("day")}`,
  };
  const project = new Project(
    Object.entries(queries).map(([name, text]) => batched(name, text, "day")),
    daily,
  );
  const write = (day, text) => {
    project.write(`in/day=2026-01-0${day}/a.csv`, text);
    project.write(`sent/day=2026-01-0${day}/2026-01-0${day + 1}T03.csv`, text);
  };
  for (const day of [1, 2, 3]) write(day, "n\n1\n");
  expect(await project.run(days(1, 3))).toMatchObject({ exit: 0 });
  write(2, "n\n22\n");
  expect(await staleIn(project, days(2, 3))).toEqual([
    "02 plain",
    "02 running",
    "02 shifted",
    "03 running",
    "03 shifted",
  ]);
});

test("a date stays in its day whatever DuckDB knows of the zone, and no label is lost", async () => {
  const project = new Project([sql("d", "select {{ partition.date }}::date as day")], {
    ...daily,
    // The rules for this zone changed in 2026.
    timezone: "America/Vancouver",
  });
  await project.run("--from 20261201 --to 20261202");
  const write = (name, partition, nodes, source = []) =>
    writeGraph(project, `${name}.toml`, { name, partition, timezone: "America/Vancouver" }, nodes, { source });
  const columns = { dates: "day", times: "day::timestamp", texts: "day::varchar", labels: "_partition" };
  const nodes = Object.entries(columns).map(([name, cell]) => batched(name, `select *, ${cell} as t from d`, "t"));
  write("h", "daily", nodes, [{ asset: "d" }]);
  expect(await project.freshet("run h.toml --from 20261201 --to 20261202")).toMatchObject({ exit: 0 });
  for (const name of Object.keys(columns))
    expect(await query(project, `select count(*) from ${name} where day = _partition`)).toEqual(["2"]);

  const monthly = [batched("lost", "from d", "day"), batched("kept", "select _partition as t from d", "t")];
  write("m", "monthly", monthly, [{ asset: "d", partial: true }]);
  await project.freshet("run m.toml --partition 202612");
  expect(await errorOf(project, "lost", "m 202612")).toContain('"_partition" has other times');
  expect(await query(project, "select t from kept")).toEqual(["2026-12-01", "2026-12-02"]);

  const hourly = [
    batched("hours", "select {{ partition.start }} as _partition, 1 as n", "_partition"),
    batched("timeless", "select '2026-01-01' as t", "t"),
  ];
  write("o", "hourly", hourly);
  await project.freshet("run o.toml --partition 20260101T08");
  expect(await project.states("o 20260101T08")).toEqual({ hours: "succeeded", timeless: "failed" });
});

test("rows go to their partition in the graph's time zone, and a row outside is an error", async () => {
  const values = {
    zoned: "(timestamptz '2026-01-02 04:59:59Z'), (timestamptz '2026-01-02 05:00:00Z')",
    local: "(timestamp '2026-01-01 23:59:59.999999'), (timestamp '2026-01-02')",
    nanos: "('2026-01-01 23:59:59.999999999'::timestamp_ns), ('2026-01-02'::timestamp_ns)",
    texts: "('2026-01-02T04:00:00Z'), ('20260102')",
    early: "(date '2025-12-31'), (date '2026-01-01')",
    nulls: "(null::date), (date '2026-01-01')",
    number: "(20260101)",
  };
  const nodes = Object.entries(values).map(([name, rows]) => batched(name, `from (values ${rows}) v(t)`, "t"));
  const project = new Project([...nodes, batched("typo", "select current_date as day", "dya")], {
    ...daily,
    timezone: "America/New_York",
  });
  await project.run(days(1, 2));
  for (const name of ["zoned", "local", "nanos", "texts"])
    expect([name, await query(project, `select _partition from ${name} order by t`)]).toEqual([
      name,
      ["2026-01-01", "2026-01-02"],
    ]);
  const { early, nulls, number, typo } = await project.nodes("g 20260102");
  expect(early.error).toContain(
    '1 row in none of the batch\'s partitions (20260101 to 20260102), such as one whose "t" is 2025-12-31',
  );
  expect(nulls.error).toContain('"t" is null');
  expect(number.error).toContain("of the type INTEGER; name or add a date or a timestamp");
  expect(typo.error).toMatch(/no column "dya".*"day"/);
  expect(await doctorOf(project)).toMatch(/^ok/);
});

test("sources span the range without doubling a row, and each partition depends on its own window", async () => {
  const project = new Project(
    [sql("t", "select day({{ partition.date }}) as n"), sh("j", `echo '{"n":1}'`, { produces: "j" })],
    daily,
  );
  writeGraph(project, "m.toml", { name: "m", partition: "monthly" }, [sql("rate", "select 100 as rate")]);
  const source = [
    { asset: "t", last: 3 },
    { asset: "j", last: 2 },
    { asset: "rate" },
    { asset: "t", name: "newest", latest: true },
  ];
  const counts =
    "(select count(*) from t) as t, (select count(*) from j) as j, (select sum(rate)::int from rate) as rate, (from newest) as newest";
  const nodes = [
    batched("seen", `select unnest({{ partitions }}) as day, ${counts}`, "day"),
    sh("shapes", 'echo "$SWALE_INPUTS" > inputs.json', { batch: 10, after: ["j"] }),
  ];
  writeGraph(project, "h.toml", { name: "h" }, nodes, { source });
  await project.run(days(1, 6));
  await project.freshet("run m.toml --partition 202601");
  expect(await project.freshet(`run h.toml ${days(3, 6)}`)).toMatchObject({ exit: 0 });
  expect(await query(project, "select distinct t, j, rate, newest from seen")).toEqual(["6 5 100 6"]);
  expect(JSON.parse(project.read("inputs.json")).j[20260104]).toEqual([{ n: 1 }, { n: 1 }]);
  await project.run("--partition 20260103 --rerun j");
  expect(await staleIn(project, days(3, 6), "h.toml")).toEqual(["03 seen", "03 shapes", "04 seen", "04 shapes"]);
});

test("an output is an object by partition or null, and a check fails only the partitions that it names", async () => {
  const printing = (name, output, rest) => sh(name, `echo '${JSON.stringify(output)}'`, { batch: 5, ...rest });
  const warning = { checks: "good", severity: "warn" };
  const project = new Project(
    [
      printing("good", { 20260101: 1, 20260102: [2] }, { produces: "good" }),
      printing("two", { x: { 20260101: 1, 20260102: 2 }, y: null }, { produces: ["x", "y"] }),
      printing("lacking", { 20260101: 1 }),
      printing("foreign", { rows: 1 }),
      printing("list", [1, 2]),
      printing("judged", { 20260101: true, 20260102: false }, { checks: "good" }),
      printing("each_warned", { 20260101: true, 20260102: false }, warning),
      printing("all_warned", false, warning),
      sh("broken", "exit 1", { batch: 5, ...warning }),
      sql("t", "select day({{ partition.date }}) as n"),
      { ...batched("odd", "from t where n % 2 = 1", "_partition", { checks: "t" }), produces: undefined },
      {
        name: "stdin",
        operator: "subprocess",
        batch: 5,
        after: ["two"],
        params: { argv: ["sh", "-c", "cat > stdin.json"] },
      },
    ],
    daily,
  );
  await project.run(days(1, 2));
  expect((await project.freshet("output g 20260102 good")).stdout).toBe("[2]\n");
  expect(await project.states("g 20260101")).toMatchObject({ judged: "succeeded", odd: "failed" });
  expect(await project.states("g 20260102")).toMatchObject({ judged: "failed", odd: "succeeded" });
  // Any partition may have caused the failure of them all, so none of those results can be up to date.
  expect((await staleIn(project, days(2, 2))).filter((each) => /warned|broken/.test(each))).toEqual([
    "02 all_warned",
    "02 broken",
  ]);
  expect(await errorOf(project, "lacking")).toContain("lacks 20260102");
  expect(await errorOf(project, "foreign")).toContain('has "rows", which the batch does not hold');
  expect(await errorOf(project, "list")).toContain("is an array");
  expect(JSON.parse(project.read("stdin.json"))).toMatchObject({
    partition: "20260101-20260102",
    bounds: { start: "2026-01-01T00:00:00Z", end: "2026-01-03T00:00:00Z" },
    partitions: [{ partition: "20260101" }, { partition: "20260102", date: "2026-01-02" }],
    inputs: { two: { x: { 20260101: 1, 20260102: 2 }, y: { 20260101: null } } },
  });
});

test("one request covers the range, and each partition gets its part of the response", async () => {
  const urls = [];
  const server = createServer(({ url }, response) => {
    urls.push(decodeURIComponent(url));
    response.end(JSON.stringify(url.startsWith("/days") ? { "2026-01-01": 1, "2026-01-02": 2 } : { ok: true }));
  });
  onTestFinished(() => void server.close());
  await once(server.listen(0, "127.0.0.1"), "listening");
  const call = (name, method) => {
    const url = `http://127.0.0.1:${server.address().port}/${name}?to={{ partition.end }}`;
    return { name, operator: "http", batch: 5, params: { url, method } };
  };
  const project = new Project([call("days", "GET"), call("whole", "GET"), call("rebuild", "POST")], daily);
  await project.run(days(1, 2));
  expect(urls.filter((url) => url.startsWith("/days"))).toEqual(["/days?to=2026-01-03T00:00:00Z"]);
  expect(await project.json("output g 20260102 days")).toEqual([{ status: 200, body: 2 }]);
  expect(await project.json("output g 20260102 rebuild")).toEqual([{ status: 200, body: null }]);
  expect(await errorOf(project, "whole")).toContain('the body of its response has "ok"');
});

test("validate refuses a batch that cannot work", async () => {
  const project = new Project();
  const nodes = [
    sh("dated", "echo {{ partition.date }}", { batch: 2 }),
    sh("mapped", "true", { batch: 2, each: "[1]" }),
    sh("lone", "true", { partition_by: "day" }),
    sql("unsplit", "select 1", { batch: 2 }),
    sh("reader", "true", { produces: "reader", consumes: ["before"] }),
    sh("chained", "true", { produces: "chained", consumes: ["reader"], batch: 2 }),
    sh("beside", "true", { produces: "beside", consumes: ["before"], batch: 2 }),
  ];
  writeGraph(project, "graph.toml", { name: "g" }, nodes, {
    source: [{ name: "before", asset: "chained", offset: -1 }],
  });
  expect((await faultsOf(project)).map((fault) => fault.split(" | ")[1])).toEqual([
    'node "dated": "batch" does not go with "partition.date"',
    'node "mapped": "batch" does not go with "each"',
    'node "lone": "partition_by" splits the table of a batch',
    'node "unsplit": "batch" on a query needs "partition_by"',
    'node "chained": "batch" is not for a node that reads its own past, as this does through "before"',
  ]);
  const chain = [
    sql("t", "select 1 as n"),
    batched("u", "select _partition, n from t", "_partition"),
    batched("v", "from u", "dya"),
    sql("w", "select _partition from u"),
  ];
  project.graph(chain, daily);
  expect(await faultsOf(project)).toEqual([
    expect.stringContaining('no column "dya"'),
    expect.stringMatching(/node "w".*"_partition" not found/),
  ]);
  project.graph([sh("a", "true", { batch: 2 })]);
  expect(await faultsOf(project)).toEqual([expect.stringContaining("needs a time partition")]);
});

test("a batch that holds a secret stores no partition", async () => {
  const project = new Project(
    [batched("t", "select {{ partition.start }} as at, 'hunter2-hunter' || '2-x9' as word", "at")],
    daily,
  );
  await project.run(days(1, 2), { env: { SHOP_PASSWORD: "hunter2-hunter2-x9" } });
  expect(await errorOf(project, "t", "g 20260102")).toMatch(/the column "word" of its table.*SHOP_PASSWORD/);
  expect(project.storedBytes()).not.toContain("hunter2-hunter2");
});

test("a day's bounds select its own date whatever Node and DuckDB know of the zone", async () => {
  const within = `select day from (select range::date as day from range(date '2026-11-01', date '2027-01-01', interval 1 day))
    where day >= {{ partition.start }} and day < {{ partition.end }}`;
  const nodes = [sql("single", within), batched("ranged", within, "day")];
  const project = new Project(nodes, { ...daily, timezone: "America/Vancouver" });
  expect(await project.run("--from 20261201 --to 20261202")).toMatchObject({ exit: 0 });
  for (const name of ["single", "ranged"])
    expect(await query(project, `select day, _partition from ${name}`)).toEqual([
      "2026-12-01 2026-12-01",
      "2026-12-02 2026-12-02",
    ]);
});
