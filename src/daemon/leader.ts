// The leader: everything that a daemon does while it holds the daemon lease. All of its state is also in the store.

import { setMaxListeners } from "node:events";
import { every } from "../core/platform.js";
import type { GraphRecord } from "../core/records/records.js";
import { keyPatterns, lastKeyPart, storeKeys } from "../core/records/store-keys.js";
import { lastOnceStart } from "../engine/coordination/lease-holders.js";
import type { RegistryChange, WorkerRegistry } from "../engine/coordination/worker-registry.js";
import type { Engine, EngineOptions } from "../engine/engine.js";
import { type OnceRules, shortRetryMs } from "../engine/scheduler/once-waits.js";
import { RunLimiter } from "../engine/scheduler/run-limiter.js";
import type { Scheduler } from "../engine/scheduler/scheduler.js";
import { AlertSender, type AlertTransport } from "../features/alerts/alert-sender.js";
import { LatenessMonitor } from "../features/alerts/lateness.js";
import { Backfiller } from "../features/backfills/backfiller.js";
import type { AppContext } from "../features/context.js";
import { type JobContext, watchInJob } from "../features/job-context.js";
import { Retention, type RetentionOptions } from "../features/retention/retention.js";
import { CronScheduler, type InOrder, WaitingTicks } from "../features/schedules/cron-scheduler.js";
import { SourceTriggers } from "../features/triggers/source-triggers.js";
import type { TypedChange } from "../storage/records/typed-bucket.js";
import { Background } from "../util/async/background.js";
import type { Logger } from "../util/logger.js";
import { plural } from "../util/text.js";
import { formatDuration, formatTime } from "../util/time/duration.js";
import type { OnceStart } from "./once.js";
import { RunSupervisor, type RunSupervisorOptions } from "./run-supervisor.js";

export interface LeaderOptions extends RetentionOptions, Pick<RunSupervisorOptions, "copyFolder" | "hasFolder"> {
  /** Sends alerts. Without it, they are left for another daemon. */
  readonly alertTransport?: AlertTransport;
  readonly log: Logger;
}

const clockCheckMs = 1000;
/** A timer that is off by more than this means that the clock jumped. */
const jumpMs = 10_000;
/** How often all open runs are checked, to find those missed after an error or left by an operation that died. */
const rescanMs = 3_600_000;
/** The same in a fleet, where a NATS leader that is cut off may briefly deny that a new run exists. */
const fleetRescanMs = 30_000;

export class Leader {
  readonly graphs = new Map<string, GraphRecord>();
  private readonly stopping = new AbortController();
  private readonly context: JobContext;
  /** The graphs that may work so far. Undefined once all may, as they do from the start without `--once`. */
  private admitted: Set<string> | undefined;
  private readonly limiter: RunLimiter;
  private readonly scheduler: Scheduler;
  private readonly supervisor: RunSupervisor;
  private readonly backfiller: Backfiller;
  private readonly retention: Retention;
  private readonly cron?: CronScheduler;
  private readonly waitingTicks?: WaitingTicks;
  private readonly triggers?: SourceTriggers;
  private readonly alertSender?: AlertSender;
  private readonly lateness?: LatenessMonitor;
  private readonly optionalWaits: OnceRules["optionalWaits"] = new Set();

  constructor(
    private readonly engine: Engine<EngineOptions & AppContext>,
    private readonly options: LeaderOptions,
    /** The fleet's workers, if there is a fleet. */
    private readonly registry: WorkerRegistry | undefined,
    /** Given for `daemon --once`, which admits the graphs in stages and calls `finish`. */
    private readonly once?: OnceStart,
  ) {
    this.admitted = once && new Set();
    const { log, copyFolder, hasFolder, alertTransport } = options;
    const { records, platform, slots, runsSchedules, onError } = engine.options;
    const { signal } = this.stopping;
    // There is one listener for each run that another process drives.
    setMaxListeners(0, signal);
    this.context = { records, platform, log, signal, background: new Background(onError) };
    this.limiter = new RunLimiter({
      limitOf: (graph, own) => (this.graphs.has(graph) ? this.graphs.get(graph)?.max_active_runs : own),
      onBackfillWaiting: (graph, backfill) => {
        this.backfiller.consider(backfill);
        this.triggers?.runIsWaiting(graph);
      },
      permits: engine.permits,
    });
    const { context, limiter } = this;
    const slotsOf = (pool: string): number => registry?.slotsOf(pool) ?? engine.slotsOf(pool);
    const usedUp = new Set<string>();
    const { optionalWaits } = this;
    const isServed = (pool: string): boolean => slotsOf(pool) > 0;
    const rules = once && { firstRevision: once.revision, usedUp, optionalWaits, isServed };
    this.scheduler = engine.createScheduler(limiter, registry, rules);
    engine.onRateWait = (pool, rates) => {
      if (!once || usedUp.has(pool) || rates.every(({ periodMs }) => periodMs <= shortRetryMs)) return;
      usedUp.add(pool);
      this.scheduler.restartWaits();
    };
    this.supervisor = new RunSupervisor(context, {
      engine,
      limiter,
      scheduler: this.scheduler,
      hasWorker: slots !== undefined || registry !== undefined,
      copyFolder,
      hasFolder,
      isHeldBack: (graph) => this.admitted?.has(graph) === false,
    });
    this.backfiller = new Backfiller(context, limiter, slotsOf, this.together);
    this.retention = new Retention(context, options);
    this.cron = runsSchedules ? new CronScheduler(context, this.inOrder, once?.atMs) : undefined;
    this.waitingTicks = runsSchedules ? new WaitingTicks(context) : undefined;
    this.triggers = runsSchedules ? new SourceTriggers(context, limiter, this.together) : undefined;
    this.alertSender = alertTransport && new AlertSender(context, alertTransport);
    // Each start of `--once` would find the assets late that it is about to make, so `finish` checks them.
    this.lateness = alertTransport && !once ? new LatenessMonitor(context) : undefined;
  }

  /** True while any job has work that it can do now, or will do soon. */
  get isBusy(): boolean {
    const { context, scheduler, supervisor, cron, triggers } = this;
    if (context.background.isBusy || scheduler.background.isBusy) return true;
    return Boolean(cron?.isDue || supervisor.isBusy || triggers?.hasDeferredChecks);
  }

  /** True if a node will soon go on without its optional sources. */
  get awaitsOptional(): boolean {
    const soonMs = this.context.platform.clock.now() + shortRetryMs;
    for (const { untilMs } of this.optionalWaits) if (untilMs <= soonMs) return true;
    return false;
  }

  /** A number that rises whenever a job begins some work. */
  get activity(): number {
    return this.context.background.begun + this.scheduler.background.begun;
  }

  async start(): Promise<void> {
    const { records, platform, signal, background, log } = this.context;
    const { feed } = this.engine;
    feed.onRun = (name, run) => {
      const { state } = run;
      // Runs that another process starts in quick succession share batches too.
      if (state === "active" || state === "cancelled")
        void this.scheduler.together(name.graph, () => this.supervisor.consider(name));
      if (state === "active") return;
      this.backfiller.runFinished(name);
      this.waitingTicks?.runFinished(name);
      this.triggers?.runFinished(name, run);
      this.lateness?.consider(name.graph, this.graphs.get(name.graph));
    };
    feed.onAsset = this.triggers?.assetChanged;
    feed.onKeys = this.triggers?.keysChanged;
    if (this.registry) this.registry.onChange = (change) => this.registryChanged(change);
    const isDev = this.engine.options.role === "dev";
    if (!this.once && !isDev && (await lastOnceStart(records)) !== undefined) await this.takeOverFromOnce();
    await watchInJob(this.context, records.graphs, keyPatterns.graphs, (change) => this.graphChanged(change));
    await this.limiter.holdFor(undefined, () => this.supervisor.considerOpenRuns());
    await Promise.all([
      this.once ? undefined : this.backfiller.start(),
      this.waitingTicks?.start(),
      this.alertSender?.start(),
      this.triggers?.start(),
    ]);
    // A `dev` must not apply its short default retention to graphs that a production daemon serves.
    const isGuest = isDev && [...this.graphs.values()].some(({ published_by }) => published_by !== "dev");
    if (!this.once && !records.branch && (!isGuest || this.options.retentionMs !== undefined)) this.retention.start();
    const rescan = (): void => background.run(this.supervisor.considerOpenRuns());
    signal.addEventListener("abort", this.watchClock());
    signal.addEventListener("abort", every(platform.clock, this.registry ? fleetRescanMs : rescanMs, rescan));
    for (const graph of this.graphs.keys()) this.considerGraph(graph);
    const schedules = [...this.graphs.values()].filter(({ schedule, paused }) => schedule && !paused).length;
    const unless = records.branch ? "on a branch" : "without --schedules";
    const summary = this.cron ? `${plural(schedules, "schedule")} to fire` : `no schedule fires ${unless}`;
    log("info", "scheduling", `scheduling: ${plural(this.graphs.size, "graph")} published, ${summary}`, {
      graphs: this.graphs.size,
      schedules: this.cron ? schedules : 0,
    });
  }

  /** Lets more graphs work: their open runs, their schedules and their triggers. */
  async admit(graphs: readonly string[]): Promise<void> {
    for (const graph of graphs) this.admitted?.add(graph);
    await this.limiter.holdFor(undefined, () => this.supervisor.considerOpenRuns());
    for (const graph of graphs) this.considerGraph(graph);
  }

  /** Lets all the rest work: the backfills, the graphs published meanwhile, and the runs of unpublished graphs. */
  async admitAll(): Promise<void> {
    const rest = [...this.graphs.keys()].filter((graph) => !this.admitted?.has(graph));
    this.admitted = undefined;
    await this.admit(rest);
    await this.backfiller.start();
  }

  /** Reads what this process may have written for the jobs that have a watch of their own. */
  async recheck(): Promise<void> {
    await Promise.all([this.waitingTicks?.recheck(), this.scheduler.recheckStateKeys()]);
  }

  /** Lets the triggers and refreshes act that wait for their `debounce`. */
  endDebounces(): void {
    this.triggers?.endDebounces();
  }

  /** Does at once what a daemon that stays up does on timers. */
  async finish(): Promise<void> {
    if (this.alertSender) await new LatenessMonitor(this.context).checkNow(this.graphs);
    await this.alertSender?.flush();
    await this.retention.tryPass();
  }

  async stop(): Promise<void> {
    const { feed } = this.engine;
    feed.onRun = undefined;
    feed.onAsset = undefined;
    feed.onKeys = undefined;
    this.registry?.stop();
    this.stopping.abort();
    await this.scheduler.stop();
    await this.context.background.idle();
  }

  /** Applies the ticks that were due for the next `daemon --once`, and only then removes the record that says so. */
  private async takeOverFromOnce(): Promise<void> {
    const { records, background } = this.context;
    const graphs = (await records.listGraphs()).map(({ key }) => lastKeyPart(key));
    const applied = Promise.all(graphs.map((graph) => this.cron?.inheritTicks(graph)));
    void applied.then(() => background.run(records.once.delete(storeKeys.once)));
  }

  /** Holds back a graph's runs until a catch-up has started them all, so that the oldest gets the first turn. */
  private readonly inOrder: InOrder = (graph, start) =>
    this.limiter.holdFor(graph, async () => this.supervisor.considerAll(await start()));

  /** Holds back a graph's batches until all of these runs have started, so that their tasks can fill them. */
  private readonly together: InOrder = (graph, start) =>
    this.scheduler.together(graph, async () => this.supervisor.considerAll(await start()));

  private considerGraph(graph: string): void {
    if (this.admitted?.has(graph) === false) return;
    const record = this.graphs.get(graph);
    if (record?.schedule) this.cron?.consider(graph);
    this.triggers?.consider(graph, record);
    this.lateness?.consider(graph, record);
  }

  private graphChanged(change: TypedChange<GraphRecord>): void {
    const graph = lastKeyPart(change.key);
    const before = this.graphs.get(graph);
    const record = change.op === "put" ? change.value : undefined;
    if (record) this.graphs.set(graph, record);
    else this.graphs.delete(graph);
    if (change.current) return;
    const { log, background } = this.context;
    const definition = record?.definition;
    if (!record) log("info", "unpublished", `${graph} was unpublished`, { graph });
    else if (definition !== before?.definition)
      log("info", "adopted", `adopted ${graph} ${definition?.slice(0, 12)}`, { graph, definition });
    else if (!record.paused !== !before?.paused) {
      const event = record.paused ? "paused" : "resumed";
      log("info", event, `the schedule of ${graph} was ${event}`, { graph });
    }
    this.considerGraph(graph);
    this.limiter.limitChanged(graph);
    this.backfiller.considerGraph(graph);
    if (record && this.triggers && definition !== before?.definition) background.run(this.triggers.republished(record));
    if (record) background.run(this.supervisor.republished(graph, record));
  }

  private registryChanged(change: RegistryChange): void {
    this.scheduler.workersChanged();
    if (!change) return;
    const { id: worker, heartbeat, hasJoined } = change;
    const { host, draining } = heartbeat;
    const { pid } = heartbeat.process;
    const [level, event, what] = hasJoined
      ? (["info", "worker_joined", "has joined"] as const)
      : draining
        ? (["info", "worker_left", "has left"] as const)
        : (["warn", "worker_lost", "is gone; its tasks run again elsewhere"] as const);
    this.context.log(level, event, `process ${pid} on ${host} ${what}`, { worker, pid, host });
    if (hasJoined) for (const graph of this.graphs.keys()) this.backfiller.considerGraph(graph);
  }

  private watchClock(): () => void {
    const { clock } = this.context.platform;
    let lastMs = clock.now();
    return every(clock, clockCheckMs, () => {
      const offMs = clock.now() - lastMs - clockCheckMs;
      if (Math.abs(offMs) > jumpMs) this.clockJumped(offMs);
      lastMs = clock.now();
      this.cron?.checkDue();
    });
  }

  private clockJumped(byMs: number): void {
    const now = formatTime(this.context.platform.clock.now());
    const length = formatDuration(Math.abs(byMs));
    const what =
      byMs < 0
        ? `the clock went back by ${length}, to ${now}; nothing fires twice`
        : `the clock went forward by ${length}, to ${now}: it was set, or this machine or process slept`;
    this.context.log("warn", "clock_jumped", what, { by_ms: byMs });
    this.scheduler.restartWaits();
    this.alertSender?.reschedule();
    this.triggers?.clockJumped();
    this.lateness?.cancelChecks();
    for (const graph of this.graphs.keys()) this.considerGraph(graph);
  }
}
