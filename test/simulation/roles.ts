// The simulation's long-running processes. Each is the real code, put together as a command would.
import { Daemon } from "../../src/daemon/daemon.js";
import { Heartbeat } from "../../src/engine/coordination/heartbeat.js";
import { Leases } from "../../src/engine/coordination/leases.js";
import { Engine } from "../../src/engine/engine.js";
import { RunLimiter } from "../../src/engine/scheduler/run-limiter.js";
import { Scheduler } from "../../src/engine/scheduler/scheduler.js";
import { Worker } from "../../src/engine/worker/worker.js";
import { openRuns } from "../../src/storage/records/open-runs.js";
import { RunFeed } from "../../src/storage/records/run-feed.js";
import { SimulatedProcess } from "./process.js";
import { launcherOf } from "./tasks.js";

export const dirs = { dir: "/graphs", work: "/work" };

export function engineOptions(process) {
  const { role, records, platform, locate, onError } = process;
  return { role, records, platform, locate, onError, slots: { each: 2, pools: {} }, ...launcherOf(process) };
}

/** Runs a scheduler that takes no leases, so that several drive each run at once. */
async function beScheduler({ records, platform, queue, onError }) {
  const feed = await RunFeed.open(records, onError);
  const options = { records, feed, queue, platform, limiter: new RunLimiter(), countsLosses: true, onError };
  const scheduler = new Scheduler({ ...options, slotsOf: () => 3 });
  feed.onRun = (name, { state }) => ["active", "cancelled"].includes(state) && scheduler.drive(name, { dirs });
  for (const name of await openRuns(records)) scheduler.drive(name, { dirs });
}

/** Runs a worker that takes the offers of those schedulers, from a queue that no engine has. */
async function beBareWorker(process) {
  const { records, platform, queue, locate, onError } = process;
  const heartbeat = new Heartbeat(records, platform, () => ({ ...locate(), role: "worker" }));
  await heartbeat.start(onError);
  const leases = new Leases(records, platform, heartbeat, onError);
  const worker = await Worker.start({ leases, records, queue, platform, onError, ...launcherOf(process) });
  worker.serve("default", 2);
  worker.serve("other", 1);
  process.interrupt = () => worker.stop().then(() => heartbeat.stop());
}

async function serve(process) {
  const { dice, referee, retentionMs } = process.site;
  const log = (level, event, message) => level !== "debug" && referee.logged(process, event, message);
  const duties = { runsSchedules: true, retentionMs, logRetentionMs: 1e9, keepCopies() {}, log };
  const engine = await Engine.start({ ...engineOptions(process), ...duties });
  const daemon = process.role === "daemon" && new Daemon(engine, duties);
  process.interrupt = () => {
    process.interrupt = undefined;
    const graceOver = new Promise((over) => process.clock.after(dice.between(0, 2000), over));
    return daemon ? daemon.stop(graceOver) : engine.drain(graceOver).then(() => engine.stop());
  };
}

const services = {
  scheduler: beScheduler,
  daemon: serve,
  worker: (process) => (process.site.isFleet ? serve(process) : beBareWorker(process)),
};

export function launch(site, role, main) {
  const process = new SimulatedProcess(site, role);
  return Object.assign(process, { done: main(process).catch(process.onError) });
}

/** Starts a process, and starts it again whenever it dies. */
export function keepUp(site, role) {
  launch(site, role, services[role]).onDeath(() =>
    site.clock.after(site.dice.between(1, 3000), () => keepUp(site, role)),
  );
}
