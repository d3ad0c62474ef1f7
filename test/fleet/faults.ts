// Injects faults into a fleet. A fault lasts for a random time, or until the fleet has reacted to it.
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { seededRng } from "../support/rng.js";
import { violationsIn } from "./checker.js";
import { Fleet } from "./fleet.js";

const streams = ["KV_freshet_records", "KV_freshet_pulses", "freshet_offers"];
const ways = ["kill", "freeze", "cut"];
const catchUpMs = 40_000;

async function noted(fleet, who, kind, work) {
  const fault = { who, kind, from: Date.now(), to: Infinity };
  fleet.faults.push(fault);
  await work();
  fault.to = Date.now();
}

function strikeProcess(fleet, { name, who, process, cut, restore }, kind, lasting) {
  return noted(fleet, who, kind, async () => {
    if (kind === "kill") await process.stop("SIGKILL");
    else if (kind === "freeze") process.child.kill("SIGSTOP");
    else cut();
    await lasting();
    if (kind === "kill") await fleet.launch(name);
    else if (kind === "freeze") process.child.kill("SIGCONT");
    else restore();
  });
}

/** nats-server may fail to catch a replica up. The manual's way out is to restart the server that doctor names. */
async function restartIfStuck(fleet, server) {
  const rows = await fleet.project.json("doctor");
  const { message } = rows.find(({ check }) => check === "servers");
  if (!message.includes(`far behind on s${server.port}`)) return;
  console.log(`restarting a server: ${message}`);
  await server.restart();
}

/** Takes a stream's leader away until the other servers have made progress without it. */
async function strikeServer(fleet, stream, kind) {
  const { cluster } = fleet;
  const server = await fleet.until(() => cluster.leaderOf(stream));
  await noted(fleet, "server", kind, async () => {
    if (kind === "kill") await server.kill();
    else if (kind === "freeze") server.child.kill("SIGSTOP");
    else for (const link of cluster.linksOf(server)) link.cut();
    const others = cluster.servers.filter((other) => other !== server);
    for (const each of streams) await fleet.until(() => cluster.leaderOf(each, others));
    const claims = () => fleet.changes.filter(({ key }) => key.startsWith("freshet.claims.")).length;
    const before = claims();
    await fleet.until(() => claims() > before + 200);
    if (kind === "kill") await server.start();
    else if (kind === "freeze") server.child.kill("SIGCONT");
    else for (const link of cluster.linksOf(server)) link.restore();
    const fixedAt = Date.now();
    await fleet.until(async () => (await cluster.isWhole()) || Date.now() - fixedAt > catchUpMs);
    if (Date.now() - fixedAt > catchUpMs) await restartIfStuck(fleet, server);
    await fleet.until(() => cluster.isWhole());
  });
}

async function strikeScheduler(fleet, kind) {
  const daemon = await fleet.schedulingDaemon();
  await strikeProcess(fleet, daemon, kind, () => fleet.until(async () => (await fleet.schedulingDaemon()) !== daemon));
}

/**
 * Freezes a worker with one task that ends meanwhile and one that never would. It wakes once other workers have run
 * both.
 */
async function freezeUntilOvertaken(fleet) {
  const numbered = (number) =>
    fleet.attempts.filter(({ name, attempt }) => /^asleep\.(late|endless)/.test(name) && attempt === number);
  const firsts = () => numbered(1);
  const sleeper = fleet.processes.get("worker2");
  await fleet.begin("asleep", "none");
  await fleet.until(() => firsts().length === 2);
  const overtaken = async () => {
    await Promise.all([
      fleet.begin("busy", "none"),
      strikeProcess(fleet, fleet.processes.get("worker3"), "kill", () => {}),
    ]);
    // Each step has its own wait, since the other faults go on meanwhile and can put off any of them.
    await fleet.until(async () => !(await fleet.hasHeartbeat(sleeper)));
    await fleet.until(() => numbered(2).length === 2);
    await fleet.until(() => !fleet.isOpen("asleep.none"));
  };
  const frozen = strikeProcess(fleet, sleeper, "freeze", overtaken);
  fleet.project.write("frozen");
  await frozen;
  await fleet.until(() => firsts().every(({ result }) => result));
  expect(Object.fromEntries(firsts().map(({ name, result }) => [name, result]))).toEqual({
    "asleep.late": "returned",
    "asleep.endless": "stopped",
  });
}

async function storm(fleet, rng, rounds) {
  const repeat = async (strike) => {
    for (let round = 0; round < rounds; round++) for (const kind of ways) await strike(kind, round);
  };
  const worker = () => fleet.processes.get(`worker${rng.between(2, 4)}`);
  await Promise.all([
    freezeUntilOvertaken(fleet).then(() =>
      // After the first round, some faults outlast a heartbeat.
      repeat((kind, round) =>
        strikeProcess(fleet, worker(), kind, () => sleep(rng.between(500, round === 0 ? 4000 : 25_000))),
      ),
    ),
    repeat((kind) => strikeScheduler(fleet, kind).then(() => sleep(rng.between(1000, 8000)))),
    repeat((kind) => strikeServer(fleet, streams[rng.between(0, 2)], kind)),
  ]);
  await fleet.until(() => [...fleet.records.values()].filter(({ state }) => state === "ended").length > 2200);
}

/** Runs a fleet through rounds of faults. Returns the violations of the invariants, and the number of tasks. */
export async function tryFleet({ seed, rounds, tamper }) {
  const fleet = await Fleet.start(tamper);
  const before = await fleet.messagesForATask(["narrow1", "narrow2", "narrow3"]);
  const calm = new AbortController();
  const storming = rounds > 0 ? storm(fleet, seededRng(seed), rounds) : freezeUntilOvertaken(fleet);
  await Promise.all([fleet.keepBusy(calm.signal), storming.finally(() => calm.abort())]);
  const schedule = { from: fleet.publishedAt, to: Date.now() };
  await fleet.finished();
  const after = await fleet.messagesForATask(["wide"]);
  await fleet.project.freshet("pause clock");
  await fleet.project.freshet("rerun work narrow1 join");
  await fleet.until(() => fleet.records.get("swale.tasks.work.narrow1.join").rerun === 1);
  await fleet.finished();
  const starts = fleet.attempts.map(({ from }) => from);
  const stallMs = Math.max(...starts.slice(1).map((from, at) => from - starts[at]));
  const evidence = { ...(await fleet.evidence()), schedule, messagesForATask: { before, after } };
  const tasks = new Set(evidence.attempts.map(({ idempotencyKey }) => idempotencyKey)).size;
  console.log(
    `seed ${seed}: ${tasks} tasks, ${evidence.attempts.length} attempts, ${fleet.faults.length} faults, at most ${stallMs} ms without a start; ${before} and ${after} messages for a task`,
  );
  const violations = violationsIn(evidence);
  if (violations.length > 0) console.log(await fleet.predicament());
  return { violations, tasks };
}
