// The simulated processes that last. Each is the real code, put together as a command would.
import { Daemon } from "../../src/daemon/daemon.js";
import { startWorking } from "../../src/daemon/working.js";
import { RunFeed } from "../../src/records/feed.js";
import { Leases } from "../../src/records/lease.js";
import { openRuns } from "../../src/records/open-runs.js";
import { Pulse } from "../../src/records/pulse.js";
import { Scheduler } from "../../src/scheduler/scheduler.js";
import { Worker } from "../../src/worker/worker.js";
import { SimulatedProcess } from "./process.js";
import { launcherOf } from "./tasks.js";

export const places = { dir: "/graphs", work: "/work" };

export function postOptions(process) {
  const { records, world, present, onFault } = process;
  return { records, world, present, onFault, slots: { each: 2, pools: {} }, ...launcherOf(process) };
}

/** Takes no leases, so that several drive each run at once. */
async function beScheduler({ records, world, queue, onFault }) {
  const feed = await RunFeed.open(records, onFault);
  const scheduler = new Scheduler({ records, feed, queue, world, slotsOf: () => 3, countsLosses: true, onFault });
  feed.onRun = (name, { state }) => ["active", "cancelled"].includes(state) && scheduler.drive(name, { places });
  for (const name of await openRuns(records)) scheduler.drive(name, { places });
}

async function beBareWorker(process) {
  const { records, world, queue, present, onFault } = process;
  const pulse = new Pulse(records, world, present);
  await pulse.start(onFault);
  const leases = new Leases(records, world, pulse, onFault);
  const worker = await Worker.start({ leases, records, queue, world, onFault, ...launcherOf(process) });
  worker.serve("default", 2);
  worker.serve("other", 1);
  process.interrupt = () => worker.stop().then(() => pulse.stop());
}

async function serve(process, start) {
  const { dice, referee, retentionMs } = process.site;
  const log = (level, event, message) => level !== "debug" && referee.logged(process, event, message);
  const duties = { fires: true, retentionMs, logRetentionMs: 1e9, keepCopies() {}, log };
  const service = await start({ ...postOptions(process), ...duties });
  process.interrupt = () => {
    process.interrupt = undefined;
    return service.stop(new Promise((over) => process.clock.after(dice.between(0, 2000), over)));
  };
}

const services = {
  scheduler: beScheduler,
  daemon: (process) => serve(process, Daemon.start),
  worker: (process) => (process.site.isFleet ? serve(process, startWorking) : beBareWorker(process)),
};

export function launch(site, role, main) {
  const process = new SimulatedProcess(site, role);
  return Object.assign(process, { done: main(process).catch(process.onFault) });
}

/** It is started again whenever it dies. */
export function keepUp(site, role) {
  launch(site, role, services[role]).onDeath(() =>
    site.clock.after(site.dice.between(1, 3000), () => keepUp(site, role)),
  );
}
