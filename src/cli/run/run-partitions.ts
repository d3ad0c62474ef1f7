// Runs the partitions of `freshet run` on an engine in this process.

import { resolve } from "node:path";
import { type Graph, readsOwnPast } from "../../core/graph/graph.js";
import type { Cancel } from "../../core/platform.js";
import type { Slots } from "../../core/records/deployment.js";
import { runLabel } from "../../core/records/store-keys.js";
import { waitingRunsMax } from "../../core/runs/waiting-runs.js";
import type { RunState } from "../../core/statuses.js";
import type { Definition } from "../../definition/definition.js";
import type { Engine } from "../../engine/engine.js";
import type { AppContext } from "../../features/context.js";
import { ownPastBlocker } from "../../features/runs/own-past.js";
import { type PreparedRun, prepareRun } from "../../features/runs/submit.js";
import { Planner } from "../../features/staleness/planner.js";
import { dirsOf, type Runtime } from "../../runtime/runtime.js";
import { startEngine } from "../../runtime/start.js";
import { terminal } from "../output/terminal.js";
import { latch } from "../signals.js";
import type { Interruption } from "./interruption.js";
import { LiveReporter } from "./live-reporter.js";
import type { RunFlags } from "./options.js";
import { jsonReporter, lineReporter, listenerFor, type Reporter } from "./reporter.js";
import { RunWindow } from "./window.js";

/** The number of runs of a range that execute at once, unless there are more slots than that. */
const concurrentRuns = 32;

export interface Job {
  readonly file: string;
  readonly definition: Definition;
  readonly partitions: readonly string[];
  readonly options: RunFlags;
  readonly slots: Slots;
}

type InTurn = (prepare: () => Promise<PreparedRun>) => Promise<PreparedRun>;

/** Runs one partition, and returns the run's final state. Returns undefined if the engine stopped first. */
async function runPartition(
  app: AppContext,
  engine: Engine,
  reporter: Reporter,
  job: Job,
  partition: string,
  { take: inTurn, onWaiting }: { readonly take: InTurn; readonly onWaiting: (isWaiting: boolean) => void },
): Promise<RunState | undefined> {
  const { definition, options } = job;
  const name = { graph: definition.graph.name, partition };
  let unfollow: Cancel | undefined;
  const dirs = dirsOf(job.file);
  const view = await engine.serve(name, {
    dirs,
    async prepare() {
      const request = { ...options, definition, partition, file: resolve(job.file), work: dirs.work };
      const prepared = await inTurn(() =>
        prepareRun(app, {
          ...request,
          planner: new Planner(app, definition.graph, dirs).upTo(job.partitions.at(-1)),
        }),
      );
      unfollow = engine.feed.follow(name, listenerFor(reporter, prepared));
    },
    onWaiting,
    onHeld: ({ process, host }) =>
      terminal.note(`process ${process.pid} on ${host} is making ${runLabel(name)}; following it`),
  });
  unfollow?.();
  if (!view) return undefined;
  await reporter.settled(view);
  for (const node of options.rerun?.flatMap((asked) => view.graph.byName.get(asked) ?? []) ?? []) {
    if (!view.currentRecordOf(node)) terminal.warn(`${node.name} was not made again: it is ${view.stateOf(node)}`);
  }
  return view.run.state;
}

/**
 * Orders the preparation of a graph's runs if each reads the previous partition. A run must find the previous one
 * already reset for its rerun, or it would read a result that is about to be replaced.
 */
function turnsFor(graph: Graph): () => { readonly take: InTurn; pass(): void } {
  let last: Promise<void> | undefined;
  return () => {
    const before = readsOwnPast(graph) ? last : undefined;
    const { opened, open: pass } = latch();
    last = opened;
    return { take: (prepare) => (before?.then(prepare) ?? prepare()).finally(pass), pass };
  };
}

interface RangeResult {
  /** The states of the runs that finished. */
  readonly states: readonly RunState[];
  /** The number of partitions, counted from the first, to which the flags were applied. */
  readonly reached: number;
  /** The reason why the later partitions could not run. */
  readonly blockedReason: string | undefined;
}

export async function runAll(
  app: AppContext,
  runtime: Runtime,
  job: Job,
  interruption: Interruption,
): Promise<RangeResult> {
  const { partitions, options, slots } = job;
  const engine = await startEngine(runtime, {
    ...app,
    role: "run",
    slots,
    onError: interruption.fail,
  });
  const { permits } = engine;
  permits.onWait = (graph, limit) => {
    terminal.note(`${graph} has max_active_runs = ${limit}, and another process is making it; waiting for a turn`);
    permits.onWait = undefined;
  };
  const isLive = terminal.isInteractive && !options.json;
  const reporter = isLive
    ? new LiveReporter(app, options, partitions.length)
    : options.json
      ? jsonReporter
      : lineReporter;

  const states: RunState[] = [];
  const prepared = new Set<string>();
  const { graph } = job.definition;
  const serving: Promise<unknown>[] = [];
  let blockedReason: string | undefined;
  let isStopped = false;
  const nextTurn = turnsFor(graph);
  const serve = async (at: number, partition: string, onWaiting: (isWaiting: boolean) => void): Promise<void> => {
    const turn = nextTurn();
    const take: InTurn = (prepare) => turn.take(() => prepare().finally(() => prepared.add(partition)));
    const served = runPartition(app, engine, reporter, job, partition, { take, onWaiting }).finally(turn.pass);
    serving.push(served);
    const state = await served;
    if (!state) return;
    states.push(state);
    const next = state !== "complete" && partitions[at + 1];
    const why = next && (await ownPastBlocker(app, graph, next));
    if (!why) return;
    blockedReason ??= why;
    await Promise.allSettled(serving.slice(0, at));
    interruption.trigger();
  };
  const runsMax = Math.max(concurrentRuns, slots.each, ...Object.values(slots.pools));
  const window = new RunWindow(runsMax, waitingRunsMax(graph));
  const serveRange = async (): Promise<void> => {
    const opened: Promise<void>[] = [];
    for (const [at, partition] of partitions.entries()) {
      const { setWaiting, leave } = await window.enter();
      if (isStopped) break;
      opened.push(serve(at, partition, setWaiting).catch(interruption.fail).finally(leave));
    }
    await Promise.all(opened);
  };
  const range = serveRange();
  await Promise.race([range, interruption.happened]);
  isStopped = true;
  await engine.stop().catch(interruption.fail);
  await range;
  reporter.close?.();
  const unreached = partitions.findIndex((partition) => !prepared.has(partition));
  return { states, blockedReason, reached: unreached === -1 ? partitions.length : unreached };
}
