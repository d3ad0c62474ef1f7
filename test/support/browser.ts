// Runs Chromium against a real server. A page that throws, breaks its policy or calls another host fails its test.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { afterAll, expect, onTestFinished } from "vitest";
import { findChromium, launchChromium } from "../../scripts/chromium.mjs";
import { ownerTokens } from "./web.js";

/** Under CI a missing browser is a failure. */
export const hasChromium = Boolean(findChromium() || process.env.CI);

const axe = readFileSync(createRequire(import.meta.url).resolve("axe-core/axe.min.js"), "utf8");

/** Starts one browser for a file's tests. Returns a function that opens a page with cookies of its own. */
export function sharedBrowser() {
  let launched = null;
  afterAll(async () => (await launched)?.close());
  return async (url, { signsIn = true, ...options } = {}) => {
    launched ??= launchChromium();
    const page = await (await launched).newPage({
      viewport: { width: 1280, height: 900 },
      locale: "en-GB",
      reducedMotion: "reduce",
      ...options,
    });
    const problems = [];
    page.setDefaultTimeout(45_000);
    page.on("pageerror", (error) => problems.push(error.stack));
    page.on("console", (message) => /Content.Security.Policy/.test(message.text()) && problems.push(message.text()));
    page.on(
      "request",
      (request) => new URL(request.url()).origin !== new URL(url).origin && problems.push(request.url()),
    );
    onTestFinished(async () => {
      await page.close();
      expect(problems).toEqual([]);
    });
    const token = signsIn && ownerTokens.get(new URL(url).origin);
    if (token) await page.request.post(new URL("/api/v1/session", url).href, { data: { token } });
    await page.goto(url);
    return page;
  };
}

export const press = (scope, name) => scope.getByRole("button", { name, exact: true }).click();
/** Waits until a text is shown. */
export const sees = (scope, text) => scope.getByText(text).first().waitFor();
export const cell = (page, name) => page.getByRole("gridcell", { name, exact: typeof name === "string" });

/** Returns the accessibility violations that axe rates serious or critical, in both themes. */
export async function violationsIn(page) {
  await page.waitForFunction(() => document.querySelector("h1") && !document.querySelector(".loading"));
  await page.evaluate(axe);
  const found = [];
  for (const colorScheme of ["dark", "light"]) {
    await page.emulateMedia({ colorScheme });
    const { violations } = await page.evaluate(`axe.run({ resultTypes: ["violations"] })`);
    for (const { id, impact, nodes } of violations)
      if (["serious", "critical"].includes(impact))
        found.push(`${page.url()} ${colorScheme} ${id}: ${nodes[0].html} ${nodes[0].failureSummary}`);
  }
  return found;
}
