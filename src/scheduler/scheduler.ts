// Records in, offers out. A scheduler keeps nothing that the store does not, so it may die at any moment,
// and two at once only repeat each other's work.
import { Background, type OnFault } from "../model/background.js";
import { keys, parseKey, patterns } from "../model/keys.js";
import type { Places, RunName } from "../model/records.js";
import type { RunView } from "../model/run-view.js";
import type { Offer } from "../model/task.js";
import { type Cancel, every, type World } from "../model/world.js";
import type { RunFeed } from "../records/feed.js";
import type { Records } from "../records/records.js";
import type { Queue } from "../store/store.js";
import type { Services } from "./actions.js";
import { Liveness } from "./liveness.js";
import { Offers } from "./offers.js";
import { RunDriver } from "./run-driver.js";

export interface SchedulerOptions {
  readonly records: Records;
  readonly feed: RunFeed;
  readonly queue: Queue<Offer>;
  readonly world: World;
  /** How many tasks the workers that it offers to can run at once in a pool. */
  readonly slotsOf: (pool: string) => number;
  /** The pulse of a worker in the same process. */
  readonly localWorker?: string;
  /** Fail a task whose workers keep dying. For a scheduler that nobody is watching. */
  readonly countsLosses: boolean;
  readonly onFault: OnFault;
}

const tickMs = 1000;
/** An entry whose run has not changed for this long was left by a verb that died. */
const abandonedEntryMs = 3_600_000;

interface Adoption {
  readonly finished: Promise<RunView | undefined>;
  readonly abandon: Cancel;
}

export class Scheduler {
  private readonly services: Services;
  private readonly adopted = new Map<string, Adoption>();
  private readonly stopTicking: Cancel;
  private isStopped = false;

  constructor(private readonly options: SchedulerOptions) {
    const { records, world, queue, slotsOf, localWorker, countsLosses, onFault } = options;
    const background = new Background(onFault);
    const offers = new Offers(queue, world.clock, slotsOf);
    const liveness = new Liveness(records, world, background, localWorker);
    this.services = { records, world, offers, liveness, background, countsLosses };
    this.stopTicking = every(world.clock, tickMs, () => {
      offers.repeatUnclaimed();
      liveness.checkAll();
    });
  }

  /** Drives an existing run until it has settled and nothing of it is under way. Undefined if stopped first. */
  drive(name: RunName, places: Places): Promise<RunView | undefined> {
    if (this.isStopped) return Promise.resolve(undefined);
    const adoption = this.adopted.get(keys.run(name)) ?? this.adopt(name, places);
    return adoption.finished;
  }

  /** Drives every run of the store that is open now or opens later. It reads no history to find them. */
  async driveOpenRuns(places: Places): Promise<void> {
    const { records, feed } = this.options;
    feed.onRun = (name, { state }) => {
      if (state === "active" || state === "cancelled") void this.drive(name, places);
    };
    for await (const page of records.open.scan(patterns.open())) {
      for (const { key } of page) {
        const name = parseKey(key);
        if (name.kind !== "open") continue;
        if (await records.runs.get(keys.run(name))) void this.drive(name, places);
        else await this.closeEntries(name, 0);
      }
    }
  }

  async stop(): Promise<void> {
    this.isStopped = true;
    this.stopTicking();
    for (const { abandon } of this.adopted.values()) abandon();
    await this.services.background.idle();
  }

  private adopt(name: RunName, places: Places): Adoption {
    let driver: RunDriver | undefined;
    let resolve: (view: RunView | undefined) => void;
    const end = (view?: RunView): void => {
      driver?.stop();
      unfollow();
      this.adopted.delete(keys.run(name));
      if (view) this.services.background.run(this.closeEntries(name, view.revision));
      resolve(view);
    };
    const unfollow = this.options.feed.follow(name, {
      reset: (view) => {
        driver?.stop();
        driver = new RunDriver(this.services, view, places, () => end(view));
        driver.start();
      },
      changed: (node, member, affected) => driver?.changed(node, member, affected),
    });
    const finished = new Promise<RunView | undefined>((settle) => {
      resolve = settle;
    });
    const adoption = { finished, abandon: () => end() };
    this.adopted.set(keys.run(name), adoption);
    return adoption;
  }

  /** An entry at the settled revision, or a later one, is from a verb that may be about to reopen the run. */
  private async closeEntries(name: RunName, settledRevision: number): Promise<void> {
    const { records, world } = this.services;
    for (const { key, value, revision } of await records.open.list({ pattern: patterns.open(name) })) {
      const entry = parseKey(key);
      const isAbandoned = world.clock.now() - value.at_ms > abandonedEntryMs;
      if (entry.kind === "open" && (entry.revision < settledRevision || isAbandoned)) {
        await records.open.delete(key, { expect: revision, ordered: true });
      }
    }
  }
}
