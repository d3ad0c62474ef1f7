// Partitions that share tables, and a profile's secrets, with real dbt.
import { readdirSync, statSync } from "node:fs";
import { expect } from "vitest";
import { Warehouse, withDbt } from "../support/dbt.js";

withDbt("an earlier partition's child reads its own rows again, whatever the default selector says", async () => {
  const shop = new Warehouse({
    "macros/day.sql": "{% macro day() %}'{{ var('partition_date') }}'{% endmacro %}",
    "models/sales.sql": "{{ config(materialized='table') }} select {{ day() }} as day",
    "models/history.sql": "{{ config(materialized='incremental') }} from {{ ref('sales') }}",
    "selectors.yml": { selectors: [{ name: "usual", default: true, definition: "fqn:history" }] },
  });
  await shop.import();
  await shop.make("--from 2026-09-01 --to 2026-09-02");
  await shop.make("--partition 2026-09-01 --rerun history");
  expect((await shop.query("from history order by day")).flat()).toEqual(["2026-09-01", "2026-09-01", "2026-09-02"]);

  const plan = () => shop.json("plan graph.toml --partition 2026-09-01");
  expect(await plan()).toEqual([]);
  shop.write("shop/profiles.yml", shop.read("shop/profiles.yml").replace("shop.duckdb", "other.duckdb"));
  expect(await plan()).toHaveLength(2);
});

withDbt("no secret of a profile is in an error, a graph file or target/freshet", async () => {
  const profile = (rest) => `shop:\n  target: dev\n  outputs:\n    dev:\n      type: duckdb\n${rest}`;
  const shop = new Warehouse({
    "models/a.sql": "select 1 as id",
    "tests/finds.sql": "from {{ ref('a') }}",
    "profiles.yml": profile("      secrets: {secret: Vb61kTq92xLm}"),
  });
  shop.env.DBT_ENV_SECRET_PLACE = "zq83hd72kd9";
  const { exit, stderr } = await shop.freshet("import dbt shop");
  expect([exit, stderr]).toEqual([1, expect.stringContaining("is not valid under")]);

  shop.put({ "profiles.yml": profile(`      path: "{{ env_var('DBT_ENV_SECRET_PLACE') }}.duckdb"`) });
  await shop.import("--partition none --one-node");
  expect((await shop.run()).exit).toBe(1);
  const kept = readdirSync(shop.path("shop/target/freshet"), { recursive: true })
    .map((name) => `shop/target/freshet/${name}`)
    .filter((name) => statSync(shop.path(name)).isFile());
  expect(kept.filter((name) => name.endsWith("finds.sql"))).not.toEqual([]);
  expect([stderr, ...[shop.file, ...kept].map(shop.read)].join()).not.toMatch(/Vb61kTq92xLm|zq83hd72kd9/);
});
