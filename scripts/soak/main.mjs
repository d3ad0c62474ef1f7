// Usage: npm run soak [-- --minutes N]
// Keeps a daemon busy, and exits 1 unless its memory, descriptors and store stay flat. Samples go to stderr.
import { EventEmitter, once } from "node:events";
import { copyFileSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { printTable } from "../../bench/report.mjs";
import { withWebUi } from "../web-ui.mjs";
import { cpuSeconds, processGauges, storeGauges } from "./gauges.mjs";
import { applyLoad } from "./load.mjs";
import { judge } from "./verdict.mjs";

const minutes = Number(parseArgs({ options: { minutes: { type: "string", default: "30" } } }).values.minutes);
if (!(minutes >= 1 && minutes < Infinity) || process.platform !== "linux") {
  console.error("the soak runs on Linux, and --minutes is a number, 1 or more");
  process.exit(2);
}

const beside = (name) => fileURLToPath(new URL(name, import.meta.url));
/** Out of step with the load and with retention, so that samples fall on every phase of them. */
const sampleEveryMs = Math.min(7300, minutes * 3100);
const retention = `${Math.min(40, Math.round(minutes * 12))}s`;

const work = { ticks: 0, backfills: 0, runs: 0, expired: 0, reads: 0, events: 0, errors: 0 };
const probe = new EventEmitter();

function onLogLine(line) {
  const entry = line.startsWith("{") ? JSON.parse(line) : { level: "error" };
  const { event, level, graph } = entry;
  if (event === "heap") probe.emit("heap", entry.bytes);
  else if (event === "fired") work.ticks++;
  else if (event === "retention") work.expired += entry.runs;
  else if (level === "error" && !(event === "run_settled" && graph === "failing")) {
    work.errors++;
    console.error(line);
  } else if (event === "backfill_settled") work.backfills++;
  else if (event === "run_settled" && level !== "error") work.runs++;
}

async function sampleUntilTime(daemon, store) {
  const samples = [];
  for (const began = performance.now(); performance.now() - began < minutes * 60_000; ) {
    await sleep(sampleEveryMs);
    if (!daemon.kill("SIGUSR2")) throw new Error("the daemon has ended");
    const gauges = { ...processGauges(daemon.pid), ...storeGauges(store) };
    const [bytes] = await once(probe, "heap", { signal: AbortSignal.timeout(60_000) });
    samples.push({ minute: (performance.now() - began) / 60_000, heapMb: bytes / 1e6, ...gauges, ...work });
    console.error(JSON.stringify(samples.at(-1), (_, value) => (value.toFixed ? Number(value.toFixed(2)) : value)));
  }
  return samples;
}

const folder = mkdtempSync(join(tmpdir(), "freshet-soak-"));
process.on("exit", () => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
copyFileSync(beside("graphs.ts"), join(folder, "graphs.ts"));

async function soak({ url, headers, freshet, daemon }) {
  for (const signal of ["SIGINT", "SIGTERM"])
    process.on(signal, () => {
      daemon.kill("SIGKILL");
      process.exit(130);
    });
  freshet("publish graphs.ts");
  const stopping = new AbortController();
  const sampled = sampleUntilTime(daemon, join(folder, ".freshet")).finally(() => stopping.abort());
  const [samples] = await Promise.all([sampled, applyLoad({ url, headers }, work, stopping.signal)]);
  return { samples, cores: cpuSeconds(daemon.pid) / (samples.at(-1).minute * 60) };
}

const { samples, cores } = await withWebUi(folder, soak, {
  flags: ["--retention", retention, "--log-retention", retention],
  nodeFlags: ["--expose-gc", "--require", beside("heap-probe.cjs")],
  onLine: onLogLine,
});

const findings = judge(samples);
const shown = (figure) => Number(figure.toFixed(1));
console.log(`${minutes} minutes, at ${cores.toFixed(2)} of a core`);
printTable([
  ["", "second third", "last third", "", ""],
  ...findings.map(({ title, before, after, bound, holds }) => [
    title,
    shown(before),
    shown(after),
    bound,
    holds ? "ok" : "FAILED",
  ]),
]);
process.exitCode = findings.every(({ holds }) => holds) ? 0 : 1;
