// @module-tag servers
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { startDaemon, startScheduling, startWorker } from "../support/daemon.js";
import { hasNats, natsServer, ownDeployment } from "../support/nats.js";
import { Project, repository, Script, sh, until } from "../support/project.js";
import { Proxies } from "../support/proxy.js";
import { freePort } from "../support/servers.js";
import { ownerToken, serve } from "../support/web.js";

const roles = ["daemon", "worker", "viewer"];
const grants = async (flags) => (await new Project().freshet(`state grants ${flags}`)).stdout;

test.each(roles)("deploy/%s.conf is what state grants prints", async (role) => {
  expect(readFileSync(join(repository, `deploy/${role}.conf`), "utf8")).toBe(await grants(`--role ${role}`));
});

describe.runIf(hasNats)("on NATS", () => {
  async function doctor(store, flags = "") {
    const project = new Project([sh("a", "true")]);
    project.env.FRESHET_STORE = store;
    await project.freshet("publish graph.toml");
    const rows = await project.json(`doctor ${flags}`.trim());
    return Object.fromEntries(rows.map(({ check, level, message }) => [check, `${level}: ${message}`]));
  }

  test.each([
    ["", /^warning: acknowledged writes can be lost in a power cut: on s\d+, files are synced only every 2m/],
    ["sync_interval: always", /^ok/],
  ])("doctor reports one replica, and reads how a server syncs (%s)", async (setting, verdict) => {
    const [port, closed] = [await freePort(), await freePort()];
    const { url } = await natsServer(`http: 127.0.0.1:${port}`, setting);
    expect(await doctor(url, `--monitor 127.0.0.1:${port}`)).toMatchObject({
      replicas: expect.stringMatching(/^warning: acknowledged writes can be lost .* only 1 replica of/),
      durability: expect.stringMatching(verdict),
    });
    expect((await doctor(url)).durability).toMatch(/^warning: .* unless "sync_interval: always" is set.*--monitor/);
    expect((await doctor(url, `--monitor 127.0.0.1:${closed}`)).durability).toMatch(/^warning: .*does not answer/);
  });

  test("doctor names a server of a cluster that is away", async () => {
    const deployment = await ownDeployment(3);
    const store = deployment.newStore();
    expect((await doctor(store)).replicas).toMatch(/^ok/);
    // A stream counts as created once two of its three servers have it.
    await until(async () => (await doctor(store)).servers?.startsWith("ok"));
    await deployment.servers[2].kill();
    await until(async () =>
      (await doctor(store)).servers?.startsWith(`warning: no answer from s${deployment.servers[2].port}`),
    );
  });

  test("doctor names the servers that answer, but are far behind with the queue", async () => {
    const deployment = await ownDeployment(3);
    const project = new Project([sh("a", "true")]);
    await startScheduling(project, deployment.newStore());
    const proxies = await Proxies.before(project.env.FRESHET_STORE);
    const verdictAt = async (lag) => {
      const field = '"current":true';
      proxies.toClient = (text) =>
        text.includes("freshet_offers") ? text.replaceAll(field, `"lag":${lag}`.padEnd(field.length)) : text;
      return (await doctor(proxies.store)).servers;
    };
    await until(async () => /^warning: a replica is far behind on s\d+.*restart it/.test(await verdictAt(1001)));
    await until(async () => /^ok/.test(await verdictAt(1000)));
  });

  test("each role can do its work with the printed grants, and no more", async () => {
    const users = [];
    for (const role of roles)
      users.push(`{ user: ${role}, password: pw\n${await grants(`--role ${role} --namespace prod`)} }`);
    const server = await natsServer(`authorization { users: [${users}] }`);
    const [daemon, worker, viewer] = roles.map((role) => ({
      env: { FRESHET_STORE: `nats://${role}:pw@${server.address}/prod` },
    }));
    const project = new Script(`export default graph({ name: "g" }).asset("a", { pool: "p" }, async ({ state }) => {
      console.log("said");
      await state.lock("k", { ttlMs: 5000 }, () => {});
      return "x".repeat(300_000);
    }).task("b", { consumes: ["a"] }, ({ inputs }) => inputs.a.length);`);
    const early = await startWorker(project, "", { ...worker, ready: "no_daemon" });
    for (const line of ["publish graph.ts", "pool p --limit 1", "start g none"]) await project.freshet(line, daemon);
    const scheduling = await startDaemon(project, "--no-worker", daemon);
    await early.logs("working");
    await scheduling.logs("run_settled");
    await project.freshet("rerun g none a", daemon);
    expect(await scheduling.logs("run_settled", 2)).toMatchObject({ state: "complete" });
    for (const line of ["doctor", "backup b"])
      expect(await project.freshet(line, daemon), line).toMatchObject({ exit: 0 });
    const reports = [
      "status",
      "status g none",
      "why g none b",
      "logs g none a --follow",
      "output g none a",
      "history g none",
      "assets",
      "queues",
      "workers",
      "records",
      "plan graph.ts",
      "backfill list",
    ];
    for (const line of reports) expect(await project.freshet(line, viewer), line).toMatchObject({ exit: 0 });
    expect(server.log).not.toContain("Violation");

    // With so many runs a reader would keep a copy of their index, which a viewer may not.
    project.graph([sh("a", "true")], { name: "many", partition: "hourly" }, "many.toml");
    for (const line of ["publish many.toml", "mark many --from 2026-01-01 --to 2026-01-22"])
      await project.freshet(line, daemon);
    for (const user of [viewer, daemon, viewer])
      expect(await project.freshet("status --json", user)).toMatchObject({
        exit: 0,
        stdout: expect.stringContaining('"complete":528'),
        stderr: "",
      });

    const token = ownerToken(project, scheduling);
    const shown = await serve(project, "", { command: "web", token, ...viewer });
    const { headers } = await shown.call("POST", "/session", { token: undefined, body: { token } });
    const cookie = headers["set-cookie"][0].split(";")[0];
    expect((await shown.call("GET", "/graphs", { token: undefined, headers: { cookie } })).status).toBe(200);

    for (const user of [worker, viewer]) {
      for (const line of ["rerun g none a", "pause g", "unpublish g", "pool p --limit 9", "token link"])
        expect((await project.freshet(line, user)).stderr, line).toMatch(/the NATS user may not publish to/);
    }
  });
});
