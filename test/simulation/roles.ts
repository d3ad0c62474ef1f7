// What simulated processes do. Each is the real code, put together as a command would.
import { cancel } from "../../src/control/cancel.js";
import { ownAssets } from "../../src/control/owners.js";
import { prepareRun } from "../../src/control/prepare-run.js";
import { rerun } from "../../src/control/rerun.js";
import { Foreground } from "../../src/engine/foreground.js";
import { windUpCancelled } from "../../src/engine/wind-up.js";
import { RunFeed } from "../../src/records/feed.js";
import { Pulse } from "../../src/records/pulse.js";
import { Scheduler } from "../../src/scheduler/scheduler.js";
import { Worker } from "../../src/worker/worker.js";

const places = { dir: "/graphs", work: "/work" };

function randomEnding(dice, { node, number }) {
  const kind = dice.pick([..."SSSSSSSSSSSS", ..."TTT", ..."PP", "N"]);
  if (kind === "T") return { kind: "failed", cause: "transient", error: "transient trouble" };
  if (kind === "P") return { kind: "failed", cause: "permanent", error: "permanent trouble" };
  if (kind === "N") return { kind: "not_yet", againMs: 500, reason: "something" };
  const items = Array.from({ length: dice.between(0, 3) }, (_, i) => i);
  return { kind: "succeeded", output: JSON.stringify({ by: `${node} ${number} ${dice.between(0, 1e9)}`, items }) };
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

export async function beScheduler({ records, world, queue, onFault }) {
  const feed = await RunFeed.open(records, onFault);
  const scheduler = new Scheduler({ records, feed, queue, world, slotsOf: () => 3, countsLosses: true, onFault });
  await scheduler.driveOpenRuns(places);
}

export async function beWorker(process) {
  const { records, world, queue, where, onFault } = process;
  const pulse = new Pulse(records, world, where);
  await pulse.start(onFault);
  const worker = await Worker.start({ id: pulse.id, records, queue, world, execute: executor(process), onFault });
  worker.serve("default", 2);
  worker.serve("other", 1);
  process.interrupt = () => worker.stop().then(() => pulse.stop());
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
  const { records, world, where, onFault } = process;
  const options = { records, world, places, where, onFault, execute: executor(process), slotsOf: () => 2 };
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
  async cancel(process, name) {
    const { outcome } = await cancel(process, name);
    if (outcome.kind !== "cancelled") return;
    process.site.referee.acknowledged(name, "cancel", (run) => run.cancels > 0);
    if (process.site.dice.chance(0.5)) await windUpCancelled(process.records, process.world, name);
  },
};
