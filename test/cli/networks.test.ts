// examples/quakes-networks under a daemon. Schedules go by the real clock, so the data lands under recent dates.
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { startDaemon } from "../support/daemon.js";
import { Project, repository, until } from "../support/project.js";

const name = "quakes_networks";
const feedOf = (day) => readFileSync(join(repository, `examples/quakes/data/${day}.csv`), "utf8");
const networksIn = (day) => [...new Set(feedOf(day).match(/(?<=^([^,]*,){4})[a-z]{2}(?=,)/gm))].sort();

/** Days count from the last tick, at 00:30. Both that tick and the next look back to the days 2 and 3 before it. */
const lastTickMs = Date.now() - 1_800_000;
const [early, late] = [3, 2].map((days) => new Date(lastTickMs - days * 86_400_000).toISOString().slice(0, 10));
const compact = (date) => date.replaceAll("-", "");

test("late data, an empty day, a new threshold and a fix, with each bulletin sent once", async () => {
  const project = new Project();
  cpSync(join(repository, "examples/quakes-networks"), project.dir, { recursive: true });
  async function does(line) {
    const result = await project.freshet(line);
    expect(result.exit, `${line}\n${result.stdout}${result.stderr}`).toBe(0);
    return result;
  }
  const runs = () => project.json(`status ${name} --limit 100`);
  const allFinish = () => until(async () => (await runs()).every(({ state }) => state !== "active"));
  const counts = async (date) => {
    const nodes = await project.nodes(`${name} ${date}=ak`);
    return ["sort", "depth", "strong", "bulletin", "notify"].map((node) =>
      Number(nodes[node].task_id.split("-r").at(-1)),
    );
  };
  const bulletins = (date, day) => networksIn(day).map((network) => `out/${date}-${network}.md`);
  const sent = () => project.lines("out/sent.log").sort();

  project.write(`landing/${compact(early)}.csv`, feedOf("20180207"));
  await does("publish graph.ts --var landing=landing");
  await does(`pause ${name}`);
  const daemon = await startDaemon(project);
  await does(`start ${name} ${early} ${late}`);
  await daemon.logs("run_settled", 24);

  // A network without events, and a day without a file, are skipped.
  expect(sent()).toEqual(bulletins(early, "20180207"));
  expect(await project.nodes(`${name} ${early}=se`)).toMatchObject({
    sort: { state: "skipped", skip_reason: "se reported nothing" },
    notify: { state: "skipped" },
  });
  expect(await project.nodes(`${name} ${late}=ak`)).toMatchObject({
    sort: { state: "skipped", skip_reason: "the day's file has not landed" },
    bulletin: { state: "skipped" },
  });

  // The file lands late, and a tick looks back to it.
  project.write(`landing/${compact(late)}.csv`, feedOf("20180201"));
  await does(`resume ${name}`);
  await daemon.logs("fired");
  await does(`pause ${name}`);
  await allFinish();
  expect(daemon.events("looked_back").map(({ partition }) => partition)).toContain(compact(late));
  const all = [...bulletins(early, "20180207"), ...bulletins(late, "20180201")];
  expect(sent()).toEqual(all);
  const magnitudes = () =>
    project
      .read(`out/${late}-ak.md`)
      .match(/(?<=^- M )[\d.]+/gm)
      .map(Number);
  expect(project.read(`out/${late}-ak.md`)).toMatch(/^# Earthquakes: 40, down to 113 km\n/);
  expect(Math.min(...magnitudes())).toBeLessThan(3);

  // A new threshold reruns only the node that reads it, and that node's dependents.
  const before = await counts(late);
  await does("publish graph.ts --var landing=landing --var min_mag=3.7");
  expect((await does(`why ${name} ${late}=ak bulletin`)).stdout).toMatch(
    "the variable min_mag changed from 2.5 to 3.7",
  );
  await does(`backfill ${name} --from ${early} --to ${late} --stale --wait`);
  expect((await counts(late)).map((count, i) => count - before[i])).toEqual([0, 0, 1, 1, 0]);
  expect(magnitudes()).toEqual([3.8, 3.7, 3.7, 3.7, 3.8]);

  // A fix is backfilled, also over a day that never had runs.
  project.write("graph.ts", project.read("graph.ts").replace("# Earthquakes:", "# Quakes:"));
  project.write("landing/20180202.csv", feedOf("20180202"));
  await does("publish graph.ts --var landing=landing --var min_mag=3.7");
  await does(`backfill ${name} --from ${early} --to ${late} --stale --wait`);
  await does(`backfill ${name} --from 2018-02-02 --to 2018-02-02 --key ak --wait`);
  for (const file of [...all, "out/2018-02-02-ak.md"]) expect(project.read(file), file).toMatch(/^# Quakes: /);
  expect(sent()).toEqual(all);
  expect(project.has("out/pages.log")).toBe(false);
});
