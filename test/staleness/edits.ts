// Compares `--stale` after random edits with a run from scratch, on the real engine and real programs.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { parseDefinition } from "../../src/definition/toml/parse.js";
import { admitRuns } from "../../src/features/runs/admit.js";
import { prepareRun } from "../../src/features/runs/submit.js";
import { Planner } from "../../src/features/staleness/planner.js";
import { systemPlatform } from "../../src/platform/system-platform.js";
import { Runtime } from "../../src/runtime/runtime.js";
import { startEngine } from "../../src/runtime/start.js";
import { MemoryStore } from "../../src/storage/memory/store.js";
import { openRecords } from "../../src/storage/records/records.js";
import { scratchFolder } from "../support/project.js";
import { seededRng } from "../support/rng.js";
import { EditedProject, inputsOf, times, writtenBy } from "./edited-project.js";

/** Tasks are named `PARTITION NODE`, by the node's first name. */
async function bringUpToDate(runtime, app, dirs, project, keys) {
  const file = await parseDefinition("g", Buffer.from(project.toml(keys)));
  const { definition, partitions } = await admitRuns(app, file, dirs, times, { stale: true });
  const planner = () => new Planner(app, definition.graph, dirs);
  const plan = async () => {
    const tasks = [];
    for await (const [partition, nodes] of planner().planEach(partitions, {}))
      for (const [{ name }, { reason }] of nodes) tasks.push([`${partition} ${project.firstNameOf(name)}`, reason]);
    return new Map(tasks);
  };
  const [planned, ran, outputs] = [await plan(), new Set(), {}];
  const failure = new AbortController();
  const engine = await startEngine(runtime, {
    ...app,
    role: "run",
    execute: (attempt) =>
      ran.add(`${attempt.partition} ${project.firstNameOf(attempt.node)}`) && runtime.execute(attempt),
    slots: { each: 3, pools: {} },
    onError: (error) => failure.abort(error),
  });
  const serve = async (partition) => {
    const prepare = () => prepareRun(app, { definition, partition, stale: true, planner: planner() });
    const view = await engine.serve({ graph: "g", partition }, { dirs, prepare });
    for (const [at, node] of project.nodes.entries()) {
      const { output, error } = view.currentRecordOf(view.graph.nodes[at]);
      const written = node.writes.map(() => readFileSync(join(dirs.work, writtenBy(node, partition)), "utf8"));
      outputs[`${partition} ${node.name}`] = [output ?? `failed: ${error}`, ...written].join();
    }
  };
  await Promise.all(partitions.map(serve));
  await engine.stop();
  failure.signal.throwIfAborted();
  return { partitions, planned, ran, outputs, left: await plan() };
}

/** The tasks that ran though nothing had changed for them. `last` has each task as it was when it last ran. */
function needlessIn({ partitions, ran, outputs }, project, last, lost) {
  const needless = [];
  for (const partition of partitions) {
    const renewed = new Set();
    for (const node of project.nodes) {
      const task = `${partition} ${node.name}`;
      if (!ran.has(task)) continue;
      const [before, now] = [
        last.get(task),
        { sources: project.sourcesOf(node, partition), output: outputs[task], cutoff: node.cutoff },
      ];
      if (before?.sources === now.sources && !lost.has(task) && !inputsOf(node).some((name) => renewed.has(name)))
        needless.push(task);
      if (!(node.cutoff && before?.cutoff && before.output === now.output)) renewed.add(node.name);
      last.set(task, now);
    }
  }
  return needless;
}

/** Compares the seeds' projects, and returns how often each kind of edit, and of outcome, came up. */
export async function compareWithScratch(seeds) {
  const seen = { spared: 0, untouched: 0, ran: 0 };
  const platform = systemPlatform();
  const runtime = new Runtime({ env: platform.env, onStray() {} });
  onTestFinished(() => runtime.close());
  const fresh = () => ({ records: openRecords(new MemoryStore(platform.clock)), platform });
  for (const seed of seeds) {
    const rng = seededRng(seed);
    const dirs = { dir: scratchFolder(), work: scratchFolder() };
    const [project, app, last] = [new EditedProject(rng, dirs.dir), fresh(), new Map()];
    for (let step = 0; step < 5; step++) {
      for (const key of project.keys) project.everKeys.add(key);
      const tasks = times.flatMap((time) =>
        [...project.everKeys].flatMap((key) => project.nodes.map((node) => [`${time}=${key}`, node])),
      );
      const isLost = ([partition, node]) =>
        node.writes.length > 0 && !existsSync(join(dirs.work, writtenBy(node, partition)));
      const lost = new Set(tasks.filter(isLost).map(([partition, { name }]) => `${partition} ${name}`));
      const made = await bringUpToDate(runtime, app, dirs, project, project.keys);
      // A key that has left is still brought up to date for the times that had it.
      const scratch = await bringUpToDate(runtime, fresh(), { ...dirs, work: scratchFolder() }, project, [
        ...project.everKeys,
      ]);
      const { planned, ran, outputs, left } = made;
      project.recordedNames = new Map(project.names);
      const needless = needlessIn(made, project, last, lost).map((task) => `${task}: ${planned.get(task)}`);
      expect(
        { outputs, left: [...left], needless, unplanned: [...ran].filter((task) => !planned.has(task)) },
        `seed ${seed}, step ${step}`,
      ).toEqual({ outputs: scratch.outputs, left: [], needless: [], unplanned: [] });
      expect(Object.values(outputs).filter((output) => output.startsWith("failed"))).toEqual([]);
      if (step > 0) seen.ran += ran.size;
      seen.spared += planned.size - ran.size;
      seen.untouched += tasks.length - planned.size;
      for (let edits = step < 4 ? rng.between(1, 3) : 0; edits > 0; edits--) {
        const kind = project.edit(dirs.work, `${step}_${edits}`);
        seen[kind] = (seen[kind] ?? 0) + 1;
      }
    }
  }
  return seen;
}
