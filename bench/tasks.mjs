// What one task costs: a whole command's time, less that of the same command on a one-task graph, over the number
// of further tasks. The sides take turns within each round, so a machine that drifts slows them alike.
import { spawnSync } from "node:child_process";
import { closeSync, mkdtempSync, openSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { median, printTable, printTargets } from "./report.mjs";
import { sides, tasksOf } from "./sides.mjs";

const single = { shape: "chain", size: 1 };
const chain = { title: "chain of 200", shape: "chain", size: 200 };
const fan = { title: "1,000 parallel", shape: "fan", size: 1000 };
const wide = { title: "10,000 parallel", shape: "fan", size: 10_000 };

function timeOnce({ side, work }, scratch) {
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

export function measure({ rounds, scratch }) {
  const { freshet, floor } = sides;
  const plan = [
    ...[single, chain, fan].flatMap((work) => Object.values(sides).map((side) => ({ side, work, times: [] }))),
    { side: freshet, work: wide, times: [] },
  ];
  for (const side of Object.values(sides)) timeOnce({ side, work: single }, scratch);
  for (let round = 1; round <= rounds; round++) {
    console.error(`tasks: round ${round} of ${rounds}`);
    for (const entry of plan) entry.times.push(timeOnce(entry, scratch));
  }

  const medianMs = (side, work) =>
    median(plan.find((entry) => entry.side === side && entry.work === work)?.times ?? []);
  const perTask = (side, work) => (medianMs(side, work) - medianMs(side, single)) / (tasksOf(work).length - 1);
  printTable([
    ["ms for each task", chain.title, fan.title, wide.title, "one task, whole", "a finished task is"],
    ...Object.values(sides).map((side) => [
      side.title,
      ...[chain, fan, wide].map((work) => (medianMs(side, work) ? perTask(side, work).toFixed(2) : "-")),
      medianMs(side, single).toFixed(0),
      side.durability,
    ]),
  ]);
  printTargets([
    [`${chain.title}, against the least Node runner`, perTask(freshet, chain) / perTask(floor, chain), { most: 1.5 }],
    [`${fan.title}, against the least Node runner`, perTask(freshet, fan) / perTask(floor, fan), { most: 1.5 }],
    [`${wide.title}, against ${fan.title}`, perTask(freshet, wide) / perTask(freshet, fan), { most: 1.3 }],
  ]);
}
