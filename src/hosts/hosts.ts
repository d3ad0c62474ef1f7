// A worker's pool of function runners: picks the runner for a task, and another one if that runner dies.
import { existsSync } from "node:fs";
import { availableParallelism, totalmem } from "node:os";
import { join } from "node:path";
import { decodeBundle } from "../definition/bundle.js";
import { lacksDescriptors, outOfDescriptors, UserError } from "../model/errors.js";
import type { Attempt, Ending, Script } from "../model/task.js";
import type { Launcher } from "../operators/launcher/launcher.js";
import { transient } from "../operators/output.js";
import type { StoreAddress } from "../store/location.js";
import { realPathOf } from "../system/folders.js";
import { HostChild } from "./child.js";
import { Host } from "./host.js";
import { type InstalledBundle, installBundle, uninstallBundle } from "./install.js";
import type { Load } from "./protocol.js";
import { Strays } from "./strays.js";
import { type Displaced, type Job, lost } from "./verdicts.js";

export interface HostsOptions {
  readonly launcher: Launcher;
  /** The store behind the functions' `state`. */
  readonly store: StoreAddress | undefined;
  /** Receives output that belongs to no task. */
  readonly onStray: (text: string) => void;
}

type Code = Pick<Script, "bundle" | "places" | "read">;

type Installed = Omit<Load, "inspects"> & InstalledBundle;

/** The runners that the tasks of one bundle share. */
interface Group {
  readonly hosts: Set<Host>;
  installed: Promise<Installed> | undefined;
  /** Runners open one at a time, so that tasks which arrive together do not each open one. */
  opening: Promise<unknown> | undefined;
}

const idleMs = 60_000;
/** A runner that has not answered for this long is busy computing, and is avoided. */
const busyMs = 200;
const hostsMax = availableParallelism();
/** How many tasks may be retried in runners of their own at once: half of the memory, at 128 MiB each. */
const trialsMax = Math.max(4, Math.floor(Math.min(totalmem(), process.constrainedMemory() || Infinity) / 2 ** 28));

const keyOf = ({ bundle, places }: Code): string => `${bundle} ${places.dir}\0${places.work}`;

/** Throws if a runner failed to load for lack of file descriptors, which must not count against the task. */
async function checkDescriptors(host: Host): Promise<void> {
  const loaded = await host.loaded;
  if ("failure" in loaded && lacksDescriptors(loaded.failure.message))
    throw new UserError(`cannot start a host for functions: ${outOfDescriptors}`);
}

export class Hosts {
  private readonly groups = new Map<string, Group>();
  private readonly children = new Set<HostChild>();
  private readonly waitingTrials: (() => void)[] = [];
  private trials = 0;

  constructor(readonly options: HostsOptions) {}

  /** Starts a runner's process, which can boot while its bundle is being built. */
  async spawn(cwd: string): Promise<HostChild> {
    const { launcher } = this.options;
    const child = new HostChild(await launcher.live(), launcher.env, cwd);
    this.children.add(child);
    void child.closed.then(() => this.children.delete(child));
    return child;
  }

  /** Loads a script to read its graphs. Tasks then use the same runner, so the top-level code runs only once. */
  async inspect(code: Code, child: HostChild): Promise<{ host: Host } & Pick<Installed, "storedText">> {
    const { storedText } = await this.installed(code);
    return { host: await this.open(code, { isShared: true, child }), storedText };
  }

  /** Runs a node's function, or validates an operator's `output` with the node's schema. */
  async run(attempt: Attempt, script: Script, output?: string): Promise<Ending> {
    const { params, signal, log } = attempt;
    const isFunction = params.operator === "function";
    const job = { attempt, output, timeout: isFunction ? params.timeout : undefined };
    if (isFunction && params.isolate) return this.runAlone(job, script);
    for (let displacements = 1; ; displacements++) {
      let host = this.leastBusy(script);
      while (!host) {
        await this.openAnother(script);
        host = this.leastBusy(script);
      }
      const result: Ending | Displaced = signal.aborted ? lost : await host.run(job);
      if (result.kind === "failed") await checkDescriptors(host);
      if (result.kind !== "displaced") return result;
      // After two interruptions the task runs alone, so that other tasks cannot starve a long one.
      const goesAlone = result.isSuspect || displacements === 2;
      const how = result.isSuspect ? result.why.split(/[;\n]/)[0] : "another task ended its process";
      if (result.hadStarted) log.write(`[freshet: ${how}; running it again${goesAlone ? ", alone" : ""}]\n`);
      if (goesAlone) return this.tryAlone(job, script);
    }
  }

  async close(): Promise<void> {
    await Promise.all(Array.from(this.children, (child) => child.close()));
  }

  private groupOf(code: Code): Group {
    const key = keyOf(code);
    const group = this.groups.get(key) ?? { hosts: new Set(), installed: undefined, opening: undefined };
    this.groups.set(key, group);
    return group;
  }

  /** Returns the least busy runner, or undefined if all have work and there is a core for another. */
  private leastBusy(code: Code): Host | undefined {
    let [best, bestLoad, count]: [Host | undefined, number, number] = [undefined, Infinity, 0];
    for (const host of this.groupOf(code).hosts) {
      host.retireIfOutdated();
      if (host.isRetired || host.child.session.isGoing) continue;
      const load = host.size + (host.child.silentMs > busyMs ? 1e6 : 0);
      if (load < bestLoad) [best, bestLoad] = [host, load];
      count++;
    }
    return bestLoad === 0 || count >= hostsMax ? best : undefined;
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

  private async open(code: Code, { isShared, child }: { isShared: boolean; child?: HostChild }): Promise<Host> {
    const { storedText: _, ...installed } = await this.installed(code);
    const load = { ...installed, inspects: child !== undefined };
    const host = new Host(child ?? (await this.spawn(code.places.work)), load, new Strays(this.options.onStray));
    host.isRetired = !isShared;
    const closeIfIdle = (): void => {
      if (host.size > 0) return;
      host.isRetired = true;
      void host.child.close();
    };
    let idle: NodeJS.Timeout | undefined;
    void host.loaded.then(() => {
      idle = setTimeout(closeIfIdle, idleMs).unref();
    });
    host.onIdle = () => (host.isRetired ? closeIfIdle() : idle?.refresh());
    const group = this.groupOf(code);
    group.hosts.add(host);
    void host.child.closed.then(async () => {
      group.hosts.delete(host);
      // A missing package may be installed by the next time.
      if ("failure" in (await host.loaded)) group.installed = undefined;
      clearTimeout(idle);
      setTimeout(() => this.tidy(code, load.path), idleMs).unref();
    });
    return host;
  }

  /** Removes an installed bundle that no runner uses. */
  private tidy(code: Code, path: string): void {
    const { hosts, opening } = this.groupOf(code);
    if (hosts.size > 0 || opening) return;
    this.groups.delete(keyOf(code));
    uninstallBundle(path);
  }

  private async install({ places, read }: Code): Promise<Installed> {
    const bundle = decodeBundle(await read());
    // A worker that lacks the project's folder has its packages in its working folder.
    const home = [places.origin ?? places.dir, places.work].find(existsSync) ?? places.dir;
    // The bundle's paths are relative to the real folder, not to a link to it.
    const installed = await installBundle(bundle, realPathOf(home), (await this.options.launcher.session()).folder);
    return {
      ...installed,
      file: join(realPathOf(places.dir), bundle.file),
      ownModules: bundle.ownModules,
      store: this.options.store,
    };
  }

  private async runAlone(job: Job, script: Script): Promise<Ending> {
    const host = await this.open(script, { isShared: false });
    const result: Ending | Displaced = job.attempt.signal.aborted ? lost : await host.run(job);
    await host.child.close();
    if (result.kind === "failed") await checkDescriptors(host);
    return result.kind === "displaced" ? transient(result.why) : result;
  }

  private async tryAlone(job: Job, script: Script): Promise<Ending> {
    if (++this.trials > trialsMax) await new Promise<void>((resume) => this.waitingTrials.push(resume));
    try {
      return job.attempt.signal.aborted ? lost : await this.runAlone(job, script);
    } finally {
      this.trials--;
      this.waitingTrials.shift()?.();
    }
  }
}
