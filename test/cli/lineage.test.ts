import { expect, test } from "vitest";
import { startDaemon } from "../support/daemon.js";
import { lineageOfTwoRuns } from "../support/lineage.js";
import { Project, sh, until } from "../support/project.js";
import { freePort, httpServer } from "../support/servers.js";

const namesOf = (datasets = []) => datasets.map(({ name }) => name).join();

test("a collector receives each run and node start and end once, with what it read and produced", async () => {
  const { requests, events } = await lineageOfTwoRuns();
  expect(requests[0]).toMatchObject({ url: "/api/v1/lineage", headers: { authorization: "Bearer k" } });
  expect(
    events.map(
      ({ eventType, job, inputs, outputs }) => `${eventType} ${job.name} ${namesOf(inputs)}>${namesOf(outputs)}`,
    ),
  ).toEqual([
    "START g >",
    "START g.raw >readings",
    "COMPLETE g.raw >readings",
    "START g.has_rows readings>",
    "COMPLETE g.has_rows readings>",
    "START g.sum readings>total",
    "FAIL g.sum readings>",
    "FAIL g >",
    "START g >",
    "START g.sum readings>total",
    "COMPLETE g.sum readings>total",
    "COMPLETE g >",
  ]);
  expect(new Set(events.map(({ run }) => run.runId)).size).toBe(6);
  expect(events[6].run.facets).toMatchObject({
    parent: { run: { runId: events[0].run.runId }, job: { namespace: "lab", name: "g" } },
    nominalTime: { nominalStartTime: "2026-09-15T00:00:00.000Z", nominalEndTime: "2026-09-16T00:00:00.000Z" },
    errorMessage: { message: "exit status 1" },
  });
  expect(events[4].inputs[0].inputFacets.dataQualityAssertions.assertions).toMatchObject([
    { assertion: "has_rows", success: true },
  ]);
});

test("a daemon delivers events to a collector that was briefly down", async () => {
  const collector = await httpServer(() => [collector.requests.length === 1 ? 503 : 200]);
  const project = new Project([sh("a", "true")]);
  await project.freshet("publish graph.toml");
  await startDaemon(project, "", { env: { OPENLINEAGE_URL: collector.url } });
  await project.freshet("start g none");
  await until(() => collector.requests.length === 5);
  expect(collector.requests.map(({ body }) => JSON.parse(body).eventType).join()).toBe(
    "START,START,START,COMPLETE,COMPLETE",
  );
});

test.each([
  ["is down", async () => `http://127.0.0.1:${await freePort()}`, "ECONNREFUSED"],
  ["never answers", async () => (await httpServer(() => undefined)).url, "did not take them"],
  ["has no proper address", async () => "marquez:5000", "does not start with http://"],
])("a run succeeds, with one warning, though the collector %s", async (_, address, warning) => {
  const { exit, stderr } = await new Project([sh("a", "true")]).run("", { env: { OPENLINEAGE_URL: await address() } });
  expect([exit, stderr.match(/^warning: .*/gm)]).toEqual([0, [expect.stringContaining(warning)]]);
});
