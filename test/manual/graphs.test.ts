// The first graph of a page, in each language, run with stand-ins for the scripts and servers that it names.
import { cpSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { findProgram } from "../../scripts/programs.mjs";
import { startDaemon } from "../support/daemon.js";
import { Project, repository } from "../support/project.js";
import { httpServer } from "../support/servers.js";
import { pageNamed, pages, samplesOf, withStandIns } from "./pages.js";
import { blocksOutsideSessions } from "./sessions.js";

const standIn = '#!/bin/sh\necho "$@" >> calls\n';

function projectWith(language, ...names) {
  const project = new Project();
  for (const name of names) project.write(`${name}.${language}`, samplesOf(pageNamed(name), language)[0]);
  project.write("bin/python3", standIn, 0o755);
  return project;
}

async function succeeds(project, line) {
  const { exit, stdout, stderr } = await project.freshet(line);
  expect(exit, stdout + stderr).toBe(0);
}

test("no graph is left out: outside its sessions, a page has at most one in TOML, which runs with stand-ins", () => {
  for (const page of pages) {
    const count = (wanted) =>
      blocksOutsideSessions(page).filter(({ language, code }) => language === wanted && /graph[(\]]/.test(code)).length;
    const hasStandIns = withStandIns.map(pageNamed).includes(page);
    expect(count("toml"), page).toBe(hasStandIns ? 1 : 0);
    if (hasStandIns) expect(count("ts"), page).toBeLessThan(2);
  }
});

test("graph-files.md loads what has landed, and pages nobody", async () => {
  const project = projectWith("toml", "graph-files");
  const { url, requests } = await httpServer(() => [200, "", { "content-length": 0 }]);
  Object.assign(project.env, { AWS_ENDPOINT_URL: url, AWS_ACCESS_KEY_ID: "a", AWS_SECRET_ACCESS_KEY: "b" });
  project.env.PAGER_URL = url;
  await succeeds(project, "run graph-files.toml --partition 2026-09-15");
  expect(requests.map(({ method }) => method)).toEqual(["HEAD"]);
  expect(project.lines("calls")).toEqual([`${project.dir}/load.py s3://landing/orders/2026-09-15.csv`]);
});

// test/cli/python.test.ts runs the TOML version.
test.runIf(findProgram("python3"))("programs.md runs Python from TypeScript", { tags: "tools" }, async () => {
  const project = new Project();
  cpSync(join(repository, "examples/python/tasks"), project.path("tasks"), { recursive: true });
  project.write("graph.ts", samplesOf(pageNamed("programs"), "ts")[0]);
  // A version manager's python3 finds its interpreter from the home folder.
  project.env.HOME = process.env.HOME;
  await succeeds(project, "run graph.ts --partition 2026-09-15");
  expect(await project.json("output readings 2026-09-15 summarise")).toEqual([{ mean: 15.5, highest: 19 }]);
});

describe.each(["ts", "toml"])("in %s", (language) => {
  test("schedules.md gives its script the day in its zone", async () => {
    const project = projectWith(language, "schedules");
    await succeeds(project, `run schedules.${language} --partition 2026-09-15`);
    const [, ...bounds] = project.lines("calls")[0].split(" ");
    expect(bounds.map((time) => new Date(time).toISOString())).toEqual([
      "2026-09-14T22:00:00.000Z",
      "2026-09-15T22:00:00.000Z",
    ]);
  });

  test("alerts.md reports a failure", async () => {
    const project = projectWith(language, "alerts");
    const { url, requests } = await httpServer(() => [200]);
    project.env.ALERT_URL = url;
    await succeeds(project, `publish alerts.${language}`);
    const daemon = await startDaemon(project);
    await succeeds(project, "start sales none");
    await daemon.logs("alert_sent");
    expect(requests[0].body).toContain("fetch-orders");
  });

  test("the example of staleness.md, sources.md, checks.md and approvals.md goes from readings to a mail", async () => {
    const names = ["staleness", "sources", "checks", "approvals"];
    const project = projectWith(language, ...names);
    project.write("tasks/clean.py");
    project.write("bin/python3", '#!/bin/sh\nmkdir -p out; touch "$3" 2> /dev/null; echo 1\n', 0o755);
    project.write("send.sh", standIn, 0o755);
    await succeeds(project, `publish ${names.map((name) => `${name}.${language}`).join(" ")}`);
    await succeeds(project, "mark days 2026-09-13");
    await succeeds(project, `run staleness.${language} --from 2026-09-14T07 --to 2026-09-21T06`);
    await succeeds(project, `run sources.${language} --from 2026-09-14 --to 2026-09-20`);
    await succeeds(project, `run checks.${language} --partition 2026-W38`);
    expect((await project.spawn("sh", ["-ec", samplesOf(pageNamed("approvals"), "sh")[0]]).ended).exit).toBe(0);
    await succeeds(project, `run approvals.${language} --partition 2026-W38`);
    expect([project.read("report-2026W38.json"), project.lines("calls")]).toEqual([
      "[1,1,1,1,1,1,1]\n",
      ["report-2026W38.json finance"],
    ]);
  });

  test("each of these graphs is valid, without a warning", async () => {
    const names = ["graph-files", "schedules", "staleness", "sources", "checks", "approvals"];
    const project = projectWith(language, ...names);
    project.write("tasks/clean.py");
    const files = names.map((name) => `${name}.${language}`).join(" ");
    expect(await project.freshet(`validate ${files}`)).toMatchObject({ exit: 0, stderr: "" });
  });
});
