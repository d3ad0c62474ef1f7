import { expect, test } from "vitest";
import { healthCheck } from "../../src/http/health.js";
import { SimulatedSystem, second } from "../daemon/simulated-system.js";
import { hasNats, natsServer } from "../support/nats.js";
import { awaitFile, Project, sh, until } from "../support/project.js";
import { ask, serve } from "../support/web.js";

const health = async ({ url }) => (await ask(`${url}healthz`)).body;

test("a daemon that drains is not healthy, though its web UI still answers; web alone is, and says that nobody schedules", async () => {
  const project = new Project([sh("a", `touch begun; ${awaitFile("go")}`)]);
  await project.freshet("publish graph.toml");
  const [daemon, web] = [await serve(project), await serve(project, "", { command: "web" })];
  expect([await health(daemon), await health(web)]).toEqual(Array(2).fill({ status: "ok", scheduling: true }));
  await web.post("/graphs/g/runs/none");
  await until(() => project.has("begun"));
  const stopped = daemon.daemon.stop("SIGTERM");
  await daemon.daemon.logs("draining");
  expect(await health(daemon)).toMatchObject({ status: 503, detail: "the process is stopping" });
  expect((await daemon.get("/workers")).items).toHaveLength(1);
  project.write("go");
  expect((await stopped).exit).toBe(0);
  expect(await health(web)).toEqual({ status: "ok", scheduling: false });
  expect((await web.get("/attention")).items).toMatchObject([{ kind: "no_daemon" }]);
  expect((await web.daemon.stop("SIGTERM")).exit).toBe(0);
});

test("a daemon's health fails while nobody schedules", async () => {
  const sim = new SimulatedSystem("2026-09-15T00:00Z");
  const check = healthCheck(sim.app, { schedules: true, problem() {} });
  const daemon = sim.daemon();
  await sim.pass(second);
  expect(await check()).toEqual({ status: "ok", scheduling: true });
  daemon.crash();
  await expect(check()).rejects.toMatchObject({ status: 503, message: "no daemon is scheduling" });
});

test.runIf(hasNats)(
  "health fails while the store is out of reach, and comes back with it",
  { tags: "servers" },
  async () => {
    const server = await natsServer();
    const project = new Project();
    project.env.FRESHET_STORE = server.url;
    const sites = [await serve(project), await serve(project, "", { command: "web" })];
    const all = () => Promise.all(sites.map(health));
    await server.kill();
    expect(await all()).toMatchObject(Array(2).fill({ status: 503, detail: expect.stringContaining("out of reach") }));
    await server.start();
    await until(async () => (await all()).every(({ status }) => status === "ok"));
  },
);
