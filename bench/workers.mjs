// Measures how a fleet scales with its workers, how soon it recovers from a kill, and how many messages it sends.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { median, printTable, printTargets } from "./report.mjs";
import { withSite } from "./site.mjs";

const slots = 4;
const turns = 20;
const quietMs = 15_000;

async function startWorkers(site, count) {
  const workers = Array.from({ length: count }, () => site.start(`worker --concurrency ${slots}`));
  await Promise.all(workers.map((worker) => worker.says('"working"')));
  return workers;
}

async function messagesIn({ nats }, work) {
  const count = ({ in_msgs, out_msgs }) => in_msgs + out_msgs;
  const before = count(await nats.counters());
  await work();
  return count(await nats.counters()) - before;
}

/** A partition's key is a letter, the number of tasks, and how long each sleeps. */
const mapped = `g.task("items", ({ partition }) => Array(Number(partition.key.split("_")[1])).fill(0))
  .task("each", { each: "items" }, ({ partition }) => sleep(Number(partition.key.split("_")[2])));`;

function tasksEachSecond(scratch, workers) {
  return withSite({ scratch, nodes: mapped, syncs: true }, async (site) => {
    const daemon = site.start("daemon --no-worker");
    await startWorkers(site, workers);
    const tasks = workers * slots * turns;
    // The first run starts each worker's runner.
    for (const [at, key] of [`w_${workers * slots * 4}_500`, `m_${tasks}_500`].entries()) {
      site.freshet(`start g ${key}`);
      await daemon.says("run_settled", at + 1);
    }
    const [{ state, requested_at_ms, settled_at_ms }] = site.records("swale/runs/g/m_");
    if (state !== "complete") throw new Error(`the run is ${state}`);
    return (1000 * tasks) / (settled_at_ms - requested_at_ms);
  });
}

const starts = (site) =>
  existsSync(join(site.cwd, "starts"))
    ? readFileSync(join(site.cwd, "starts"), "utf8").split("\n").slice(0, -1).map(Number)
    : [];
const noteStart = 'appendFileSync("starts", Date.now() + "\\n")';

/** Returns the time from a kill until `tasks` further tasks have started. */
async function secondsAfterKill(site, victim, tasks) {
  while (starts(site).length === 0) await sleep(10);
  // At any point between two renewals.
  await sleep(Math.random() * 3000);
  const killedAt = Date.now();
  await victim.stop();
  const next = () => starts(site).filter((at) => at > killedAt)[tasks - 1];
  while (!next()) await sleep(10);
  return (next() - killedAt) / 1000;
}

function daemonDies(scratch) {
  const nodes = `for (let i = 0; i < 200; i++) g.task("t" + i, { after: i ? ["t" + (i - 1)] : [] }, () => { ${noteStart}; return sleep(50); });`;
  return withSite({ scratch, nodes, syncs: true }, async (site) => {
    const first = site.start("daemon --no-worker");
    await first.says('"scheduling"');
    await Promise.all([site.start("daemon --no-worker").says('"standby"'), startWorkers(site, 1)]);
    site.freshet("start g none");
    // The first may have been offered before the kill.
    return secondsAfterKill(site, first, 2);
  });
}

function workerDies(scratch) {
  return withSite(
    { scratch, nodes: `g.task("a", () => { ${noteStart}; return sleep(600_000); });`, syncs: true },
    async (site) => {
      site.start("daemon --no-worker");
      const [first] = await startWorkers(site, 1);
      site.freshet("start g none");
      while (starts(site).length === 0) await sleep(10);
      await startWorkers(site, 1);
      return secondsAfterKill(site, first, 1);
    },
  );
}

const many = 16;

/** Returns the messages per second for each worker, including the daemon's share. */
function messagesEachSecond(scratch) {
  return withSite({ scratch, nodes: mapped }, async (site) => {
    const daemon = site.start("daemon --no-worker");
    await startWorkers(site, many);
    site.freshet("start g w_1_0");
    await daemon.says("run_settled");
    const eachSecond = async () => (await messagesIn(site, () => sleep(quietMs))) / (quietMs / 1000) / many;
    const idle = await eachSecond();
    site.freshet(`start g l_${many * slots}_600000`);
    while (!site.freshet("queues --json").includes(`"running":${many * slots}`)) await sleep(100);
    return { idle, busy: await eachSecond() };
  });
}

function costOfATask(scratch, tasks = 2000) {
  const nodes = `g.asset("gate", () => sleep(2000));
    for (let i = 0; i < ${tasks}; i++) g.asset("t" + i, { consumes: ["gate"] }, () => console.log("a line"));`;
  return withSite({ scratch, nodes }, async (site) => {
    const daemon = site.start("daemon --no-worker");
    await startWorkers(site, many);
    const stored = async () => (await site.nats.counters()).jetstream.stats.storage;
    site.freshet("start g none");
    const before = await stored();
    const messages = await messagesIn(site, () => daemon.says("run_settled"));
    return { messages: messages / tasks, bytes: ((await stored()) - before) / tasks };
  });
}

export async function measure({ rounds, scratch }) {
  const taken = { one: [], many: [], daemon: [], worker: [] };
  for (let round = 1; round <= rounds; round++) {
    console.error(`workers: round ${round} of ${rounds}`);
    taken.one.push(await tasksEachSecond(scratch, 1));
    taken.many.push(await tasksEachSecond(scratch, many));
    taken.daemon.push(await daemonDies(scratch));
    taken.worker.push(await workerDies(scratch));
  }
  const [{ idle, busy }, { messages, bytes }] = [await messagesEachSecond(scratch), await costOfATask(scratch)];
  printTable([
    ["messages into and out of the server, for an asset that logs a line", messages.toFixed(1)],
    ["bytes stored for it", bytes.toFixed(0)],
    ["messages each second, for an idle worker", idle.toFixed(1)],
    [`messages each second, for a worker with ${slots} long tasks`, busy.toFixed(1)],
  ]);
  const [ofOne, ofMany] = [median(taken.one), median(taken.many)];
  printTargets([
    [
      `${many} workers' ${ofMany.toFixed(1)} tasks a second, against one's ${ofOne.toFixed(2)}`,
      ofMany / ofOne,
      { least: 14 },
    ],
    ["most seconds from a daemon's death to new tasks", Math.max(...taken.daemon), { most: 5 }],
    ["most seconds from a worker's death to its task's next attempt", Math.max(...taken.worker), { most: 20 }],
  ]);
}
