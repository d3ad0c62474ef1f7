// The engine joins a process's heartbeat, leases, worker and schedulers.
import { once, setMaxListeners } from "node:events";
import { every, type ProcessLocation } from "../core/platform.js";
import { poolsOf } from "../core/pools/queues.js";
import type { DeclaredPool, Directories, Hashes, HeartbeatRecord, RunName, Slots } from "../core/records/records.js";
import { keyPatterns, storeKeys } from "../core/records/store-keys.js";
import type { RunView } from "../core/runs/run-view.js";
import type { Execute, RunRef } from "../core/runs/task.js";
import { changedNames } from "../core/staleness/fingerprint.js";
import type { Watch } from "../storage/contract/records.js";
import { storeFormat } from "../storage/format.js";
import { hashRecordedVariables } from "../storage/records/env-variables.js";
import { RunFeed } from "../storage/records/run-feed.js";
import { present } from "../util/errors.js";
import type { Logger } from "../util/logger.js";
import { plural } from "../util/text.js";
import { FleetQueue } from "./coordination/fleet-queue.js";
import { Heartbeat } from "./coordination/heartbeat.js";
import { Leases } from "./coordination/leases.js";
import { RunPermits } from "./coordination/run-permits.js";
import type { WorkerRegistry } from "./coordination/worker-registry.js";
import type { OnceRules } from "./scheduler/once-waits.js";
import { RunLimiter } from "./scheduler/run-limiter.js";
import { Scheduler, type SchedulerOptions } from "./scheduler/scheduler.js";
import { Turns } from "./turns/turns.js";
import { Worker, type WorkerOptions } from "./worker/worker.js";

export interface EngineOptions
  extends Pick<
      WorkerOptions,
      "records" | "platform" | "localize" | "branchTasks" | "tableWorker" | "setDeadline" | "onError"
    >,
    Pick<SchedulerOptions, "queueAlerts" | "observer"> {
  /**
   * - `run` drives the runs given to `serve`, and keeps their tasks to itself.
   * - `daemon` and `dev` join the fleet, if the store has one. Their leader calls `createScheduler`.
   * - `worker` only takes the fleet's tasks.
   * - `finalizer` drives the runs given to `finalize`. It has no heartbeat and no worker.
   */
  readonly role: "run" | "daemon" | "dev" | "worker" | "finalizer";
  /** Runs an attempt. Required, like `locate`, in every role but `finalizer`. */
  readonly execute?: Execute;
  readonly locate?: () => ProcessLocation;
  /** The worker's slots. Absent in a process that runs no tasks. */
  readonly slots?: Slots;
  /** Makes a daemon run schedules and triggers. */
  readonly runsSchedules?: boolean;
  /** Makes a daemon exit once nothing is left to do. It takes none of a fleet's tasks before `joinFleet`. */
  readonly exitsWhenDone?: boolean;
  /** Adds hashes of the environment variables that published graphs depend on to the heartbeat. */
  readonly showsVariables?: boolean;
  /** Logs a task that this machine cannot start, which then waits. Without a logger, such a task is an error. */
  readonly log?: Logger;
}

export interface ServeOptions {
  readonly dirs: Directories;
  /** Starts or changes the run. Called once, after the lease is taken or found to be held. */
  prepare(): Promise<unknown>;
  /** Called once if another live process has the run's lease and will continue the run. */
  onHeld?(holder: HeartbeatRecord): void;
  /** Reports whether the run is idle in this process, because it only waits or another process drives it. */
  readonly onWaiting?: (isWaiting: boolean) => void;
}

/** The most offers that wait in a fleet's pool. More would only be repeated while every slot is taken. */
const offersMax = 256;

export class Engine<Options extends EngineOptions = EngineOptions> {
  onRateWait: WorkerOptions["onRateWait"];
  readonly heartbeat: Heartbeat;
  readonly leases: Leases;
  readonly permits: RunPermits;
  readonly fleetQueue: FleetQueue | undefined;
  private readonly turns: Turns;
  private readonly isAttended: boolean;
  private readonly stopping = new AbortController();
  private readonly serving = new Set<Promise<unknown>>();
  /** The published `max_active_runs` of each served graph. A local file cannot raise it. */
  private readonly publishedLimits = new Map<string, number | undefined>();
  private readonly openFeed: RunFeed | undefined;
  private worker?: Worker;
  private scheduler?: Scheduler;
  private pools?: Watch;
  private variablesWatch?: Watch;
  private draining?: true;
  private variables?: Hashes;
  private tasksStopped?: Promise<unknown>;

  private constructor(readonly options: Options) {
    const { records, platform, role, locate, slots, runsSchedules, exitsWhenDone, onError } = options;
    this.isAttended = role === "run" || role === "finalizer";
    const shared = this.isAttended ? undefined : records.store.queue;
    this.fleetQueue = shared && new FleetQueue(records, shared, onError);
    this.openFeed = role === "worker" ? undefined : new RunFeed(records, onError);
    this.turns = new Turns({ records, clock: platform.clock, feed: this.openFeed, onError });
    this.heartbeat = new Heartbeat(records, platform, () => ({
      ...present(locate, "the process's location")(),
      role: role === "finalizer" ? undefined : role,
      fires: runsSchedules,
      once: exitsWhenDone || undefined,
      slots,
      fleet: shared && true,
      format: shared && storeFormat,
      draining: this.draining,
      variables: this.variables,
    }));
    const watched = role === "worker" ? keyPatterns.allPoolLeases : undefined;
    this.leases = new Leases(records, platform, this.heartbeat, onError, watched);
    this.permits = new RunPermits(records, this.leases, onError);
    // There is one listener for each served run.
    setMaxListeners(0, this.stopping.signal);
  }

  static async start<Options extends EngineOptions>(options: Options): Promise<Engine<Options>> {
    const { role } = options;
    const engine = new Engine(options);
    await Promise.all([engine.openFeed?.start(), role === "finalizer" ? undefined : engine.startWorker()]);
    if (engine.isAttended) {
      const limitOf = (graph: string, own = Infinity) => Math.min(own, engine.publishedLimits.get(graph) ?? own);
      const permits = role === "run" ? engine.permits : undefined;
      engine.scheduler = engine.createScheduler(new RunLimiter({ limitOf, permits }));
    }
    return engine;
  }

  get feed(): RunFeed {
    return present(this.openFeed, "a worker's run feed");
  }

  /** Creates a scheduler, which offers to the fleet if given the worker registry, and otherwise to this process. */
  createScheduler(limiter: RunLimiter, registry?: WorkerRegistry, once?: OnceRules): Scheduler {
    const { feed, turns, worker, heartbeat } = this;
    return new Scheduler({
      ...this.options,
      feed,
      turns,
      worker,
      limiter,
      once,
      self: heartbeat.id,
      countsLosses: !this.isAttended,
      fleet: registry && {
        queue: present(this.fleetQueue, "a fleet's queue"),
        slotsOf: (pool) => Math.min(offersMax, registry.slotsOf(poolsOf(pool)[0])),
        seemsAlive: (worker) => registry.seemsAlive(worker),
        wasCutOff: () => heartbeat.pauses.wasRecentlyPaused,
      },
    });
  }

  /** Returns how many tasks of a pool this process may run at once. */
  slotsOf(pool: string, declared?: readonly DeclaredPool[]): number {
    return this.worker?.slotsOf(pool, declared) ?? 0;
  }

  /** Has the worker take tasks from the fleet's queue, if the store has one. */
  async joinFleet(): Promise<void> {
    const { fleetQueue } = this;
    if (!fleetQueue || this.pools) return;
    this.pools = await fleetQueue.watchPools((pool) => this.worker?.serve(pool, fleetQueue));
    this.pools.done.catch(this.options.onError);
  }

  /** Drives a run to its end. If another process drives it, waits, and takes over if that process dies. */
  serve(name: RunName, options: ServeOptions): Promise<RunView | undefined> {
    const served = this.serveUntilDone(name, options).finally(() => this.serving.delete(served));
    this.serving.add(served);
    return served;
  }

  /** Holds back a graph's batches until `start` has ended, by when the runs that belong together must be served. */
  together(graph: string, start: () => Promise<unknown>): Promise<void> {
    return present(this.scheduler, "the engine's own scheduler").together(graph, start);
  }

  /** Serves one run and then stops the engine. @throws the signal's reason, if it aborts before the run finishes. */
  async serveAndStop(name: RunName, options: ServeOptions, signal: AbortSignal): Promise<RunView> {
    const aborted = signal.aborted ? undefined : once(signal, "abort").then(() => undefined);
    const view = await Promise.race([this.serve(name, options), aborted]).finally(() => this.stop());
    if (!view) throw signal.reason;
    return view;
  }

  /** Records the results that need no task, such as marks. Resolves when the run has finished, or needs a worker. */
  async finalize(name: RunName): Promise<void> {
    const scheduler = present(this.scheduler, "the engine's own scheduler");
    const driving = scheduler.drive(name, {});
    let view: RunView | undefined;
    const unrecorded = new Set<string>();
    const leaveIfDone = (): void => {
      if (view?.run.state === "active" && unrecorded.size === 0 && view.totals.ready > 0) scheduler.abandon(name);
    };
    const unfollow = this.feed.follow(name, {
      reset(next) {
        view = next;
        unrecorded.clear();
        for (const node of next.graph.nodes) {
          const task = next.taskStateOf(node)?.value;
          const hasEnded = task?.state === "ended" && task.rerun === next.rerunCountOf(node);
          if ((hasEnded || next.markOf(node)) && !next.currentRecordOf(node)) unrecorded.add(node.name);
        }
        leaveIfDone();
      },
      changed(node) {
        if (view?.currentRecordOf(node)) unrecorded.delete(node.name);
        leaveIfDone();
      },
      // The scheduler reports the error.
      failed() {},
    });
    await driving.finally(unfollow);
  }

  /**
   * Stops taking tasks, and returns the runs that had tasks here. Tasks that still run when `graceOver` resolves are
   * stopped without using a retry.
   */
  async drain(graceOver: Promise<unknown>): Promise<RunRef[]> {
    const { log, onError } = this.options;
    const worker = present(this.worker, "a finalizer's worker");
    const runs = worker.activeRuns();
    this.draining = true;
    this.heartbeat.renew().catch(onError);
    await Promise.race([worker.drain(), graceOver]);
    const tasks = worker.load;
    const message = `stopping ${plural(tasks, "task")}, to be run again without using a retry`;
    if (tasks > 0) log?.("warn", "stopping_tasks", message, { tasks });
    await worker.stop();
    return runs;
  }

  /** Stops the tasks and leaves their runs for the next process. Pending `serve` calls resolve to `undefined`. */
  async stop(): Promise<void> {
    this.stopping.abort();
    this.tasksStopped ??= Promise.all([this.scheduler?.stop(), this.worker?.stop()]);
    await this.tasksStopped;
    await Promise.allSettled(this.serving);
    await this.turns.committed();
    this.openFeed?.stop();
    await this.permits.idle();
    this.pools?.stop();
    this.variablesWatch?.stop();
    await this.leases.stop();
    if (this.worker) await this.heartbeat.stop();
  }

  /** Calls `action` periodically until the engine stops. */
  every(ms: number, action: () => unknown): void {
    this.stopping.signal.addEventListener("abort", every(this.options.platform.clock, ms, action));
  }

  private async startWorker(): Promise<void> {
    const { options, leases, turns } = this;
    const { records, platform, log, onError } = options;
    if (options.slots && options.showsVariables) {
      await this.hashVariables();
      // A failed read is repeated, and the heartbeat reports problems with the store.
      const again = (): Promise<void> => this.hashVariables().catch(() => {});
      this.every(platform.timings.heartbeatPeriodMs, again);
      // A command waits for the hashes of new variables, and a bucket's period is long. A watch costs nothing there.
      if (records.kind === "bucket") {
        this.variablesWatch = await records.variables.watch({ pattern: storeKeys.variables, from: "now" }, again);
        this.variablesWatch.done.catch(onError);
      }
    }
    await this.heartbeat.start(onError);
    this.worker = await Worker.start({
      ...options,
      leases,
      turns,
      onRateWait: (pool, rates) => this.onRateWait?.(pool, rates),
      runsFiles: this.isAttended || records.branch !== undefined,
      execute: present(options.execute, "the engine's operators"),
      onNotReady: log && ((message) => log("error", "task_hindered", `a task cannot start, and waits: ${message}`)),
    });
    if (!options.exitsWhenDone) await this.joinFleet();
  }

  private async hashVariables(): Promise<void> {
    const { records, platform, onError } = this.options;
    const [before, now] = [this.variables, await hashRecordedVariables(records, platform)];
    this.variables = now;
    if (before && this.worker && !this.draining && changedNames(before, now).length > 0)
      this.heartbeat.renew().catch(onError);
  }

  private async serveUntilDone(name: RunName, options: ServeOptions): Promise<RunView | undefined> {
    const { records, platform } = this.options;
    const { dirs, onWaiting } = options;
    let prepared: Promise<unknown> | undefined;
    let hasReported = false;
    const onHeld = async (holder: HeartbeatRecord): Promise<void> => {
      prepared ??= options.prepare();
      await prepared;
      if (!hasReported && platform.probe(holder) !== "dying") options.onHeld?.(holder);
      hasReported = true;
      onWaiting?.(true);
    };
    for (;;) {
      const release = await this.leases.take(storeKeys.runLease(name), this.stopping.signal, { onHeld });
      if (!release) return undefined;
      let view: RunView | undefined;
      try {
        prepared ??= options.prepare();
        await prepared;
        if (!this.publishedLimits.has(name.graph)) {
          const published = await records.graphs.read(storeKeys.graph(name.graph));
          this.publishedLimits.set(name.graph, published?.max_active_runs);
        }
        onWaiting?.(false);
        view = await present(this.scheduler, "the engine's own scheduler").drive(name, { dirs, onWaiting });
        // The next process must not start a task that is still stopping here.
        if (!view) await this.tasksStopped;
      } finally {
        await release();
      }
      // The run expired just as it was requested, so it is started again.
      if (!view) prepared = undefined;
      // An operation that saw our lease just now expects this process to run the new epoch.
      else if ((await records.runs.read(storeKeys.run(name)))?.epoch === view.run.epoch) return view;
    }
  }
}
