import { expect, test } from "vitest";
import { startDaemon } from "../support/daemon.js";
import { awaitFile, Project, sh, until } from "../support/project.js";

const daily = { partition: "daily", start: "2026-01-01" };
const waitsOf = async (project) =>
  (await project.json("queues default")).map(({ waits_for }) => waits_for ?? "runs").join();

test("an admitted run waits for a slot, and a run that no process serves waits for a process", async () => {
  const project = new Project([sh("a", awaitFile("go"))], { ...daily, max_active_runs: 2 });
  await project.freshet("publish graph.toml");
  for (const day of [1, 2, 3]) await project.freshet(`start g 2026-01-0${day}`);
  expect(await waitsOf(project)).toBe(Array(3).fill("the run to be resumed").join());
  await startDaemon(project, "--concurrency 1");
  const expected = "runs,a slot in the pool default,its run's turn (max_active_runs is 2)";
  await until(async () => (await waitsOf(project)) === expected);
  expect((await project.json("queues default"))[2].behind).toMatchObject([
    { partition: "20260101" },
    { partition: "20260102" },
  ]);
});

test("a retry that is due waits for its backfill's limit, and no longer for its time", async () => {
  const command = `test $FRESHET_PARTITION = 20260101 && exit 75; ${awaitFile("go")}`;
  const project = new Project([sh("a", command, { retries: 9, retry_delay: "1s" })], daily);
  await project.freshet("publish graph.toml");
  await startDaemon(project);
  await project.freshet("backfill g --from 2026-01-01 --to 2026-01-02 --max-active 1");
  await until(async () => (await waitsOf(project)) === "runs,its run's turn (its backfill runs at most 1 at a time)");
  expect((await project.freshet("why g 2026-01-01 a")).stdout).toContain("at most 1 at a time), after: exit status 75");
});
