// A rate across real processes, as a loopback server sees it: in a folder, in a bucket, and over a fleet that is disturbed.
import { expect, test } from "vitest";
import { withBucket } from "../support/buckets.js";
import { natsServer } from "../support/nats.js";
import { Project, until } from "../support/project.js";
import { httpServer } from "../support/servers.js";

const [rate, members, calls] = [20, 10, 4];

const graphOf = (name, url) => `import { graph } from "freshet";
  export default graph({ name: "${name}", pools: { api: { limit: 6, rate: "${rate}/s" } } })
    .task("items", () => Array(${members}).fill(0))
    .task("load", { each: "items", pool: ["gpu", "api"] }, async ({ throttle }) => {
      for (let i = 0; i < ${calls}; i++) { await throttle("api"); await (await fetch("${url}")).text(); }
    });`;

async function withGraphs(project) {
  const times = [];
  const { url } = await httpServer(() => [200, String(times.push(performance.now()))]);
  for (const name of ["a", "b"]) project.write(`${name}.ts`, graphOf(name, url));
  return times;
}

const busiestSecond = (times) =>
  Math.max(...times.map((from) => times.filter((at) => at >= from && at < from + 1000).length));

test.each([
  ["a folder", async () => new Project()],
  [
    "a bucket",
    async () => {
      const project = await withBucket("s3");
      Object.assign(project.env, { FRESHET_STORE: "s3://lake/store", AWS_EC2_METADATA_DISABLED: "true" });
      return project;
    },
  ],
])("two commands share the rate of their unpublished graphs, in %s", async (_, open) => {
  const project = await open();
  const times = await withGraphs(project);
  const ended = await Promise.all(["a", "b"].map((name) => project.start(`run ${name}.ts`).ended));
  expect(ended).toMatchObject([{ exit: 0 }, { exit: 0 }]);
  expect(times).toHaveLength(2 * members * calls);
  expect(busiestSecond(times)).toBeLessThanOrEqual(rate);
});

test("a fleet keeps the rate while one worker is frozen and another is killed", async () => {
  const project = new Project();
  project.env.FRESHET_STORE = (await natsServer()).url;
  const times = await withGraphs(project);
  await project.freshet("publish a.ts b.ts");
  project.start("daemon --pool gpu=0 --listen 127.0.0.1:0");
  // These serve only the first of the node's pools.
  const [frozen, killed] = [1, 2, 3].map(() => project.start("worker --pool gpu=2"));
  await until(async () => (await project.json("workers")).length === 4);
  for (const name of ["a", "b"]) await project.freshet(`start ${name} none`);
  await until(() => times.length > 10);
  frozen.child.kill("SIGSTOP");
  killed.child.kill("SIGKILL");
  await until(() => times.length > 40);
  frozen.child.kill("SIGCONT");
  await until(
    async () =>
      (await project.states("a none")).load === "succeeded" && (await project.states("b none")).load === "succeeded",
  );
  expect(busiestSecond(times)).toBeLessThanOrEqual(rate);
});
