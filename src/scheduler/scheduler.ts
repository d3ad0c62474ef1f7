// The scheduler reads runs from the store and offers their ready tasks. All of its state is in the store, so it may die
// at any moment, and two schedulers only repeat each other's work.

import { backfillOf } from "../model/backfill.js";
import { Background, type OnFault } from "../model/background.js";
import { Budget } from "../model/budget.js";
import { keys } from "../model/keys.js";
import type { Places, RunName, RunRecord } from "../model/records.js";
import type { RunView } from "../model/run-view.js";
import type { Offer } from "../model/task.js";
import { type Cancel, every, type World } from "../model/world.js";
import { isLocalFault } from "../records/definitions.js";
import type { RunFeed, RunListener } from "../records/feed.js";
import { noticeSettled } from "../records/notices.js";
import { closeEntries } from "../records/open-runs.js";
import type { Records } from "../records/records.js";
import { StateKeys } from "../records/state-keys.js";
import type { Queue } from "../store/store.js";
import type { Services } from "./actions.js";
import { type Fleet, Liveness } from "./liveness.js";
import { Offers } from "./offers.js";
import { RunDriver } from "./run-driver.js";
import { Seat, Seats } from "./seats.js";
import { Submissions } from "./submissions.js";

export interface SchedulerOptions {
  readonly records: Records;
  readonly feed: RunFeed;
  readonly queue: Queue<Offer>;
  readonly world: World;
  /** Returns how many tasks of a pool the workers can run at once. */
  readonly slotsOf: (pool: string) => number;
  readonly seats?: Seats;
  /** The heartbeat id of a worker in the same process. */
  readonly localWorker?: string;
  /** Set if the scheduler also offers to other processes. */
  readonly fleet?: Fleet | undefined;
  /** Fails a task whose workers keep dying. Set this for an unattended scheduler. */
  readonly countsLosses: boolean;
  /** Creates a listener for each run that the scheduler drives. */
  readonly observer?: (() => RunListener) | undefined;
  readonly onFault: OnFault;
}

export interface Charge {
  /** Without directories the scheduler starts no task, and only records a cancel, a mark or the run's end. */
  readonly places?: Places | undefined;
  /** Called for each epoch. The run is given up once this returns false. */
  readonly keeps?: ((run: RunRecord) => boolean) | undefined;
  /** A run slot that the caller keeps if the run is given up. */
  readonly seat?: Seat | undefined;
  /** Reports whether the run only waits. Ignored if the caller supplies the slot. */
  readonly onResting?: ((isResting: boolean) => void) | undefined;
  /** Awaited before the run leaves the index of open runs. */
  readonly beforeClosing?: (() => Promise<unknown>) | undefined;
}

const tickMs = 1000;
/** Bounds the concurrent checks of sources: one new result may wake thousands of runs, and each reads it. */
const sourceLooksAtOnce = 64;

interface Adoption {
  readonly finished: Promise<RunView | undefined>;
  readonly abandon: Cancel;
  restart(): void;
}

export class Scheduler {
  private readonly services: Services & { readonly background: Background };
  private readonly seats: Seats;
  private readonly adopted = new Map<string, Adoption>();
  private readonly stopTicking: Cancel;
  private isStopped = false;

  constructor(private readonly options: SchedulerOptions) {
    const { records, world, queue, slotsOf, seats = new Seats(), localWorker, fleet, countsLosses, onFault } = options;
    const background = new Background(onFault);
    const offers = new Offers(queue, world.clock, slotsOf);
    const liveness = new Liveness(records, world, background, localWorker, fleet);
    const stateKeys = new StateKeys(records, world.clock, background);
    this.services = {
      records,
      world,
      offers,
      liveness,
      feed: options.feed,
      stateKeys,
      submissions: new Submissions(records.blobs),
      sourceLooks: new Budget(sourceLooksAtOnce),
      background,
      countsLosses,
      isFleet: fleet !== undefined,
    };
    this.seats = seats;
    this.stopTicking = every(world.clock, tickMs, () => {
      offers.repeatUnclaimed();
      liveness.checkAll();
    });
  }

  /**
   * Drives a run until it has finished and all of its tasks have ended. Returns undefined if the run was given up or
   * does not exist.
   * @throws UserError if the run cannot be read.
   */
  drive(name: RunName, charge: Charge): Promise<RunView | undefined> {
    if (this.isStopped) return Promise.resolve(undefined);
    const adoption = this.adopted.get(keys.run(name)) ?? this.adopt(name, charge);
    return adoption.finished;
  }

  giveUp(name: RunName): void {
    this.adopted.get(keys.run(name))?.abandon();
  }

  /** Call this when a worker has joined or left. */
  workersChanged(): void {
    this.services.offers.refill();
    this.services.liveness.checkAll();
  }

  /** Restarts every wait, because timers neither follow a clock that jumps nor count the time that a machine sleeps. */
  reconsider(): void {
    for (const { restart } of this.adopted.values()) restart();
  }

  async stop(): Promise<void> {
    this.isStopped = true;
    this.stopTicking();
    for (const { abandon } of this.adopted.values()) abandon();
    await this.services.background.idle();
  }

  private adopt(name: RunName, { places, keeps, seat: given, onResting, beforeClosing }: Charge): Adoption {
    const { records, world, background } = this.services;
    const seat = given ?? new Seat(this.seats, onResting);
    let driver: RunDriver | undefined;
    let resolve: (view: RunView | undefined | Promise<never>) => void;
    const close = async (view: RunView): Promise<void> => {
      const { revision } = view;
      if (view.graph.alerts.length > 0) await noticeSettled(records, view);
      await beforeClosing?.();
      await closeEntries(records, world.clock, name, revision);
    };
    let isOver = false;
    const end = (view?: RunView, fault?: unknown): void => {
      if (isOver) return;
      isOver = true;
      driver?.stop();
      if (view || !given) seat.leave(view !== undefined);
      unfollow();
      unobserve?.();
      this.adopted.delete(keys.run(name));
      if (view) background.run(close(view));
      resolve(fault ? Promise.reject(fault) : view);
    };
    // Data that only this run has lost must not stop the other runs.
    const onFault = (error: unknown): void =>
      isLocalFault(error) ? end(undefined, error) : this.options.onFault(error);
    const own = { run: (job: Promise<unknown>) => background.run(job.catch(onFault)) };
    const reset = (view: RunView): void => {
      if (keeps?.(view.run) === false) {
        end();
        return;
      }
      driver?.stop();
      seat.join({ ...name, id: view.run.id, backfill: backfillOf(view.run), maxActiveRuns: view.graph.maxActiveRuns });
      driver = new RunDriver({ ...this.services, background: own }, view, places, seat, () => end(view));
      driver.start();
    };
    // The observer follows first, so that it sees the run's end before `end` unsubscribes it.
    const unobserve =
      this.options.observer &&
      this.options.feed.follow(name, Object.assign(this.options.observer(), { failed: onFault }));
    const unfollow = this.options.feed.follow(name, {
      reset,
      changed: (node, member, affected) => driver?.changed(node, member, affected),
      missing: () => end(),
      failed: onFault,
    });
    const finished = new Promise<RunView | undefined>((settle) => {
      resolve = settle;
    });
    const adoption = { finished, abandon: () => end(), restart: () => driver && reset(driver.view) };
    this.adopted.set(keys.run(name), adoption);
    return adoption;
  }
}
