// What one task costs: a whole command's time, less that of the same command on a one-task graph, over the number
// of further tasks. The sides take turns within each round, so a machine that drifts slows them alike.
// Usage: npm run bench [-- --rounds N]
import { spawnSync } from "node:child_process";
import { closeSync, mkdirSync, mkdtempSync, openSync, readFileSync, rmSync } from "node:fs";
import { availableParallelism, cpus } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { sides, tasksOf } from "./sides.mjs";

const rounds = Number(parseArgs({ options: { rounds: { type: "string", default: "5" } } }).values.rounds);
if (!Number.isInteger(rounds) || rounds < 1) {
  console.error("--rounds takes a whole number, 1 or more");
  process.exit(2);
}

const single = { shape: "chain", size: 1 };
const chain = { title: "chain of 200", shape: "chain", size: 200 };
const fan = { title: "1,000 parallel", shape: "fan", size: 1000 };
const wide = { title: "10,000 parallel", shape: "fan", size: 10_000 };
const plan = [
  ...[single, chain, fan].flatMap((work) => Object.values(sides).map((side) => ({ side, work, times: [] }))),
  { side: sides.freshet, work: wide, times: [] },
];

// Not the system's temporary folder: that is often in memory, where a sync costs nothing.
const scratch = fileURLToPath(new URL("../.cache/bench", import.meta.url));
mkdirSync(scratch, { recursive: true });

function timeOnce({ side, work }) {
  const folder = mkdtempSync(join(scratch, "run-"));
  try {
    const [program, ...args] = side.prepare(folder, work);
    const stdout = openSync(join(folder, "stdout"), "w");
    const env = { PATH: process.env.PATH, HOME: folder };
    const began = performance.now();
    const { status, error } = spawnSync(program, args, { cwd: folder, env, stdio: ["ignore", stdout, "inherit"] });
    const ms = performance.now() - began;
    closeSync(stdout);
    if (status !== 0) throw new Error(`${side.title} failed: ${error?.message ?? `exit status ${status}`}`);
    const ran = side.ran(folder, readFileSync(join(folder, "stdout"), "utf8"));
    if (ran !== tasksOf(work).length) throw new Error(`${side.title} ran ${ran} of ${tasksOf(work).length} tasks`);
    return ms;
  } finally {
    rmSync(folder, { recursive: true });
  }
}

for (const side of Object.values(sides)) timeOnce({ side, work: single });
for (let round = 1; round <= rounds; round++) {
  console.error(`round ${round} of ${rounds}`);
  for (const entry of plan) entry.times.push(timeOnce(entry));
}

function medianMs(side, work) {
  const times = plan.find((entry) => entry.side === side && entry.work === work)?.times.toSorted((a, b) => a - b);
  return times && (times[(times.length - 1) >> 1] + times[times.length >> 1]) / 2;
}

const perTask = (side, work) => (medianMs(side, work) - medianMs(side, single)) / (tasksOf(work).length - 1);

const rows = [
  ["ms for each task", chain.title, fan.title, wide.title, "one task, whole", "a finished task is"],
  ...Object.values(sides).map((side) => [
    side.title,
    ...[chain, fan, wide].map((work) => (medianMs(side, work) ? perTask(side, work).toFixed(2) : "-")),
    medianMs(side, single).toFixed(0),
    side.durability,
  ]),
];
console.log(
  `\nNode ${process.version}, ${availableParallelism()} cores of ${cpus()[0]?.model}; medians of ${rounds} rounds\n`,
);
for (const row of rows)
  console.log(
    row
      .map((cell) => cell.padEnd(19))
      .join("")
      .trimEnd(),
  );

const { freshet, floor } = sides;
const targets = [
  [`${chain.title}, against the least Node runner`, perTask(freshet, chain) / perTask(floor, chain), 1.5],
  [`${fan.title}, against the least Node runner`, perTask(freshet, fan) / perTask(floor, fan), 1.5],
  [`${wide.title}, against ${fan.title}`, perTask(freshet, wide) / perTask(freshet, fan), 1.3],
];
console.log();
for (const [title, ratio, most] of targets) {
  console.log(
    `${title.padEnd(48)} ${ratio.toFixed(2)}x  (target: at most ${most}x, ${ratio <= most ? "met" : "MISSED"})`,
  );
}
