// What simulated processes do. Each is the real code, put together as a command would.
import { cancel } from "../../src/control/cancel.js";
import { markRun } from "../../src/control/mark.js";
import { ownAssets } from "../../src/control/owners.js";
import { prepareRun } from "../../src/control/prepare-run.js";
import { rerun } from "../../src/control/rerun.js";
import { Daemon } from "../../src/daemon/daemon.js";
import { Foreground } from "../../src/engine/foreground.js";
import { withWindUp } from "../../src/engine/wind-up.js";
import { RunFeed } from "../../src/records/feed.js";
import { Leases } from "../../src/records/lease.js";
import { openRuns } from "../../src/records/open-runs.js";
import { Pulse } from "../../src/records/pulse.js";
import { Scheduler } from "../../src/scheduler/scheduler.js";
import { Worker } from "../../src/worker/worker.js";

export const places = { dir: "/graphs", work: "/work" };

function randomEnding(dice, { node, number, params }) {
  const kind = dice.pick([..."SSSSSSSSSSSS", ..."TTT", ..."PP", "N"]);
  if (kind === "T") return { kind: "failed", cause: "transient", error: "transient trouble" };
  if (kind === "P") return { kind: "failed", cause: "permanent", error: "permanent trouble" };
  if (kind === "N") return { kind: "not_yet", againMs: 500, reason: "something" };
  const items = Array.from({ length: dice.between(0, 3) }, (_, i) => i);
  const made = () => ({ by: `${node} ${number} ${dice.between(0, 1e9)}`, items });
  const [, , word, ...assets] = params.argv;
  const output = word === "produces" ? Object.fromEntries(assets.map((asset) => [asset, made()])) : made();
  return { kind: "succeeded", output: JSON.stringify(output) };
}

/** Tasks take a while, end in every way, are slow to stop, and die with their process. */
function executor(process) {
  const { dice, referee } = process.site;
  return (attempt) =>
    new Promise((resolve) => {
      const ended = referee.started(attempt, process);
      process.onDeath(ended);
      const end = (ending) => () => {
        ended(ending.output && JSON.parse(ending.output));
        resolve(ending);
      };
      const cancelEnd = process.clock.after(
        dice.between(0, dice.pick([10, 10, 500, 4000])),
        end(randomEnding(dice, attempt)),
      );
      attempt.signal.addEventListener("abort", () => {
        cancelEnd();
        process.clock.after(dice.between(0, 300), end({ kind: "succeeded", output: '"half done"' }));
      });
    });
}

/** Takes no leases, so that several drive each run at once. */
export async function beScheduler({ records, world, queue, onFault }) {
  const feed = await RunFeed.open(records, onFault);
  const scheduler = new Scheduler({ records, feed, queue, world, slotsOf: () => 3, countsLosses: true, onFault });
  feed.onRun = (name, { state }) => ["active", "cancelled"].includes(state) && scheduler.drive(name, { places });
  for (const name of await openRuns(records)) scheduler.drive(name, { places });
}

export async function beWorker(process) {
  const { records, world, queue, present, onFault } = process;
  const pulse = new Pulse(records, world, present);
  await pulse.start(onFault);
  const leases = new Leases(records, world, pulse, onFault);
  const worker = await Worker.start({ leases, records, queue, world, execute: executor(process), onFault });
  worker.serve("default", 2);
  worker.serve("other", 1);
  process.interrupt = () => worker.stop().then(() => pulse.stop());
}

export async function beDaemon(process) {
  const { records, world, present, onFault } = process;
  const slots = { each: 2, pools: {} };
  const quiet = { fires: true, logRetentionMs: 1e9, keepCopies() {}, log() {} };
  const daemon = await Daemon.start({ records, world, present, onFault, slots, execute: executor(process), ...quiet });
  const graceMs = process.site.dice.between(0, 2000);
  process.interrupt = () => {
    process.interrupt = undefined;
    return daemon.stop(new Promise((over) => process.clock.after(graceMs, over)));
  };
}

async function prepare(process, request) {
  const { definition, partition } = request;
  await ownAssets(process, definition.graph, false);
  await process.records.definitions.put(definition);
  const { did, run } = await prepareRun(process, request);
  if (did === "nothing") return;
  const name = { graph: definition.graph.name, partition };
  process.site.referee.acknowledged(name, did, (now) => now?.id === run.id && now.epoch >= run.epoch);
}

/** `freshet run`. Resolves once its run has settled. */
export async function beRun(process, request) {
  const { records, world, present, onFault } = process;
  const options = {
    records,
    world,
    places,
    present,
    onFault,
    execute: executor(process),
    slots: { each: 2, pools: {} },
  };
  const engine = await Foreground.start(options);
  process.interrupt = () => engine.stop();
  const name = { graph: request.definition.graph.name, partition: request.partition };
  await engine.serve(name, {
    prepare: () => prepare(process, request),
    follows: () => process.site.referee.count("run followed"),
  });
  await engine.stop();
}

export const verbs = {
  start: prepare,
  async rerun(process, name, node) {
    const { outcome } = await rerun(process, name, node);
    const count = outcome.kind === "rerun" && Number(outcome.run_id.split("-r").at(-1));
    if (count) process.site.referee.acknowledged(name, "rerun", (run) => run.expected_reruns?.[node] >= count);
  },
  async mark(process, name, node) {
    const marking = { node: process.site.dice.chance(0.7) ? node : undefined, output: '{"items":[0]}' };
    const marked = await markRun(process, name, marking, { kind: "mark", by: "test" });
    if (!(marked > 0)) return;
    process.site.referee.acknowledged(name, "mark", (run) => run.marks !== undefined);
    if (process.site.dice.chance(0.5)) await withWindUp(process, (windUp) => windUp(name));
  },
  async cancel(process, name) {
    const { outcome } = await cancel(process, name);
    if (outcome.kind !== "cancelled") return;
    process.site.referee.acknowledged(name, "cancel", (run) => run.cancels > 0);
    if (process.site.dice.chance(0.5)) await withWindUp(process, (windUp) => windUp(name));
  },
};
