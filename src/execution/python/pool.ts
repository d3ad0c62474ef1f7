// A worker's Python runners. Each runs one task at a time and then stays, so that a graph's imports are paid for once.
// They are started and never forked, since a fork would break the threads of libraries such as polars and DuckDB.

import { rmSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join, relative } from "node:path";
import { taskEnv, taskFolder } from "../../core/branches/places.js";
import type { Pairs } from "../../core/graph/table.js";
import type { Attempt, AttemptResult, PythonTask } from "../../core/runs/task.js";
import { originOf } from "../../core/staleness/file-names.js";
import { decodeModules } from "../../definition/python/modules.js";
import { realPathOf } from "../../platform/folders.js";
import { chooseInterpreter } from "../../platform/python/interpreter.js";
import { graphsState } from "../../state/validate.js";
import type { Bucket } from "../../storage/contract/records.js";
import { forBranch, openStore, type StoreAddress } from "../../storage/location.js";
import type { Store } from "../../storage/store.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import { errorCode, isOutOfDescriptors, outOfDescriptors, present, UserError } from "../../util/errors.js";
import { clauses } from "../../util/text.js";
import { lost } from "../functions/attempt-results.js";
import { StrayOutput } from "../functions/stray-output.js";
import type { Launcher } from "../launcher/launcher.js";
import { transient } from "../output.js";
import { describeStartError, type ProcessOptions, PythonProcess } from "./process.js";
import type { LoadCommand, LoadedReport, PythonFailure } from "./protocol.js";
import { runTask } from "./task.js";

interface PoolOptions {
  readonly launcher: Launcher;
  /** The store behind the functions' `state`. */
  readonly store: StoreAddress | undefined;
  /** That State itself, if the store has no address. */
  readonly state: Bucket | undefined;
  /** Receives output that belongs to no task. */
  readonly onStray: (text: string) => void;
}

/** What decides whether a runner can run a task. */
export type Code = Pick<PythonTask, "bundle" | "interpreter" | "dirs">;

/** A runner that is ready, or the result for the tasks that waited for one, with the variables that its code had set. */
type Opened = PythonProcess | (AttemptResult & { readonly variables?: Pairs<string> });

interface Waiter {
  readonly task: PythonTask;
  readonly sinceMs: number;
  resolve(opened: Opened | Promise<Opened>): void;
}

/** The runners of one bundle. */
class Group {
  /** The runners without a task, each with the timer that closes it. The last was used most recently. */
  readonly idle: { readonly runner: PythonProcess; readonly timer: NodeJS.Timeout }[] = [];
  readonly waiting = new Set<Waiter>();
  ready = 0;
  starting = 0;
  /** How long the latest runner took to load. */
  startMs = 0;
  /** When to try another runner, after one did not load beside the others. */
  retryAtMs = 0;
  timer: NodeJS.Timeout | undefined;

  constructor(readonly key: string) {}
}

const cores = availableParallelism();
const idleMs = 60_000;
/** How long the runners beyond one for each core stay after a burst of tasks. */
const spareMs = 5000;
/** How many runners of all graphs stay for `idleMs`, since each may hold hundreds of megabytes. */
const idleMax = 4 * cores;

const keyOf = ({ bundle, interpreter, dirs }: Code): string =>
  [bundle, interpreter, dirs.dir, dirs.work, dirs.branch?.work].join("\0");

function describeFailure({ message, hint, site }: PythonFailure, cwd: string): string {
  const where = site ? `\n    at ${relative(realPathOf(cwd), site.path)}:${site.line}` : "";
  return `its Python code did not load: ${clauses(message, hint ?? undefined)}${where}`;
}

function newProcess(options: ProcessOptions): PythonProcess {
  try {
    return new PythonProcess(options);
  } catch (error) {
    // Node throws some errors of a start, and emits the others.
    throw errorCode(error) ? new UserError(describeStartError(error, options)) : error;
  }
}

export class PythonPool {
  private readonly groups = new Map<string, Group>();
  private readonly runners = new Set<PythonProcess>();
  private spawned = 0;
  private idleCount = 0;
  private store: Promise<Store> | undefined;

  constructor(readonly options: PoolOptions) {}

  /** Starts a runner. `given` is the graph's option `python`. */
  async spawn(given: string | undefined, dirs: Code["dirs"], load: Partial<LoadCommand>): Promise<PythonProcess> {
    const { launcher, onStray } = this.options;
    const runner = newProcess({
      session: await launcher.live(),
      interpreter: this.interpreterOf({ interpreter: given, dirs }),
      cwd: taskFolder(dirs),
      env: taskEnv(launcher.env, dirs),
      // The paths of modules are relative to the real folder, not to a link to it.
      load: { ...load, folder: realPathOf(dirs.dir), origin: realPathOf(originOf(dirs)) },
      strayOutput: new StrayOutput(onStray),
    });
    this.runners.add(runner);
    void runner.closed.then(() => {
      this.runners.delete(runner);
      if (load.scratch) rmSync(load.scratch, { recursive: true, force: true });
    });
    return runner;
  }

  /** Takes over the runner that inspected a graph, so that the top-level code runs only once. */
  adopt(code: Code, runner: PythonProcess, startMs: number): void {
    const group = this.groupOf(code);
    group.startMs = startMs;
    group.ready++;
    this.release(group, runner);
  }

  /** Runs a node's function, or validates an operator's `output` with the node's schema. */
  async run(attempt: Attempt, task: PythonTask, output?: string): Promise<AttemptResult> {
    const { params, signal } = attempt;
    const group = "isolate" in params && params.isolate ? undefined : this.groupOf(task);
    const resume = attempt.throttle.pause?.();
    const runner = group
      ? (this.takeIdle(group, task) ?? (await this.waitFor(group, attempt, task)))
      : await this.open(task, signal);
    if (resume) await resume(runner instanceof PythonProcess ? signal : AbortSignal.abort());
    if (!(runner instanceof PythonProcess)) {
      const { variables = [], ...result } = runner;
      // The error may quote a secret among them.
      attempt.addVariables(variables);
      return result;
    }
    try {
      const folder = await runner.options.session.ready;
      if (signal.aborted || runner.isRetired) return lost;
      const job = { attempt, task, output, stateBucket: () => this.stateBucket(attempt) };
      return await runTask(runner, job, join(folder ?? "/dev/null", `trace-${runner.pid}`));
    } finally {
      if (group) this.release(group, runner);
      else await runner.close();
    }
  }

  async close(): Promise<void> {
    await Promise.all(Array.from(this.runners, (runner) => runner.close()));
    await (await this.store?.catch(() => undefined))?.close();
  }

  private async stateBucket({ branch, taskId }: Attempt): Promise<Bucket> {
    if (this.options.state) return this.options.state;
    this.store ??= openStore(present(this.options.store, "a runner's store"), { create: false });
    const store = await this.store.catch((error) => {
      this.store = undefined;
      throw error;
    });
    return (await forBranch(store, branch, taskId)).bucket(graphsState.bucket, "expiring");
  }

  private groupOf(code: Code): Group {
    const key = keyOf(code);
    return getOrCreate(this.groups, key, () => new Group(key));
  }

  /** Forgets a group without runners or tasks. A daemon would otherwise keep one for every version ever published. */
  private forgetIfEmpty(group: Group): void {
    if (group.ready + group.starting + group.waiting.size === 0) this.groups.delete(group.key);
  }

  private interpreterOf({ interpreter, dirs }: Omit<Code, "bundle">): string {
    return chooseInterpreter(interpreter, originOf(dirs), this.options.launcher.env);
  }

  private takeIdle(group: Group, code: Code): PythonProcess | undefined {
    for (let idle = group.idle.pop(); idle; idle = group.idle.pop()) {
      clearTimeout(idle.timer);
      this.idleCount--;
      const { runner } = idle;
      // The user may have created a `.venv` since.
      if (!runner.isRetired && !runner.isOutdated && runner.options.interpreter === this.interpreterOf(code))
        return runner;
      this.discard(group, runner);
    }
    return undefined;
  }

  private waitFor(group: Group, { signal }: Attempt, task: PythonTask): Promise<Opened> {
    return new Promise((resolve) => {
      const abort = (): void => waiter.resolve(lost);
      signal.addEventListener("abort", abort);
      const waiter: Waiter = {
        task,
        sinceMs: performance.now(),
        resolve(opened) {
          group.waiting.delete(waiter);
          signal.removeEventListener("abort", abort);
          resolve(opened);
        },
      };
      if (signal.aborted) {
        this.forgetIfEmpty(group);
        return waiter.resolve(lost);
      }
      group.waiting.add(waiter);
      this.grow(group);
    });
  }

  /**
   * Starts runners for the waiting tasks. Beyond one for each core, it does so only for a task that has waited as long
   * as a start takes: short tasks get through the present runners sooner.
   */
  private grow(group: Group): void {
    let covered = group.starting;
    for (const { task, sinceMs } of group.waiting) {
      if (covered-- > 0) continue;
      if (group.starting >= cores) return;
      const count = group.ready + group.starting;
      const dueAtMs = Math.max(count < cores ? 0 : sinceMs + group.startMs, count === 0 ? 0 : group.retryAtMs);
      const leftMs = dueAtMs - performance.now();
      if (leftMs <= 0) void this.start(group, task);
      else {
        group.timer ??= setTimeout(() => {
          group.timer = undefined;
          this.grow(group);
        }, leftMs).unref();
        return;
      }
    }
  }

  private async start(group: Group, task: PythonTask): Promise<void> {
    const startedAtMs = performance.now();
    group.starting++;
    const opening = this.open(task);
    const runner = await opening.catch(() => undefined);
    group.starting--;
    if (!(runner instanceof PythonProcess)) {
      // Top-level code may take what only one process can have, such as a DuckDB file. The others then do the work.
      if (group.ready + group.starting > 0) group.retryAtMs = performance.now() + spareMs + 10 * group.startMs;
      else for (const waiter of group.waiting) waiter.resolve(opening);
      this.grow(group);
      return this.forgetIfEmpty(group);
    }
    group.startMs = performance.now() - startedAtMs;
    group.ready++;
    // Every runner gets one task done, even if tasks keep changing a file that it has read.
    const [first] = group.waiting;
    if (first) first.resolve(runner);
    else this.release(group, runner);
    this.grow(group);
  }

  private async open({ interpreter, dirs, read }: PythonTask, signal?: Attempt["signal"]): Promise<Opened> {
    const [bundle, { folder }] = await Promise.all([read(), this.options.launcher.session()]);
    const scratch = folder && join(folder, `python-${++this.spawned}`);
    const runner = await this.spawn(interpreter, dirs, { ...decodeModules(bundle), scratch });
    const loading = runner.expect<LoadedReport>();
    const abort = (): void => void runner.close();
    if (signal?.aborted) abort();
    signal?.addEventListener("abort", abort);
    const loaded = await loading;
    signal?.removeEventListener("abort", abort);
    if (loaded.type === "loaded") return runner;
    if (isOutOfDescriptors(loaded.failure.message))
      throw new UserError(`cannot start a Python runner: ${outOfDescriptors}`);
    if (signal?.aborted || runner.options.session.isExiting) return lost;
    return { ...transient(describeFailure(loaded.failure, dirs.work)), variables: [...runner.variables] };
  }

  private release(group: Group, runner: PythonProcess): void {
    const [next] = group.waiting;
    if (runner.isRetired || (next && runner.isOutdated)) this.discard(group, runner);
    else if (next) next.resolve(runner);
    else {
      const close = (): void => {
        group.idle.splice(group.idle.indexOf(idle), 1);
        this.idleCount--;
        this.discard(group, runner);
        this.forgetIfEmpty(group);
      };
      const isSpare = group.idle.length >= cores || this.idleCount >= idleMax;
      const idle = { runner, timer: setTimeout(close, isSpare ? spareMs : idleMs).unref() };
      group.idle.push(idle);
      this.idleCount++;
    }
    this.forgetIfEmpty(group);
  }

  private discard(group: Group, runner: PythonProcess): void {
    group.ready--;
    void runner.close();
    this.grow(group);
  }
}
