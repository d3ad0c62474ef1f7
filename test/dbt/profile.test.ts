// What a profile says of where the data goes counts, and its secrets stay in it.
import { cpSync, rmSync } from "node:fs";
import { expect, test } from "vitest";
import { destinationOf } from "../../src/core/dbt/profile.js";
import { until } from "../support/project.js";
import { model, output, runDay, StandIn } from "./stand-in.js";

function shopWith(graph = {}) {
  const shop = new StandIn([model("a", "table")]);
  shop.graph(shop.imported(), { partition: "daily", ...graph });
  const reasons = async (env = {}) => {
    const { exit, stdout, stderr } = await shop.freshet("plan graph.toml --partition 2026-09-01 --json", { env });
    expect(exit, stderr).toBe(0);
    return Array.from(stdout.matchAll(/"reason":"([^"]*)"/g), ([, reason]) => reason);
  };
  return { shop, reasons };
}

test("a destination holds no credential and no tuning", () => {
  const attach = (password) => [{ path: `postgresql://me:${password}@db/raw`, alias: "raw" }];
  const of = (secret, threads) =>
    destinationOf({ path: `md:shop?motherduck_token=${secret}`, attach: attach(secret), password: secret, threads });
  expect(of("Zk39xQp1", "1")).toEqual(of("Yb72mWc8", "8"));
  expect(JSON.stringify(of("Zk39xQp1", "1"))).toMatch(/md:shop.*db\/raw/);
});

test("another schema or target stales a result, and a password, threads or an unused target do not", async () => {
  const { shop, reasons } = shopWith();
  const dev = { ...output, dbname: "{{ env_var('PLACE', 'shop') }}", password: "{{ env_var('WORD', '') }}" };
  shop.profile(dev);
  await runDay(shop, 1);
  const tuned = { ...dev, password: "other", threads: 9, connect_timeout: 5 };
  shop.profile(tuned, { outputs: { dev: tuned, prod: { ...output, schema: "other" } } });
  expect(await reasons({ WORD: "new" })).toEqual([]);
  expect(await reasons({ PLACE: "other" })).toEqual(["the environment variable PLACE changed"]);
  shop.profile(dev, { target: "prod" });
  expect(await reasons()).toEqual(["shop/profiles.yml#profiles.shop.dev.default changed"]);
  shop.profile({ ...dev, schema: "moved" });
  expect(await reasons()).toHaveLength(1);
  await shop.freshet("accept graph.toml --partition 2026-09-01");
  expect(await reasons()).toEqual([]);
  expect(shop.storedBytes()).not.toContain(output.password);
});

test("a profile in the home folder counts, and so does one that takes its place", async () => {
  const { shop, reasons } = shopWith();
  rmSync(shop.path("shop/profiles.yml"));
  shop.profile(output, {}, ".dbt/profiles.yml");
  await runDay(shop, 1);
  expect(await reasons()).toEqual([]);
  shop.profile({ ...output, host: "other" }, {}, ".dbt/profiles.yml");
  expect(await reasons()).toHaveLength(1);
  shop.profile(output, {}, ".dbt/profiles.yml");
  shop.profile({ ...output, host: "other" });
  expect(await reasons()).toEqual([expect.stringContaining("is new")]);
});

test("shipped files refuse a warehouse in their copy, and the shipped profile is the one that counts", async () => {
  const { shop, reasons } = shopWith({ files: ["shop"] });
  const publish = async (path) => {
    shop.profile({ type: "duckdb", path });
    expect((await shop.freshet("publish graph.toml")).exit).toBe(0);
  };
  await publish("shop.duckdb");
  const daemon = shop.start("daemon");
  const started = async (day) => {
    await shop.freshet(`start g ${day}`);
    await until(async () => (await shop.json(`status g ${day}`))[0]?.settled_at);
    return (await shop.nodes(`g ${day}`)).a;
  };
  expect((await started("20260902")).error).toMatch(/"shop.duckdb" lies in a copy.*absolute "path"/);
  expect(shop.calls()).toEqual([]);

  await publish(shop.path("shop.duckdb"));
  expect((await started("20260901")).state).toBe("succeeded");
  expect(await reasons()).toEqual([]);
  shop.profile({ type: "duckdb", path: shop.path("other.duckdb") });
  const why = async () => (await shop.freshet("why g 20260901 a")).stdout;
  expect(await why()).toContain("up to date");
  await publish(shop.path("other.duckdb"));
  expect(await why()).toContain("profiles.yml#profiles.shop.dev.default changed");
  daemon.child.kill("SIGINT");
  await daemon.ended;
});

test("two copies of a project take turns on one warehouse", async () => {
  const { shop } = shopWith();
  shop.profile({ type: "duckdb", path: shop.path("shop.duckdb") });
  cpSync(shop.path("shop"), shop.path("copy"), { recursive: true });
  shop.write("a.hold");
  const call = (cwd) => shop.start("dbt --one-writer -- build --select fqn:shop.a, --vars {}", { cwd });
  const first = call("shop");
  await until(() => shop.has("a.held"));
  const second = call("copy");
  await until(() => second.stderr.includes("waiting for another dbt"));
  rmSync(shop.path("a.hold"));
  expect([(await first.ended).exit, (await second.ended).exit]).toEqual([0, 0]);
});

test("what dbt quotes of a profile reaches no log, error or graph file", async () => {
  const { shop } = shopWith();
  shop.env.DBT_ENV_SECRET_KEY = "Qw83nVx01";
  shop.resources[0].description = `as ${output.password}`;
  expect(shop.imported()[0].description).not.toContain(output.password);
  shop.write("bin/dbt", "#!/bin/sh\ncat profiles.yml; echo $DBT_ENV_SECRET_KEY >&2; exit 2");
  const told = async () =>
    JSON.stringify([(await shop.freshet("import dbt shop")).stderr, (await shop.run("--stale")).stderr]);
  const quoted = await told();
  shop.write("shop/profiles.yml", `shop:\n  password: [${output.password}`);
  const broken = await told();
  expect([quoted, broken]).toEqual([expect.stringContaining("postgres"), expect.stringContaining("is not valid YAML")]);
  expect(quoted + broken + shop.storedBytes()).not.toMatch(/correct-horse|Qw83nVx01/);
});
