// What a function's task costs on one nats-server, beside a step of DBOS and an activity of Temporal. Each has 100 slots.
import { execFile, execFileSync } from "node:child_process";
import { chmodSync, chownSync, mkdtempSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { freePorts } from "../scripts/ports.mjs";
import { installPackages, installProgram, peers } from "./peers.mjs";
import { median, printTable, printTargets } from "./report.mjs";
import { serve } from "./serve.mjs";
import { withSite } from "./site.mjs";

const path = (relative) => fileURLToPath(new URL(relative, import.meta.url));
const env = { PATH: process.env.PATH, DO_NOT_TRACK: "1", TEMPORAL_VERSION_CHECK_DISABLED: "1" };

/** From the start of a daemon and a worker until the run has settled. */
const freshet = (syncs) => ({
  title: `freshet, ${syncs ? "sync_interval: always" : "NATS's defaults"}`,
  durability: syncs ? "synced by nats-server" : "written, and synced within two minutes",
  sizes: [1000, 10_000],
  run(scratch, size) {
    const nodes = `const names = Array.from({ length: ${size} }, (_, i) => "t" + i);
      g.asset("root", () => {});
      for (const name of names) g.asset(name, { consumes: ["root"] }, () => {});
      g.asset("join", { consumes: ["root", ...names] }, () => {});`;
    return withSite({ scratch, nodes, syncs }, async (site) => {
      site.freshet("start g none");
      const began = performance.now();
      site.start("worker --concurrency 100");
      await site.start("daemon --no-worker").says("run_settled");
      const ms = performance.now() - began;
      return { ms, ran: site.records("swale/assets/").filter(({ status }) => status === "succeeded").length };
    });
  },
});

/** `startServer` gives a port and a way to stop it. */
async function runPeer(scratch, size, script, startServer) {
  const cwd = mkdtempSync(join(scratch, "peer-"));
  const { port, stop } = await startServer(cwd);
  try {
    const began = performance.now();
    const { stdout } = await promisify(execFile)(process.execPath, [path(script), peers, port, size], { cwd, env });
    return { ms: performance.now() - began, ran: Number(stdout) };
  } finally {
    await stop();
    rmSync(cwd, { recursive: true });
  }
}

async function startPostgres(cwd) {
  installPackages("@dbos-inc/dbos-sdk@5.3.0");
  const programs = dirname(installProgram("initdb", "postgresql=17.10", "postgres"));
  // It refuses to run as root.
  const nobody = process.getuid() === 0 ? { uid: 65534, gid: 65534 } : undefined;
  if (nobody) chownSync(cwd, nobody.uid, nobody.gid);
  chmodSync(cwd, 0o755);
  const options = { cwd, env, ...nobody };
  execFileSync(join(programs, "initdb"), "-D data -U postgres -A trust --no-sync".split(" "), options);
  const [port] = await freePorts(1);
  const server = serve(join(programs, "postgres"), ["-D", "data", "-h", "127.0.0.1", "-p", port, "-k", ""], options);
  await server.says("ready to accept connections");
  return { port, stop: () => server.stop("SIGINT") };
}

async function startTemporal(cwd) {
  installPackages(...["client", "worker", "workflow"].map((name) => `@temporalio/${name}@1.28.0`));
  execFileSync(process.execPath, [path("temporal-side.cjs"), peers], { cwd, env });
  const [port, http, metrics] = await freePorts(3);
  const flags = `server start-dev --headless --ip 127.0.0.1 --port ${port} --http-port ${http} --metrics-port ${metrics} --db-filename temporal.db`;
  // The default rate of polls would be what is measured.
  const settings = ["frontend.enableServerVersionCheck=false", "history.transferProcessorMaxPollRPS=10000"];
  const args = [...flags.split(" "), ...settings.flatMap((setting) => ["--dynamic-config-value", setting])];
  const server = serve(installProgram("temporal", "temporalio-cli=1.7.0", "temporal"), args, {
    cwd,
    env: { ...env, HOME: cwd },
  });
  await server.says("Metrics:");
  return { port, stop: server.stop };
}

const ours = [freshet(true), freshet(false)];
const theirs = [
  {
    title: "DBOS 5.3",
    durability: "synced by PostgreSQL",
    sizes: [1000, 10_000],
    run: (scratch, size) => runPeer(scratch, size, "dbos-side.cjs", startPostgres),
  },
  {
    title: "Temporal, CLI 1.7",
    durability: "in the development server's SQLite",
    // A workflow may have 2,000 activities pending.
    sizes: [1000],
    run: (scratch, size) => runPeer(scratch, size, "temporal-side.cjs", startTemporal),
  },
];

export async function measure({ rounds, scratch }) {
  const sides = [...ours, ...theirs];
  const plan = [0, 1000, 10_000].flatMap((size) =>
    sides.filter(({ sizes }) => size === 0 || sizes.includes(size)).map((side) => ({ side, size, times: [] })),
  );
  for (let round = 1; round <= rounds; round++) {
    console.error(`fleet: round ${round} of ${rounds}`);
    for (const { side, size, times } of plan) {
      const { ms, ran } = await side.run(scratch, size);
      if (ran !== size + 2) throw new Error(`${side.title} ran ${ran} of ${size + 2} tasks`);
      times.push(ms);
    }
  }
  const whole = (side, size) => median(plan.find((entry) => entry.side === side && entry.size === size).times);
  const perTask = (side, size) => (whole(side, size) - whole(side, 0)) / size;
  printTable([
    ["ms for each function", "1,000 parallel", "10,000 parallel", "two tasks, whole", "a finished task is"],
    ...sides.map((side) => [
      side.title,
      ...[1000, 10_000].map((size) => (side.sizes.includes(size) ? perTask(side, size).toFixed(2) : "-")),
      whole(side, 0).toFixed(0),
      side.durability,
    ]),
  ]);
  printTargets(
    ours.flatMap((side) =>
      theirs.map((peer) => {
        const size = peer.sizes.at(-1);
        return [
          `${side.title}, against ${peer.title}, at ${size}`,
          perTask(side, size) / perTask(peer, size),
          { most: 1 },
        ];
      }),
    ),
  );
}
