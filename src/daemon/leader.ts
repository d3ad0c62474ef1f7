// The leader: everything that a daemon does while it holds the daemon lease. All of its state is also in the store.

import { setMaxListeners } from "node:events";
import { every } from "../core/platform.js";
import { type GraphRecord, slotsIn } from "../core/records/records.js";
import { keyPatterns, lastKeyPart } from "../core/records/store-keys.js";
import type { RegistryChange, WorkerRegistry } from "../engine/coordination/worker-registry.js";
import type { Engine, EngineOptions } from "../engine/engine.js";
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
import { RunSupervisor, type RunSupervisorOptions } from "./run-supervisor.js";

export interface LeaderOptions extends RetentionOptions, Pick<RunSupervisorOptions, "copyFolder"> {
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
  private readonly stopping = new AbortController();
  private readonly context: JobContext;
  private readonly graphs = new Map<string, GraphRecord>();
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

  constructor(
    private readonly engine: Engine<EngineOptions & AppContext>,
    private readonly options: LeaderOptions,
    /** The fleet's workers, if there is a fleet. */
    private readonly registry: WorkerRegistry | undefined,
  ) {
    const { log, copyFolder, alertTransport } = options;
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
    this.scheduler = engine.createScheduler(limiter, registry);
    this.supervisor = new RunSupervisor(context, {
      engine,
      limiter,
      scheduler: this.scheduler,
      hasWorker: slots !== undefined || registry !== undefined,
      copyFolder,
    });
    this.backfiller = new Backfiller(context, limiter, (pool) => registry?.slotsOf(pool) ?? slotsIn(slots, pool));
    this.retention = new Retention(context, options);
    this.cron = runsSchedules ? new CronScheduler(context, this.inOrder) : undefined;
    this.waitingTicks = runsSchedules ? new WaitingTicks(context) : undefined;
    this.triggers = runsSchedules ? new SourceTriggers(context, limiter) : undefined;
    this.alertSender = alertTransport && new AlertSender(context, alertTransport);
    this.lateness = alertTransport && new LatenessMonitor(context);
  }

  async start(): Promise<void> {
    const { records, platform, signal, background, log } = this.context;
    const { feed } = this.engine;
    feed.onRun = (name, run) => {
      const { state } = run;
      if (state === "active" || state === "cancelled") void this.supervisor.consider(name);
      if (state === "active") return;
      this.backfiller.runFinished(name);
      this.waitingTicks?.runFinished(name);
      this.triggers?.runFinished(name, run);
      this.lateness?.consider(name.graph, this.graphs.get(name.graph));
    };
    feed.onAsset = this.triggers?.assetChanged;
    feed.onKeys = this.triggers?.keysChanged;
    if (this.registry) this.registry.onChange = (change) => this.registryChanged(change);
    await watchInJob(this.context, records.graphs, keyPatterns.graphs, (change) => this.graphChanged(change));
    await this.limiter.holdFor(undefined, () => this.supervisor.considerOpenRuns());
    await Promise.all([
      this.backfiller.start(),
      this.waitingTicks?.start(),
      this.alertSender?.start(),
      this.triggers?.start(),
    ]);
    // A `dev` must not apply its short default retention to graphs that a production daemon serves.
    const isDev = this.engine.options.role === "dev";
    const isGuest = isDev && [...this.graphs.values()].some(({ published_by }) => published_by !== "dev");
    if (!isGuest || this.options.retentionMs !== undefined) this.retention.start();
    const rescan = (): void => background.run(this.supervisor.considerOpenRuns());
    signal.addEventListener("abort", this.watchClock());
    signal.addEventListener("abort", every(platform.clock, this.registry ? fleetRescanMs : rescanMs, rescan));
    for (const [graph, record] of this.graphs) {
      if (record.schedule) this.cron?.consider(graph);
      this.triggers?.consider(graph, record);
      this.lateness?.consider(graph, record);
    }
    const schedules = [...this.graphs.values()].filter(({ schedule, paused }) => schedule && !paused).length;
    const summary = this.cron ? `${plural(schedules, "schedule")} to fire` : "no schedule fires without --schedules";
    log("info", "scheduling", `scheduling: ${plural(this.graphs.size, "graph")} published, ${summary}`, {
      graphs: this.graphs.size,
      schedules: this.cron ? schedules : 0,
    });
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

  /** Holds back a graph's runs until a catch-up has started them all, so that the oldest gets the first turn. */
  private readonly inOrder: InOrder = (graph, start) =>
    this.limiter.holdFor(graph, async () => this.supervisor.considerAll(await start()));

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
    this.cron?.consider(graph);
    this.triggers?.consider(graph, record);
    this.lateness?.consider(graph, record);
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
    for (const [graph, record] of this.graphs) {
      this.cron?.consider(graph);
      this.lateness?.consider(graph, record);
    }
  }
}
