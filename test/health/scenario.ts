// Two graphs with seeded results, edits, marks and cancelled reruns. One has `raw` with the checks `hard` and `soft`,
// then `clean`, and two handlers. The other has `total`, which reads `clean`.
import { mkdirSync, rmdirSync } from "node:fs";
import { stringify } from "smol-toml";
import { Project, sh, until } from "../support/project.js";
import { seededRng } from "../support/rng.js";
import { serve } from "../support/web.js";

export const days = ["20260101", "20260102", "20260103", "20260104"];
const daily = { partition: "daily", start: "2026-01-01" };

/** Builds the project. `results` has an exit status by node and then by partition, where 99 skips. */
export async function pipeline({ keys, results = {}, handlers = false } = {}) {
  const exits = (node) => {
    const cases = Object.entries(results[node] ?? {}).map(
      ([partition, status]) => `${partition}) echo "no 2026-12-28T00:00:00Z.csv" >&2; exit ${status};;`,
    );
    return `case {{ partition }} in ${cases.join(" ")} esac`;
  };
  const project = new Project(
    [
      sh("raw", `${exits("raw")}; echo '{"amount": 12345767.41}'`, { produces: "raw", skip_on: 99 }),
      sh("hard", `until [ ! -d "$HOME/hold" ]; do sleep 0.02; done; ${exits("hard")}`, { checks: "raw" }),
      sh("soft", exits("soft"), { checks: "raw", severity: "warn" }),
      sh("clean", `${exits("clean")}; sh clean.sh`, { produces: "clean", consumes: ["raw"] }),
      ...(handlers ? ["one_failed", "all_done"] : []).map((rule) =>
        sh(rule, "true", { after: ["hard"], trigger_rule: rule }),
      ),
    ],
    { name: "up", ...daily, keys },
  );
  const total = sh("total", "echo 1", { produces: "total", consumes: ["clean"] });
  project.write(
    "down.toml",
    stringify({ graph: { name: "down", ...daily }, source: [{ asset: "clean" }], node: [total] }),
  );
  const scenario = { project, version: 0 };
  scenario.edit = () => project.write("clean.sh", `echo '{"version": ${++scenario.version}}'\n`);
  scenario.edit();
  await project.freshet("publish graph.toml down.toml");
  const site = await serve(project);
  scenario.finished = () => site.reaches("/graphs/up", ({ active }) => active === 0);
  scenario.make = async (...times) => {
    for (const time of times) await site.post(`/graphs/up/runs/${time}`, {});
    await scenario.finished();
  };
  return Object.assign(scenario, { site });
}

/** The check waits while the folder is there, so the cancel always comes first. */
async function cancelReruns({ project, site, finished }, partitions) {
  mkdirSync(project.path("hold"));
  for (const partition of partitions) {
    const run = `/graphs/up/runs/${partition}`;
    await site.post(`${run}/nodes/hard/rerun`, {});
    await site.post(`${run}/cancel`, {});
    await site.reaches(run, ({ nodes }) => nodes.find(({ node }) => node === "hard").state === "cancelled");
  }
  await finished();
  rmdirSync(project.path("hold"));
}

export async function randomPipeline(seed) {
  const rng = seededRng(seed);
  const keys = seed % 2 === 0 ? ["a", "b", "c"] : undefined;
  const partitions = days.flatMap((day) => keys?.map((key) => `${day}=${key}`) ?? day);
  // Each seed leaves out some kinds of problem, so that the less severe ones show too.
  const some = (status, chance) => {
    const rate = rng.chance(chance) ? 1.5 / partitions.length : 0;
    return Object.fromEntries(partitions.filter(() => rng.chance(rate)).map((partition) => [partition, status]));
  };
  const results = {
    raw: { ...some(99, 0.7), ...some(1, 0.25) },
    hard: some(1, 0.5),
    soft: some(1, 0.7),
    clean: some(1, 0.25),
  };
  const scenario = await pipeline({ keys, results, handlers: true });
  const { site } = scenario;
  const started = days.filter((day) => day === days[1] || rng.chance(0.8));
  for (const day of started
    .map((day) => [rng.between(0, 9), day])
    .sort()
    .map(([, day]) => day)) {
    await scenario.make(day);
    if (rng.chance(0.2)) scenario.edit();
  }
  for (const check of ["hard", "soft"])
    for (const partition of Object.keys(results[check]))
      if (started.includes(partition.slice(0, 8)) && !results.raw[partition] && rng.chance(0.3))
        await site.post(`/graphs/up/runs/${partition}/nodes/${check}/mark`, {});
  await scenario.finished();
  await cancelReruns(
    scenario,
    partitions.filter(
      (each) =>
        started.includes(each.slice(0, 8)) &&
        !results.raw[each] &&
        rng.chance(results.hard[each] ? 0.7 : 0.5 / partitions.length),
    ),
  );
  for (const day of started.filter(() => rng.chance(0.6))) {
    await site.post(`/graphs/down/runs/${day}`, {});
    await until(async () => {
      const { state, nodes } = await site.get(`/graphs/down/runs/${day}`);
      return state !== "active" || nodes[0].instance === "scheduled";
    });
  }
  if (rng.chance(0.5)) scenario.edit();
  return { ...scenario, keys };
}
