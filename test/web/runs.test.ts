// @module-tag browser
import { describe, expect, test } from "vitest";
import { hasChromium, sees, sharedBrowser } from "../support/browser.js";
import { awaitFile, Project, sh } from "../support/project.js";
import { serve } from "../support/web.js";

const browse = sharedBrowser();

describe.runIf(hasChromium)("the web UI", () => {
  test("and the API hold no secret while a node waits, runs or is done, and show a stand-in for a bad byte", async () => {
    const secret = "p@ss/w0rd";
    const command = `printf 'caf\\351 with %s\\n' "$PASSWORD" | tee seen >&2; ${awaitFile("end")}; exit 1`;
    const project = new Project([
      sh("gate", awaitFile("go")),
      sh("a", command, { after: ["gate"], params: { env: { PASSWORD: "{{ env.DB_PASSWORD }}" } } }),
    ]);
    project.env.DB_PASSWORD = secret;
    await project.freshet("publish graph.toml");
    const { url, post, call } = await serve(project);
    const [run, node] = ["/graphs/g/runs/none", "/graphs/g/runs/none/nodes/a"];
    await post(run);
    const page = await browse(url + node.slice(1));
    const shown = [];
    const look = async (state) => {
      await page.getByRole("link", { name: `a ${state}` }).waitFor();
      if (state !== "waiting") await sees(page.getByRole("region", { name: "Log", exact: true }), "caf\ufffd with ***");
      const paths = ["/attention", "/graphs/g", run, node, `${node}/logs`, `${node}/logs/text`, `${node}/history`];
      for (const path of paths) shown.push((await call("GET", path)).text);
      shown.push(await page.content(), project.storedBytes());
    };
    await look("waiting");
    project.write("go");
    await look("running");
    project.write("end");
    await look("failed");
    expect(project.read("seen")).toContain(secret);
    expect(shown.filter((text) => text.includes(secret) || text.includes(encodeURIComponent(secret)))).toEqual([]);
  });

  test("draws each run with the graph that it ran", async () => {
    const nodes = [sh("a", "true"), sh("b", "true", { after: ["a"] }), sh("c", "true", { after: ["b"] })];
    const project = new Project(nodes.slice(0, 2));
    await project.run("--partition old");
    project.graph(nodes);
    await project.freshet("publish graph.toml");
    await project.run("--partition new");
    const { url } = await serve(project, "", { command: "web" });
    const page = await browse(url);
    const drawn = async (partition) => {
      await page.goto(`${url}graphs/g/runs/${partition}`);
      await page
        .getByRole("link", { name: /^b \w+/ })
        .first()
        .waitFor();
      return page.getByRole("link", { name: /^[abc] \w+/ }).count();
    };
    expect([await drawn("old"), await drawn("new")]).toEqual([2, 3]);
  });
});
