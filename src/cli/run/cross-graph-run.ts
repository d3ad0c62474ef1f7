// Carries out the plan for `run --upstream` and `run --downstream`. A run is changed only once those that it reads have
// finished, so a failure or an interruption leaves the later ones as they were.

import { resolve } from "node:path";
import { limits } from "../../core/limits.js";
import { type Cancel, every } from "../../core/platform.js";
import type { Directories } from "../../core/records/records.js";
import { runLabel } from "../../core/records/store-keys.js";
import type { RunView } from "../../core/runs/run-view.js";
import { workingDaemon } from "../../engine/coordination/lease-holders.js";
import type { Engine } from "../../engine/engine.js";
import { readPartition } from "../../engine/sources/source-partition.js";
import type { Workspace } from "../../execution/workspace/workspace.js";
import { ownAssets } from "../../features/assets/owners.js";
import { unbranchableMessage } from "../../features/branches/refusal.js";
import type { AppContext } from "../../features/context.js";
import { recordKeysOf } from "../../features/cross-graph/keys.js";
import { type CrossGraphPlan, planAcrossGraphs, type Step, type StepGroup } from "../../features/cross-graph/plan.js";
import type { LinkedRun } from "../../features/cross-graph/scope.js";
import { whyStalled } from "../../features/cross-graph/stalled.js";
import { bind } from "../../features/renames/bind.js";
import { type PreparedRun, prepareRun } from "../../features/runs/submit.js";
import { Planner } from "../../features/staleness/planner.js";
import { dirsOf, type Runtime } from "../../runtime/runtime.js";
import { openWorkspace } from "../../runtime/workspace.js";
import { KeyedQueue } from "../../util/async/keyed-queue.js";
import { getOrCreate, groupBy } from "../../util/collections/get-or-create.js";
import { UserError } from "../../util/errors.js";
import { plural, someOf } from "../../util/text.js";
import type { ExitCode } from "../command.js";
import { flagWords } from "../options.js";
import { terminal } from "../output/terminal.js";
import { latch } from "../signals.js";
import { batchingIn } from "./cross-graph-batches.js";
import type { Interruption } from "./interruption.js";
import { runLine } from "./options.js";
import { listenerFor, type Reporter } from "./reporter.js";
import { concurrentRunsFor, type Job, noteHolder, reporterFor, startRunEngine } from "./run-partitions.js";
import { type OnWaiting, RunWindow } from "./run-window.js";

/** How many runs a daemon is given at once, which is enough to fill a fleet. */
const daemonRuns = 256;

/** How a step ended. */
type Ending =
  | { readonly kind: "done" | "failed" | "cancelled" }
  /** `blocked` runs were left as they were, and `stalled` ones are still active. */
  | { readonly kind: "blocked" | "stalled"; readonly reason: string };

class PlanRunner {
  readonly endings = new Map<LinkedRun, Ending>();
  /** The runs that the request has been applied to. */
  readonly prepared = new Set<LinkedRun>();
  isStopped = false;
  private readonly finished = new Map<LinkedRun, Promise<void>>();
  private readonly blockers = new Map<string, Promise<string | undefined>>();
  private readonly entering = new KeyedQueue();
  private readonly window: RunWindow;
  private readonly onStop = new Set<() => void>();

  constructor(
    private readonly app: AppContext,
    private readonly job: Job,
    private readonly plan: CrossGraphPlan,
    private readonly parts: {
      readonly engine: Engine;
      readonly workspace: Workspace;
      readonly reporter: Reporter;
      readonly interruption: Interruption;
      readonly runsMax: number;
    },
  ) {
    this.window = new RunWindow(parts.runsMax, limits.waitingRuns);
  }

  async runAll(): Promise<void> {
    const batching = batchingIn(this.plan);
    for (const group of this.plan.groups) {
      const above = new Set(group.steps.flatMap(({ awaits }) => awaits.map(({ run }) => this.finished.get(run))));
      const { graph = "" } = group.steps[0]?.run.name ?? {};
      const [due, served] = [Promise.all(above), batching.has(graph) ? latch() : undefined];
      const hold = () => served && void this.parts.engine.together(graph, () => served.opened);
      if (batching.get(graph) === "all") hold();
      else if (served) void due.then(hold);
      const finished = due
        .then(() => this.runGroup(group, served?.open))
        .catch(this.parts.interruption.fail)
        .finally(served?.open);
      for (const { run } of group.steps) this.finished.set(run, finished);
    }
    await Promise.all(this.finished.values());
  }

  stop(): void {
    this.isStopped = true;
    for (const stop of this.onStop) stop();
  }

  /** A group with `onServed` may share batches with others, and so does not wait for room. */
  private async runGroup({ steps, passes }: StepGroup, onServed?: () => void): Promise<void> {
    const { setWaiting, leave } = onServed
      ? { setWaiting: onServed, leave: onServed }
      : await this.entering.run("", () => this.window.hasRoomFor(1).then(() => this.window.enter()));
    try {
      if (this.isStopped) return;
      let reason: string | undefined;
      for (const step of steps) reason ??= await this.blockerOf(step);
      if (reason !== undefined) {
        for (const { run } of steps) this.end(run, { kind: "blocked", reason });
        return;
      }
      for (let pass = 1; pass < passes; pass++) for (const step of steps) await this.prepare(step);
      await Promise.all(steps.map((step) => this.runStep(step, setWaiting)));
    } finally {
      leave();
    }
  }

  /** Returns why a step cannot be taken, now that the earlier steps have ended. */
  private async blockerOf({ obstacle, awaits }: Step): Promise<string | undefined> {
    if (obstacle) return obstacle.describe();
    for (const { run, asset } of awaits.filter(({ isOptional }) => !isOptional)) {
      const ending = this.endings.get(run);
      if (ending?.kind === "blocked") return ending.reason;
      if (ending?.kind === "cancelled") return `${runLabel(run.name)} was cancelled`;
      if (!ending || ending.kind === "done") continue;
      // A run may fail in a node that this asset does not need.
      const problem = await getOrCreate(this.blockers, `${asset} ${run.name.partition}`, async () => {
        const status = await readPartition(this.app, run.linked.graph, asset, run.name.partition);
        return "problem" in status ? status.problem : undefined;
      });
      if (problem !== undefined) return problem;
    }
    return undefined;
  }

  private end(run: LinkedRun, ending: Ending): void {
    this.endings.set(run, ending);
    if (this.job.options.json && "reason" in ending)
      terminal.json({ event: ending.kind, ...run.name, reason: ending.reason });
  }

  private plannerFor({ linked }: LinkedRun): Planner {
    return new Planner(this.app, linked.graph, linked.dirs).upTo(this.plan.latest.get(linked));
  }

  private prepare({ run, only }: Step): Promise<PreparedRun> {
    const { name, linked, isAsked } = run;
    const { file, options } = this.job;
    const asked = isAsked && !this.prepared.has(run) && options;
    const origin = linked === this.plan.file && { file: resolve(file), work: linked.dirs.work };
    const request = { ...asked, ...origin, definition: linked, partition: name.partition, stale: true, only };
    return prepareRun(this.app, { ...request, planner: this.plannerFor(run) }).finally(() => this.prepared.add(run));
  }

  private async runStep(step: Step, onWaiting: OnWaiting): Promise<void> {
    const { run, nodes, only } = step;
    for (;;) {
      const before = await this.app.records.getRun(run.name);
      const view = await this.complete(step, onWaiting);
      if (typeof view === "string") return this.end(run, { kind: "stalled", reason: view });
      if (!view) return;
      await this.parts.reporter.settled(view);
      // A cancel may leave the old results in place, and they must not pass for new ones.
      if (view.run.cancels > (before?.id === view.run.id ? before.cancels : 0))
        return this.end(run, { kind: "cancelled" });
      // Another graph's run may have an old failure in a node that the plan leaves alone.
      const hasFailed = ({ id }: { id: string }): boolean => {
        const own = view.graph.byId.get(id);
        return !own || view.hasFailed(own) || ["cancelled", "blocked"].includes(view.stateOf(own));
      };
      const { state } = view.run;
      if (state !== "complete" && (run.isAsked || [...nodes.keys()].some(hasFailed)))
        return this.end(run, { kind: "failed" });
      // A task that was already under way may have read a source that has been remade since.
      const mayBeBehind = before?.state === "active" && step.awaits.length > 0;
      const left = mayBeBehind ? await this.plannerFor(run).plan(run.name.partition, { only }) : [];
      if (![...left.values()].some(({ kind }) => kind === "source")) return this.end(run, { kind: "done" });
    }
  }

  /**
   * Requests a step, and has a daemon or this process run it. Returns the finished run, or why it cannot finish, or
   * undefined if the command is ending.
   */
  private async complete(step: Step, onWaiting: OnWaiting): Promise<RunView | string | undefined> {
    const { app, parts } = this;
    const { engine, reporter } = parts;
    const { name, linked } = step.run;
    const hasDaemon = async (): Promise<boolean> =>
      linked !== this.plan.file && (await workingDaemon(app.records, app.platform)) !== undefined;
    let isHere = !(await hasDaemon());
    if (this.isStopped) return undefined;
    const cleanUps: Cancel[] = [];
    return new Promise<RunView | string | undefined>((finish, fail) => {
      let current: RunView | undefined;
      const prepare = async (): Promise<void> => {
        const prepared = await this.prepare(step);
        const follower = {
          reset(view: RunView): void {
            if (view.run.id === prepared.run.id && view.run.epoch < prepared.run.epoch) return;
            current = view;
            if (!isHere && view.run.state !== "active") finish(view);
          },
          changed() {},
          missing: () => isHere || finish("its run was removed"),
          failed: fail,
        };
        cleanUps.push(engine.feed.follow(name, listenerFor(reporter, prepared)), engine.feed.follow(name, follower));
      };
      const serve = (first: () => Promise<void>): void => {
        const options = { dirs: this.dirsOf(step.run), prepare: first, onWaiting, onHeld: noteHolder(name) };
        engine.serve(name, options).then(finish, fail);
      };
      let isChecking = false;
      const check = async (): Promise<void> => {
        if (!current || isChecking) return;
        isChecking = true;
        const reason = await whyStalled(app, current);
        if (reason) finish(reason);
        else if (!isHere && !(await hasDaemon()) && !this.isStopped) {
          isHere = true;
          terminal.note(`the daemon has stopped, so this process continues ${runLabel(name)}`);
          serve(async () => {});
        }
        isChecking = false;
      };
      const stop = (): void => finish(undefined);
      this.onStop.add(stop);
      cleanUps.push(
        () => this.onStop.delete(stop),
        every(app.platform.clock, app.platform.timings.pollMs, () => check().catch(fail)),
      );
      if (isHere) serve(prepare);
      else prepare().catch(fail);
    }).finally(() => {
      for (const cleanUp of cleanUps) cleanUp();
    });
  }

  private dirsOf({ linked: { graph, dirs } }: LinkedRun): Directories {
    return dirs.isPublished && graph.shipped
      ? { ...dirs, dir: this.parts.workspace.copies.folderOf(graph.shipped.hash) }
      : dirs;
  }
}

/** How many reasons for runs that did not finish are printed. */
const reasonsShown = 10;

function printEndings(endings: ReadonlyMap<LinkedRun, Ending>): void {
  const describe = (ending: Ending): string =>
    "reason" in ending
      ? `${ending.kind === "blocked" ? "did not run" : "cannot continue"}: ${ending.reason}`
      : "did not complete";
  const unfinished = [...endings].filter(([, { kind }]) => kind !== "done");
  const byText = [...groupBy(unfinished, ([, ending]) => describe(ending))];
  for (const [text, runs] of byText.slice(0, reasonsShown))
    terminal.error(`${someOf(runs.map(([{ name }]) => runLabel(name)))} ${text}`);
  const more = byText.slice(reasonsShown).flatMap(([, runs]) => runs);
  if (more.length > 0) terminal.error(`${plural(more.length, "more run")} did not complete`);
}

/** Plans only the lists of partition keys upstream of a job, and what those need. */
const planKeyLists = (app: AppContext, { file, definition, options }: Job): Promise<CrossGraphPlan> =>
  planAcrossGraphs(app, definition, dirsOf(file), [], { upstream: true, only: options.only });

/** Checks whether `--upstream` has to remake a list of partition keys. The job's definition need not be bound yet. */
export async function hasStaleKeyLists(app: AppContext, job: Job): Promise<boolean> {
  const { definition } = await bind(app, job.definition, { isPreview: true });
  return (await planKeyLists(app, { ...job, definition })).groups.length > 0;
}

/** Brings the lists of partition keys up to date. They decide which partitions the rest of the job has. */
export const runKeyLists = (
  app: AppContext,
  runtime: Runtime,
  job: Job,
  interruption: Interruption,
): Promise<ExitCode> => carryOut(app, runtime, job, interruption, planKeyLists(app, job));

/** Runs the partitions of `freshet run` together with what is stale upstream or downstream of them. */
export async function runAcrossGraphs(
  app: AppContext,
  runtime: Runtime,
  job: Job,
  interruption: Interruption,
): Promise<ExitCode> {
  const { file, definition, partitions } = job;
  const relisted = new Set<string>();
  // A list of partition keys that is remade decides what lies downstream of it, so the rest is planned afterwards.
  for (let { options } = job; ; options = { ...options, stale: true, all: undefined, rerun: undefined }) {
    const planning = planAcrossGraphs(app, definition, dirsOf(file), partitions, { ...options, relisted });
    const exit = await carryOut(app, runtime, { ...job, options }, interruption, planning);
    if (exit) return exit;
    const { rekeyedBelow } = await planning;
    if (rekeyedBelow.length === 0) return 0;
    for (const graph of rekeyedBelow) relisted.add(graph);
  }
}

async function carryOut(
  app: AppContext,
  runtime: Runtime,
  job: Job,
  interruption: Interruption,
  planning: Promise<CrossGraphPlan>,
): Promise<ExitCode> {
  const { file, definition, partitions, options, slots } = job;
  const plan = await Promise.race([planning, interruption.happened]);
  if (!plan) return 130;
  const steps = plan.groups.flatMap((group) => group.steps);
  const refusal =
    app.records.branch && unbranchableMessage(steps.map(({ run, nodes }) => [run.linked.graph, nodes.keys()]));
  if (refusal) throw new UserError(refusal);
  const blocking = new Set(steps.map(({ obstacle }) => obstacle));
  for (const obstacle of plan.obstacles) if (!blocking.has(obstacle)) terminal.warn(obstacle.describe());
  const runs = steps.flatMap(({ run, obstacle }) => (obstacle ? [] : run));
  const graphs = new Set(runs.map(({ linked }) => linked));
  for (const { graph } of graphs) await ownAssets(app, graph);
  await recordKeysOf(app, runs);

  const hasDaemon = graphs.size > 1 && (await workingDaemon(app.records, app.platform)) !== undefined;
  if (hasDaemon && !options.json) terminal.note(`a daemon runs the graphs other than ${definition.graph.name}`);
  const workspace = openWorkspace(app);
  const engine = await startRunEngine(app, runtime, slots, interruption, {
    localize: async (graph, node, dirs) => (dirs.isPublished ? workspace.localize(graph, node, dirs) : dirs),
    execute: workspace.withFolderHints(runtime.execute),
  });
  const reporter = await reporterFor(app, options, runs.length, graphs.size > 1);
  const runsMax = Math.max(
    concurrentRunsFor(
      slots,
      engine,
      Array.from(graphs, ({ graph }) => graph),
    ),
    hasDaemon ? daemonRuns : 0,
  );
  const runner = new PlanRunner(app, job, plan, { engine, workspace, reporter, interruption, runsMax });
  const running = runner.runAll();
  await Promise.race([running, interruption.happened]);
  runner.stop();
  await engine.stop().catch(interruption.fail);
  await running;
  reporter.close?.();
  if (interruption.errors.length > 0) throw interruption.errors[0];

  const { endings, prepared } = runner;
  printEndings(endings);
  // Repeating `--all` or `--rerun` would redo the work, so they are kept only while no run has had them.
  const isApplied = [...prepared].some(({ isAsked }) => isAsked);
  const again = runLine(
    file,
    partitions,
    options,
    ...flagWords({ stale: true, ...(!isApplied && { all: options.all, rerun: options.rerun }) }),
  );
  if (endings.size < steps.length) {
    const daemon = hasDaemon ? ' The daemon continues the runs that had begun, unless you "freshet cancel" them.' : "";
    if (!interruption.isQuiet) terminal.note(`interrupted.${daemon} To resume:\n  ${again}`);
    return 130;
  }
  if ([...endings.values()].every(({ kind }) => kind === "done")) return 0;
  terminal.printStderr(`After fixing that, run the rest:\n  ${again}`);
  return 1;
}
