// The run supervisor hands the scheduler each open run whose definition is published and whose lease is free.
import { UserError } from "../model/errors.js";
import { keys, runLabel } from "../model/keys.js";
import type { Places, PulseRecord, RunName, RunRecord, Versioned } from "../model/records.js";
import type { Cancel } from "../model/world.js";
import type { RunFeed } from "../records/feed.js";
import type { Leases } from "../records/lease.js";
import { closeEntries, openRuns } from "../records/open-runs.js";
import type { Scheduler } from "../scheduler/scheduler.js";
import { Seat, type Seats } from "../scheduler/seats.js";
import { LostError } from "../store/store.js";
import type { Context } from "./context.js";
import { logSettled, runLogger } from "./run-log.js";

export interface KeeperOptions {
  readonly feed: RunFeed;
  readonly leases: Leases;
  readonly scheduler: Scheduler;
  readonly seats: Seats;
  /** False with no local worker and no fleet. The daemon then drives only the runs that need no task. */
  readonly hasWorker: boolean;
  /** Returns the folder of this machine's copy of shipped files. */
  readonly copyFolder: (hash: string) => string;
}

interface Kept {
  /** The run has changed since it was last read. */
  isStale: boolean;
  places: Places | undefined;
  /** The slot outlasts a change of definition or folder, because tasks keep running through one. */
  readonly seat: Seat;
  /** Resolves once the scheduler has the run, or the run is known to belong elsewhere for now. */
  readonly taken: Promise<void>;
}

/** Takes run leases from a fleet's former leader, which may be dead long before its heartbeat expires. */
const displaces = ({ fleet }: PulseRecord): boolean => fleet === true;

const mendedAfterMs = 30_000;

export class Keeper {
  private readonly kept = new Map<string, Kept>();
  private readonly retries = new Map<string, Cancel>();

  constructor(
    private readonly context: Context,
    private readonly options: KeeperOptions,
  ) {
    context.signal.addEventListener("abort", () => {
      for (const cancel of this.retries.values()) cancel();
    });
  }

  /** Checks all open runs. Resolves once the scheduler has read those that it was given. */
  async survey(): Promise<void> {
    await this.gather(await openRuns(this.context.records));
  }

  async gather(names: readonly RunName[]): Promise<void> {
    await Promise.all(names.map((name) => this.consider(name)));
    await this.options.feed.loaded();
  }

  /** Moves the open runs of a graph to the folder from which it was just published again. */
  async republished(graph: string, { dir, work }: Places): Promise<void> {
    for (const name of await openRuns(this.context.records, graph)) {
      const places = this.kept.get(keys.run(name))?.places;
      void this.consider(name);
      if (places && ((places.origin ?? places.dir) !== dir || places.work !== work))
        this.options.scheduler.giveUp(name);
    }
  }

  consider(name: RunName): Promise<void> {
    const key = keys.run(name);
    const known = this.kept.get(key);
    if (known) {
      known.isStale = true;
      return known.taken;
    }
    let onTaken = (): void => {};
    const taken = new Promise<void>((resolve) => {
      onTaken = resolve;
    });
    const kept = { isStale: true, places: undefined, seat: new Seat(this.options.seats), taken };
    this.kept.set(key, kept);
    this.context.background.run(this.keep(name, kept, onTaken));
    return taken;
  }

  private async keep(name: RunName, kept: Kept, onTaken: () => void): Promise<void> {
    const { records, world, signal, log } = this.context;
    try {
      for (let settledAt = 0; kept.isStale && !signal.aborted; ) {
        kept.isStale = false;
        const run = await records.runs.get(keys.run(name));
        if (!run || run.value.state === "expired") await closeEntries(records, world.clock, name, run?.revision ?? 0);
        else if (run.revision > settledAt) settledAt = await this.drive(name, run, kept, onTaken);
      }
    } catch (error) {
      // A problem with one run, such as a definition that a newer freshet wrote, must not stop the others.
      if (!(error instanceof UserError)) throw error;
      log("error", "run_stuck", `${runLabel(name)} cannot go on: ${error.message}`, { ...name });
      if (error instanceof LostError) this.retryLater(name);
    } finally {
      this.kept.delete(keys.run(name));
      kept.seat.leave();
      onTaken();
    }
  }

  /** Checks a run again on a timer, because no record changes when a lost blob is restored. */
  private retryLater(name: RunName): void {
    const { world, signal } = this.context;
    const key = keys.run(name);
    this.retries.get(key)?.();
    if (signal.aborted) return;
    const retry = (): void => {
      this.retries.delete(key);
      void this.consider(name);
    };
    this.retries.set(key, world.clock.after(mendedAfterMs, retry));
  }

  private async placesOf({ graph }: RunName, { definition }: RunRecord): Promise<Places | undefined> {
    const { records } = this.context;
    const places = (await records.published.get(keys.published(graph, definition)))?.value;
    const { shipped } = await records.definitions.get(definition);
    if (!places || !this.options.hasWorker) return undefined;
    return shipped ? { dir: this.options.copyFolder(shipped.hash), work: places.work, origin: places.dir } : places;
  }

  /** Drives a run under its lease. Returns the revision at which the run finished, or 0. */
  private async drive(name: RunName, run: Versioned<RunRecord>, kept: Kept, onTaken: () => void): Promise<number> {
    const { signal, log } = this.context;
    const { feed, leases, scheduler } = this.options;
    const places = await this.placesOf(name, run.value);
    const keeps = ({ definition, state }: RunRecord): boolean =>
      definition === run.value.definition && (places !== undefined || state !== "active");
    const onHeld = (): void => {
      kept.seat.leave();
      onTaken();
    };
    const lease = keeps(run.value) && (await leases.take(keys.runLease(name), signal, { onHeld, displaces }));
    if (!lease) return 0;
    let released: Promise<unknown> | undefined;
    const release = (): Promise<unknown> => (released ??= lease());
    const logger = runLogger(log);
    const unfollow = feed.follow(name, logger);
    kept.places = places;
    const driving = scheduler.drive(name, { places, keeps, seat: kept.seat, beforeClosing: release });
    onTaken();
    const view = await driving.finally(() => Promise.all([unfollow(), release()]));
    // The run was given up, but may be ours again with another definition or folder.
    kept.isStale ||= !view;
    if (view && logger.sawWork) logSettled(log, view);
    return view?.revision ?? 0;
  }
}
