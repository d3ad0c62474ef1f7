import { resolve } from "node:path";
import { admit } from "../../control/admit.js";
import type { Control } from "../../control/control.js";
import { heldUpByOwnPast } from "../../control/own-past.js";
import { Planner } from "../../control/plan.js";
import { type Prepared, prepareRun } from "../../control/prepare-run.js";
import type { Definition } from "../../definition/definition.js";
import type { Foreground } from "../../engine/foreground.js";
import { type Graph, readsOwnPast } from "../../model/graph.js";
import { runLabel } from "../../model/keys.js";
import type { RunState } from "../../model/statuses.js";
import { waitingRunsMax } from "../../model/waiting-runs.js";
import type { Cancel } from "../../model/world.js";
import { wasPublished, workingDaemon } from "../../records/holders.js";
import { startForeground } from "../../runtime/foreground.js";
import { onlyGraph, placesOf, type Runtime } from "../../runtime/runtime.js";
import { slotsOf } from "../arguments.js";
import { chosen } from "../choice.js";
import { canAsk, confirms } from "../confirm.js";
import { loadReporting, withRuntime } from "../loading.js";
import { noteIfProvisional } from "../schedule-notes.js";
import { type Exit, storeOf, withStore } from "../session.js";
import { terminal } from "../terminal.js";
import { advise } from "./advice.js";
import { Interruption } from "./interruption.js";
import { LiveReporter } from "./live.js";
import { checkNames, choosePartitions, type RunOptions, resumeLine, runAgain } from "./options.js";
import { jsonReporter, lineReporter, listenerFor, type Reporter } from "./reporter.js";
import { interruptedRuns } from "./stored.js";
import { RunWindow } from "./window.js";

/** The number of runs of a range that execute at once, unless there are more slots than that. */
const workingRuns = 32;

interface Job {
  readonly file: string;
  readonly definition: Definition;
  readonly partitions: readonly string[];
  readonly options: RunOptions;
}

type InTurn = (prepare: () => Promise<Prepared>) => Promise<Prepared>;

/** Runs one partition, and returns the run's final state. Returns undefined if the engine stopped first. */
async function servePartition(
  control: Control,
  engine: Foreground,
  reporter: Reporter,
  job: Job,
  partition: string,
  { take: inTurn, onWaiting }: { readonly take: InTurn; readonly onWaiting: (isWaiting: boolean) => void },
): Promise<RunState | undefined> {
  const { definition, options } = job;
  const name = { graph: definition.graph.name, partition };
  let unfollow: Cancel | undefined;
  const view = await engine.serve(name, {
    async prepare() {
      const places = placesOf(job.file);
      const request = { ...options, definition, partition, file: resolve(job.file), work: places.work };
      const prepared = await inTurn(() =>
        prepareRun(control, {
          ...request,
          planner: new Planner(control, definition.graph, places).upTo(job.partitions.at(-1)),
        }),
      );
      unfollow = engine.station.feed.follow(name, listenerFor(reporter, prepared));
    },
    onWaiting,
    follows: ({ process, host }) =>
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
    let pass = (): void => {};
    last = new Promise((resolve) => {
      pass = resolve;
    });
    return { take: (prepare) => (before?.then(prepare) ?? prepare()).finally(pass), pass };
  };
}

interface Served {
  /** The states of the runs that finished. */
  readonly states: readonly RunState[];
  /** The number of partitions, counted from the first, to which the flags were applied. */
  readonly reached: number;
  /** The reason why the later partitions could not run. */
  readonly heldUp: string | undefined;
}

async function serveAll(control: Control, runtime: Runtime, job: Job, interruption: Interruption): Promise<Served> {
  const { partitions, options } = job;
  const engine = await startForeground(control, runtime, {
    places: placesOf(job.file),
    slots: slotsOf(options),
    onFault: interruption.fault,
  });
  const { permits } = engine.station;
  permits.onWait = (graph, limit) => {
    terminal.note(`${graph} has max_active_runs = ${limit}, and another process is making it; waiting for a turn`);
    permits.onWait = undefined;
  };
  const isLive = terminal.isInteractive && !options.json;
  const reporter = isLive
    ? new LiveReporter(control, options, partitions.length)
    : options.json
      ? jsonReporter
      : lineReporter;

  const states: RunState[] = [];
  const prepared = new Set<string>();
  const { graph } = job.definition;
  const serving: Promise<unknown>[] = [];
  let heldUp: string | undefined;
  let isStopped = false;
  const nextTurn = turnsFor(graph);
  const serve = async (at: number, partition: string, onWaiting: (isWaiting: boolean) => void): Promise<void> => {
    const turn = nextTurn();
    const take: InTurn = (prepare) => turn.take(() => prepare().finally(() => prepared.add(partition)));
    const served = servePartition(control, engine, reporter, job, partition, { take, onWaiting }).finally(turn.pass);
    serving.push(served);
    const state = await served;
    if (!state) return;
    states.push(state);
    const next = state !== "complete" && partitions[at + 1];
    const why = next && (await heldUpByOwnPast(control, graph, next));
    if (!why) return;
    heldUp ??= why;
    await Promise.allSettled(serving.slice(0, at));
    interruption.giveUp();
  };
  const slots = Math.max(workingRuns, options.concurrency, ...(options.pool?.values() ?? []));
  const window = new RunWindow(slots, waitingRunsMax(graph));
  const serveRange = async (): Promise<void> => {
    const opened: Promise<void>[] = [];
    for (const [at, partition] of partitions.entries()) {
      const { setWaiting, leave } = await window.enter();
      if (isStopped) break;
      opened.push(serve(at, partition, setWaiting).catch(interruption.fault).finally(leave));
    }
    await Promise.all(opened);
  };
  const range = serveRange();
  await Promise.race([range, interruption.happened]);
  isStopped = true;
  await engine.stop().catch(interruption.fault);
  await range;
  reporter.close?.();
  const unreached = partitions.findIndex((partition) => !prepared.has(partition));
  return { states, heldUp, reached: unreached === -1 ? partitions.length : unreached };
}

async function runDefinition(control: Control, runtime: Runtime, asked: Job): Promise<Exit> {
  const { file, definition } = asked;
  let given = asked.options;
  const confirm = async (problem: string): Promise<boolean> => {
    if (!canAsk(given)) return false;
    terminal.warn(problem);
    given = { ...given, force: await confirms("Run it all the same?") };
    return Boolean(given.force);
  };
  const { partitions, warning } = await admit(control, definition, placesOf(file), asked.partitions, {
    ...given,
    confirm,
  });
  if (warning) terminal.warn(warning);
  noteIfProvisional(definition.graph, partitions, Date.now());
  const { options, taughtRetry } = await advise(control, file, definition, partitions, given);

  const interruption = new Interruption();
  const { states, heldUp, reached } = await serveAll(control, runtime, { ...asked, partitions, options }, interruption);
  interruption.throwFault();
  if (heldUp) terminal.error(heldUp);
  else if (states.length < partitions.length) {
    const { records, world } = control;
    const goesOn =
      (await workingDaemon(records, world)) && (await wasPublished(records, definition.graph.name, definition.hash));
    const daemon = goesOn ? ' The daemon goes on with what had begun, unless you "freshet cancel" it.' : "";
    if (!interruption.isQuiet)
      terminal.note(`interrupted.${daemon} To resume:\n  ${resumeLine(file, partitions, reached, options)}`);
    return 130;
  }
  if (states.every((state) => state === "complete")) return 0;
  if (!taughtRetry) {
    const when = states.includes("failed") ? "Once it is mended, make what failed or has changed" : "To make the rest";
    terminal.aside(`${when}:\n  ${runAgain(file, partitions, options, "--stale")}`);
  }
  return 1;
}

export function runCommand(file: string, flags: RunOptions): Promise<Exit> {
  const use = async (runtime: Runtime): Promise<Exit> => {
    // Start the launcher first, so that it boots while the graph loads.
    runtime.launcher();
    const { definitions } = await loadReporting(runtime, file, { ...flags, warnings: false });
    const found =
      definitions.length > 0
        ? { definition: onlyGraph(file, definitions, "--graph NAME"), partitions: undefined }
        : await interruptedRuns(file, flags);
    if (!found) return 1;
    const { definition } = found;
    const options = { ...flags, ...chosen(definition.graph, flags) };
    checkNames(definition.graph, options);
    const partitions = found.partitions ?? choosePartitions(definition.graph, options, Date.now());
    return withStore(options, true, (control) =>
      runDefinition(control, runtime, { file, definition, partitions, options }),
    );
  };
  return withRuntime(storeOf(flags), use, { sharesCredentials: flags.shareCredentials });
}
