// A worker's hosts: which one a task goes to, and where it goes when that one dies.
import { existsSync } from "node:fs";
import { availableParallelism, totalmem } from "node:os";
import { join } from "node:path";
import { decodeBundle } from "../definition/bundle.js";
import type { Attempt, Ending, Script } from "../model/task.js";
import type { Launcher } from "../operators/launcher/launcher.js";
import { transient } from "../operators/output.js";
import type { StoreAddress } from "../store/location.js";
import { HostChild } from "./child.js";
import { type Displaced, Host, type Job } from "./host.js";
import { installBundle } from "./install.js";
import type { Load } from "./protocol.js";

export interface HostsOptions {
  readonly launcher: Launcher;
  /** For the functions' `state`. */
  readonly store: StoreAddress | undefined;
  /** Takes output that is no task's. */
  readonly onStray: (bytes: Buffer) => void;
}

type Code = Pick<Script, "bundle" | "places" | "read">;

/** The hosts that the tasks of one bundle share. */
interface Group {
  readonly hosts: Set<Host>;
  installed: Promise<Omit<Load, "inspects">> | undefined;
  /** Hosts are opened one at a time, so that tasks which come together do not each open one. */
  opening: Promise<unknown> | undefined;
}

const idleMs = 60_000;
/** A host that has not answered for this long is busy computing, and is passed over. */
const busyMs = 200;
const hostsMax = availableParallelism();
/** How many tasks may be tried alone at once: in half of the memory, at 128 MiB each. */
const trialsMax = Math.max(4, Math.floor(Math.min(totalmem(), process.constrainedMemory() || Infinity) / 2 ** 28));

export class Hosts {
  private readonly groups = new Map<string, Group>();
  private readonly children = new Set<HostChild>();
  private readonly waitingTrials: (() => void)[] = [];
  private trials = 0;

  constructor(private readonly options: HostsOptions) {}

  /** A process that can boot while its bundle is being made. */
  async spawn(cwd: string): Promise<HostChild> {
    const { launcher, store } = this.options;
    const child = new HostChild(
      await launcher.live(),
      { ...launcher.env, ...(store && { FRESHET_STORE: store.location }) },
      cwd,
    );
    this.children.add(child);
    void child.closed.then(() => this.children.delete(child));
    return child;
  }

  /** Loads a script for its graphs. Its tasks then go to that host too, so that its top-level code runs no second time. */
  inspect(code: Code, child: HostChild): Promise<Host> {
    return this.open(code, { isShared: true, child });
  }

  /** Runs a node's function, or puts an operator's `output` through its schema. */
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
      const result: Ending | Displaced = signal.aborted ? { kind: "lost" } : await host.run(job);
      if (result.kind !== "displaced") return result;
      // Twice is enough: a long task must not be starved by one neighbour after another.
      const goesAlone = result.isSuspect || displacements === 2;
      const how = result.isSuspect ? result.why.split(";")[0] : "another task ended its process";
      if (result.hadStarted) log.write(`[freshet: ${how}; running it again${goesAlone ? ", alone" : ""}]\n`);
      if (goesAlone) return this.tryAlone(job, script);
    }
  }

  async close(): Promise<void> {
    await Promise.all(Array.from(this.children, (child) => child.close()));
  }

  private groupOf({ bundle, places }: Code): Group {
    const key = `${bundle} ${places.dir}\0${places.work}`;
    const group = this.groups.get(key) ?? { hosts: new Set(), installed: undefined, opening: undefined };
    this.groups.set(key, group);
    return group;
  }

  /** Undefined if another should be opened: there are cores to spare, and each host has work. */
  private leastBusy(code: Code): Host | undefined {
    let [best, bestLoad, count]: [Host | undefined, number, number] = [undefined, Infinity, 0];
    for (const host of this.groupOf(code).hosts) {
      if (host.isRetired) continue;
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

  private async open(code: Code, { isShared, child }: { isShared: boolean; child?: HostChild }): Promise<Host> {
    const group = this.groupOf(code);
    let load = await group.installed?.catch(() => undefined);
    // Its folder goes with a launcher that dies.
    if (!load || !existsSync(load.path)) {
      group.installed = this.install(code);
      load = await group.installed;
    }
    const host = new Host(
      child ?? (await this.spawn(code.places.work)),
      { ...load, inspects: child !== undefined },
      this.options.onStray,
    );
    host.isRetired = !isShared;
    let idle: NodeJS.Timeout | undefined;
    const closeIfIdle = (): void => {
      if (host.size > 0) return;
      host.isRetired = true;
      void host.child.close();
    };
    host.onIdle = () => {
      if (host.isRetired) closeIfIdle();
      else idle = idle?.refresh() ?? setTimeout(closeIfIdle, idleMs).unref();
    };
    group.hosts.add(host);
    void host.child.closed.then(async () => {
      clearTimeout(idle);
      group.hosts.delete(host);
      // A package that was missing may be there next time.
      if ("failure" in (await host.loaded)) group.installed = undefined;
    });
    return host;
  }

  private async install({ places: { dir }, read }: Code): Promise<Omit<Load, "inspects">> {
    const bundle = decodeBundle(await read());
    const path = installBundle(bundle, dir, (await this.options.launcher.session()).folder);
    return { path, file: join(dir, bundle.file), ownModules: bundle.ownModules, store: this.options.store };
  }

  private async runAlone(job: Job, script: Script): Promise<Ending> {
    const host = await this.open(script, { isShared: false });
    const result: Ending | Displaced = job.attempt.signal.aborted ? { kind: "lost" } : await host.run(job);
    await host.child.close();
    return result.kind === "displaced" ? transient(result.why) : result;
  }

  private async tryAlone(job: Job, script: Script): Promise<Ending> {
    if (++this.trials > trialsMax) await new Promise<void>((resume) => this.waitingTrials.push(resume));
    try {
      return job.attempt.signal.aborted ? { kind: "lost" } : await this.runAlone(job, script);
    } finally {
      this.trials--;
      this.waitingTrials.shift()?.();
    }
  }
}
