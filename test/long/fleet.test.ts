// FAULT_SEED and FAULT_ROUNDS choose another or a longer run.
import { join } from "node:path";
import { expect, test } from "vitest";
import { tryFleet } from "../fleet/faults.js";
import { startScheduling, startWorker } from "../support/daemon.js";
import { natsServer } from "../support/nats.js";
import { awaitFile, Project, repository, sh, until } from "../support/project.js";
import { Proxies } from "../support/proxy.js";

const [seed, rounds] = [Number(process.env.FAULT_SEED ?? 2), Number(process.env.FAULT_ROUNDS ?? 4)];

test(`a fleet keeps the invariants through ${rounds} rounds of faults`, { timeout: rounds * 400_000 }, async () => {
  expect((await tryFleet({ seed, rounds })).violations).toEqual([]);
});

test("the checker fails when workers write task states without compare-and-set", async () => {
  // The server ignores a header that it does not know.
  const condition = /(HPUB \$KV\.freshet_records\.freshet\.claims\.[^{]*?Nats-)Expected/g;
  const { violations } = await tryFleet({ seed, rounds: 0, tamper: (text) => text.replace(condition, "$1Unheeded") });
  expect(violations).toContainEqual(
    expect.stringMatching(/^3: freshet\.claims\..*\.late at rerun 0 had an outcome, and was written again/),
  );
});

test("a worker and a daemon outlast an outage that ends any command, and no task is repeated", async () => {
  const server = await natsServer();
  const project = new Project([
    sh("a", `echo a >> ran; ${awaitFile("go")}`),
    sh("b", "echo b >> ran", { after: ["a"] }),
  ]);
  const proxies = await Proxies.before(server.url);
  const [daemon, worker] = await Promise.all([
    startScheduling(project, proxies.store),
    startWorker(project, "", { isApart: true }),
  ]);
  await until(() => project.has("ran"));
  const command = project.start("state watch m.s");
  await until(async () => (await project.freshet("state put m.s k 1")) && command.stdout);
  proxies.cut();
  project.write("go");
  await server.restart();
  expect((await command.ended).stderr).toMatch("was not available for 30 s");
  proxies.restore();
  expect([(await daemon.logs("run_settled")).state, project.lines("ran")]).toEqual(["complete", ["a", "b"]]);
  for (const process of [daemon, worker]) {
    await process.logs("store_cleared");
    expect(process.events("store_blocked")).toHaveLength(1);
  }
});

test("npm run fleet runs the example on the servers of deploy/, and doctor finds them sound", async () => {
  const project = new Project();
  const { exit, stdout, stderr } = await project.spawn(process.execPath, [join(repository, "scripts/fleet.mjs")]).ended;
  expect(exit, stderr).toBe(0);
  expect(stdout).toMatch(/8 complete.*durability +ok.*224 earthquakes/s);
});
