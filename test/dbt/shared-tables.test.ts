// A table that is not incremental holds the partition that was built last. test/long/dbt-partitions.test.ts has real dbt.
// @module-tag slow
import { rmSync } from "node:fs";
import { expect, test } from "vitest";
import { until } from "../support/project.js";
import { resource } from "./manifests.js";
import { model, ofDay, runDay, StandIn } from "./stand-in.js";

const daily = { partition: "daily", max_active_runs: 1 };

function shopWith(...resources) {
  const shop = new StandIn(resources);
  shop.graph(shop.imported(), daily);
  return shop;
}

test("a node that is rerun first builds the tables that hold another partition, and only those", async () => {
  const shop = shopWith(
    model("fixed", "table"),
    model("inlined", "ephemeral", [], ofDay),
    model("day", "table", ["inlined"]),
    model("seen", "view", ["day", "fixed"]),
    model("history", "incremental", ["seen"]),
    model("total", "table", ["history"]),
  );
  await runDay(shop, 1);
  await runDay(shop, 2);
  expect(shop.calls()).toEqual(
    ["day", "fixed", "history", "seen", "total"].flatMap((name) => Array(2).fill(`build ${name}`)),
  );
  await runDay(shop, 1, "--rerun total");
  expect(shop.calls()).toEqual(["build total", "parse"]);
  await runDay(shop, 1, "--rerun history");
  expect(shop.calls()).toEqual(["build day seen", "build history", "build total", "parse"]);
  expect(shop.read("history.table")).toBe("2026-09-01,;2026-09-02,;2026-09-01,;");
});

test("tasks of one run build a table again once, and a build that failed holds no partition", async () => {
  const check = (name) => resource(`test.shop.${name}`, ["model.shop.day"], { raw_code: "select 1", config: {} });
  const shop = shopWith(model("day", "table", [], ofDay), check("one"), check("two"));
  await runDay(shop, 1);
  shop.write("day.fail");
  expect((await shop.run("--partition 2026-09-02")).exit).toBe(1);
  await shop.run("--partition 2026-09-01 --rerun one");
  expect((await shop.nodes("g 20260901")).one.error).toContain("cannot build model.shop.day again for this partition");
  rmSync(shop.path("day.fail"));
  shop.calls();
  await runDay(shop, 1, "--rerun one --rerun two");
  expect(shop.calls().filter((call) => call !== "parse")).toEqual(["build day", "build one", "build two"]);
  expect([shop.read("one.table"), shop.read("two.table")]).toEqual(["2026-09-01", "2026-09-01"]);
});

test("a table without a record, as after an upgrade, is built again", async () => {
  const shop = shopWith(model("day", "table", [], ofDay), model("child", "table", ["day"]));
  shop.write("day.table", "2026-09-02");
  await shop.freshet("publish graph.toml");
  expect((await shop.freshet("mark g 2026-09-01 day")).exit).toBe(0);
  await runDay(shop, 1);
  expect([shop.read("child.table"), shop.calls()]).toEqual(["2026-09-01", ["build child", "build day", "parse"]]);
});

test("a custom materialization, or another graph's table, fails the task with a hint", async () => {
  const shop = shopWith(model("day", "by_period", [], ofDay), model("child", "table", ["day"]));
  const [{ consumes: _, ...child }] = shop.imported();
  shop.graph([{ ...child, name: "late", produces: "late" }], { ...daily, name: "other" }, "other.toml");
  await runDay(shop, 1);
  await runDay(shop, 2);
  await shop.run("--partition 2026-09-01 --rerun child");
  expect((await shop.nodes("g 20260901")).child.error).toMatch(/model.shop.day may hold another.*all_partitions/);
  await shop.freshet("run other.toml --partition 2026-09-01");
  expect((await shop.nodes("other 20260901")).late.error).toMatch(/last built for the partition 20260902.*selection/);
  expect(shop.read("child.table")).toBe("2026-09-02");

  shop.resources[0].config.meta = { freshet: { all_partitions: true } };
  shop.imported();
  await runDay(shop, 1, "--rerun child");
});

test("a task fails if another run builds its parent meanwhile", async () => {
  const shop = new StandIn([model("day", "table", [], ofDay), model("child", "table", ["day"])]);
  shop.graph(shop.imported(), { partition: "daily" });
  shop.write("child.hold");
  const first = shop.startRun("--partition 2026-09-01");
  await until(() => shop.has("child.held"));
  await runDay(shop, 2, "--only day");
  rmSync(shop.path("child.hold"));
  expect((await first.ended).exit).toBe(1);
  expect((await shop.nodes("g 20260901")).child.error).toContain("another run built model.shop.day");
});
