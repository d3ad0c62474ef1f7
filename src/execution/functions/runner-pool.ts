// A worker's pool of function runners: picks the runner for a task, and another one if that runner dies.

import { existsSync } from "node:fs";
import { availableParallelism, totalmem } from "node:os";
import { join } from "node:path";
import { taskEnv, taskFolder } from "../../core/branches/places.js";
import type { Directories } from "../../core/records/records.js";
import type { Attempt, AttemptResult, Script } from "../../core/runs/task.js";
import { decodeBundle } from "../../definition/typescript/bundle/bundle.js";
import { realPathOf } from "../../platform/folders.js";
import { optimiseAsUsual } from "../../platform/heap.js";
import type { StoreAddress } from "../../storage/location.js";
import { Budget } from "../../util/async/budget.js";
import { isOutOfDescriptors, outOfDescriptors, UserError } from "../../util/errors.js";
import type { Launcher } from "../launcher/launcher.js";
import { transient } from "../output.js";
import { lost, type RunnerJob, type RunnerResult } from "./attempt-results.js";
import { type InstalledBundle, installBundle, uninstallBundle } from "./install.js";
import type { LoadCommand } from "./protocol.js";
import { Runner } from "./runner.js";
import { RunnerProcess } from "./runner-process.js";
import { StrayOutput } from "./stray-output.js";

interface RunnerPoolOptions {
  readonly launcher: Launcher;
  /** The store behind the functions' `state`. */
  readonly store: StoreAddress | undefined;
  /** Receives output that belongs to no task. */
  readonly onStray: (text: string) => void;
}

type Code = Pick<Script, "bundle" | "dirs" | "read">;

type Installed = Omit<LoadCommand, "inspects"> & InstalledBundle;

/** The runners that the tasks of one bundle share. */
interface Group {
  readonly runners: Set<Runner>;
  installed: Promise<Installed> | undefined;
  /** The runner that is opening. Tasks that arrive together wait for it, instead of each opening one. */
  opening: Promise<unknown> | undefined;
}

const idleMs = 60_000;
/** How long a runner may be silent before it counts as busy computing, and is avoided. */
const silentMs = 200;
const runnersMax = availableParallelism();
/** How many tasks may be retried in runners of their own at once: half of the memory, at 128 MiB each. */
const soloRetriesMax = Math.max(4, Math.floor(Math.min(totalmem(), process.constrainedMemory() || Infinity) / 2 ** 28));

const groupKey = ({ bundle, dirs }: Code): string => `${bundle} ${dirs.dir}\0${dirs.work}\0${dirs.branch?.work}`;

/** Throws if a runner failed to load for lack of file descriptors, which must not count against the task. */
async function checkDescriptors(runner: Runner): Promise<void> {
  const loaded = await runner.loaded;
  if ("failure" in loaded && isOutOfDescriptors(loaded.failure.message))
    throw new UserError(`cannot start a function runner: ${outOfDescriptors}`);
}

export class RunnerPool {
  private readonly groups = new Map<string, Group>();
  private readonly children = new Set<RunnerProcess>();
  private readonly soloRetries = new Budget(soloRetriesMax);

  constructor(readonly options: RunnerPoolOptions) {
    optimiseAsUsual();
  }

  /** Starts a runner's process, which can boot while its bundle is being built. */
  async spawn(dirs: Directories): Promise<RunnerProcess> {
    const { launcher } = this.options;
    const child = new RunnerProcess(await launcher.live(), taskEnv(launcher.env, dirs), taskFolder(dirs));
    this.children.add(child);
    void child.closed.then(() => this.children.delete(child));
    return child;
  }

  /** Loads a bundle to read its graphs. Tasks then use the same runner, so the top-level code runs only once. */
  async inspect(code: Code, child: RunnerProcess): Promise<{ runner: Runner } & Pick<Installed, "storedText">> {
    const { storedText } = await this.installed(code);
    return { runner: await this.open(code, { isShared: true, child }), storedText };
  }

  /** Runs a node's function, or validates an operator's `output` with the node's schema. */
  async run(attempt: Attempt, script: Script, output?: string): Promise<AttemptResult> {
    const { params, signal, log } = attempt;
    const isFunction = params.operator === "function";
    const job = { attempt, output, timeout: isFunction ? params.timeout : undefined };
    if (isFunction && params.isolate) return this.runAlone(job, script);
    for (let interruptions = 1; ; interruptions++) {
      let runner = this.leastBusy(script);
      while (!runner) {
        await this.openAnother(script);
        runner = this.leastBusy(script);
      }
      const result: RunnerResult = signal.aborted ? lost : await runner.run(job);
      if (result.kind === "failed") await checkDescriptors(runner);
      if (result.kind !== "interrupted") return result;
      // After two interruptions the task runs alone, so that other tasks cannot starve a long one.
      const goesAlone = result.isSuspect || interruptions === 2;
      const how = result.isSuspect ? result.why.split(/[;\n]/)[0] : "another task ended its process";
      if (result.hadStarted) log.write(`[freshet: ${how}; running it again${goesAlone ? ", alone" : ""}]\n`);
      const restart = (): unknown => isFunction && result.hadStarted && attempt.throttle.restart?.(signal);
      const alone = async (): Promise<AttemptResult> => {
        await restart();
        return signal.aborted ? lost : this.runAlone(job, script);
      };
      if (goesAlone) return this.soloRetries.spend(1, alone);
      await restart();
    }
  }

  async close(): Promise<void> {
    await Promise.all(Array.from(this.children, (child) => child.close()));
  }

  private groupOf(code: Code): Group {
    const key = groupKey(code);
    const group = this.groups.get(key) ?? { runners: new Set(), installed: undefined, opening: undefined };
    this.groups.set(key, group);
    return group;
  }

  /** Returns the least busy runner, or undefined if all have work and there is a core for another. */
  private leastBusy(code: Code): Runner | undefined {
    let [best, bestLoad, count]: [Runner | undefined, number, number] = [undefined, Infinity, 0];
    for (const runner of this.groupOf(code).runners) {
      runner.retireIfOutdated();
      if (runner.isRetired || runner.child.session.isExiting) continue;
      const load = runner.taskCount + (runner.child.silentMs > silentMs ? 1e6 : 0);
      if (load < bestLoad) [best, bestLoad] = [runner, load];
      count++;
    }
    return bestLoad === 0 || count >= runnersMax ? best : undefined;
  }

  private openAnother(code: Code): Promise<unknown> {
    const group = this.groupOf(code);
    group.opening ??= this.open(code, { isShared: true }).finally(() => {
      group.opening = undefined;
    });
    return group.opening;
  }

  private async installed(code: Code): Promise<Installed> {
    const group = this.groupOf(code);
    for (;;) {
      group.installed ??= this.install(code);
      const { installed } = group;
      const load = await installed.catch((error) => {
        if (group.installed === installed) group.installed = undefined;
        throw error;
      });
      // A dying launcher kills the runners before it removes the bundle's folder, so wait for a live one.
      await this.options.launcher.live();
      if (existsSync(load.path)) return load;
      if (group.installed === installed) group.installed = undefined;
    }
  }

  private async open(code: Code, { isShared, child }: { isShared: boolean; child?: RunnerProcess }): Promise<Runner> {
    const { storedText: _, ...installed } = await this.installed(code);
    const load = { ...installed, inspects: child !== undefined };
    const runner = new Runner(child ?? (await this.spawn(code.dirs)), load, new StrayOutput(this.options.onStray));
    runner.isRetired = !isShared;
    const closeIfIdle = (): void => {
      if (runner.taskCount > 0) return;
      runner.isRetired = true;
      void runner.child.close();
    };
    let idle: NodeJS.Timeout | undefined;
    void runner.loaded.then(() => {
      idle = setTimeout(closeIfIdle, idleMs).unref();
    });
    runner.onIdle = () => (runner.isRetired ? closeIfIdle() : idle?.refresh());
    const group = this.groupOf(code);
    group.runners.add(runner);
    void runner.child.closed.then(async () => {
      group.runners.delete(runner);
      // A missing package may be installed by the next time.
      if ("failure" in (await runner.loaded)) group.installed = undefined;
      clearTimeout(idle);
      setTimeout(() => this.uninstallIfUnused(code, load.path), idleMs).unref();
    });
    return runner;
  }

  private uninstallIfUnused(code: Code, path: string): void {
    const { runners, opening } = this.groupOf(code);
    if (runners.size > 0 || opening) return;
    this.groups.delete(groupKey(code));
    uninstallBundle(path);
  }

  private async install({ dirs, read }: Code): Promise<Installed> {
    const bundle = decodeBundle(await read());
    // A worker that lacks the project's folder has its packages in its working folder.
    const home = [dirs.origin ?? dirs.dir, dirs.work].find(existsSync) ?? dirs.dir;
    // The bundle's paths are relative to the real folder, not to a link to it.
    const installed = await installBundle(bundle, realPathOf(home), (await this.options.launcher.session()).folder);
    return {
      ...installed,
      file: join(realPathOf(dirs.dir), bundle.file),
      ownModules: bundle.ownModules,
      store: this.options.store,
    };
  }

  private async runAlone(job: RunnerJob, script: Script): Promise<AttemptResult> {
    const runner = await this.open(script, { isShared: false });
    const result: RunnerResult = job.attempt.signal.aborted ? lost : await runner.run(job);
    await runner.child.close();
    if (result.kind === "failed") await checkDescriptors(runner);
    return result.kind === "interrupted" ? transient(result.why) : result;
  }
}
