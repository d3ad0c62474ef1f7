// Random requests from users. Each is a process of its own, which tells the invariant checker what it was promised.

import { storeKeys } from "../../src/core/records/store-keys.js";
import { Engine } from "../../src/engine/engine.js";
import { ownAssets } from "../../src/features/assets/owners.js";
import { cancelBackfill } from "../../src/features/backfills/cancel.js";
import { planBackfill, startBackfill } from "../../src/features/backfills/request.js";
import { publish } from "../../src/features/publishing/publish.js";
import { bind } from "../../src/features/renames/bind.js";
import { cancel } from "../../src/features/runs/cancel.js";
import { withFinalizer } from "../../src/features/runs/finalize.js";
import { markRun } from "../../src/features/runs/mark.js";
import { rerun } from "../../src/features/runs/rerun.js";
import { prepareRun } from "../../src/features/runs/submit.js";
import { setPaused } from "../../src/features/schedules/pause.js";
import { Planner } from "../../src/features/staleness/planner.js";
import { StoreError } from "../../src/storage/contract/errors.js";
import { UserError } from "../../src/util/errors.js";
import { renameGraph } from "./graph-renames.js";
import { dirs, engineOptions, launch } from "./roles.js";

async function bindAs(process, file) {
  const binding = await bind(process, file);
  process.sim.checker.know(binding.definition);
  return binding;
}

export async function publishAs(process, file) {
  await bindAs(process, file);
  return publish(process, file, dirs, { takeAssets: false, force: false });
}

async function admit(process, file) {
  for (;;) {
    const { definition, record } = await bindAs(process, file);
    await ownAssets(process, definition.graph, false);
    await process.records.definitions.put(definition);
    // Daemons drive only what was published, and a file may get other ids now than it got then.
    const key = storeKeys.published(definition.graph.name, definition.hash);
    if (process.sim.services.includes("daemon") && !(await process.records.published.read(key)))
      await process.records.published.put(key, dirs);
    if (await record()) return definition;
    process.sim.checker.count("binding repeated");
  }
}

async function prepare(process, { name, definition: file, selection }) {
  const definition = await admit(process, file);
  const planner = new Planner(process, definition.graph, dirs);
  const { did, run } = await prepareRun(process, { definition, partition: name.partition, planner, ...selection });
  if (did !== "nothing")
    process.sim.checker.acknowledged(name, did, (now) => now.id === run.id && now.epoch >= run.epoch);
}

/** Finalizes a run where that is allowed, as each command does before it exits. */
async function finalize(process, name) {
  if (process.sim.rng.chance(0.5)) await withFinalizer(process, (engine) => engine.finalize(name));
}

/** A request may be refused with an error, as when its run has expired. */
function unlessRefused(error) {
  if (!(error instanceof UserError) || error instanceof StoreError) throw error;
}

const commands = {
  start: prepare,
  renameGraph,
  async run(process, request) {
    const engine = await Engine.start(engineOptions(process));
    Object.assign(process, { serves: request.name, interrupt: () => engine.stop() });
    const { name: asked, range = [asked.partition] } = request;
    const served = [];
    const open = (partition) =>
      new Promise((onWaiting) => {
        const name = { ...asked, partition };
        const onHeld = () => process.sim.checker.count("run followed");
        const options = { dirs, onWaiting, onHeld, prepare: () => prepare(process, { ...request, name }) };
        served.push(engine.serve(name, options).finally(onWaiting));
      });
    const opening = engine.together(asked.graph, () => Promise.all(range.map(open)));
    await Promise.all([opening, ...served]);
    await engine.stop();
  },
  async rerun(process, { name, node }) {
    const { outcome } = await rerun(process, name, node);
    const count = outcome.kind === "rerun" && Number(outcome.run_id.split("-r").at(-1));
    const { checker } = process.sim;
    const id = checker.renames.idOf(name.graph, node);
    checker.check(count !== 0, 11, `the rerun of ${node} raised no count`);
    if (count) checker.acknowledged(name, "rerun", (run) => run.expected_reruns?.[id] >= count);
  },
  async mark(process, { name, node }) {
    const marking = { node: process.sim.rng.chance(0.7) ? node : undefined, output: '{"items":[0]}' };
    if (!((await markRun(process, name, marking, { kind: "mark", by: "test" })) > 0)) return;
    process.sim.checker.acknowledged(name, "mark", (run) => run.marks !== undefined);
    await finalize(process, name);
  },
  async cancel(process, { name }) {
    if ((await cancel(process, name)).outcome.kind !== "cancelled") return;
    process.sim.checker.acknowledged(name, "cancel", (run) => run.cancels > 0);
    await finalize(process, name);
  },
  /** Asks for a rerun by mistake, and cancels it soon. */
  async mistake(process, request) {
    const { rng, clock } = process.sim;
    await (rng.chance(0.5) ? commands.rerun : prepare)(process, request);
    await new Promise((resume) => clock.after(rng.pick([0, 0, rng.between(0, 300)]), resume));
    await commands.cancel(process, request);
  },
  async publish(process, { definition }) {
    if (await publishAs(process, definition)) process.sim.checker.count("edit published");
  },
  async backfill(process, { graph, selection: { retryFailed, all, stale } }) {
    const { rng, checker, clock } = process.sim;
    const range = { graph: graph.name, from: graph.partitions[0], to: graph.partitions.at(-1) };
    const asked = { ...range, failed: retryFailed, all, stale, max_active: rng.pick([undefined, 1]) };
    const plan = await planBackfill(process, asked).catch(unlessRefused);
    if (!plan) return;
    const id = await startBackfill(process, plan);
    checker.backfillAccepted(id, plan);
    if (rng.chance(0.8)) return;
    await new Promise((resume) => clock.after(rng.between(0, 3000), resume));
    await cancelBackfill(process, id).catch(unlessRefused);
  },
  /** Pauses a schedule, but only one whose `catchup` will run the missed ticks. */
  async pause(process, { graph }) {
    if (graph.header.catchup) await setPaused(process, graph.name, process.sim.rng.chance(0.5));
  },
};

export function command(sim, kind, request) {
  const process = launch(sim, kind, (process) => commands[kind](process, request));
  process.done.then(() => process.crash());
}

export function randomRequest(sim) {
  const { rng, services } = sim;
  const graph = rng.pick(sim.graphs);
  const definition = graph.definitions[rng.pick([0, 0, 0, 0, 0, 0, 1, 1, 2, 2])];
  const node = rng.pick(definition.graph.nodes).name;
  const plain = [{}, {}, {}];
  const selection = rng.pick([...plain, { retryFailed: true }, { stale: true }, { rerun: [node] }, { all: true }]);
  const kind = rng.pick([
    ...["rerun", "rerun", "rerun", "cancel", "mistake", "mark", "run"],
    ...(services.length > 0 ? ["start", "start"] : ["run", "run"]),
    ...(services.includes("daemon") ? ["publish", "backfill", "pause"] : []),
  ]);
  const name = { graph: graph.name, partition: rng.pick(graph.partitions) };
  // A range that waits for a source would never end.
  const isRange =
    graph.partitions.length > 2 &&
    graph.definitions.every((each) => each.graph.sources.length === 0) &&
    rng.chance(0.4);
  command(sim, isRange ? "run" : kind, {
    graph,
    name,
    definition,
    node,
    selection,
    range: isRange ? graph.partitions : undefined,
  });
}
