// What a daemon costs on a store that has been in use for long, and whether a backfill's cost grows with its size.
// It reads /proc, so it needs Linux.
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { freshet, withDaemon } from "./daemon-process.mjs";
import { fillStore, hoursFrom2020, writeTree } from "./long-store.mjs";
import { family, peakMb, residentMb } from "./memory.mjs";
import { median, printTable, printTargets } from "./report.mjs";

const [graphs, runs] = [1000, 10_000];
/** The idle period. It includes the first pass of retention, which later comes once an hour. */
const idleMs = 60_000;

/** The heap that a backfill's daemon may have. One that kept a kilobyte of each run would die. */
const heapMb = 32;

function timed(work) {
  const began = performance.now();
  work();
  return performance.now() - began;
}

/** Returns the time from a daemon's spawn until it has fired a due schedule, which belongs to the last graph. */
function startMs(folder, round) {
  freshet(
    folder,
    "publish",
    writeTree(folder, `z${round}`, 'partition = "daily"\nschedule = "@daily"\ncatchup = "1d"', 1),
  );
  const began = performance.now();
  return withDaemon(folder, async (_, logs) => {
    await logs("fired");
    const ms = performance.now() - began;
    await logs("run_settled");
    return ms;
  });
}

/** Returns a process's CPU time, which /proc gives in hundredths of a second. */
const cpuMs = (pid) =>
  family(pid).reduce((sum, each) => {
    const fields = readFileSync(`/proc/${each}/stat`, "utf8").split(") ")[1].split(" ");
    return sum + 10 * (Number(fields[11]) + Number(fields[12]));
  }, 0);

function idle(folder) {
  return withDaemon(folder, async ({ pid }, logs) => {
    await logs("scheduling");
    await sleep(2000);
    const before = cpuMs(pid);
    await sleep(idleMs);
    return { percent: (100 * (cpuMs(pid) - before)) / idleMs, mb: residentMb(pid) };
  });
}

function backfill(folder, size, nodeFlags = []) {
  mkdirSync(folder);
  writeFileSync(
    join(folder, "graph.ts"),
    'import { graph } from "freshet";\nexport default graph({ name: "b", partition: "hourly" }).asset("a", () => 1);',
  );
  freshet(folder, "publish", "graph.ts");
  // A run that starts the runners first, so that the small backfill is not charged for that.
  freshet(folder, "start", "b", "2019-01-01T00");
  return withDaemon(
    folder,
    async ({ pid }, logs) => {
      await logs("run_settled");
      freshet(folder, "backfill", "b", ...hoursFrom2020(size));
      await logs("backfill_settled");
      const { value } = JSON.parse(freshet(folder, "records", "freshet/backfills/"));
      if (value.settled.complete !== size)
        throw new Error(`the backfill completed ${value.settled.complete} of ${size} runs`);
      return { ms: (value.settled_at_ms - value.requested_at_ms) / size, mb: peakMb(pid) };
    },
    nodeFlags,
  );
}

export async function measure({ rounds, scratch }) {
  const root = mkdtempSync(join(scratch, "daemon-"));
  try {
    const [full, empty] = [join(root, "full"), join(root, "empty")];
    console.error("daemon: filling a store, which takes a few minutes");
    fillStore(full, graphs, runs);
    fillStore(empty, 1, 1);
    const taken = { start: [], full: [], empty: [], 1000: [], 10000: [] };
    for (let round = 1; round <= rounds; round++) {
      console.error(`daemon: round ${round} of ${rounds}`);
      taken.start.push(await startMs(full, round));
      for (const [name, folder] of Object.entries({ full, empty }))
        taken[name].push(timed(() => freshet(folder, "status", "g0")));
      for (const size of [1000, 10_000]) taken[size].push(await backfill(join(root, `${size}-${round}`), size));
    }
    // This is measured separately from the timings, since a small heap collects garbage far more often.
    const capped = await backfill(join(root, "capped"), 30_000, [
      `--max-old-space-size=${heapMb}`,
      "--max-semi-space-size=2",
    ]);
    const resting = await idle(full);
    const of = (size, field) => median(taken[size].map((result) => result[field]));
    printTable([
      ["a backfill of", "ms for each run", "the daemon's peak, MB"],
      ...[1000, 10_000].map((size) => [size, of(size, "ms").toFixed(2), of(size, "mb").toFixed(0)]),
      [`30000, in a heap of ${heapMb} MB`, capped.ms.toFixed(2), capped.mb.toFixed(0)],
    ]);
    printTargets([
      ["seconds from the daemon's start to a tick", median(taken.start) / 1000, { most: 2 }],
      ["percent of a core when idle, with its launcher", resting.percent, { most: 1 }],
      ["MB when idle, with its launcher", resting.mb, { most: 150 }],
      [
        `status GRAPH, against ${median(taken.empty).toFixed(0)} ms with one run`,
        median(taken.full) / median(taken.empty),
        { most: 1.5 },
      ],
      ["a run of a backfill of 10,000, against one of 1,000", of(10_000, "ms") / of(1000, "ms"), { most: 1 }],
    ]);
  } finally {
    rmSync(root, { recursive: true });
  }
}
