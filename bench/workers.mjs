// Measures how a fleet scales with its workers, how soon it recovers from a kill, and how many messages it sends.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { withFleet } from "./fleet.mjs";
import { median, printTable, printTargets } from "./report.mjs";

const slots = 4;
const turns = 20;
const quietMs = 15_000;

async function startWorkers(fleet, count) {
  const workers = Array.from({ length: count }, () => fleet.start(`worker --concurrency ${slots}`));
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
  return withFleet({ scratch, nodes: mapped, syncs: true }, async (fleet) => {
    const daemon = fleet.start("daemon --no-worker");
    await startWorkers(fleet, workers);
    const tasks = workers * slots * turns;
    // The first run starts each worker's runner.
    for (const [at, key] of [`w_${workers * slots * 4}_500`, `m_${tasks}_500`].entries()) {
      fleet.freshet(`start g ${key}`);
      await daemon.says("run_settled", at + 1);
    }
    const [{ state, requested_at_ms, settled_at_ms }] = fleet.records("swale/runs/g/m_");
    if (state !== "complete") throw new Error(`the run is ${state}`);
    return (1000 * tasks) / (settled_at_ms - requested_at_ms);
  });
}

const starts = (fleet) =>
  existsSync(join(fleet.cwd, "starts"))
    ? readFileSync(join(fleet.cwd, "starts"), "utf8").split("\n").slice(0, -1).map(Number)
    : [];
const noteStart = 'appendFileSync("starts", Date.now() + "\\n")';

/** Returns the time from a kill until `tasks` further tasks have started. */
async function secondsAfterKill(fleet, victim, tasks) {
  while (starts(fleet).length === 0) await sleep(10);
  // At any point between two renewals.
  await sleep(Math.random() * 3000);
  const killedAt = Date.now();
  await victim.stop();
  const next = () => starts(fleet).filter((at) => at > killedAt)[tasks - 1];
  while (!next()) await sleep(10);
  return (next() - killedAt) / 1000;
}

function daemonDies(scratch) {
  const nodes = `for (let i = 0; i < 200; i++) g.task("t" + i, { after: i ? ["t" + (i - 1)] : [] }, () => { ${noteStart}; return sleep(50); });`;
  return withFleet({ scratch, nodes, syncs: true }, async (fleet) => {
    const first = fleet.start("daemon --no-worker");
    await first.says('"scheduling"');
    await Promise.all([fleet.start("daemon --no-worker").says('"standby"'), startWorkers(fleet, 1)]);
    fleet.freshet("start g none");
    // The first may have been offered before the kill.
    return secondsAfterKill(fleet, first, 2);
  });
}

function workerDies(scratch) {
  return withFleet(
    { scratch, nodes: `g.task("a", () => { ${noteStart}; return sleep(600_000); });`, syncs: true },
    async (fleet) => {
      fleet.start("daemon --no-worker");
      const [first] = await startWorkers(fleet, 1);
      fleet.freshet("start g none");
      while (starts(fleet).length === 0) await sleep(10);
      await startWorkers(fleet, 1);
      return secondsAfterKill(fleet, first, 1);
    },
  );
}

const many = 16;

/** Returns the messages per second for each worker, including the daemon's share. */
function messagesEachSecond(scratch) {
  return withFleet({ scratch, nodes: mapped }, async (fleet) => {
    const daemon = fleet.start("daemon --no-worker");
    await startWorkers(fleet, many);
    fleet.freshet("start g w_1_0");
    await daemon.says("run_settled");
    const eachSecond = async () => (await messagesIn(fleet, () => sleep(quietMs))) / (quietMs / 1000) / many;
    const idle = await eachSecond();
    fleet.freshet(`start g l_${many * slots}_600000`);
    while (!fleet.freshet("queues --json").includes(`"running":${many * slots}`)) await sleep(100);
    return { idle, busy: await eachSecond() };
  });
}

function costOfATask(scratch, tasks = 2000) {
  const nodes = `g.asset("gate", () => sleep(2000));
    for (let i = 0; i < ${tasks}; i++) g.asset("t" + i, { consumes: ["gate"] }, () => console.log("a line"));`;
  return withFleet({ scratch, nodes }, async (fleet) => {
    const daemon = fleet.start("daemon --no-worker");
    await startWorkers(fleet, many);
    const stored = async () => (await fleet.nats.counters()).jetstream.stats.storage;
    fleet.freshet("start g none");
    const before = await stored();
    const messages = await messagesIn(fleet, () => daemon.says("run_settled"));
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
