// Tables in real runners and stores. python/tests/test_tables.py has the types.
import { globSync } from "tinyglobby";
import { expect, test } from "vitest";
import { installPythonTool } from "../../scripts/python-tools.mjs";
import { samplesOf } from "../manual/pages.js";
import { follow, sessions } from "../manual/sessions.js";
import { days, planned, runStale } from "../staleness/plans.js";
import { repository } from "../support/project.js";
import { dedent, PythonProject } from "../support/python.js";

const bin = installPythonTool("data");
const withLibraries = test.skipIf(!bin);

function projectWith(code, options = "") {
  const project = new PythonProject(code, options);
  project.env.PATH = `${bin}:${project.env.PATH}`;
  return project;
}

withLibraries("an identical frame leaves its consumers fresh, and another annotation does not", async () => {
  const code = (edit, annotation) => `
    import duckdb, pandas as pd, polars as pl, pyarrow as pa
    def columns(): return {"n": [3, ${edit}, None], "s": ["a", "b", "a"]}
    g.asset("in_pandas", lambda: pd.DataFrame(columns()).astype({"n": "Int64", "s": "category"}).set_index("s"))
    g.asset("in_polars", lambda: pl.LazyFrame(columns()))
    g.asset("in_arrow", lambda: iter(pa.table(columns()).to_batches(1 + os.getpid() % 3)))
    g.asset("in_duckdb", lambda: duckdb.from_arrow(pa.table(columns())).order("n"))
    @g.asset
    def total(in_pandas, in_polars, in_arrow${annotation}, in_duckdb):
        with open("calls", "a") as file: file.write("x")
        return [type(each).__name__ for each in (in_pandas, in_polars, in_arrow, in_duckdb)]`;
  const project = projectWith(code("2", ""));
  await runStale(project);
  expect(await planned(project)).toEqual({});
  expect(await project.json("output g none total")).toEqual([["DataFrame", "DataFrame", "Table", "DuckDBPyRelation"]]);
  project.code(code("1 + 1", ""));
  await runStale(project);
  expect(project.read("calls")).toBe("x");
  project.code(code("1 + 1", ": list[dict]"));
  expect(Object.keys(await planned(project))).toEqual(["total"]);
});

withLibraries("the README's graph runs, and follows its file", async () => {
  const project = projectWith("");
  project.write("graph.py", samplesOf("README.md", "python")[0]);
  project.write("in/2026-09-15.csv", "region,amount\nnorth,20\nnorth,100\n");
  await runStale(project, "--partition 2026-09-15");
  const { stdout } = await project.freshet(["query", "select region, amount from totals", "--json"]);
  expect(JSON.parse(stdout)).toEqual({ region: "north", amount: 120 });
  project.write("in/2026-09-15.csv", "region,amount\nnorth,1\n");
  expect((await planned(project, "--partition 2026-09-15"))["15 orders"]).toBe("in/2026-09-15.csv changed");
});

withLibraries("the guide's example runs", async () => {
  const session = sessions.find(({ title }) => title.includes("Tables in Python"));
  await follow(projectWith(""), session.text, "py");
});

withLibraries.for(["polars", "duckdb"])("%s needs no other library", async (library) => {
  const others = ["pandas", "pyarrow", "numpy", library === "polars" ? "duckdb" : "polars"];
  const project = projectWith(`
    sys.modules.update(dict.fromkeys(${JSON.stringify(others)}))
    import ${library} as library
    from pathlib import Path
    g.asset("numbers", lambda: [2**62 + 1, 2**62 + 2])
    @g.asset(each="numbers")
    def made(ctx):
        for _ in range(2): yield library.sql(f"select cast({ctx.item} as bigint) as n")
    g.sql("summed", "select sum(n) as n from made")
    @g.asset
    def seen(summed: list[dict], made: Path, ctx):
        return [str(summed), made.exists(), type(ctx.inputs["summed"]).__module__.split(".")[0]]`);
  await runStale(project);
  expect(await project.json("output g none seen")).toEqual([[`[{'n': ${2n ** 64n + 6n}}]`, true, library]]);
  expect(globSync("**/*scratch*.parquet", { cwd: project.dir, dot: true })).toEqual([]);
});

withLibraries("a source and load give several partitions as one table", async () => {
  const project = projectWith(
    `
    import pandas as pd
    @g.asset
    def orders(ctx):
        day = ctx.partition.date.day
        return pd.DataFrame({"n": [day], **({"added": [2**63 - 1]} if day > 1 else {})})
    g.check(orders, lambda orders: orders[orders["n"] == 3], name="is_not_three")
    weekly = Graph("weekly", partition="daily")
    weekly.source("orders", last=2)
    weekly.asset("seen", lambda orders: orders.to_csv(index=False))`,
    'partition="daily", keys=["a", "b"]',
  );
  await project.run(`--graph g ${days(1, 3)}`);
  await runStale(project, "--graph weekly --partition 2026-09-02");
  const [seen] = await project.json("output weekly 2026-09-02 seen");
  const rows = [
    "1,,2026-09-01,a",
    "1,,2026-09-01,b",
    ...["a", "b"].map((key) => `2,${2n ** 63n - 1n},2026-09-02,${key}`),
  ];
  expect(seen).toBe(["n,added,_partition,_key", ...rows, ""].join("\n"));

  const notebook = dedent(`
    import datetime, freshet, pytest
    with pytest.warns(UserWarning, match="^orders in .*2026-?09-?03.* is left out"):
        print(freshet.load("orders").to_csv(index=False), end="")
    day = datetime.date(2026, 9, 1)
    assert freshet.load("orders", last=day, keys="b", library="polars").rows() == [(1, None, day, "b")]
    assert freshet.load("orders", first="2027-01-01", library="duckdb").fetchall() == []
    with pytest.raises(freshet.LoadError, match="ordrs"):
        freshet.load("ordrs")`);
  const env = { PYTHONPATH: `${repository}/python`, PYTHONDONTWRITEBYTECODE: "1", FORCE_COLOR: "1" };
  const { stdout, stderr } = await project.spawn(`${bin}/python`, ["-W", "error", "-c", notebook], { env }).ended;
  expect({ stdout, stderr }).toEqual({ stdout: seen, stderr: "" });
});

withLibraries("a filter is right on files that have NaN, or whose types differ", async () => {
  const project = projectWith(`
    from decimal import Decimal
    import polars as pl, pyarrow as pa
    g.asset("kinds", lambda: ["arrow", "polars"])
    @g.asset(each="kinds")
    def parts(ctx):
        x = [1.0, float("nan"), 2.0]
        if ctx.item == "polars":
            return pl.DataFrame({"x": x, "n": [0.5] * 3, "d": [Decimal("0.25")] * 3, "l": [["a"]] * 3})
        return pa.table({"x": x, "n": pa.array([2] * 3, "int32"), "d": [Decimal("0.3")] * 3, "l": [None] * 3})
    g.asset("one", lambda: pa.table({"x": [1.0, float("nan"), 2.0]}))
    tests = ["one where isnan(x)", "one where x < 5", "parts where isnan(x)", "parts where x < 5"]
    tests += ["parts where n > 1.5", "parts where n = 1.5", "parts where d > 0.26", "parts where l is null"]
    g.sql("counts", "select [" + ", ".join(f"(select count(*) from {test})" for test in tests) + "] as c")`);
  await runStale(project);
  expect((await project.freshet(["query", "from counts", "--json"])).stdout).toBe('{"c":[1,2,2,4,3,0,3,3]}\n');
});
