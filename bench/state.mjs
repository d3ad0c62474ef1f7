// Compares State with the client that it is built on. Each figure comes from its own process, and the sides take turns.
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { startNats } from "./nats.mjs";
import { median, printTable, printTargets } from "./report.mjs";

const program = fileURLToPath(new URL("state-side.mjs", import.meta.url));

const natsWork = [
  { title: "put, one at a time", work: "put", inFlight: 1, calls: 5000 },
  { title: "put, 256 in flight", work: "put", inFlight: 256, calls: 51_200 },
  { title: "get, one at a time", work: "get", inFlight: 1, calls: 5000 },
  { title: "get, 256 in flight", work: "get", inFlight: 256, calls: 51_200 },
];
const sqliteWork = [
  { title: "put, one at a time", work: "put", inFlight: 1, calls: 3000 },
  { title: "put, 256 in flight", work: "put", inFlight: 256, calls: 102_400 },
];

export async function measure({ rounds, scratch }) {
  const folder = mkdtempSync(join(scratch, "state-"));
  const server = await startNats(folder);
  let runs = 0;
  const run = (side, backend, job) => {
    const name = `s${runs++}`;
    const store = backend === "NATS" ? server.url : join(folder, name);
    return JSON.parse(execFileSync(process.execPath, [program, JSON.stringify({ ...job, side, store, name })]));
  };
  const rows = [
    ...natsWork.map((job) => ({ backend: "NATS", raw: "kv", job, ours: [], theirs: [] })),
    ...sqliteWork.map((job) => ({ backend: "SQLite", raw: "sqlite", job, ours: [], theirs: [] })),
  ];
  try {
    for (let round = 1; round <= rounds; round++) {
      console.error(`state: round ${round} of ${rounds}`);
      for (const { backend, raw, job, ours, theirs } of rows) {
        const turns = [() => ours.push(run("state", backend, job)), () => theirs.push(run(raw, backend, job))];
        for (const turn of round % 2 ? turns : turns.reverse()) turn();
      }
    }
    const commits = run("state", "SQLite", { work: "commits", inFlight: 256, calls: 25_600 });
    const delays = ["SQLite", "NATS"].map((backend) => [backend, run("state", backend, { work: "watch", calls: 200 })]);
    const ratio = ({ ours, theirs }) => median(ours) / median(theirs);
    printTable([
      ["calls a second", "", "State", "raw client", "ratio"],
      ...rows.map((row) => [
        row.backend,
        row.job.title,
        median(row.ours).toFixed(0),
        median(row.theirs).toFixed(0),
        ratio(row).toFixed(2),
      ]),
    ]);
    printTable([
      ["a watcher in another process", "median ms", "slowest ms", "% of a core when idle"],
      ...delays.map(([backend, { delaysMs, idle }]) => [
        backend,
        median(delaysMs).toFixed(1),
        Math.max(...delaysMs).toFixed(1),
        (idle * 100).toFixed(2),
      ]),
    ]);
    printTargets([
      ...rows
        .slice(0, natsWork.length)
        .map((row) => [`NATS ${row.job.title}, against @nats-io/kv`, ratio(row), { least: 0.9 }]),
      ["SQLite put, against raw transactions of 256 rows", ratio(rows.at(-1)), { least: 1 / 3 }],
      ["SQLite commits for 256 writes in flight", commits, { most: 4 }],
    ]);
  } finally {
    await server.stop();
    rmSync(folder, { recursive: true });
  }
}
