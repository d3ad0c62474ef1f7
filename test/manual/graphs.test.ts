// The manual's graphs in TOML, run with stand-ins for the scripts and servers that they name.
import { expect, test } from "vitest";
import { startDaemon } from "../support/daemon.js";
import { Project } from "../support/project.js";
import { httpServer } from "../support/servers.js";
import { pageNamed, samplesOf } from "./pages.js";

const standIn = '#!/bin/sh\necho "$@" >> calls\n';

function projectWith(...names) {
  const project = new Project();
  for (const name of names) project.write(`${name}.toml`, samplesOf(pageNamed(name), "toml")[0]);
  project.write("bin/python3", standIn, 0o755);
  return project;
}

async function succeeds(project, line) {
  const { exit, stdout, stderr } = await project.freshet(line);
  expect(exit, stdout + stderr).toBe(0);
}

test("graph-files.md loads what has landed, and pages nobody", async () => {
  const project = projectWith("graph-files");
  const { url, requests } = await httpServer(() => [200, "", { "content-length": 0 }]);
  Object.assign(project.env, { AWS_ENDPOINT_URL: url, AWS_ACCESS_KEY_ID: "a", AWS_SECRET_ACCESS_KEY: "b" });
  project.env.PAGER_URL = url;
  await succeeds(project, "run graph-files.toml --partition 2026-09-15");
  expect(requests.map(({ method }) => method)).toEqual(["HEAD"]);
  expect(project.lines("calls")).toEqual([`${project.dir}/load.py s3://landing/orders/2026-09-15.csv`]);
});

test("schedules.md gives its script the day in its zone", async () => {
  const project = projectWith("schedules");
  await succeeds(project, "run schedules.toml --partition 2026-09-15");
  const [, ...bounds] = project.lines("calls")[0].split(" ");
  expect(bounds.map((time) => new Date(time).toISOString())).toEqual([
    "2026-09-14T22:00:00.000Z",
    "2026-09-15T22:00:00.000Z",
  ]);
});

test("alerts.md tells of a failure", async () => {
  const project = projectWith("alerts");
  const { url, requests } = await httpServer(() => [200]);
  project.env.ALERT_URL = url;
  await succeeds(project, "publish alerts.toml");
  const daemon = await startDaemon(project);
  await succeeds(project, "start sales none");
  await daemon.logs("alert_sent");
  expect(requests[0].body).toContain("fetch-orders");
});

test("the example of staleness.md, sources.md, checks.md and approvals.md goes from readings to a mail", async () => {
  const project = projectWith("staleness", "sources", "checks", "approvals");
  project.write("tasks/clean.py");
  project.write("bin/python3", '#!/bin/sh\nmkdir -p out; touch "$3" 2> /dev/null; echo 1\n', 0o755);
  project.write("send.sh", standIn, 0o755);
  await succeeds(project, "publish staleness.toml sources.toml checks.toml approvals.toml");
  await succeeds(project, "mark days 2026-09-13");
  await succeeds(project, "run staleness.toml --from 2026-09-14T07 --to 2026-09-21T06");
  await succeeds(project, "run sources.toml --from 2026-09-14 --to 2026-09-20");
  await succeeds(project, "run checks.toml --partition 2026-W38");
  expect((await project.spawn("sh", ["-ec", samplesOf("docs/guides/approvals.md", "sh")[0]]).ended).exit).toBe(0);
  await succeeds(project, "run approvals.toml --partition 2026-W38");
  expect([project.read("report-2026W38.json"), project.lines("calls")]).toEqual([
    "[1,1,1,1,1,1,1]\n",
    ["report-2026W38.json finance"],
  ]);
});

test.each(["graph-files", "schedules", "staleness", "sources", "checks", "approvals"])(
  "the graph of %s.md is valid, without a warning",
  async (name) => {
    const project = projectWith(name);
    project.write("tasks/clean.py");
    expect(await project.freshet(`validate ${name}.toml`)).toMatchObject({ exit: 0, stderr: "" });
  },
);
