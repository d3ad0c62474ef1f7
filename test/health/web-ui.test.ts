// @module-tag browser
import { describe, expect, test } from "vitest";
import { cell, hasChromium, sees, sharedBrowser, violationsIn } from "../support/browser.js";
import { Project, sh, until } from "../support/project.js";
import { serve } from "../support/web.js";
import { days, pipeline } from "./scenario.js";

const browse = sharedBrowser();

describe.runIf(hasChromium)("the web UI", () => {
  test("names the key whose checks fail, in red and in its own words, and what that holds up", async () => {
    const failing = { "20260101=c": 1 };
    const { site, make } = await pipeline({
      keys: ["a", "b", "c", "d", "e"],
      results: { hard: failing, soft: { ...failing, "20260102=d": 1 } },
    });
    await make(days[0], days[1]);
    await site.post(`/graphs/down/runs/${days[0]}`, {});
    const page = await browse(site.url, { timezoneId: "Asia/Tokyo" });
    await until(async () => (await page.getByText("no 2026-12-28T00:00:00Z.csv").count()) === 2);
    await sees(page, "the latest of 2 warned partitions");
    await page.goto(`${site.url}assets`);
    const row = page.getByRole("row", { name: /^raw failed up 2026-01-01=c .* 0 of 2 passed, 1 failed, 1 warned/ });
    expect(await row.locator(".inline .icon").getAttribute("data-look")).toBe("bad");
    await page.goto(`${site.url}assets/raw`);
    await sees(page, "Blocks clean, total");
    await sees(page, "In 2026-01-01=c");
    await page.getByRole("link", { name: "total blocked · down" }).waitFor();
    await sees(page, "61,728,837.05");
    await page.getByLabel("Key").selectOption("b");
    await sees(page, "12,345,767.41");
    expect(await violationsIn(page)).toEqual([]);
    await page.goto(`${site.url}graphs/up?until=2026-01-02`);
    await cell(page, "d, 2026-01-02: warning").waitFor();
  });

  test("shows an edit of a script without an event, and a tap opens its own bar", async () => {
    const { site, make, edit } = await pipeline({ results: { raw: { [days[3]]: 99 } } });
    await make(days[0], days[2], days[3], "trial");
    const page = await browse(`${site.url}graphs/up?until=2026-01-04`, { hasTouch: true });
    await cell(page, "clean, 2026-01-01: succeeded").waitFor();
    edit();
    await cell(page, "clean, 2026-01-01: stale").waitFor({ timeout: 25_000 });

    await page.goto(`${site.url}assets/raw`);
    await sees(page, "Partitions with custom names are not plotted: trial");
    const plot = page.getByRole("slider", { name: "amount, by partition" });
    const readings = [];
    for (const _ of days) {
      readings.push(await plot.getAttribute("aria-valuetext"));
      await plot.press("ArrowLeft");
    }
    expect(readings).toEqual([
      "2026-01-04: skipped",
      "2026-01-03: 12,345,767.41",
      "2026-01-02: missing",
      "2026-01-01: 12,345,767.41",
    ]);
    await page.getByLabel("To", { exact: true }).fill("2026-01-05");
    await page.keyboard.press("Enter");
    await sees(page, "2026-01-05");
    const { width } = await plot.boundingBox();
    await plot.tap({ position: { x: (width * 9.5) / 12, y: 50 } });
    await page.waitForURL(/runs\/20260103\/nodes\/raw/);
  });

  test("shows the ends of long names, and says how many relatives it leaves out", async () => {
    const long = (at) => `customer_orders_enriched_with_regional_pricing_and_tax_${at}`;
    const leaves = Array.from({ length: 503 }, (_, at) =>
      sh(long(at), "true", { produces: long(at), consumes: ["root"] }),
    );
    const project = new Project([sh("root", "true", { produces: "root" }), ...leaves]);
    await project.freshet("publish graph.toml");
    const site = await serve(project);
    const page = await browse(`${site.url}assets/root`);
    await sees(page, "There are 3 more downstream");
    for (const [path, holder] of [
      [`assets/${long(7)}`, ".node"],
      ["graphs/g", "[role=rowheader]"],
    ]) {
      await page.goto(site.url + path);
      const box = page
        .locator(holder)
        .filter({ hasText: /tax_7(?!\d)/ })
        .first();
      const [outer, end] = [await box.boundingBox(), await box.locator(".name > :last-child").boundingBox()];
      expect(end.x + end.width).toBeLessThanOrEqual(outer.x + outer.width);
    }
  });
});
