// The token that a server creates, sign-in links, and expiry.
import { readFileSync, rmSync, statSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { createLink, linkMs, redeemLink, sessionMs, verifySession } from "../../src/features/access/sign-ins.js";
import { createToken as makeToken, verifyToken } from "../../src/features/access/tokens.js";
import { SimulatedSystem } from "../daemon/simulated-system.js";
import { startDaemon } from "../support/daemon.js";
import { hasNats, natsServer } from "../support/nats.js";
import { Project, sh, until } from "../support/project.js";
import { onTerminal } from "../support/terminal.js";
import { ask, createToken, eventStream, serve } from "../support/web.js";

const anySecret = /freshet_\w*[0-9a-f]{64}|sign-in=/;
const statusAs = async ({ api }, options) => (await ask(`${api}/graphs`, options)).status;
const newLink = async (project, words = "") => (await project.freshet(`token link ${words}`.trim())).stdout.trim();

/** Follows a link as a browser would. Returns the headers to send from then on, or the status of the refusal. */
async function follow(link, api = new URL("api/v1", link)) {
  const key = { "freshet-session-key": "k" };
  const body = { link: link.split("#sign-in=")[1] };
  const { status, headers } = await ask(`${api}/session`, { method: "POST", body, headers: key });
  return status === 200 ? { ...key, cookie: headers["set-cookie"][0].split(";")[0] } : status;
}

async function sharesOneToken(kind) {
  const project = new Project([sh("a", "touch ran")]);
  if (kind === "NATS") project.env.FRESHET_STORE = (await natsServer()).url;
  project.env.FRESHET_LOG = "debug";
  await project.freshet("publish graph.toml");
  const servers = await Promise.all(
    ["daemon", "web"].map((command) => startDaemon(project, "", { command, ready: "listening" })),
  );
  const sites = servers.map((server) => ({ api: `${server.events("listening")[0].url}api/v1` }));
  const [{ file }, ...others] = servers.flatMap((server) => server.events("token_made"));
  const token = readFileSync(file, "utf8").trim();
  expect([others, statSync(file).mode & 0o777]).toEqual([[], 0o600]);
  expect(await project.json("token list")).toMatchObject([{ name: "owner", role: "operator" }]);
  for (const site of sites) {
    expect((await ask(`${site.api}/graphs/g/runs/none`, { method: "POST" })).status).toBe(401);
    expect(await statusAs(site, { token })).toBe(200);
  }

  const link = await newLink(project);
  expect(await statusAs(sites[0], { token: link.split("=")[1] })).toBe(401);
  const tries = await Promise.all([...sites, ...sites].map(({ api }) => follow(link, api)));
  expect(tries.filter((each) => each === 401)).toHaveLength(3);
  const headers = tries.find((each) => each !== 401);
  // As behind a proxy, which gives both servers one name.
  const { host } = new URL(sites[tries.indexOf(headers) % 2].api);
  for (const site of sites) expect(await statusAs(site, { headers: { ...headers, host } })).toBe(200);
  // This is all that a server on another port of the host would get.
  expect(await statusAs(sites[0], { headers: { host, cookie: headers.cookie } })).toBe(401);

  await Promise.all(servers.map((server) => server.stop("SIGINT")));
  const again = await serve(project, "", { token });
  expect(again.daemon.events("token_made")).toEqual([]);
  expect([...servers, again.daemon].map(({ stdout, stderr }) => stdout + stderr).join()).not.toMatch(anySecret);
  expect((await project.freshet("records")).stdout).not.toMatch(anySecret);
}

describe("servers create one private token, log none of it, and honour a link once between them", () => {
  test("on a folder", () => sharesOneToken("folder"));
  test.runIf(hasNats)("on NATS", { tags: "servers" }, () => sharesOneToken("NATS"));
});

test("a terminal gets a link, whose session ends with signing out, or with the token", { tags: "tools" }, async () => {
  const project = new Project();
  const daemon = onTerminal(project, "freshet daemon");
  const [link] = await until(() => /http\S+#sign-in=\w+(?=\n)/.exec(daemon.text()));
  const site = { api: new URL("api/v1", link).href, check() {} };
  const token = project.read("store/token").trim();
  expect(daemon.text()).not.toContain(token.slice(17));
  const headers = await follow(link);
  expect([await statusAs(site, { headers }), await follow(link)]).toEqual([200, 401]);
  const stream = await eventStream(site, { headers });
  await ask(`${site.api}/session`, { method: "DELETE", headers });
  await until(() => stream.isClosed);
  expect(await statusAs(site, { headers })).toBe(401);

  const [second, unused] = [await follow(await newLink(project)), await newLink(project)];
  await project.freshet("token revoke owner");
  const refusals = async () => [
    await statusAs(site),
    await statusAs(site, { token }),
    await statusAs(site, { headers: second }),
    await follow(unused),
  ];
  expect(await refusals()).toEqual([401, 401, 401, 401]);
  expect(await statusAs(site, { headers: await follow(await newLink(project)) })).toBe(200);
  expect(await refusals()).toEqual([401, 401, 401, 401]);
  daemon.child.stdin.write("\x03");
  await daemon.ended;
});

test("a lost file gets a new token, and a store with tokens of its own gets none", async () => {
  const project = new Project();
  const first = await serve(project);
  rmSync(project.path("store/token"));
  const second = await serve(project, "", { command: "web" });
  expect([await statusAs(first, { token: first.token }), await statusAs(first, { token: second.token })]).toEqual([
    401, 200,
  ]);
  const token = await createToken(project, "wall");
  await project.freshet("token revoke owner");
  const third = await serve(project, "", { command: "web", token });
  expect(await project.json("token list")).toMatchObject([{ name: "wall" }]);
  const headers = await follow(await newLink(project, "wall"));
  expect((await ask(`${third.api}/session`, { headers })).body).toMatchObject({ name: "wall", role: "viewer" });
});

test("a token that expires takes its streams along, and frees its name", async () => {
  const project = new Project();
  const site = await serve(project);
  const [{ token, expires_at }] = await project.json("token create brief --expires 3s");
  const stream = await eventStream(site, { token });
  await until(() => stream.isClosed);
  await until(async () => (await statusAs(site, { token })) === 401);
  expect((await project.freshet("token list")).stdout).toContain(`${expires_at} (expired)`);
  expect(await project.json("token create brief --expires 2999-01-01")).toMatchObject([
    { expires_at: "2999-01-01T00:00:00Z" },
  ]);
});

test("links and sessions end on time, and no later than their token", async () => {
  const sim = new SimulatedSystem("2026-09-15T00:00Z");
  const { app } = sim;
  const expiring = async (ms) =>
    verifyToken(app, (await makeToken(app, "viewer", undefined, app.platform.clock.now() + ms)).token);
  const [long, short] = [await expiring(2 * sessionMs), await expiring(linkMs)];
  const late = await createLink(app, long);
  const [lasting, brief] = [
    await redeemLink(app, await createLink(app, long)),
    await redeemLink(app, await createLink(app, short)),
  ];
  expect(await verifySession(app, brief)).toEqual(short);
  await sim.pass(linkMs);
  expect([await redeemLink(app, late), await verifySession(app, brief)]).toEqual([undefined, undefined]);
  expect(await verifySession(app, lasting)).toEqual(long);
  await sim.pass(sessionMs);
  expect(await verifySession(app, lasting)).toBeUndefined();
});
