import { expect, test } from "vitest";
import { rerun } from "../../src/features/runs/rerun.js";
import { start } from "../../src/features/runs/start.js";
import { day, Site } from "../daemon/site.js";
import { node, succeeded } from "../engine/in-memory.js";
import { meter } from "./meter.js";

const date = (days) => new Date(Date.parse("2025-01-01") + days * day).toISOString().slice(0, 10).replaceAll("-", "");

/** Every day skips but those in `loaded`, whose output is their date. */
async function afterSkips(days) {
  const site = new Site("2026-09-15T00:00Z");
  const reading = meter(site.store);
  const loaded = new Set([date(0)]);
  const params = { argv: ["task", "{{ upstream.before | json }}"] };
  await site.publish(
    { partition: "daily", start: "2025-01-01" },
    [node("add", { produces: "total", consumes: ["before"], params })],
    [{ name: "before", asset: "total", offset: -1 }],
  );
  site.behave = ({ partition }) => ({
    result: loaded.has(partition) ? { ...succeeded, output: partition } : { ...succeeded, skips: "empty" },
  });
  site.daemon();
  await site.settled(await site.backfill({ from: date(0), to: date(days) }));
  return { site, loaded, readsPerDay: reading.count / days, lastRead: () => site.attempts.at(-1).argv[1] };
}

test("a day costs no more after 240 skips than after 80", async () => {
  const [short, long] = [await afterSkips(80), await afterSkips(240)];
  expect(long.lastRead()).toBe(date(0));
  expect(long.readsPerDay).toBeLessThan(1.15 * short.readsPerDay);
});

test("a day in a long row of skips that is materialized after all is what later days read", async () => {
  const { site, loaded, lastRead } = await afterSkips(40);
  loaded.add(date(15));
  await rerun(site.app, { graph: "g", partition: date(15) }, "add");
  await site.until(site.isIdle);
  await start(site.app, "g", [date(41)]);
  await site.until(site.isIdle);
  expect(lastRead()).toBe(date(15));
});
