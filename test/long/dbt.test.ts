// Imported graphs, run by real dbt on DuckDB. Each call of dbt takes seconds, so each test has few.
import { cpSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { buildProgram } from "../../src/cli/program.js";
import { examplesOf, leavesOf } from "../manual/reference.js";
import { must } from "../manual/typing.js";
import { compile } from "../support/compile.js";
import { Warehouse, withDbt } from "../support/dbt.js";
import { sampleOf } from "../support/guides.js";
import { Project, repository, until } from "../support/project.js";

class Shop extends Warehouse {
  constructor() {
    super();
    cpSync(join(repository, "test/fixtures/dbt/shop"), this.path("shop"), { recursive: true });
  }
}

withDbt("a node for each model builds two partitions at once, and plan sees an edited macro", async () => {
  const shop = new Shop();
  await shop.import();
  const { exit, stdout, stderr } = await shop.run("--from 2026-09-14 --to 2026-09-15");
  expect(exit, stdout + stderr).toBe(0);
  expect(await shop.query("select day, revenue from daily_revenue order by day")).toEqual([
    ["2026-09-14", 20],
    ["2026-09-15", 5],
  ]);
  expect(await shop.states("shop 20260915")).toEqual({
    raw_orders: "succeeded",
    order_history: "succeeded",
    orders: "succeeded",
    daily_revenue: "succeeded",
    no_unknown_orders: "succeeded",
    not_null_orders_customer: "failed",
  });
  expect((await shop.states("shop 20260914")).not_null_orders_customer).toBe("succeeded");
  // The folder named "orders" is not selected with the model of that name.
  expect((await shop.freshet("logs shop 20260915 orders")).stdout).toContain("TOTAL=1\n");
  expect(await shop.json("output shop 20260915 raw_orders")).toEqual([
    { relation: '"shop"."main"."raw_orders"', rows: 4 },
  ]);

  expect(await shop.json("plan graph.toml --partition 20260915")).toEqual([]);
  shop.write("shop/macros/hundred.sql", "{% macro hundred() %}100.0{% endmacro %}");
  const plan = await shop.json("plan graph.toml --partition 20260915");
  expect(plan.map(({ node }) => node).sort()).toEqual([
    "daily_revenue",
    "no_unknown_orders",
    "not_null_orders_customer",
    "orders",
  ]);
  expect(plan.find(({ node }) => node === "orders").reason).toContain("shop/macros/hundred.sql changed");
});

withDbt("one node builds a selection for a script, shows a warning, and fails with a test", async () => {
  const shop = new Shop();
  shop.write(
    "graph.ts",
    `import { dbt, graph } from "freshet";
     export default dbt(graph({ name: "shop", partition: "daily" }), { project: "shop", oneNode: true, exclude: "order_history" })
       .task("report", { consumes: ["daily_revenue"] }, ({ inputs }) => inputs.daily_revenue);`,
  );
  const { exit, stdout, stderr } = await shop.freshet("run ../graph.ts --partition 2026-09-15", { cwd: "bin" });
  expect(exit, stdout + stderr).toBe(0);
  expect(await shop.nodes("shop 20260915")).toMatchObject({
    dbt_shop: { state: "succeeded", assets: ["daily_revenue", "orders", "raw_orders"] },
    not_null_orders_customer: { state: "failed", error: expect.stringContaining("Got 1 result") },
  });
  expect(await shop.json("output shop 20260915 report")).toEqual([
    { relation: '"shop"."main"."daily_revenue"', rows: 1 },
  ]);
  expect(await shop.query("from information_schema.tables where table_name = 'order_history'")).toEqual([]);

  await shop.import("--one-node");
  shop.write("shop/seeds/raw_orders.csv", "id,customer,cents,day\n1,1,-5,2026-09-16\n");
  expect((await shop.run("--partition 2026-09-16")).exit).toBe(1);
  expect((await shop.nodes("shop 20260916")).dbt_shop.error).toMatch(/test\.shop\.no_unknown_orders: Got 1 result/);
});

withDbt(
  "sources, versions, unit tests and microbatches, and a warehouse that is held or a model that went",
  async () => {
    const shop = new Shop();
    shop.write("shop/models/web/clicks_v2.sql", "select * from {{ source('raw', 'clicks') }}");
    shop.write(
      "shop/models/web/batched.sql",
      `{{ config(materialized='incremental', incremental_strategy='microbatch', event_time='seen', begin='2026-01-01', batch_size='day') }}
     select * from {{ ref('clicks') }}`,
    );
    shop.write(
      "shop/models/web/web.yml",
      JSON.stringify({
        sources: [
          {
            name: "raw",
            schema: "main",
            tables: [{ name: "clicks", identifier: "landed", columns: [{ name: "id", data_tests: ["unique"] }] }],
          },
        ],
        models: [{ name: "clicks", config: { event_time: "seen" }, versions: [{ v: 2 }] }],
        unit_tests: [
          {
            name: "keeps_ids",
            model: "clicks",
            given: [{ input: "source('raw', 'clicks')", rows: [{ id: 7 }] }],
            expect: { rows: [{ id: 7 }] },
          },
        ],
      }),
    );
    const landed =
      "from (values (1, timestamp '2026-09-14 12:00:00'), (2, timestamp '2026-09-15 12:00:00')) t(id, seen)";
    const holder = shop.python(
      'db.sql(sys.argv[1]); print("open"); sys.stdin.read()',
      `create table landed as ${landed}`,
    );
    await until(() => holder.stdout.includes("open"));
    await shop.import("--select path:models/web --select source:raw");
    expect((await shop.run("--partition 2026-09-15")).exit).toBe(1);
    expect(await shop.nodes("shop 20260915")).toMatchObject({
      source_unique_raw_clicks_id: {
        error: expect.stringMatching(/exit status 75.*another program has the warehouse's file open/s),
      },
      clicks_v2: { state: "blocked" },
    });

    holder.child.stdin.end();
    await holder.ended;
    const { exit, stdout, stderr } = await shop.run("--partition 2026-09-15 --stale");
    expect(exit, stdout + stderr).toBe(0);
    expect((await shop.freshet("logs shop 20260915 clicks_v2")).stdout).toMatch(/PASS .*keeps_ids/);
    expect(await shop.query("select id from batched")).toEqual([[2]]);

    shop.write("shop/models/web/batched.sql", "{{ config(enabled=false) }} select 1");
    expect((await shop.run("--partition 2026-09-15 --stale")).exit).toBe(1);
    expect((await shop.nodes("shop 20260915")).batched.error).toContain("dbt did not run model.shop.batched");
  },
);

withDbt("the manual's commands import a project and run it", async () => {
  const shop = new Shop();
  const env = { PATH: `${shop.path("bin")}:${shop.env.PATH}` };
  const lines = sampleOf("dbt", "sh").replace("warehouse", "shop");
  const { exit, stdout, stderr } = await shop.spawn("sh", ["-ec", lines], { env }).ended;
  expect([exit, stdout], stderr).toEqual([0, expect.stringContaining("shop/20260915: complete")]);
});

withDbt("the examples of --help import a project, and call dbt in it", async () => {
  const shop = new Shop();
  shop.env.PATH = `${shop.path("bin")}:${shop.env.PATH}`;
  const [each, one, call] = leavesOf(await buildProgram())
    .filter((command) => command.name() === "dbt")
    .flatMap(examplesOf)
    .map((line) => line.replace("warehouse", "shop"));
  await must(shop, each);
  expect(shop.read("shop.toml")).toContain('name = "daily_revenue"');
  shop.write("shop/models/late.sql", "{{ config(tags=['nightly']) }} select 1 as n");
  const tagged = await must(shop, one);
  expect([tagged.includes('"late"'), tagged.includes("daily_revenue")]).toEqual([true, false]);
  await must(shop, `cd shop; dbt seed; ${call}`);
  expect(await shop.query("select count(*) from orders")).toEqual([[2]]);
});

test("the manual's script compiles, and a function keeps the types of earlier nodes", () => {
  const project = new Project().withPackage();
  project.write("package.json", '{ "type": "module" }');
  const typed = `dbt(graph({ name: "g" }).asset("n", () => 1), { project: "." })
    .asset("m", { consumes: ["n", "orders"] }, ({ inputs }) => [inputs.n.toFixed(), inputs.orders]);`;
  project.write("graph.ts", sampleOf("dbt", "typescript") + typed);
  expect(compile(["graph.ts"], { cwd: project.dir })).toBe("");
});
