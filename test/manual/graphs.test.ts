// The first graph of a page, in each language, run with stand-ins for the scripts and servers that it names.
import { describe, expect, test } from "vitest";
import { startDaemon } from "../support/daemon.js";
import { Project } from "../support/project.js";
import { httpServer } from "../support/servers.js";
import { isGraph, pageNamed, pages, samplesOf, withStandIns } from "./pages.js";
import { hasPython, pythonProject } from "./python.js";
import { blocksOutsideSessions } from "./sessions.js";

const standIn = '#!/bin/sh\necho "$@" >> calls\n';

/** What the graphs in Python import, where the others run a script. */
const modules = {
  "load.py":
    'def load_between(*times):\n    open("calls", "w").write(f"load {times[0].isoformat()} {times[1].isoformat()}\\n")',
  "tasks/clean.py":
    'import os\ndef clean(start, path):\n    os.makedirs("out", exist_ok=True)\n    open(path, "w").close()',
  "tasks/roll_up.py": "def roll_up(readings):\n    return 1",
};

function projectWith(language, ...names) {
  const isPython = language === "py";
  const project = isPython ? pythonProject() : new Project();
  for (const name of names)
    project.write(`${name}.${language}`, samplesOf(pageNamed(name), isPython ? "python" : language)[0]);
  for (const [file, code] of Object.entries(modules)) project.write(file, code);
  if (!isPython) project.write("bin/python3", standIn, 0o755);
  return project;
}

async function succeeds(project, line) {
  const { exit, stdout, stderr } = await project.freshet(line);
  expect(exit, stdout + stderr).toBe(0);
}

test("no graph is left out: outside its sessions, a page has at most one in TOML, which runs with stand-ins", () => {
  for (const page of pages) {
    const count = (wanted) =>
      blocksOutsideSessions(page).filter(({ language, code }) => language === wanted && isGraph(code)).length;
    const hasStandIns = withStandIns.map(pageNamed).includes(page);
    expect(count("toml"), page).toBe(hasStandIns ? 1 : 0);
    if (hasStandIns) expect(count("ts"), page).toBeLessThan(2);
    // test/long/python-tables.test.ts runs the README's, and test/cli/dbt.test.ts has that of dbt.md.
    expect(count("python"), page).toBeLessThan(hasStandIns || /^README|dbt/.test(page) ? 2 : 1);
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

function testGraphs(language) {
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
    if (language !== "py")
      project.write("bin/python3", '#!/bin/sh\nmkdir -p out; touch "$3" 2> /dev/null; echo 1\n', 0o755);
    project.write("send.sh", standIn, 0o755);
    await succeeds(project, `publish ${names.map((name) => `${name}.${language}`).join(" ")}`);
    await succeeds(project, "mark days 2026-09-13");
    await succeeds(project, `run staleness.${language} --from 2026-09-14T07 --to 2026-09-21T06`);
    await succeeds(project, `run sources.${language} --from 2026-09-14 --to 2026-09-20`);
    await succeeds(project, `run checks.${language} --partition 2026-W38`);
    expect((await project.spawn("sh", ["-ec", samplesOf(pageNamed("approvals"), "sh")[0]]).ended).exit).toBe(0);
    await succeeds(project, `run approvals.${language} --partition 2026-W38`);
    expect([JSON.parse(project.read("report-2026W38.json")), project.lines("calls")]).toEqual([
      [1, 1, 1, 1, 1, 1, 1],
      ["report-2026W38.json finance"],
    ]);
  });

  test("each of these graphs is valid, without a warning", async () => {
    const names = ["graph-files", "schedules", "staleness", "sources", "checks", "approvals"];
    const project = projectWith(language, ...names);
    const files = names.map((name) => `${name}.${language}`).join(" ");
    expect(await project.freshet(`validate ${files}`)).toMatchObject({ exit: 0, stderr: "" });
  });
}

describe.each(["ts", "toml"])("in %s", testGraphs);
describe.runIf(hasPython)("in py", { tags: "tools" }, () => testGraphs("py"));
