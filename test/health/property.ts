// Compares everything that shows health with the reference model in oracle.ts.
import { expect } from "vitest";
import { healthOf } from "./oracle.js";
import { days, randomPipeline } from "./scenario.js";

const statesIn = (assets) => Object.fromEntries(assets.map(({ asset, state }) => [asset, state]));
const dashed = (partition) => partition.replace(/^(\d{4})(\d\d)/, "$1-$2-");

async function checkApi({ site, keys }, { states, failing, stale, staleTotals, unchecked, heldUp, failedRuns, sums }) {
  expect(statesIn((await site.get("/assets")).items)).toEqual(states);
  const [raw, clean] = [await site.get("/assets/raw"), await site.get("/assets/clean")];
  expect(statesIn(raw.lineage)).toEqual(states);
  expect([raw, clean].map((each) => each.failed_partition ?? each.earlier_failed_partition)).toEqual([
    failing.raw[0],
    failing.clean[0],
  ]);
  expect([clean.stale_partition, clean.stale_partitions ?? 0]).toEqual([stale[0], stale.length]);
  for (const { check, state, partition, failed_partitions = 0, holds_up } of raw.checks) {
    expect([check, state === "failed", failed_partitions]).toEqual([
      check,
      failing[check].length > 0,
      failing[check].length,
    ]);
    if (state === "failed") expect(failing[check]).toContain(partition);
    expect(holds_up).toEqual(check === "hard" ? heldUp : undefined);
  }

  const { items } = await site.get("/attention");
  const reported = (kind) => items.filter((each) => each.kind === kind && each.graph === "up");
  expect(reported("failed").flatMap(({ partition }) => partition ?? [])).toEqual(failedRuns.slice(0, 3));
  expect(reported("failed").length).toBe(Math.min(4, failedRuns.length));
  for (const [kind, all] of [
    ["check", failing.soft],
    ["cancelled", unchecked],
    ["stale", stale],
  ])
    expect(reported(kind).map(({ partition, partitions = 1 }) => [partition, partitions])).toEqual(
      all.length > 0 ? [[all[0], all.length]] : [],
    );

  const total = await site.get("/assets/total");
  expect([total.stale_partition, total.stale_partitions ?? 0]).toEqual([staleTotals[0], staleTotals.length]);

  const { recent } = await site.get("/graphs/up");
  expect(recent.flatMap(({ partition, warned }) => (warned ? partition : [])).reverse()).toEqual(failing.soft);
  if (keys) {
    const { columns } = await site.get(`/graphs/up/key-grid?partitions=${days}&keys=${keys}`);
    for (const [field, all] of [
      ["warned", failing.soft],
      ["stale", stale],
    ])
      expect(
        columns.flatMap((column) => column[field]?.map((key) => `${column.partition}=${key}`) ?? []).reverse(),
      ).toEqual(all.filter((partition) => ![...failedRuns, ...unchecked].includes(partition)));
  }
  const { points } = await site.get("/assets/raw/history");
  const plotted = points.flatMap(({ partition, numbers }) => (numbers.amount ? [[partition, numbers.amount]] : []));
  expect(Object.fromEntries(plotted)).toEqual(
    Object.fromEntries(Object.entries(sums).map(([day, sum]) => [day, String(sum / 100)])),
  );

  const metrics = await (
    await fetch(`${site.url}metrics`, { headers: { authorization: `Bearer ${site.token}` } })
  ).text();
  expect(metrics).toContain(`{asset="raw",check="hard",severity="error"} ${failing.hard.length}\n`);
  expect(metrics).toContain(`{asset="raw",check="soft",severity="warn"} ${failing.soft.length}\n`);
}

async function checkCommands({ project }, { states, failing, unchecked }) {
  const [assets, table, runs, doctor] = await Promise.all([
    project.json("assets"),
    project.freshet("assets"),
    project.json("status up"),
    project.json("doctor"),
  ]);
  expect(statesIn(assets)).toEqual(states);
  for (const [asset, state] of Object.entries(states))
    expect(table.stdout).toMatch(new RegExp(`^${asset} .*  ${state}( .*)?$`, "m"));
  expect(runs.flatMap(({ partition, warned }) => (warned ? partition : [])).reverse()).toEqual(failing.soft);
  const isWell = [...Object.values(failing).flat(), ...unchecked].length === 0;
  expect(doctor.find(({ check }) => check === "assets").level).toBe(isWell ? "ok" : "warning");
}

async function checkPage({ site }, { states, failing, stale, staleTotals, unchecked }, browse) {
  const page = await browse(`${site.url}assets`);
  const cellsOf = async (asset) => {
    const row = page.getByRole("row").filter({ has: page.getByRole("link", { name: asset, exact: true }) });
    await row.waitFor();
    return row.getByRole("cell").allTextContents();
  };
  for (const [asset, state] of Object.entries(states)) {
    const [, shown, , partition] = await cellsOf(asset);
    expect([asset, shown]).toEqual([asset, state]);
    const named = {
      failed: [...(failing[asset] ?? []), ...failing.hard],
      warning: failing.soft,
      cancelled: unchecked,
      stale: asset === "total" ? staleTotals : stale,
    }[state];
    if (named) expect(named.map(dashed)).toContain(partition.split(" ")[0]);
  }
  await page.goto(`${site.url}assets/raw`);
  for (const [asset, state] of Object.entries(states))
    await page.getByRole("link", { name: new RegExp(`^${asset} ${state} `) }).waitFor();
  await page.goto(site.url);
  await page.locator(".all-well, .concerns").waitFor();
  const isWell = [...Object.values(failing).flat(), ...stale, ...unchecked].length === 0;
  expect(await page.locator(".all-well").count()).toBe(isWell ? 1 : 0);
}

/** Checks one seed's pipeline. Without `browse` it leaves the web UI out. */
export async function checkHealth(seed, browse) {
  const scenario = await randomPipeline(seed);
  const expected = healthOf(
    { ...(await scenario.project.records("swale")), ...(await scenario.project.records("freshet/history")) },
    scenario.version,
  );
  await checkApi(scenario, expected);
  await checkCommands(scenario, expected);
  if (browse) await checkPage(scenario, expected, browse);
}
