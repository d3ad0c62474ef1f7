// BullMQ, DBOS and Temporal, each with a new server on loopback.
import { execFileSync } from "node:child_process";
import { chmodSync, chownSync } from "node:fs";
import { dirname, join } from "node:path";
import { freePorts } from "../../../scripts/ports.mjs";
import { serve } from "../../serve.mjs";
import { environmentIn } from "../../timing.mjs";
import { fullSizes, installPackages, installProgram, nodeProgram, peers } from "../peers.mjs";

const preparing = (program, env) => (_, work) => ({
  command: nodeProgram(program, work),
  env: { PEERS: peers, ...env },
  ran: Number,
});

export const bullmq = {
  title: "BullMQ 6.9",
  durability: "synced by Redis 8.8, with appendfsync always",
  sizes: fullSizes,
  async open(folder) {
    installPackages("bullmq@6.9.0", "ioredis@6.2.0");
    const [PORT] = await freePorts(1);
    const flags = `--port ${PORT} --bind 127.0.0.1 --appendonly yes --appendfsync always`;
    const redis = serve(installProgram("redis-server", "redis-server=8.8.0", "redis"), flags.split(" "), {
      cwd: folder,
    });
    await redis.says("Ready to accept connections");
    return { servers: [redis], prepare: preparing("bullmq.cjs", { PORT }) };
  },
};

export const dbos = {
  title: "DBOS 5.3",
  durability: "synced by PostgreSQL 17",
  sizes: fullSizes,
  async open(cwd) {
    installPackages("@dbos-inc/dbos-sdk@5.3.0");
    const programs = dirname(installProgram("initdb", "postgresql=17.10", "postgres"));
    // It refuses to run as root.
    const nobody = process.getuid() === 0 ? { uid: 65534, gid: 65534 } : undefined;
    if (nobody) chownSync(cwd, nobody.uid, nobody.gid);
    chmodSync(cwd, 0o755);
    const options = { cwd, env: environmentIn(cwd), ...nobody };
    execFileSync(join(programs, "initdb"), "-D data -U postgres -A trust --no-sync".split(" "), options);
    const [PORT] = await freePorts(1);
    const postgres = serve(
      join(programs, "postgres"),
      ["-D", "data", "-h", "127.0.0.1", "-p", PORT, "-k", ""],
      options,
    );
    await postgres.says("ready to accept connections");
    const server = { pid: postgres.pid, stop: () => postgres.stop("SIGINT") };
    return { servers: [server], prepare: preparing("dbos.cjs", { PORT }) };
  },
};

export const temporal = {
  title: "Temporal, CLI 1.7",
  durability: "in the development server's SQLite",
  // A workflow may have 2,000 activities pending.
  sizes: { process: { chain: 100, fan: 200 }, function: { chain: 100, fan: 1000 } },
  async open(cwd) {
    installPackages(...["client", "worker", "workflow"].map((name) => `@temporalio/${name}@1.28.0`));
    const env = { ...environmentIn(cwd), PEERS: peers, TEMPORAL_VERSION_CHECK_DISABLED: "1" };
    const [node, program] = nodeProgram("temporal.cjs", {});
    execFileSync(node, [program], { cwd, env });
    const [PORT, http, metrics] = await freePorts(3);
    const flags = `server start-dev --headless --ip 127.0.0.1 --port ${PORT} --http-port ${http} --metrics-port ${metrics} --db-filename temporal.db`;
    // The default rate of polls would be what is measured.
    const settings = ["frontend.enableServerVersionCheck=false", "history.transferProcessorMaxPollRPS=10000"];
    const args = [...flags.split(" "), ...settings.flatMap((setting) => ["--dynamic-config-value", setting])];
    const server = serve(installProgram("temporal", "temporalio-cli=1.7.0", "temporal"), args, { cwd, env });
    await server.says("Metrics:");
    return { servers: [server], prepare: preparing("temporal.cjs", { PORT, BUNDLE: join(cwd, "bundle.js") }) };
  },
};
