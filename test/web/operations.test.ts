// @module-tag browser
import { describe, expect, test } from "vitest";
import { cell, hasChromium, press, sees, sharedBrowser } from "../support/browser.js";
import { awaitFile, Project, sh, until } from "../support/project.js";
import { createToken, serve } from "../support/web.js";

const browse = sharedBrowser();
const daily = { partition: "daily", start: "2026-01-01" };
const nodes = [
  sh("extract", "true", { produces: "raw" }),
  sh(
    "load",
    String.raw`test -e fixed || { printf '\033[31mno such table\033[0m <img src=x>\n' >&2; exit 1; }; echo loaded >&2`,
    { produces: "table", consumes: ["raw"] },
  ),
  sh("tell", "true", { after: ["load"] }),
];

async function published(graphNodes, graph) {
  const project = new Project(graphNodes, graph);
  expect(await project.freshet("publish graph.toml")).toMatchObject({ exit: 0 });
  return project;
}

describe.runIf(hasChromium)("the web UI", () => {
  test("leads from the overview to a failure's log, reruns it, and turns green without a reload", async () => {
    const project = await published(nodes, daily);
    const page = await browse((await serve(project)).url, { timezoneId: "Asia/Tokyo" });
    await sees(page, "Nothing has failed");
    await page.evaluate("window.sameDocument = true");
    await project.freshet("start g 2026-01-02");
    await page.getByRole("link", { name: "See why" }).click();

    const log = page.getByRole("region", { name: "Log", exact: true });
    const red = log.getByText("no such table", { exact: true });
    expect(await red.evaluate((span) => getComputedStyle(span).color)).toBe("rgb(255, 143, 133)");
    expect([await log.innerText(), await page.locator("main img").count()]).toEqual(["no such table <img src=x>", 0]);
    expect(page.url()).toMatch(/\/graphs\/g\/runs\/20260102\/nodes\/load$/);
    const started = page.locator("time").first();
    const tokyo = new Date(Date.parse(await started.getAttribute("datetime")) + 9 * 3_600_000);
    expect(await started.innerText()).toContain(tokyo.toISOString().slice(11, 16));

    project.write("fixed");
    await press(page, "Rerun…");
    const dialog = page.getByRole("dialog");
    await sees(dialog, "Can then run");
    expect(await dialog.getByRole("listitem").allInnerTexts()).toEqual(["load", "tell"]);
    await press(dialog, "Rerun");
    await page.locator('.heading .badge[data-look="good"]', { hasText: "complete" }).waitFor();
    await sees(log, "loaded");
    await page.getByLabel("Attempt", { exact: true }).selectOption({ label: "First run, attempt 1" });
    await sees(log, "no such table");
    await page.getByRole("link", { name: "Overview" }).click();
    await sees(page, "Nothing has failed");
    expect(await page.evaluate("window.sameDocument")).toBe(true);
  });

  test("accepts a range of results after a harmless edit, and shows who did", async () => {
    const project = await published(nodes, daily);
    project.write("fixed");
    await project.run("--from 2026-01-01 --to 2026-01-03");
    project.graph(nodes.with(0, sh("extract", "true # reworded", { produces: "raw" })), daily);
    await project.freshet("publish graph.toml");
    const page = await browse(`${(await serve(project)).url}graphs/g/runs/20260102/nodes/extract?tab=attempts`);
    await press(page, "Accept…");
    const dialog = page.getByRole("dialog");
    await sees(dialog, "Accept 1 result");
    await dialog.getByLabel("From").fill("2026-01-01");
    await press(dialog, "Accept 2 results");
    await sees(page, "accepted by");
    await page.getByRole("button", { name: "Accept…" }).waitFor({ state: "detached" });
    const left = await project.json("plan graph.toml --from 2026-01-01 --to 2026-01-03");
    expect(left.map(({ partition }) => partition)).toEqual(Array(3).fill("20260103"));
  });

  test("backfills a range that is dragged over, or chosen with the keyboard, after a preview", async () => {
    const project = await published(nodes, daily);
    project.write("fixed");
    const site = await serve(project);
    await site.post("/graphs/g/runs/20260104");
    await site.endsAs("/graphs/g/runs/20260104", "complete");
    const page = await browse(`${site.url}graphs/g?until=2026-01-10`);
    await cell(page, "load, 2026-01-06: missing").dragTo(cell(page, "extract, 2026-01-03: missing"));
    const dialog = page.getByRole("dialog");
    await sees(dialog, "1 partition will be left alone");
    expect(await dialog.getByRole("listitem").allInnerTexts()).toEqual(["2026-01-03", "2026-01-05", "2026-01-06"]);
    expect((await site.get("/backfills")).items).toEqual([]);
    await press(dialog, "Start 3 runs");
    for (const day of [3, 5, 6]) await cell(page, `tell, 2026-01-0${day}: succeeded`).waitFor();

    await page.getByRole("grid").focus();
    for (const key of ["End", "Shift+ArrowLeft", "Enter"]) await page.keyboard.press(key);
    await press(dialog, "Start 2 runs");
    for (const day of ["09", "10"]) await cell(page, `Run, 2026-01-${day}: complete`).waitFor();
    expect((await site.get("/graphs/g")).complete).toBe(6);
    await cell(page, "load, 2026-01-09: succeeded").click();
    await page.waitForURL(/\/runs\/20260109\/nodes\/load$/);
  });

  test("signs a viewer in, offers them nothing to change, and signs them out when the token is revoked", async () => {
    const project = await published(nodes, daily);
    const token = await createToken(project, "wall");
    const { url } = await serve(project, "", { token });
    await project.freshet("start g 2026-01-02");
    const page = await browse(`${url}graphs/g/runs/2026-01-02/nodes/load`);
    const signIn = async (text) => {
      await page.getByLabel("Token").fill(text);
      await page.keyboard.press("Enter");
    };
    await signIn("wrong");
    await sees(page, "That token is unknown");
    await signIn(token);
    await sees(page, "wall · viewer");
    await sees(page.getByRole("region", { name: "Log", exact: true }), "no such table");
    expect([await page.getByRole("button", { name: /…$/ }).count(), await page.evaluate("document.cookie")]).toEqual([
      0,
      "",
    ]);
    expect(
      await page.evaluate(
        `fetch("api/v1/graphs/g/runs/20260102/nodes/load/rerun", {
          method: "POST", headers: { "freshet-session-key": localStorage.getItem("freshet-key /") },
        }).then(({ status }) => status)`,
      ),
    ).toBe(403);
    await press(page, "Sign out");
    await signIn(token);
    await sees(page, "Live");
    await project.freshet("token revoke wall");
    await sees(page, "Sign in to freshet");
  });

  test("follows a running log, approves, marks and cancels", async () => {
    const project = await published([
      { name: "gate", operator: "state_key", params: { state: "shop.ok", key: "a/b" } },
      sh("talk", `${awaitFile("go")}; seq 500 >&2; ${awaitFile("more")}; echo last words >&2; exit 1`, {
        after: ["gate"],
      }),
      sh("long", awaitFile("never"), { after: ["talk"] }),
    ]);
    const page = await browse(`${(await serve(project)).url}graphs/g`);
    const confirm = async (button, said, verb) => {
      await press(page, button);
      await sees(page.getByRole("dialog"), said);
      await press(page.getByRole("dialog"), verb);
    };
    await confirm("Run…", "the partition has no run", "Run 3 nodes");
    await cell(page, "Run, none: active").click();
    await confirm("Approve…", "long", "Approve");
    await page.getByRole("link", { name: "talk running" }).click();
    await sees(page, "Nothing yet");
    const log = page.getByRole("region", { name: "Log", exact: true });
    project.write("go");
    await sees(log, /^500$/);
    project.write("more");
    await sees(log, "last words");
    await confirm("Mark…", "Marked as succeeded, without running", "Mark as succeeded");
    await page.getByRole("link", { name: "long running" }).waitFor();
    await confirm("Cancel the run…", "Stopped now", "Cancel the run");
    await until(async () => Object.values(await project.states()).join() === "succeeded,succeeded,cancelled");
  });
});
