// What makes freshet fast, as far as it can be counted. Times are the benchmark's business.
import { readFileSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { writeGraph, writeSetUp } from "../bench/graphs.mjs";
import { hasNats, natsServer } from "./support/nats.js";
import { Project, repository } from "./support/project.js";
import { freePort } from "./support/servers.js";

const counting = ["--require", join(repository, "test/support/counters.cjs"), join(repository, "dist/freshet.cjs")];

async function counted(project, line, nodeFlags = []) {
  const { ended } = project.spawn(process.execPath, [...nodeFlags, ...counting, ...line.split(" ")]);
  expect(await ended).toMatchObject({ exit: 0 });
  return JSON.parse(project.read("counts.json"));
}

function run(work, flags = "") {
  const project = new Project();
  return counted(project, `run ${writeGraph(project.dir, work)} --concurrency 100${flags}`);
}

/** A small graph's counts are taken off, which leaves out a run's own. */
async function forEachTask(work, count) {
  const [few, many] = [await count({ ...work, size: 2 }), await count({ ...work, size: work.size + 2 })];
  return (field) => (many[field] - few[field]) / work.size;
}

// On a slow machine, a heartbeat adds a commit now and then.
test.each(["process", "function"])("a %s in a chain takes one commit", async (kind) => {
  const each = await forEachTask({ kind, shape: "chain", size: 200 }, run);
  expect(each("commits")).toBeCloseTo(1, 0);
  expect(each("syncs")).toBeCloseTo(1, 1);
});

test.each(["fan", "mapped"])("parallel functions share their commits: %s", async (shape) => {
  const each = await forEachTask({ kind: "function", shape, size: 2000 }, run);
  expect(each("commits")).toBeLessThan(0.5);
  expect(each("syncs")).toBeLessThan(0.25);
});

test("reruns share their commits, also where the old result has to be read first", async () => {
  const project = new Project();
  project.write(
    "graph.ts",
    `import { graph } from "freshet";
    const g = graph({ name: "g" }).asset("root", () => {});
    for (let i = 0; i < 200; i++) g.asset("t" + i, { consumes: ["root"] }, () => "x".repeat(1000));
    export default g;`,
  );
  await project.freshet("run graph.ts --concurrency 100");
  const { syncs } = await counted(project, "run graph.ts --concurrency 100 --all");
  expect(syncs).toBeGreaterThan(4);
  expect(syncs).toBeLessThan(150);
});

test.runIf(hasNats)(
  "on NATS a parallel asset takes four writes, their answers and their echoes",
  { tags: "servers" },
  async () => {
    const port = await freePort();
    const { url } = await natsServer(`http: 127.0.0.1:${port}`);
    const totals = async () => (await fetch(`http://127.0.0.1:${port}/varz`)).json();
    const each = await forEachTask({ kind: "function", shape: "fan", size: 1000 }, async (work) => {
      const [project, flags] = [new Project(), ` --store ${url}/n${work.size}`];
      await project.freshet(`run ${writeSetUp(project.dir)}${flags}`);
      const before = await totals();
      await run(work, flags);
      const after = await totals();
      return { sent: after.in_msgs - before.in_msgs, received: after.out_msgs - before.out_msgs };
    });
    expect(each("sent")).toBeGreaterThan(3);
    expect(each("sent")).toBeLessThan(5);
    expect(each("received")).toBeLessThan(9);
  },
);

test.each([
  ["--version", 4, 20],
  ["--help", 6, 200],
  ["run graph.toml", 25, 1100],
  ["status", 35, 720],
])("%s loads at most %i files, with %i kB of code", async (line, most, kilobytes) => {
  const project = new Project();
  await project.freshet(`run ${writeGraph(project.dir, { kind: "process", shape: "chain", size: 1 })}`);
  const { files } = await counted(project, line);
  const code = files.filter((file) => /\.c?js$/.test(file));
  expect(code).toContain(join(repository, "dist/freshet.cjs"));
  expect(files.length).toBeLessThanOrEqual(most);
  expect(code.reduce((sum, file) => sum + statSync(file).size, 0) / 1000).toBeLessThanOrEqual(kilobytes);
});

test("a function runner and the library load a few files", () => {
  const imports = (file) =>
    [...readFileSync(file, "utf8").matchAll(/^import .*"(\..*)";$/gm)].flatMap(([, path]) => {
      const imported = join(dirname(file), path);
      return [imported, ...imports(imported)];
    });
  const files = new Set(["runner.js", "index.js"].flatMap((entry) => imports(join(repository, "dist", entry))));
  expect(files.size).toBeGreaterThan(0);
  expect(files.size).toBeLessThanOrEqual(3);
});
