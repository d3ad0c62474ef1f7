import { resolve } from "node:path";
import { wavesOf } from "../../core/batches/waves.js";
import { type Graph, readsOwnPast } from "../../core/graph/graph.js";
import { partitionKeyOf } from "../../core/partitions/partition-keys.js";
import type { Cancel } from "../../core/platform.js";
import { describeRates } from "../../core/pools/rules.js";
import type { Slots } from "../../core/records/deployment.js";
import type { HeartbeatRecord, RunName } from "../../core/records/records.js";
import { runLabel } from "../../core/records/store-keys.js";
import { waitingRunsMax } from "../../core/runs/waiting-runs.js";
import type { RunState } from "../../core/statuses.js";
import type { Definition } from "../../definition/definition.js";
import type { Engine, EngineOptions } from "../../engine/engine.js";
import type { AppContext } from "../../features/context.js";
import { prepareRun } from "../../features/runs/submit.js";
import { Planner } from "../../features/staleness/planner.js";
import { ownPastBlocker } from "../../features/triggers/source-status.js";
import { dirsOf, type Runtime } from "../../runtime/runtime.js";
import { startEngine } from "../../runtime/start.js";
import { oneLine, terminal } from "../output/terminal.js";
import { latch } from "../signals.js";
import type { Interruption } from "./interruption.js";
import type { RunFlags } from "./options.js";
import { jsonReporter, lineReporter, listenerFor, type Reporter } from "./reporter.js";
import { type OnWaiting, RunWindow } from "./run-window.js";

/** How many runs of a range execute at once, unless there are more slots than that. */
const concurrentRuns = 32;

export interface Job {
  readonly file: string;
  readonly definition: Definition;
  readonly partitions: readonly string[];
  readonly options: RunFlags;
  readonly slots: Slots;
}

/** Returns how many runs to keep open, so that each slot can have a task even if a run has only one at a time. */
export const concurrentRunsFor = ({ each, pools }: Slots, engine: Engine, graphs: readonly Graph[]): number => {
  const ofGraphs = graphs.flatMap((graph) =>
    Array.from(new Set(graph.nodes.map(({ pool }) => pool)), (pool) => engine.slotsOf(pool, graph.pools)),
  );
  return Math.max(concurrentRuns, each, ...Object.values(pools), ...ofGraphs);
};

export async function startRunEngine(
  app: AppContext,
  runtime: Runtime,
  slots: Slots,
  interruption: Interruption,
  workspace?: Pick<EngineOptions, "localize" | "execute">,
): Promise<Engine> {
  const engine = await startEngine(runtime, {
    ...app,
    ...workspace,
    role: "run",
    slots,
    onError: interruption.fail,
  });
  engine.permits.onWait = (name, limit) => {
    terminal.note(`${name} has max_active_runs = ${limit}, and another process is running it; waiting for a turn`);
    engine.permits.onWait = undefined;
  };
  const noted = new Set<string>();
  engine.onRateWait = (pool, rates) => {
    if (!noted.has(pool))
      terminal.note(oneLine(`the pool ${pool} has the rate ${describeRates(rates)}; waiting for a turn`));
    noted.add(pool);
  };
  return engine;
}

export async function reporterFor(
  app: AppContext,
  options: RunFlags,
  runs: number,
  namesGraphs = false,
): Promise<Reporter> {
  if (options.json) return jsonReporter;
  if (!terminal.isInteractive) return lineReporter;
  const { LiveReporter } = await import("./live-reporter.js");
  return new LiveReporter(app, options, runs, namesGraphs);
}

export const noteHolder =
  (name: RunName) =>
  ({ process, host }: HeartbeatRecord): void =>
    terminal.note(`process ${process.pid} on ${host} is running ${runLabel(name)}; following it`);

interface RangeResult {
  /** The states of the runs that finished. */
  readonly states: readonly RunState[];
  /** How many partitions, from the first, the flags were applied to. */
  readonly reached: number;
  /** Why the later partitions could not run. */
  readonly blockedReason: string | undefined;
}

/** Runs the partitions of `freshet run` on an engine in this process. */
export async function runAll(
  app: AppContext,
  runtime: Runtime,
  job: Job,
  interruption: Interruption,
): Promise<RangeResult> {
  const { definition, partitions, options, slots } = job;
  const { graph } = definition;
  const dirs = dirsOf(job.file);
  const engine = await startRunEngine(app, runtime, slots, interruption);
  const reporter = await reporterFor(app, options, partitions.length);
  const prepared = new Set<string>();
  let lastPrepared: Promise<void> | undefined;

  /** Runs one partition, and returns its final state, or undefined if the engine stopped first. */
  async function runPartition(partition: string, onWaiting: OnWaiting): Promise<RunState | undefined> {
    const name = { graph: graph.name, partition };
    // A run that reads the previous partition must find it already reset for its rerun, or it would read a result
    // that is about to be replaced.
    const previous = readsOwnPast(graph) ? lastPrepared : undefined;
    const turn = latch();
    lastPrepared = turn.opened;
    let unfollow: Cancel | undefined;
    let wasActive = false;
    const prepare = async (): Promise<void> => {
      await previous;
      const planner = new Planner(app, graph, dirs).upTo(partitions.at(-1));
      const request = { ...options, definition, partition, planner, file: resolve(job.file), work: dirs.work };
      const run = await prepareRun(app, request).finally(turn.open);
      prepared.add(partition);
      wasActive = run.run.state === "active";
      unfollow = engine.feed.follow(name, listenerFor(reporter, run));
    };
    const view = await engine.serve(name, { dirs, prepare, onWaiting, onHeld: noteHolder(name) }).finally(turn.open);
    unfollow?.();
    if (!view) return undefined;
    await reporter.settled(view);
    if (wasActive && view.run.restored) {
      terminal.note(`${runLabel(name)} was cancelled before any task started, so it is as it was before`);
      return "cancelled";
    }
    for (const node of options.rerun?.flatMap((asked) => view.graph.byName.get(asked) ?? []) ?? [])
      if (!view.currentRecordOf(node)) terminal.warn(`${node.name} was not rerun: it is ${view.stateOf(node)}`);
    return view.run.state;
  }

  const states: RunState[] = [];
  const running: Promise<unknown>[] = [];
  let blockedReason: string | undefined;

  /** Runs one partition of the range. If it blocks the next, the command ends once the earlier runs finish. */
  async function runAt(at: number, partition: string, onWaiting: OnWaiting): Promise<void> {
    const finished = runPartition(partition, onWaiting);
    running.push(finished);
    const state = await finished;
    if (!state) return;
    states.push(state);
    const next = state !== "complete" && partitions[at + 1];
    const why = next && (await ownPastBlocker(app, graph, next));
    if (!why) return;
    blockedReason ??= why;
    await Promise.allSettled(running.slice(0, at));
    interruption.trigger();
  }

  let isStopped = false;
  async function runRange(): Promise<void> {
    const [keys, usual] = [new Set(partitions.map(partitionKeyOf)).size, concurrentRunsFor(slots, engine, [graph])];
    // The keys of a single period have no neighbours to wait for.
    const { size, most } = keys < partitions.length ? wavesOf(graph, keys, usual) : { size: 1, most: usual };
    const window = new RunWindow(most, waitingRunsMax(graph));
    const opened: Promise<void>[] = [];
    /** Resolves once the scheduler has the run, or another process does. */
    const open = (at: number, partition: string): Promise<void> =>
      new Promise((isServed) => {
        const { setWaiting, leave } = window.enter();
        const onWaiting = (isWaiting: boolean): void => {
          setWaiting(isWaiting);
          isServed();
        };
        opened.push(runAt(at, partition, onWaiting).catch(interruption.fail).finally(leave).finally(isServed));
      });
    for (let first = 0; first < partitions.length; first += size) {
      const wave = partitions.slice(first, first + size);
      await window.hasRoomFor(wave.length);
      if (isStopped) break;
      const served = Promise.all(wave.map((partition, at) => open(first + at, partition)));
      if (size > 1) await engine.together(graph.name, () => served);
    }
    await Promise.all(opened);
  }

  const range = runRange();
  await Promise.race([range, interruption.happened]);
  isStopped = true;
  await engine.stop().catch(interruption.fail);
  await range;
  reporter.close?.();
  const unreached = partitions.findIndex((partition) => !prepared.has(partition));
  return { states, blockedReason, reached: unreached === -1 ? partitions.length : unreached };
}
