// What a function's task costs beside a job of BullMQ, by the method of tasks.mjs. Both have 100 slots, and sync each outcome.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, mkdtempSync, openSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { startRedis, version } from "./bullmq.mjs";
import { peakMemory } from "./memory.mjs";
import { peers } from "./peers.mjs";
import { median, printTable, printTargets } from "./report.mjs";
import { countRows } from "./sides.mjs";

const path = (relative) => fileURLToPath(new URL(relative, import.meta.url));

const single = { shape: "chain", size: 1, tasks: 1 };
const chain = { title: "chain of 200", shape: "chain", size: 200, tasks: 200 };
const fan = { title: "10,000 parallel", shape: "fan", size: 10_000, tasks: 10_002 };
const mapped = { title: "100,000 members", shape: "mapped", size: 100_000, tasks: 100_002 };

const nodesOf = {
  chain: "names.forEach((name, i) => g.asset(name, { consumes: i ? [names[i - 1]] : [] }, () => {}));",
  fan: `g.asset("root", () => {});
    for (const name of names) g.asset(name, { consumes: ["root"] }, () => {});
    g.asset("join", { consumes: names }, () => {});`,
  mapped: 'g.asset("items", () => names).asset("members", { each: "items" }, () => {});',
};

const freshet = {
  title: "freshet",
  async prepare(folder, { shape, size }) {
    const script = `import { graph } from "freshet";
      const g = graph({ name: "bench" });
      const names = Array.from({ length: ${size} }, (_, i) => "t" + i);
      ${nodesOf[shape]}
      export default g;`;
    writeFileSync(join(folder, "graph.ts"), script);
    const query = "SELECT count(*) FROM entries WHERE key LIKE 'freshet.claims.%' AND value ->> 'status' = 'succeeded'";
    return {
      args: [path("../dist/freshet.js"), "run", "graph.ts", "--concurrency", "100", "--store", "store"],
      ran: () => countRows(join(folder, "store/freshet.db"), query),
    };
  },
};

const bullmq = {
  title: `BullMQ ${version}`,
  async prepare(folder, { shape, size }) {
    const { port, stop } = await startRedis(folder);
    return { args: [path("bullmq-side.cjs"), peers, port, shape, size], ran: Number, stop };
  },
};

/** Watching memory takes time, so a round does one or the other. */
async function runOnce({ side, work }, scratch, watchesMemory = false) {
  const folder = mkdtempSync(join(scratch, "run-"));
  const { args, ran, stop } = await side.prepare(folder, work);
  try {
    const stdout = openSync(join(folder, "stdout"), "w");
    const began = performance.now();
    const child = spawn(process.execPath, args, {
      cwd: folder,
      env: { PATH: process.env.PATH },
      stdio: ["ignore", stdout, "inherit"],
    });
    const [[status], megabytes] = await Promise.all([once(child, "exit"), watchesMemory && peakMemory(child)]);
    const ms = performance.now() - began;
    closeSync(stdout);
    const count = status === 0 ? ran(readFileSync(join(folder, "stdout"), "utf8")) : 0;
    if (count !== work.tasks) throw new Error(`${side.title} ran ${count} of ${work.tasks} tasks`);
    return watchesMemory ? megabytes : ms;
  } finally {
    await stop?.();
    rmSync(folder, { recursive: true });
  }
}

export async function measure({ rounds, scratch }) {
  const plan = [single, chain, fan].flatMap((work) => [freshet, bullmq].map((side) => ({ side, work, times: [] })));
  plan.push({ side: freshet, work: mapped, times: [] });
  for (const side of [freshet, bullmq]) await runOnce({ side, work: single }, scratch);
  for (let round = 1; round <= rounds; round++) {
    console.error(`functions: round ${round} of ${rounds}`);
    for (const entry of plan) entry.times.push(await runOnce(entry, scratch));
  }
  const memory = [];
  for (const work of [fan, mapped])
    memory.push([`${work.title}, MB at most`, await runOnce({ side: freshet, work }, scratch, true), { most: 500 }]);

  const medianMs = (side, work) =>
    median(plan.find((entry) => entry.side === side && entry.work === work)?.times ?? []);
  const perTask = (side, work) => (medianMs(side, work) - medianMs(side, single)) / (work.tasks - 1);
  printTable([
    ["ms for each function", chain.title, fan.title, mapped.title, "one task, whole"],
    ...[freshet, bullmq].map((side) => [
      side.title,
      ...[chain, fan, mapped].map((work) => (medianMs(side, work) ? perTask(side, work).toFixed(3) : "-")),
      medianMs(side, single).toFixed(0),
    ]),
  ]);
  printTargets([
    [`${chain.title}, against BullMQ`, perTask(freshet, chain) / perTask(bullmq, chain), { most: 1 }],
    [`${fan.title}, against BullMQ`, perTask(freshet, fan) / perTask(bullmq, fan), { most: 0.5 }],
    [`${mapped.title}, against BullMQ's ${fan.title}`, perTask(freshet, mapped) / perTask(bullmq, fan), { most: 0.5 }],
    ...memory,
  ]);
}
