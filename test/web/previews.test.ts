// @module-tag browser
import { stringify } from "smol-toml";
import { describe, expect, test } from "vitest";
import { hasChromium, press, sees, sharedBrowser, violationsIn } from "../support/browser.js";
import { Project, sh } from "../support/project.js";
import { serve } from "../support/web.js";

const browse = sharedBrowser();
const run = "/graphs/g/runs/none";

async function served(node, graph, { vars, ...options } = {}) {
  const project = new Project();
  project.write("graph.toml", stringify({ graph: { name: "g", ...graph }, vars, node }));
  expect(await project.freshet("publish graph.toml")).toMatchObject({ exit: 0 });
  return { ...(await serve(project, "", options)), project };
}

describe.runIf(hasChromium)("a dialog", () => {
  test("shows the new preview when its request is refused, and an error even once it is closed", async () => {
    const { project, url, post, reaches, endsAs } = await served([
      sh("a", "test -e fixed && echo 7"),
      { name: "gate", operator: "state_key", params: { state: "shop.ok", key: "k" } },
      sh("next", "true", { after: ["a"] }),
      sh("both", "true", { after: ["a", "gate"] }),
    ]);
    await post(run);
    await reaches(run, ({ nodes }) => nodes[0].state === "failed" && nodes[1].approval);
    const page = await browse(`${url}graphs/g/runs/none/nodes/a`);
    const dialog = page.getByRole("dialog");
    await press(page, "Mark…");
    await sees(dialog, "still waits for gate");
    project.write("fixed");
    await post(`${run}/nodes/a/rerun`);
    await reaches(run, ({ nodes }) => nodes[2].state === "succeeded");
    // This banner moves the button, so it must not appear in the middle of a click.
    await sees(dialog, "This node has succeeded meanwhile");
    await dialog.getByRole("button", { name: "Mark as succeeded" }).dblclick({ delay: 150 });
    await sees(dialog, "has changed since the preview");
    await sees(dialog, "Will rerun");
    expect(await violationsIn(page)).toEqual([]);
    expect(await project.output("a")).toBe("7");
    await press(dialog, "Close");

    async function failsAfter(leave) {
      await press(page, "Rerun…");
      await sees(dialog, "Will rerun");
      const held = new Promise((resolve) => page.route("**/rerun", resolve, { times: 1 }));
      await press(dialog, "Rerun");
      const route = await held;
      await page.keyboard.press("Escape");
      await dialog.waitFor({ state: "hidden" });
      await leave();
      await route.abort();
    }
    await failsAfter(() => {});
    await sees(dialog, "The server cannot be reached");
    await press(dialog, "Close");
    await failsAfter(() => page.getByRole("link", { name: "Activity" }).click());
    await sees(page, "“Rerun a in g” failed");

    await page.goto(`${url}graphs/g/runs/none/nodes/gate`);
    await press(page, "Reject…");
    await dialog.getByLabel("The reason").fill("too low");
    await press(dialog, "Reject");
    expect((await endsAs(run, "failed")).nodes[1].error).toBe("rejected by owner (token): too low");
    await page.getByRole("link", { name: "Activity" }).click();
    await sees(page, "k in shop.ok · too low");
  });

  test("keeps its operation, takes the grid's search, shows a run's own values, and makes one backfill", async () => {
    const graph = { partition: "daily", start: "2026-01-01", schedule: "0 0 * * *", keys: ["acme", "acorn", "zed"] };
    const { url, post, get } = await served([sh("a", "true")], graph, { vars: { note: "usual" }, command: "web" });
    await post("/graphs/g/runs/20260102", { vars: { note: "given" } });
    const page = await browse(`${url}graphs/g?q=ac`);
    const dialog = page.getByRole("dialog");
    await press(page, "Pause…");
    await sees(dialog, "start no more runs");
    await post("/graphs/g/pause");
    await page.getByText("Resume…").waitFor();
    await press(dialog, "Pause");
    await sees(dialog, "It is already paused, by owner");
    await press(dialog, "Close");
    expect((await get("/graphs/g")).paused).toBe(true);

    await press(page, "Backfill…");
    await sees(dialog, "No daemon is running");
    await dialog.getByLabel("Everything").check();
    for (const label of ["From", "To"]) await dialog.getByLabel(label, { exact: true }).fill("2026-01-02");
    await sees(dialog, 'note = "given"');
    expect(await dialog.getByLabel("note").inputValue()).toBe("given");
    await dialog.getByLabel("From").fill("2026-01-01");
    await sees(dialog, "The values differ between the runs");
    expect(await violationsIn(page)).toEqual([]);
    await dialog.getByLabel("note").fill("語".repeat(5000));
    await sees(dialog, "With these values");
    await sees(dialog, "nodes that you publish meanwhile run too");
    await dialog.getByRole("button", { name: "Start 4 runs" }).dblclick();
    await dialog.waitFor({ state: "detached" });
    expect((await get("/backfills")).items).toMatchObject([
      { keys: ["acme", "acorn"], vars: { note: "語".repeat(5000) } },
    ]);

    await page.getByRole("link", { name: "Backfills" }).click();
    await press(page, "Cancel…");
    await sees(dialog, "Everything · Keys acme, acorn");
    await press(dialog, "Cancel the backfill");
    await page.getByRole("link", { name: "Activity" }).click();
    await page.getByRole("row", { name: /Cancel a backfill.*Everything · Keys acme, acorn/ }).waitFor();
  });

  test("names other runs and sources that are awaited, and leaves names as they were written", async () => {
    const gate = { name: "gate", operator: "state_key", params: { state: "shop.ok", key: "k" } };
    const { project, url, post, reaches } = await served([sh("a", "false", { produces: "made" }), gate]);
    const node = [sh("x", "true", { produces: "used", consumes: ["made"] })];
    const graph = { name: "rm", keys: ["b, c", "e"] };
    project.write("rm.toml", stringify({ graph, source: [{ asset: "made" }], node }));
    expect(await project.freshet("publish rm.toml")).toMatchObject({ exit: 0 });
    await post(run);
    await reaches(run, ({ nodes }) => nodes[0].state === "failed" && nodes[1].approval);
    const page = await browse(`${url}graphs/rm/runs/none=e`);
    const dialog = page.getByRole("dialog");
    await page.getByRole("button", { name: /^Start/ }).click();
    await sees(dialog, "still waits for the source made: a of g");
    await press(dialog, "Start and wait");
    await dialog.waitFor({ state: "detached" });
    await post("/graphs/rm/runs/none", { stale: true });

    await page.goto(`${url}graphs/g/runs/none/nodes/a`);
    await press(page, "Mark…");
    await sees(dialog, "These runs are waiting for it, and will continue");
    await sees(dialog, "rm b, c");
    expect(await violationsIn(page)).toEqual([]);
    await press(dialog, "Close");
    await page.getByRole("button", { name: /^Cancel/ }).click();
    await sees(dialog, /^Stops waitinggate$/);
    await post(`${run}/cancel`);
    await press(dialog, "Cancel the run");
    await sees(dialog, /^g\S* is already cancelled/);
    await page.goto(`${url}activity`);
    await sees(page, 'rm / "b, c", e');
  });

  test("keeps a run's own code under dev when it is told to", async () => {
    const project = new Project([sh("a", "echo 1")]);
    const { url, post, reaches, endsAs } = await serve(project, "graph.toml", { command: "dev" });
    await reaches("/graphs/g", ({ definition }) => definition);
    await post(run);
    const { definition } = await endsAs(run, "complete");
    project.graph([sh("a", "echo 2"), sh("added", "true")]);
    await reaches(run, ({ published }) => published !== definition);
    const page = await browse(`${url}graphs/g/runs/none/nodes/a`);
    const dialog = page.getByRole("dialog");
    await press(page, "Rerun…");
    await sees(dialog, "New in this definition");
    await dialog.getByLabel("Use the published definition").uncheck();
    await press(dialog, "Rerun");
    await dialog.waitFor({ state: "detached" });
    expect((await endsAs(run, "complete")).definition).toBe(definition);
    expect(await project.output("a")).toBe("1");
  });
});
