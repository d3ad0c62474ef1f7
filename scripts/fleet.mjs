// `npm run fleet`: three NATS servers from deploy/, two daemons and four workers on loopback, which run a week of the
// quakes example. On a terminal they then stay up until Ctrl-C.
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { findNatsServer, installNatsServer } from "./nats-server.mjs";
import { freePorts } from "./ports.mjs";

const path = (relative) => fileURLToPath(new URL(`../${relative}`, import.meta.url));

await installNatsServer();
const natsServer = findNatsServer();
if (!natsServer) process.exit(1);

const folder = mkdtempSync(join(tmpdir(), "freshet-fleet-"));
const children = [];
const addresses = (await freePorts(9)).map((port) => `127.0.0.1:${port}`);
const [clients, routes, monitors] = [0, 3, 6].map((at) => addresses.slice(at, at + 3));
const passwords = Object.fromEntries(
  ["route", "daemon", "worker", "viewer"].map((user) => [user, `p${randomBytes(12).toString("hex")}`]),
);
const storeOf = (user) => `nats://${user}:${passwords[user]}@${clients}`;
const inherited = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("FRESHET_")));

/**
 * Starts a program, and resolves once it logs a match of `ready`. It is detached from the terminal, so that it stops in
 * its turn.
 */
function start(program, args, env, ready) {
  const child = spawn(program, args, {
    cwd: folder,
    env: { ...inherited, XDG_STATE_HOME: folder, ...env },
    stdio: ["ignore", "ignore", "pipe"],
    detached: true,
  });
  children.push(child);
  return new Promise((resolve, reject) => {
    let log = "";
    child.on("error", reject).on("exit", () => reject(new Error(`${args.join(" ")} ended:\n${log}`)));
    child.stderr.on("data", (text) => {
      log = (log + text).slice(-10_000);
      if (ready.test(log)) resolve();
    });
  });
}

const startServer = (at) =>
  start(
    natsServer,
    ["--config", path("deploy/nats.conf")],
    {
      NATS_NAME: `nats${at + 1}`,
      NATS_LISTEN: clients[at],
      NATS_MONITOR: monitors[at],
      NATS_CLUSTER_LISTEN: routes[at],
      NATS_DATA: JSON.stringify(join(folder, `nats${at + 1}`)),
      NATS_ROUTES: JSON.stringify(routes.map((route) => `nats://route:${passwords.route}@${route}`)),
      ...Object.fromEntries(
        Object.entries(passwords).map(([user, password]) => [`NATS_${user.toUpperCase()}_PASSWORD`, password]),
      ),
    },
    /metadata leader/i,
  );

const startFreshet = (role, flags, ready) =>
  start(process.execPath, [path("dist/freshet.cjs"), role, ...flags], { FRESHET_STORE: storeOf(role) }, ready);

async function show(user, line) {
  console.log(`\n$ freshet ${line}`);
  const options = {
    cwd: path("examples/quakes"),
    env: { ...inherited, FRESHET_STORE: storeOf(user) },
    stdio: "inherit",
  };
  const [status] = await once(spawn(process.execPath, [path("dist/freshet.cjs"), ...line.split(" ")], options), "exit");
  if (status !== 0) throw new Error(`freshet ${line} failed`);
}

async function tour() {
  console.log("Starting three NATS servers, two daemons and four workers.");
  await Promise.all([0, 1, 2].map(startServer));
  await Promise.all([
    ...[1, 2].map(() => startFreshet("daemon", ["--no-worker"], /"(scheduling|standby)"/)),
    ...[1, 2, 3, 4].map(() => startFreshet("worker", ["--work-dir", "work"], /"working"/)),
  ]);
  await show("viewer", "workers");
  await show("daemon", "publish graph.toml");
  // There is no data for today.
  await show("daemon", "pause quakes");
  await show("daemon", "backfill quakes --from 2018-01-31 --to 2018-02-07 --wait");
  await show("viewer", "status quakes 2018-02-01");
  await show("daemon", `doctor --monitor ${monitors}`);
  const report = join(folder, "work/quakes/out/20180201/report.md");
  console.log(`\nThe workers wrote ${report}:\n\n${readFileSync(report, "utf8").replace(/^(?=.)/gm, "    ")}`);
  if (!process.stdout.isTTY) return;
  console.log(`The fleet stays up until Ctrl-C, with its page at http://127.0.0.1:4747. In another terminal:

    alias freshet="'${path("dist/freshet.cjs")}'"
    export FRESHET_STORE=${storeOf("daemon")}
    freshet token link    # signs you in to the page
    freshet backfill quakes --from 2018-01-31 --to 2018-02-07 --all --wait

Meanwhile kill -9 a daemon or a worker, or one of the servers: ${children
    .slice(0, 3)
    .map(({ pid }) => pid)
    .join(", ")}.`);
  await new Promise(() => setInterval(() => {}, 60_000));
}

try {
  await Promise.race([tour(), ...["SIGINT", "SIGTERM", "SIGHUP"].map((signal) => once(process, signal))]);
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
// Nothing of it is kept, and the launchers end the tasks.
await Promise.all(children.map((child) => child.kill("SIGKILL") && once(child, "exit")));
rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
process.exit();
