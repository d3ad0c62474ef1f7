// Projects that freshet could read differently from dbt, with real dbt.
import { existsSync } from "node:fs";
import { expect } from "vitest";
import { settings, Warehouse, withDbt } from "../support/dbt.js";

const once = "--partition none";
const assetsOf = (nodes) => nodes.flatMap(({ produces }) => produces ?? []);
const sqlRows = (rows) => ({ format: "sql", rows });

withDbt("a failing unit test of an ephemeral model stops what uses that model, and nothing else", async () => {
  const shop = new Warehouse({
    "models/raw.sql": "select 1 as id, 10 as cents",
    "models/other.sql": "select * from {{ ref('raw') }}",
    "models/paid.sql": "{{ config(materialized='ephemeral') }} select id, cents * 100 as dollars from {{ ref('raw') }}",
    "models/revenue.sql": "select * from {{ ref('paid') }}",
    "models/unit.yml": {
      unit_tests: [
        {
          name: "in_dollars",
          model: "paid",
          given: [{ input: "ref('raw')", ...sqlRows("select 1 as id, 500 as cents") }],
          expect: { format: "sql", fixture: "five" },
        },
      ],
    },
    "tests/fixtures/five.sql": "select 1 as id, 5 as dollars",
  });
  await shop.import(once);
  expect((await shop.run()).exit).toBe(1);
  expect(await shop.states("shop none")).toEqual({
    raw: "succeeded",
    other: "succeeded",
    in_dollars: "failed",
    revenue: "blocked",
  });
  shop.put({ "tests/fixtures/five.sql": "select 1 as id, 50000 as dollars" });
  await shop.make("--stale");
  shop.put({ "tests/fixtures/five.sql": "select 1 as id, 5 as dollars" });
  expect(await shop.stale()).toEqual(["in_dollars"]);
});

const european = {
  "models/a.sql": "select 1 as id",
  "models/eu.sql": "{{ config(enabled=var('with_eu', false)) }} select * from {{ ref('a') }}",
  "models/eu.yml": { models: [{ name: "eu", columns: [{ name: "id", data_tests: ["unique"] }] }] },
  "models/b.sql": "from {{ ref('a') }} {% if var('with_eu', false) %} union all from {{ ref('eu') }} {% endif %}",
};

withDbt("variables shape the graph, and a run may turn a model off with one", async () => {
  const shop = new Warehouse(european);
  expect(await shop.import(`${once} --var with_eu=true`)).toMatchObject([
    { name: "a" },
    { name: "b", consumes: ["a", "eu"] },
    { name: "eu" },
    { name: "unique_eu_id" },
  ]);
  await shop.make();
  expect(await shop.query("select count(*) from b")).toEqual([[2]]);
  await shop.make("--stale --var with_eu=false");
  expect(await shop.query("select count(*) from b")).toEqual([[1]]);
  expect(await shop.json("output shop none eu")).toEqual([{ relation: null, disabled: true }]);
});

withDbt("a run whose variables need more than the graph has fails, and says to import again", async () => {
  const shop = new Warehouse({ ...european, "models/c.sql": "select 1 as id" });
  await shop.import(`${once} --var with_eu=false`);
  expect((await shop.run("--var with_eu=true")).exit).toBe(1);
  expect(await shop.nodes("shop none")).toMatchObject({
    b: { error: expect.stringMatching(/model.shop.b now needs model.shop.eu.*import or publish/) },
    c: { error: expect.stringContaining("dbt now builds model.shop.eu") },
  });
});

withDbt("a script parses with its own variables and a partition, and again only after a change", async () => {
  const shop = new Warehouse({
    ...european,
    "dbt_project.yml": { ...settings, models: { "+meta": { day: "{{ var('partition_date') }}" } } },
    "models/trial.sql": "{{ config(enabled=env_var('TRIAL', '') == 'on') }} select 1",
  });
  shop.write("bin/counted", '#!/bin/sh\necho >> ../calls\nexec dbt "$@"\n', 0o755);
  shop.env.FRESHET_DBT = shop.path("bin/counted");
  shop.write(
    "graph.ts",
    `import { dbt, graph } from "freshet";
     export default dbt(graph({ name: "shop", partition: "daily", vars: { with_eu: true } }), { project: "shop" });`,
  );
  const load = async (env) => {
    const { stdout, stderr } = await shop.freshet("validate graph.ts", { env });
    return [/\d+ nodes/.exec(stdout)?.[0] ?? stderr, shop.lines("calls").length];
  };
  expect(await load()).toEqual(["4 nodes", 1]);
  expect(await load({ UNRELATED: "1" })).toEqual(["4 nodes", 1]);
  expect(await load({ TRIAL: "on" })).toEqual(["5 nodes", 2]);
});

withDbt("a manifest that was parsed for another target does not shape the graph", async () => {
  const shop = new Warehouse({
    "models/a.sql": "select 1 as id",
    "models/blank.sql": "\n",
    "models/finance.sql": "{{ config(enabled=(target.name == 'prod')) }} select * from {{ ref('a') }}",
  });
  await shop.dbt("parse");
  shop.env.DBT_TARGET = "prod";
  expect(assetsOf(await shop.import(once))).toEqual(["a", "finance"]);
  await shop.make();
  shop.env.DBT_TARGET = "dev";
  expect(await shop.stale()).toEqual(["a", "finance"]);
});

withDbt("each of two tests with one name answers for itself", async () => {
  const twin = (values) => ({ accepted_values: { name: "twin", arguments: { values } } });
  const shop = new Warehouse({
    "models/sale.sql": "select 1 as id, 2 as item_id",
    "models/sale_item.sql": "select item_id as id from {{ ref('sale') }}",
    "models/schema.yml": {
      models: [
        { name: "sale", columns: [{ name: "item_id", data_tests: ["not_null"] }] },
        { name: "sale_item", columns: [{ name: "id", data_tests: ["not_null", twin([2]), twin([3])] }] },
      ],
    },
  });
  await shop.import(once);
  await shop.run();
  const states = Object.entries(await shop.states("shop none"));
  expect(states.map(([name, state]) => `${name.replace(/_[\da-f]{8}$/, "")} ${state}`).sort()).toEqual([
    "not_null_sale_item_id succeeded",
    "not_null_sale_item_id succeeded",
    "sale succeeded",
    "sale_item succeeded",
    "twin failed",
    "twin succeeded",
  ]);
  for (const [name] of states.filter(([each]) => each.startsWith("not_null")))
    expect((await shop.freshet(`logs shop none ${name}`)).stdout).toContain("TOTAL=1\n");
});

withDbt("a failure's error and log name compiled SQL that is still there", async () => {
  const shop = new Warehouse({
    "models/broken.sql": `select ${"nonsense_".repeat(40)} from (select 1)`,
    "tests/finds.sql": "select 1 as found",
  });
  await shop.import(once);
  await shop.run();
  for (const [node, { error }] of Object.entries(await shop.nodes("shop none"))) {
    const log = (await shop.freshet(`logs shop none ${node}`)).stdout;
    for (const text of [error, log]) {
      const paths = Array.from(text.matchAll(/compiled code at (\S+)/g), ([, path]) => path);
      expect(new Set(paths.map(existsSync)), text).toEqual(new Set([true]));
    }
  }
});

withDbt("a macro that is handed on and a variable count, also when a model took them up after the import", async () => {
  const shop = new Warehouse({
    "macros/net.sql": "{% macro net(col) %}{{ col }} * 80{% endmacro %}",
    "macros/apply.sql": "{% macro apply(rule, col) %}{{ rule(col) }}{% endmacro %}",
    "models/price.sql": "select {{ apply(net, '1') }} as amount",
    "models/offer.sql": "select {{ env_var('SHOP_DISCOUNT') }} as discount",
    "models/late.sql": "select 1 as n",
  });
  shop.env.SHOP_DISCOUNT = "5";
  await shop.import(once);
  shop.put({ "models/late.sql": "select {{ net(env_var('SHOP_DISCOUNT')) }} + {{ var('extra') }} as n" });
  shop.put({ "dbt_project.yml": { ...settings, vars: { extra: 1 } } });
  await shop.make();
  expect(await shop.stale()).toEqual([]);

  shop.env.SHOP_DISCOUNT = "20";
  expect(await shop.stale()).toEqual(["late", "offer"]);
  shop.env.SHOP_DISCOUNT = "5";
  shop.put({ "dbt_project.yml": { ...settings, vars: { extra: 2 } } });
  expect(await shop.stale()).toEqual(["late"]);
  shop.put({ "dbt_project.yml": { ...settings, vars: { extra: 1 } } });
  shop.put({ "macros/net.sql": "{% macro net(col) %}{{ col }} * 75{% endmacro %}" });
  expect(await shop.stale()).toEqual(["late", "price"]);
});

withDbt("a key reaches a model as the text that it is", async () => {
  const key = 'Acme, "Inc." {{{ 6 * 7 }} {% é 🌊 {#';
  const shop = new Warehouse({
    "models/named.sql": "{{ config(materialized='table') }} select '{{ var('partition_by') }}' as name",
  });
  shop.write(
    "graph.ts",
    `import { dbt, graph } from "freshet";
     export default dbt(graph({ name: "shop", keys: [${JSON.stringify(key)}] }), { project: "shop" });`,
  );
  const { exit, stdout, stderr } = await shop.freshet("run graph.ts");
  expect(exit, stdout + stderr).toBe(0);
  expect(await shop.query("from named")).toEqual([[key]]);
});
