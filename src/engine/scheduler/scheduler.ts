// The scheduler reads runs from the store and offers their ready tasks. All of its state is in the store, so it may die
// at any moment, and two schedulers only repeat each other's work.

import type { Node } from "../../core/graph/graph.js";
import { type Cancel, every, type Platform } from "../../core/platform.js";
import type { Directories, RunName, RunRecord } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import { backfillOf } from "../../core/runs/backfill.js";
import type { RunView } from "../../core/runs/run-view.js";
import type { Offer } from "../../core/runs/task.js";
import type { Queue } from "../../storage/contract/queue.js";
import { isLocalError } from "../../storage/records/definitions.js";
import { removeOpenEntries } from "../../storage/records/open-runs.js";
import type { Records } from "../../storage/records/records.js";
import type { RunFeed, RunListener } from "../../storage/records/run-feed.js";
import { collectTablesOf } from "../../storage/records/tables.js";
import { Background, type OnError } from "../../util/async/background.js";
import { Budget } from "../../util/async/budget.js";
import { StateKeyWatcher } from "../sources/state-key-watcher.js";
import type { LocalWorker } from "../turns/local-worker.js";
import type { Turns } from "../turns/turns.js";
import type { SchedulerServices } from "./actions.js";
import { Batches } from "./batches.js";
import { type FleetLiveness, Liveness } from "./liveness.js";
import { LocalOffers } from "./local-offers.js";
import type { OnceRules } from "./once-waits.js";
import type { Outlook } from "./outlook.js";
import { QueueOffers } from "./queue-offers.js";
import { RunDriver } from "./run-driver.js";
import { Admission, type RunLimiter } from "./run-limiter.js";
import { SubmissionCache } from "./submission-cache.js";

/** The processes that take offers from a queue. */
export interface Fleet extends FleetLiveness {
  readonly queue: Queue<Offer>;
  /** Returns how many tasks of a pool the workers can run at once. */
  readonly slotsOf: (pool: string) => number;
}

export interface SchedulerOptions {
  readonly records: Records;
  readonly feed: RunFeed;
  readonly turns: Turns;
  readonly platform: Platform;
  readonly limiter: RunLimiter;
  /** This process's heartbeat id. */
  readonly self?: string;
  /** The worker in this process, which gets the tasks unless there is a fleet. */
  readonly worker?: LocalWorker;
  readonly fleet?: Fleet;
  /** Whether repeated worker deaths fail a task. True for an unattended scheduler. */
  readonly countsLosses: boolean;
  /** Set if the process exits once its runs only wait. */
  readonly once?: OnceRules | undefined;
  /** Queues the alerts of a finished run. Awaited before the run leaves the index of open runs. */
  readonly queueAlerts: (records: Records, view: RunView) => Promise<void>;
  readonly observer?: () => RunListener;
  readonly onError: OnError;
}

export interface DriveOptions {
  /** Where tasks run. Without it the scheduler starts none, and only records a cancel, a mark or the run's end. */
  readonly dirs?: Directories;
  /** Decides at each epoch whether to go on. The run is given up once this returns false. */
  readonly shouldDrive?: (run: RunRecord) => boolean;
  /** An admission that the caller keeps if the run is abandoned. */
  readonly admission?: Admission;
  /** Reports whether the run only waits. Ignored if the caller supplies the admission. */
  readonly onWaiting?: (isWaiting: boolean) => void;
  /** Awaited before the run leaves the index of open runs. */
  readonly beforeClosing?: () => Promise<unknown>;
}

const pollMs = 1000;
/** Bounds the concurrent checks of sources: one new result may wake thousands of runs, and each reads it. */
const sourceChecksAtOnce = 64;

interface DrivenRun {
  readonly finished: Promise<RunView | undefined>;
  readonly abandon: Cancel;
  restart(): void;
  onlyWaits(): boolean;
  outlookOf(node: Node, neighbour: string): Outlook;
}

export class Scheduler {
  private readonly services: SchedulerServices & { readonly background: Background };
  private readonly driven = new Map<string, DrivenRun>();
  private readonly stopPolling: Cancel;
  private isStopped = false;

  constructor(private readonly options: SchedulerOptions) {
    const { records, platform, feed, turns, self, worker, fleet, countsLosses, once, onError } = options;
    const background = new Background(onError);
    const offers = fleet
      ? new QueueOffers(fleet.queue, fleet.slotsOf, turns, platform.clock)
      : new LocalOffers(worker, turns, platform.clock);
    const liveness = new Liveness(records, platform, background, self, fleet);
    const batches = new Batches({
      offers,
      turns,
      platform,
      hasTicks: countsLosses,
      outlookOf: (run, node, neighbour) => this.driven.get(storeKeys.run(run))?.outlookOf(node, neighbour) ?? "never",
    });
    this.services = {
      records,
      platform,
      offers,
      batches,
      liveness,
      feed,
      turns,
      stateKeys: new StateKeyWatcher(records, platform.clock, background),
      submissions: new SubmissionCache(records.blobs),
      sourceChecks: new Budget(sourceChecksAtOnce),
      background,
      countsLosses,
      once,
      isFleet: fleet !== undefined,
    };
    this.stopPolling = every(platform.clock, pollMs, () => {
      offers.repeatUnclaimed();
      batches.poll();
      liveness.checkAll();
    });
  }

  /**
   * Drives a run until it has finished and all of its tasks have ended. Returns undefined if the run was given up or
   * does not exist.
   * @throws UserError if the run cannot be read.
   */
  drive(name: RunName, options: DriveOptions): Promise<RunView | undefined> {
    if (this.isStopped) return Promise.resolve(undefined);
    const run = this.driven.get(storeKeys.run(name)) ?? this.startDriving(name, options);
    return run.finished;
  }

  /** Holds back a graph's batches until `start` has ended, by when it must have handed over the runs that it starts. */
  together(graph: string, start: () => Promise<unknown>): Promise<void> {
    return this.services.batches.together(graph, start);
  }

  abandon(name: RunName): void {
    this.driven.get(storeKeys.run(name))?.abandon();
  }

  get background(): Pick<Background, "isBusy" | "begun"> {
    return this.services.background;
  }

  /** Returns true if the run is driven here, and does nothing but wait for something that may take long. */
  onlyWaits(name: RunName): boolean {
    return this.driven.get(storeKeys.run(name))?.onlyWaits() ?? false;
  }

  recheckStateKeys(): Promise<void> {
    return this.services.stateKeys.recheck();
  }

  /** Refills offers and rechecks liveness after a worker joins or leaves. */
  workersChanged(): void {
    this.services.offers.refill();
    this.services.liveness.checkAll();
    // A task is left waiting if nobody serves its pool.
    if (this.options.once) this.restartWaits();
  }

  /** Restarts every wait, because timers neither follow a clock that jumps nor count the time that a machine sleeps. */
  restartWaits(): void {
    for (const { restart } of this.driven.values()) restart();
  }

  async stop(): Promise<void> {
    this.isStopped = true;
    this.stopPolling();
    for (const { abandon } of this.driven.values()) abandon();
    await this.services.background.idle();
  }

  private startDriving(
    name: RunName,
    { dirs, shouldDrive, admission: givenAdmission, onWaiting, beforeClosing }: DriveOptions,
  ): DrivenRun {
    const { records, platform, background } = this.services;
    const admission = givenAdmission ?? new Admission(this.options.limiter, onWaiting);
    let driver: RunDriver | undefined;
    let resolve: (view: RunView | undefined | Promise<never>) => void;
    const close = async (view: RunView): Promise<void> => {
      const { revision } = view;
      if (view.graph.alerts.length > 0 && !records.branch) await this.options.queueAlerts(records, view);
      await collectTablesOf(this.services, view);
      await beforeClosing?.();
      await removeOpenEntries(records, platform.clock, name, revision);
    };
    let isOver = false;
    const end = (view?: RunView, error?: unknown): void => {
      if (isOver) return;
      isOver = true;
      driver?.stop();
      if (view || !givenAdmission) admission.release(view !== undefined);
      unfollow();
      unobserve?.();
      this.driven.delete(storeKeys.run(name));
      this.services.batches.runChanged(name);
      if (view) background.run(close(view));
      resolve(error ? Promise.reject(error) : view);
    };
    // Missing or unreadable data of this run must not stop the other runs.
    const onError = (error: unknown): void =>
      isLocalError(error) ? end(undefined, error) : this.options.onError(error);
    const own = { run: (job: Promise<unknown>) => background.run(job.catch(onError)) };
    const reset = (view: RunView): void => {
      if (shouldDrive?.(view.run) === false) {
        end();
        return;
      }
      driver?.stop();
      admission.join({
        ...name,
        id: view.run.id,
        backfill: backfillOf(view.run),
        maxActiveRuns: view.graph.maxActiveRuns,
      });
      driver = new RunDriver({ ...this.services, background: own }, view, dirs, admission, () => end(view));
      driver.start();
    };
    // The observer follows first, so that it sees the run's end before `end` unsubscribes it.
    const unobserve =
      this.options.observer &&
      this.options.feed.follow(name, Object.assign(this.options.observer(), { failed: onError }));
    const unfollow = this.options.feed.follow(name, {
      reset,
      changed: (node, member, affected) => driver?.changed(node, member, affected),
      expected: (affected) => driver?.expected(affected),
      missing: () => end(),
      failed: onError,
    });
    const finished = new Promise<RunView | undefined>((finish) => {
      resolve = finish;
    });
    const run = {
      finished,
      abandon: () => end(),
      restart: () => driver && reset(driver.view),
      onlyWaits: () => driver?.onlyWaits ?? false,
      outlookOf: (node: Node, neighbour: string) => driver?.outlookOf(node, neighbour) ?? "soon",
    };
    this.driven.set(storeKeys.run(name), run);
    return run;
  }
}
