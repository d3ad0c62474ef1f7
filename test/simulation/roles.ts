// The simulation's long-running processes. Each is the real code, put together as a command would.
import { Daemon } from "../../src/daemon/daemon.js";
import { Heartbeat } from "../../src/engine/coordination/heartbeat.js";
import { Leases } from "../../src/engine/coordination/leases.js";
import { Engine } from "../../src/engine/engine.js";
import { RunLimiter } from "../../src/engine/scheduler/run-limiter.js";
import { Scheduler } from "../../src/engine/scheduler/scheduler.js";
import { Turns } from "../../src/engine/turns/turns.js";
import { Worker } from "../../src/engine/worker/worker.js";
import { openRuns } from "../../src/storage/records/open-runs.js";
import { RunFeed } from "../../src/storage/records/run-feed.js";
import { followingRenames } from "./graph-renames.js";
import { SimulatedProcess } from "./process.js";
import { allQueues } from "./rates.js";
import { launcherOf } from "./tasks.js";

export const dirs = { dir: "/graphs", work: "/work" };

export function engineOptions(process) {
  const { role, records, platform, locate, onError } = process;
  return { role, records, platform, locate, onError, slots: { each: 2, pools: {} }, ...launcherOf(process) };
}

/** Runs a scheduler that takes no leases, so that several drive each run at once. */
async function runScheduler({ records, platform, queue, onError }) {
  const feed = new RunFeed(records, onError);
  await feed.start();
  const turns = new Turns({ records, clock: platform.clock, feed, onError });
  const options = { records, feed, turns, platform, limiter: new RunLimiter(), countsLosses: true, onError };
  const fleet = { queue, slotsOf: () => 3, seemsAlive: () => false, wasCutOff: () => false };
  const scheduler = new Scheduler({ ...options, fleet });
  feed.onRun = (name, { state }) => ["active", "cancelled"].includes(state) && scheduler.drive(name, { dirs });
  for (const name of await openRuns(records)) scheduler.drive(name, { dirs });
}

/** Runs a worker that takes the offers of those schedulers, from a queue that no engine has. */
async function runBareWorker(process) {
  const { records, platform, queue, locate, onError } = process;
  const heartbeat = new Heartbeat(records, platform, () => ({ ...locate(), role: "worker" }));
  await heartbeat.start(onError);
  const leases = new Leases(records, platform, heartbeat, onError);
  const turns = new Turns({ records, clock: platform.clock, onError });
  const slots = { each: 2, pools: { other: 1 } };
  const worker = await Worker.start({ leases, records, turns, slots, platform, onError, ...launcherOf(process) });
  for (const name of allQueues) worker.serve(name, queue);
  process.interrupt = () => worker.stop().then(() => heartbeat.stop());
}

async function serve(process) {
  const { rng, checker, retentionMs } = process.sim;
  const log = (level, event, message) => level !== "debug" && checker.logged(process, event, message);
  const duties = { runsSchedules: true, retentionMs, logRetentionMs: 1e9, keepCopies() {}, log };
  const options = await followingRenames({ ...engineOptions(process), ...duties }, log);
  const engine = await Engine.start(options);
  const daemon = process.role === "daemon" && new Daemon(engine, options);
  process.interrupt = () => {
    process.interrupt = undefined;
    const graceOver = new Promise((over) => process.clock.after(rng.between(0, 2000), over));
    return daemon ? daemon.stop(graceOver) : engine.drain(graceOver).then(() => engine.stop());
  };
}

const services = {
  scheduler: runScheduler,
  daemon: serve,
  worker: (process) => (process.sim.isFleet ? serve(process) : runBareWorker(process)),
};

export function launch(sim, role, main) {
  const process = new SimulatedProcess(sim, role);
  return Object.assign(process, { done: main(process).catch(process.onError) });
}

/** Starts a process, and starts it again whenever it dies. */
export function keepRunning(sim, role) {
  launch(sim, role, services[role]).onDeath(() =>
    sim.clock.after(sim.rng.between(1, 3000), () => keepRunning(sim, role)),
  );
}
