// Whether cost is linear below the limits: CPU time and peak memory at ten times a usual size, over those at that size,
// each less what the same work costs at size 1. Linear is 10. Linux only.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, mkdtempSync, openSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { withWebUi } from "../scripts/web-ui.mjs";
import { freshet } from "./daemon-process.mjs";
import { cases } from "./limit-cases.mjs";
import { peakMb, peakWhile, residentMb } from "./memory.mjs";
import { median, printTable, printTargets } from "./report.mjs";

const command = fileURLToPath(new URL("../dist/freshet.cjs", import.meta.url));
const requests = 40;

/** From /proc/PID/stat: at 11 a process's own time, and at 13 that of the children that have ended. */
function cpuMs(pid, at) {
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8")
    .replace(/^.*\) /s, "")
    .split(" ");
  return 10 * (Number(fields[at]) + Number(fields[at + 1]));
}

async function ofCommand({ title, files, before, line, says }, size, folder) {
  for (const [name, text] of Object.entries(files(size))) writeFileSync(join(folder, name), text);
  if (before) freshet(folder, ...before.split(" "));
  const printed = openSync(join(folder, "printed"), "w");
  const began = cpuMs("self", 13);
  const child = spawn(process.execPath, [command, ...line(size).split(" ")], {
    cwd: folder,
    env: { PATH: process.env.PATH, FRESHET_STORE: "store" },
    stdio: ["ignore", printed, printed],
  });
  const [mb] = await Promise.all([peakWhile(child, residentMb), once(child, "exit")]);
  closeSync(printed);
  const text = readFileSync(join(folder, "printed"), "utf8");
  if (!text.includes(says(size))) throw new Error(`${title}, at ${size}, ended with: ${text.slice(-2000)}`);
  return { ms: cpuMs("self", 13) - began, mb };
}

function ofBodies(_, size, folder) {
  const node = 'name = "a"\noperator = "state_key"\nparams = { state = "a.b", key = "c" }';
  writeFileSync(join(folder, "graph.toml"), `[graph]\nname = "g"\n[[node]]\n${node}`);
  const body = JSON.stringify(Array.from({ length: Math.ceil(size / 15) }, (_, i) => ({ id: 1_000_000 + i })));
  return withWebUi(folder, async ({ url, headers, freshet, daemon }) => {
    freshet("publish graph.toml");
    const began = cpuMs(daemon.pid, 11);
    for (let i = 0; i < requests; i++) {
      const response = await fetch(`${url}api/v1/state/a.b/c`, { method: "PUT", headers, body });
      if (!(await response.text()).includes("applied")) throw new Error(`a body of ${size} got ${response.status}`);
    }
    return { ms: cpuMs(daemon.pid, 11) - began, mb: peakMb(daemon.pid) };
  });
}

const all = [...cases, { title: `A body's bytes, ${requests} requests`, usual: 100_000, measureOnce: ofBodies }];

export async function measure({ rounds, scratch, only }) {
  const rows = [];
  for (const each of all.filter(({ title }) => only.test(title))) {
    console.error(`limits: ${each.title}`);
    const sizes = [1, each.usual, 10 * each.usual].map((size) => ({ size, taken: [] }));
    for (let round = 0; round < rounds; round++) {
      for (const { size, taken } of sizes) {
        const folder = mkdtempSync(join(scratch, "limits-"));
        try {
          taken.push(await (each.measureOnce ?? ofCommand)(each, size, folder));
        } finally {
          rmSync(folder, { recursive: true });
        }
      }
    }
    const costs = (unit) => {
      const [least, usual, tenfold] = sizes.map(({ taken }) => median(taken.map((cost) => cost[unit])));
      return { usual: usual - least, tenfold: tenfold - least, ratio: (tenfold - least) / (usual - least) };
    };
    rows.push({ ...each, time: costs("ms"), memory: costs("mb") });
  }
  const cells = ({ usual, tenfold, ratio }) => [usual.toFixed(0), tenfold.toFixed(0), ratio.toFixed(1)];
  printTable([
    ["", "usual size", "ms of CPU", "at ten times", "ratio", "MB", "at ten times", "ratio"],
    ...rows.map(({ title, usual, time, memory }) => [
      title,
      usual.toLocaleString("en"),
      ...cells(time),
      ...cells(memory),
    ]),
  ]);
  printTargets(
    ["time", "memory"].map((cost) => [
      `${cost} at ten times the size, the worst ratio`,
      Math.max(...rows.map((row) => row[cost].ratio)),
      { most: 15 },
    ]),
  );
}
