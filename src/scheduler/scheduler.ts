// Records in, offers out. A scheduler keeps nothing that the store does not, so it may die at any moment,
// and two at once only repeat each other's work.

import { backfillOf } from "../model/backfill.js";
import { Background, type OnFault } from "../model/background.js";
import { keys } from "../model/keys.js";
import type { Places, RunName, RunRecord } from "../model/records.js";
import type { RunView } from "../model/run-view.js";
import type { Offer } from "../model/task.js";
import { type Cancel, every, type World } from "../model/world.js";
import type { RunFeed } from "../records/feed.js";
import { closeEntries } from "../records/open-runs.js";
import type { Records } from "../records/records.js";
import type { Queue } from "../store/store.js";
import type { Services } from "./actions.js";
import { Liveness } from "./liveness.js";
import { Offers } from "./offers.js";
import { RunDriver } from "./run-driver.js";
import { Seat, Seats } from "./seats.js";

export interface SchedulerOptions {
  readonly records: Records;
  readonly feed: RunFeed;
  readonly queue: Queue<Offer>;
  readonly world: World;
  /** How many tasks the workers that it offers to can run at once in a pool. */
  readonly slotsOf: (pool: string) => number;
  readonly seats?: Seats;
  /** The pulse of a worker in the same process. */
  readonly localWorker?: string;
  /** Fail a task whose workers keep dying. For a scheduler that nobody is watching. */
  readonly countsLosses: boolean;
  readonly onFault: OnFault;
}

export interface Charge {
  /** Without them it starts no task, and only records what needs none: a cancel, a mark, or the run's end. */
  readonly places?: Places | undefined;
  /** Asked of each epoch. The run is given up once this is false. */
  readonly keeps?: ((run: RunRecord) => boolean) | undefined;
  /** Awaited before the run leaves the index of open runs. */
  readonly beforeClosing?: (() => Promise<unknown>) | undefined;
}

const tickMs = 1000;

interface Adoption {
  readonly finished: Promise<RunView | undefined>;
  readonly abandon: Cancel;
  restart(): void;
}

export class Scheduler {
  private readonly services: Services;
  private readonly seats: Seats;
  private readonly adopted = new Map<string, Adoption>();
  private readonly stopTicking: Cancel;
  private isStopped = false;

  constructor(private readonly options: SchedulerOptions) {
    const { records, world, queue, slotsOf, seats = new Seats(), localWorker, countsLosses, onFault } = options;
    const background = new Background(onFault);
    const offers = new Offers(queue, world.clock, slotsOf);
    const liveness = new Liveness(records, world, background, localWorker);
    this.services = { records, world, offers, liveness, background, countsLosses };
    this.seats = seats;
    this.stopTicking = every(world.clock, tickMs, () => {
      offers.repeatUnclaimed();
      liveness.checkAll();
    });
  }

  /** Drives a run until it has settled and nothing of it is under way. Undefined if it was given up, or is not there. */
  drive(name: RunName, charge: Charge): Promise<RunView | undefined> {
    if (this.isStopped) return Promise.resolve(undefined);
    const adoption = this.adopted.get(keys.run(name)) ?? this.adopt(name, charge);
    return adoption.finished;
  }

  giveUp(name: RunName): void {
    this.adopted.get(keys.run(name))?.abandon();
  }

  /** Sets every wait anew. Timers do not follow a clock that jumps, nor count the time that a machine sleeps. */
  reconsider(): void {
    for (const { restart } of this.adopted.values()) restart();
  }

  async stop(): Promise<void> {
    this.isStopped = true;
    this.stopTicking();
    for (const { abandon } of this.adopted.values()) abandon();
    await this.services.background.idle();
  }

  private adopt(name: RunName, { places, keeps, beforeClosing }: Charge): Adoption {
    const { records, world, background } = this.services;
    const seat = new Seat(this.seats);
    let driver: RunDriver | undefined;
    let resolve: (view: RunView | undefined) => void;
    const close = async (revision: number): Promise<void> => {
      await beforeClosing?.();
      await closeEntries(records, world.clock, name, revision);
    };
    const end = (view?: RunView): void => {
      driver?.stop();
      seat.leave();
      unfollow();
      this.adopted.delete(keys.run(name));
      if (view) background.run(close(view.revision));
      resolve(view);
    };
    const reset = (view: RunView): void => {
      if (keeps?.(view.run) === false) {
        end();
        return;
      }
      driver?.stop();
      seat.join({ ...name, backfill: backfillOf(view.run), maxActiveRuns: view.graph.maxActiveRuns });
      driver = new RunDriver(this.services, view, places, seat, () => end(view));
      driver.start();
    };
    const unfollow = this.options.feed.follow(name, {
      reset,
      changed: (node, member, affected) => driver?.changed(node, member, affected),
      missing: () => end(),
    });
    const finished = new Promise<RunView | undefined>((settle) => {
      resolve = settle;
    });
    const adoption = { finished, abandon: () => end(), restart: () => driver && reset(driver.view) };
    this.adopted.set(keys.run(name), adoption);
    return adoption;
  }
}
