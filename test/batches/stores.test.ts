// @module-tag servers
import { describe, expect, test } from "vitest";
import { sql } from "../sql/support.js";
import { withBucket } from "../support/buckets.js";
import { startDaemon, startWorker } from "../support/daemon.js";
import { hasNats, sharedDeployment } from "../support/nats.js";
import { awaitFile, Project, until } from "../support/project.js";
import { batchesOf, daily, days, noting, query } from "./support.js";

const hours = "select range as at from range({{ partition.start }}, {{ partition.end }}, interval 1 hour)";
const nodes = [
  noting("first", 10, awaitFile("go")),
  sql("hours", hours, { batch: 10, partition_by: "at", consumes: ["first"] }),
  sql("counts", "select _partition, count(*) as n from hours group by all", { batch: 10, partition_by: "_partition" }),
];

async function expectFullBatches(project) {
  expect(await batchesOf(project, "counts")).toEqual(["01-10", "11-20"]);
  expect(await query(project, "select count(*), min(n), max(n) from counts")).toEqual(["20 24 24"]);
}

describe.runIf(hasNats)("a fleet", () => {
  const deployment = sharedDeployment(1);

  test("fills its batches, and runs those of a dead worker again", async () => {
    const project = new Project(nodes, daily).shortenTimings();
    project.env.FRESHET_STORE = deployment.newStore();
    await project.freshet(`tables ${project.path("tables")}`);
    await project.freshet("publish graph.toml");
    const [, doomed] = await Promise.all([
      startDaemon(project, "--no-worker"),
      startWorker(project, "--concurrency 2"),
    ]);
    const backfill = project.start(`backfill g ${days(1, 20)} --wait`);
    await until(() => project.lines("first.log").length === 2);
    await doomed.stop("SIGKILL");
    await Promise.all([startWorker(project), startWorker(project)]);
    project.write("go");
    expect(await backfill.ended).toMatchObject({ exit: 0 });
    expect(project.lines("first.log").sort()).toEqual(["01-10", "01-10", "11-20", "11-20"]);
    await expectFullBatches(project);
  });
});

test("a store in a bucket keeps the tables of batches", { tags: "long" }, async () => {
  const project = await withBucket("s3");
  project.env.FRESHET_STORE = "s3://lake/store";
  project.graph(nodes, daily);
  project.write("go");
  expect(await project.run(days(1, 20))).toMatchObject({ exit: 0 });
  await expectFullBatches(project);
});
