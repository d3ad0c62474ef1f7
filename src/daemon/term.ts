// The leader: everything that a daemon does while it holds the daemon lease. All of its state is also in the store.

import { setMaxListeners } from "node:events";
import type { Control } from "../control/control.js";
import type { Station } from "../engine/station.js";
import { Background, type OnFault } from "../model/background.js";
import { formatDuration, formatTime } from "../model/duration.js";
import { lastName, patterns } from "../model/keys.js";
import { type GraphRecord, type Slots, slotsIn } from "../model/records.js";
import { plural } from "../model/text.js";
import { every } from "../model/world.js";
import type { Roster, RosterChange } from "../records/roster.js";
import type { TypedChange } from "../records/typed-bucket.js";
import type { Scheduler } from "../scheduler/scheduler.js";
import { Seats } from "../scheduler/seats.js";
import { Backfiller } from "./backfiller.js";
import type { Context } from "./context.js";
import { Courier, type Postage } from "./courier.js";
import { Firer, type InOrder } from "./firer.js";
import { Follower } from "./follower.js";
import type { Journal } from "./journal.js";
import { Keeper, type KeeperOptions } from "./keeper.js";
import { Lateness } from "./lateness.js";
import { Retention, type RetentionOptions } from "./retention.js";
import { WaitingFirings } from "./waiting.js";

export interface TermOptions extends Control, RetentionOptions, Pick<KeeperOptions, "copyFolder"> {
  readonly slots: Slots | undefined;
  /** Runs schedules and triggers. */
  readonly fires: boolean;
  readonly isDev?: boolean | undefined;
  /** How to send alerts. Without this, alerts are left for another daemon. */
  readonly postage?: Postage | undefined;
  readonly log: Journal;
  readonly onFault: OnFault;
}

const tickMs = 1000;
/** A timer that is off by more than this means that the clock jumped. */
const jumpMs = 10_000;
/** How often all open runs are checked, to find those missed after an error or left by an operation that died. */
const surveyMs = 3_600_000;
/** A fleet checks more often: a NATS leader that is cut off may briefly deny that a new run exists. */
const fleetSurveyMs = 30_000;

export class Term {
  private readonly ending = new AbortController();
  private readonly context: Context;
  private readonly graphs = new Map<string, GraphRecord>();
  private readonly seats: Seats;
  private readonly scheduler: Scheduler;
  private readonly keeper: Keeper;
  private readonly backfiller: Backfiller;
  private readonly retention: Retention;
  private readonly firer: Firer | undefined;
  private readonly waiting: WaitingFirings | undefined;
  private readonly follower: Follower | undefined;
  private readonly courier: Courier | undefined;
  private readonly lateness: Lateness | undefined;

  constructor(
    private readonly options: TermOptions,
    private readonly station: Station,
    /** Set only in a fleet. */
    private readonly roster: Roster | undefined,
  ) {
    const { records, world, log, slots, copyFolder, onFault } = options;
    const { signal } = this.ending;
    // There is one listener for each run that another process holds.
    setMaxListeners(0, signal);
    this.context = { records, world, log, signal, background: new Background(onFault) };
    this.seats = new Seats({
      limitOf: (graph, own) => (this.graphs.has(graph) ? this.graphs.get(graph)?.max_active_runs : own),
      onRest: (graph, backfill) => {
        this.backfiller.consider(backfill);
        this.follower?.runRests(graph);
      },
      permits: station.permits,
    });
    this.scheduler = station.scheduler({ countsLosses: true, seats: this.seats }, roster);
    const { feed, leases } = station;
    this.keeper = new Keeper(this.context, {
      feed,
      leases,
      seats: this.seats,
      scheduler: this.scheduler,
      hasWorker: slots !== undefined || roster !== undefined,
      copyFolder,
    });
    this.backfiller = new Backfiller(this.context, this.seats, (pool) => roster?.slotsOf(pool) ?? slotsIn(slots, pool));
    this.retention = new Retention(this.context, options);
    this.firer = options.fires ? new Firer(this.context, this.inOrder) : undefined;
    this.waiting = options.fires ? new WaitingFirings(this.context) : undefined;
    this.follower = options.fires ? new Follower(this.context, this.seats) : undefined;
    this.courier = options.postage && new Courier(this.context, options.postage);
    this.lateness = options.postage && new Lateness(this.context);
  }

  async start(): Promise<void> {
    const { records, world, signal, background, log } = this.context;
    this.station.feed.onRun = (name, run) => {
      const { state } = run;
      if (state === "active" || state === "cancelled") void this.keeper.consider(name);
      if (state === "active") return;
      this.backfiller.runSettled(name);
      this.waiting?.runSettled(name);
      this.follower?.runSettled(name, run);
      this.lateness?.consider(name.graph, this.graphs.get(name.graph));
    };
    this.station.feed.onAsset = this.follower?.assetChanged;
    this.station.feed.onKeys = this.follower?.keysChanged;
    if (this.roster) this.roster.onChange = (change) => this.rosterChanged(change);
    const watch = await records.graphs.watch({ pattern: patterns.graphs, from: "current", signal }, (change) =>
      this.graphChanged(change),
    );
    background.run(watch.done);
    await this.seats.holdFor(undefined, () => this.keeper.survey());
    await Promise.all([this.backfiller.start(), this.waiting?.start(), this.courier?.start()]);
    // A `dev` must not apply its short default retention to graphs that a production daemon serves.
    const isGuest = this.options.isDev && [...this.graphs.values()].some(({ published_by }) => published_by !== "dev");
    if (!isGuest || this.options.retentionMs !== undefined) this.retention.start();
    for (const cancel of [
      this.watchClock(),
      every(world.clock, this.roster ? fleetSurveyMs : surveyMs, () => background.run(this.keeper.survey())),
    ]) {
      signal.addEventListener("abort", cancel);
    }
    for (const [graph, record] of this.graphs) {
      if (record.schedule) this.firer?.consider(graph);
      this.follower?.consider(graph, record);
      this.lateness?.consider(graph, record);
    }
    const schedules = [...this.graphs.values()].filter(({ schedule, paused }) => schedule && !paused).length;
    const firing = this.firer ? `${plural(schedules, "schedule")} to fire` : "no schedule fires without --schedules";
    log("info", "scheduling", `scheduling: ${plural(this.graphs.size, "graph")} published, ${firing}`, {
      graphs: this.graphs.size,
      schedules: this.firer ? schedules : 0,
    });
  }

  async stop(): Promise<void> {
    this.station.feed.onRun = undefined;
    this.station.feed.onAsset = undefined;
    this.station.feed.onKeys = undefined;
    this.roster?.stop();
    this.ending.abort();
    await this.scheduler.stop();
    await this.context.background.idle();
  }

  /** Holds back a graph's runs until a catch-up has started them all, so that the oldest gets the first run slot. */
  private readonly inOrder: InOrder = (graph, start) =>
    this.seats.holdFor(graph, async () => this.keeper.gather(await start()));

  private graphChanged(change: TypedChange<GraphRecord>): void {
    const graph = lastName(change.key);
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
    this.firer?.consider(graph);
    this.follower?.consider(graph, record);
    this.lateness?.consider(graph, record);
    this.seats.limitChanged(graph);
    this.backfiller.considerGraph(graph);
    if (record && this.follower && definition !== before?.definition) background.run(this.follower.republished(record));
    if (record) background.run(this.keeper.republished(graph, record));
  }

  private rosterChanged(change: RosterChange): void {
    this.scheduler.workersChanged();
    if (!change) return;
    const { id: worker, pulse, hasJoined } = change;
    const {
      host,
      process: { pid },
      draining,
    } = pulse;
    const [level, event, what] = hasJoined
      ? (["info", "worker_joined", "has joined"] as const)
      : draining
        ? (["info", "worker_left", "has left"] as const)
        : (["warn", "worker_lost", "is gone; its tasks run again elsewhere"] as const);
    this.context.log(level, event, `process ${pid} on ${host} ${what}`, { worker, pid, host });
    if (hasJoined) for (const graph of this.graphs.keys()) this.backfiller.considerGraph(graph);
  }

  private watchClock(): () => void {
    const { clock } = this.context.world;
    let lastMs = clock.now();
    return every(clock, tickMs, () => {
      const offMs = clock.now() - lastMs - tickMs;
      if (Math.abs(offMs) > jumpMs) this.clockJumped(offMs);
      lastMs = clock.now();
      this.firer?.look();
    });
  }

  private clockJumped(byMs: number): void {
    const now = formatTime(this.options.world.clock.now());
    const length = formatDuration(Math.abs(byMs));
    const what =
      byMs < 0
        ? `the clock went back by ${length}, to ${now}; nothing fires twice`
        : `the clock went forward by ${length}, to ${now}: it was set, or this machine or process slept`;
    this.context.log("warn", "clock_jumped", what, { by_ms: byMs });
    this.scheduler.reconsider();
    this.courier?.reconsider();
    this.follower?.clockJumped();
    this.lateness?.forgetLooks();
    for (const [graph, record] of this.graphs) {
      this.firer?.consider(graph);
      this.lateness?.consider(graph, record);
    }
  }
}
