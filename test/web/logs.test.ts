// @module-tag browser
import { describe, expect, test } from "vitest";
import { hasChromium, press, sees, sharedBrowser, violationsIn } from "../support/browser.js";
import { awaitFile, Project, sh, until } from "../support/project.js";
import { serve } from "../support/web.js";

const browse = sharedBrowser();
const run = "/graphs/g/runs/none";
const logOf = (page) => page.getByRole("region", { name: "Log", exact: true });

async function started(nodes, flags) {
  const project = new Project(nodes);
  await project.freshet("publish graph.toml");
  const site = await serve(project, flags);
  await site.post(run);
  return { project, site, open: (path = "") => browse(site.url + run.slice(1) + path) };
}

describe.runIf(hasChromium)("the web UI", () => {
  test("counts on as a log grows, reaches every match, and scrolls to it sideways", async () => {
    const steps = [
      "echo begun",
      awaitFile("one"),
      "printf 'a nee'",
      awaitFile("two"),
      "printf dle",
      awaitFile("many"),
      "echo",
      "seq -f 'needle %g' 25000",
      "printf '%09000d far needle\\n' 0",
    ];
    const { project, open } = await started([sh("a", `{ ${steps.join("; ")}; } >&2`)]);
    const page = await open();
    await page.getByLabel("Search the log").fill("  Needle ");
    await sees(page, "0 lines so far");
    project.write("one");
    await sees(logOf(page), "a nee");
    project.write("two");
    await sees(page, "1 line so far");
    project.write("many");
    const [more, whole] = [page.getByText("Find more"), page.getByText("25,002 lines in the whole log")];
    await until(async () => (await whole.isVisible()) || void (await more.click({ timeout: 200 }).catch(() => {})));
    await press(page, "Previous");
    await sees(page, "of which this is number 25,002");
    const mark = logOf(page).locator(".aimed", { hasText: "far" }).locator("mark");
    const [inner, outer] = [await mark.boundingBox(), await logOf(page).boundingBox()];
    expect([inner.x > outer.x, inner.x + inner.width < outer.x + outer.width]).toEqual([true, true]);
    // The long line leaves the screen, as it does for a moment whenever earlier lines are loaded.
    const left = await logOf(page).evaluate((lines) => lines.scrollLeft);
    await logOf(page).evaluate((lines) => lines.scrollBy(0, -2000));
    await mark.waitFor({ state: "detached" });
    expect(await logOf(page).evaluate((lines) => lines.scrollLeft)).toBe(left);
    await press(page, "Next");
    await logOf(page).locator(".aimed", { hasText: "a needle" }).waitFor();
    expect(await logOf(page).evaluate((lines) => lines.scrollLeft)).toBe(0);
    await page.getByLabel("Search the log").fill("needle 2499");
    await page.keyboard.press("Enter");
    await sees(page, "11 lines in the whole log, of which this is number 1");
    await page.keyboard.press("Shift+Enter");
    await logOf(page).locator(".aimed", { hasText: "needle 24999" }).waitFor();
    expect(await violationsIn(page)).toEqual([]);
  });

  test("opens a failure as it happens, and a fixed node's failed member", async () => {
    const file = "2026-12-28T00:00:00Z";
    const member = `echo "item {{ item }}" >&2; case {{ item }} in
      a) ${awaitFile("rest")};;
      c) ${awaitFile("fail")}; test -e fixed || { echo "no data at ${file}" >&2; exit 1; };;
    esac`;
    const { project, site, open } = await started(
      [sh("first", awaitFile("never")), sh("each", member, { each: '["a", "b", "c"]' })],
      "--concurrency 4",
    );
    const [page, mapped] = [await open(), await open("/nodes/each")];
    await page.getByRole("region", { name: "Node first" }).waitFor();
    await sees(logOf(mapped), "item a");
    project.write("fail");
    await sees(logOf(mapped), "no data");
    project.write("rest");
    await sees(logOf(page), "no data");
    expect(await page.locator(".why").innerText()).toMatch(new RegExp(`failed at \\d+ \\w+, .*: no data at ${file}`));

    project.write("fixed");
    await site.post(`${run}/nodes/each/rerun`);
    await page.locator(".node-head .badge", { hasText: /succeeded|stale/ }).waitFor();
    await press(page, "Attempts");
    await page.getByRole("link", { name: "First run", exact: true }).click();
    await sees(logOf(page), "no data");
    expect(await site.get(`${run}/nodes/each/logs?rerun=1`)).toMatchObject({ member: 2, text: "item c\n" });
  });

  test("times a retried node as status does, folds idle time, and sorts and searches", async () => {
    const { project, site, open } = await started([
      sh("quick", "true"),
      sh("flaky", "sleep 0.2; test $FRESHET_ATTEMPT = 2 || exit 75", { retries: 1, retry_delay: "1s" }),
      sh("last", "true", { after: ["flaky"] }),
    ]);
    const { nodes } = await site.endsAs(run, "complete");
    const page = await open("/nodes/flaky?view=timeline");
    const { duration_ms } = (await project.nodes()).flaky;
    const row = page.getByRole("link", { name: /^flaky / });
    expect(await row.innerText()).toContain(duration_ms < 1000 ? `${duration_ms} ms` : (duration_ms / 1000).toFixed(1));
    await sees(page, /flaky: earlier attempts [\d.]+ m?s, waiting [\d.]+ s/);

    await until(() => Date.now() > nodes.at(-1).terminated_at_ms + 1500);
    await site.post(`${run}/nodes/last/rerun`);
    await sees(page, /Idle for .*, folded/);
    const names = () => page.locator(".timeline .rows .inline").allInnerTexts();
    const shows = (...expected) =>
      until(
        async () =>
          (await names())
            .join()
            .match(/[a-z]+/g)
            .join() === expected.join(),
      );
    await page.getByLabel("Order").selectOption("By name");
    await shows("flaky", "last", "quick");
    await page.getByLabel("Find a node").fill(" LA ");
    await shows("flaky", "last");
    await page.getByRole("link", { name: /^last / }).click();
    await page.reload();
    await sees(page, "2 of 3 tasks");
    expect(await violationsIn(page)).toEqual([]);
  });

  test("says which tasks wait and why, as the commands do, also behind another process's run", async () => {
    const project = new Project([sh("a", awaitFile("go"))], { max_active_runs: 1 });
    const shut = [sh("held", "true", { pool: "gpu" }), sh("again", "exit 75", { retries: 1, retry_delay: "1h" })];
    project.graph(shut, { name: "other" }, "other.toml");
    for (const file of ["graph.toml", "other.toml"]) await project.freshet(`publish ${file}`);
    project.startRun("--partition x");
    await until(async () => (await project.nodes("g x")).a?.instance === "running");
    const site = await serve(project, "--pool gpu=0");
    for (const path of ["/graphs/g/runs/y", "/graphs/other/runs/none"]) await site.post(path);
    const page = await browse(`${site.url}capacity`);
    const waiting = page.getByRole("table", { name: "Waiting tasks" });
    await sees(waiting, "its run's turn (max_active_runs is 1)");
    await sees(waiting, /^attempt 2 at \d+ \w+/);
    await sees(waiting, /pool gpu/);
    expect(await violationsIn(page)).toEqual([]);
    const waits_for = "its run's turn (max_active_runs is 1)";
    expect((await project.nodes("g y")).a.waits_for).toBe(waits_for);
    expect(await project.json("queues default")).toMatchObject([
      { partition: "x", state: "running" },
      { partition: "y", waits_for, behind: [{ graph: "g", partition: "x" }] },
      { node: "again", state: "scheduled" },
    ]);
    expect((await project.freshet("queues default")).stdout).toContain(`${waits_for}, behind g/x`);
    expect((await site.get("/tasks?limit=1&cursor=1")).items).toMatchObject([{ partition: "y" }]);
    expect((await site.get("/graphs?q=%20oth%20")).items).toMatchObject([{ graph: "other" }]);
    await waiting.getByRole("link", { name: "g / x" }).click();
    await page.getByRole("link", { name: "a running" }).waitFor();
    await page.goBack();
    project.write("go");
    await waiting.getByRole("link", { name: "g / y / a" }).waitFor({ state: "detached" });
  });
});
