// A fleet for a benchmark: a folder with a graph, a nats-server of its own, and the processes that are started on it.
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { startNats } from "./nats.mjs";
import { serve } from "./serve.mjs";

const path = (relative) => fileURLToPath(new URL(relative, import.meta.url));
const command = path("../dist/freshet.cjs");

/** Publishes the graph `g`, with the options in `graph` and what the code in `nodes` adds, and calls `use` with the fleet. */
export async function withFleet({ scratch, graph, nodes, syncs }, use) {
  const cwd = mkdtempSync(join(scratch, "fleet-"));
  const nats = await startNats(cwd, { syncs });
  const options = {
    cwd,
    env: { PATH: process.env.PATH, HOME: cwd, FRESHET_STORE: nats.url, FRESHET_LISTEN: "127.0.0.1:0" },
  };
  const services = [];
  const freshet = (line) =>
    execFileSync(process.execPath, [command, ...line.split(" ")], {
      ...options,
      encoding: "utf8",
      maxBuffer: 1e9,
      stdio: "pipe",
    });
  const records = (prefix) =>
    freshet(`records ${prefix}`)
      .trimEnd()
      .split("\n")
      .map((line) => JSON.parse(line).value);
  /** Starts a process that cannot see whether the others are alive, as on a machine of its own. */
  const start = (line) =>
    services[
      services.push(
        serve(process.execPath, ["-r", path("../test/support/apart.cjs"), command, ...line.split(" ")], options),
      ) - 1
    ];
  const imports =
    'import { appendFileSync } from "node:fs"; import { setTimeout as sleep } from "node:timers/promises"; import { graph } from "freshet";';
  try {
    writeFileSync(
      join(cwd, "graph.ts"),
      `${imports}\nconst g = graph(${JSON.stringify({ name: "g", ...graph })});\n${nodes}\nexport default g;`,
    );
    freshet("publish graph.ts");
    return await use({ cwd, nats, freshet, records, start });
  } finally {
    await Promise.all([...services, nats].map(({ stop }) => stop()));
    rmSync(cwd, { recursive: true, maxRetries: 5 });
  }
}
