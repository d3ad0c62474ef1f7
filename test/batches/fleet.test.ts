// @module-tag servers
import { describe, expect, test } from "vitest";
import { startDaemon, startWorker } from "../support/daemon.js";
import { hasNats, sharedDeployment } from "../support/nats.js";
import { Project, until } from "../support/project.js";
import { chain, daily, days, expectFullBatches } from "./support.js";

describe.runIf(hasNats)("a fleet", () => {
  const deployment = sharedDeployment(1);

  test("fills its batches, and runs those of a dead worker again", async () => {
    const project = new Project(chain, daily).shortenTimings();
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
