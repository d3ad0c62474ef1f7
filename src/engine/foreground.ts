// A scheduler and a worker in one process, for that process's own runs. This is `freshet run`.
import { once } from "node:events";
import type { OnFault } from "../model/background.js";
import { keys } from "../model/keys.js";
import type { Places, PulseRecord, RunName } from "../model/records.js";
import type { RunView } from "../model/run-view.js";
import type { Execute, Offer } from "../model/task.js";
import { sleep, type Whereabouts, type World } from "../model/world.js";
import { RunFeed } from "../records/feed.js";
import { tryLease } from "../records/lease.js";
import { Pulse } from "../records/pulse.js";
import type { Records } from "../records/records.js";
import { Scheduler } from "../scheduler/scheduler.js";
import { MemoryQueue } from "../store/memory/queue.js";
import type { Queue } from "../store/store.js";
import { Worker } from "../worker/worker.js";

export interface ForegroundOptions {
  readonly records: Records;
  readonly world: World;
  readonly places: Places;
  readonly execute: Execute;
  readonly slotsOf: (pool: string) => number;
  readonly where: () => Whereabouts;
  /** The caller then calls `stop`. */
  readonly onFault: OnFault;
}

export interface Serving {
  /** Starts or changes the run. Called once, when the lease is ours or known to be another's. */
  prepare(): Promise<void>;
  /** Called once, if another living process has the run. */
  follows(holder: PulseRecord): void;
}

/** A process that has just been killed is gone within the first few looks; a living one may take hours. */
const leaseRetryMs = (looks: number): number => Math.min(20 * looks, 250);

export class Foreground {
  private readonly stopping = new AbortController();
  private readonly serving = new Set<Promise<unknown>>();
  private tasksStopped: Promise<void> | undefined;

  private constructor(
    private readonly options: ForegroundOptions,
    readonly pulse: Pulse,
    readonly feed: RunFeed,
    private readonly worker: Worker,
    private readonly scheduler: Scheduler,
  ) {}

  static async start(options: ForegroundOptions): Promise<Foreground> {
    const { records, world, execute, slotsOf, where, onFault } = options;
    const pulse = new Pulse(records, world, where);
    await pulse.start(onFault);
    const feed = await RunFeed.open(records, onFault);
    const own = new MemoryQueue<Offer>();
    const worker = await Worker.start({ id: pulse.id, records, queue: own, world, execute, onFault });
    // Whichever pools its runs name are served, since another process may move a run to a new definition.
    const queue: Queue<Offer> = {
      offer(pool, id, offer) {
        worker.serve(pool, slotsOf(pool));
        own.offer(pool, id, offer);
      },
      take: (pool, signal) => own.take(pool, signal),
    };
    const scheduler = new Scheduler({
      records,
      feed,
      queue,
      world,
      slotsOf,
      localWorker: pulse.id,
      countsLosses: false,
      onFault,
    });
    return new Foreground(options, pulse, feed, worker, scheduler);
  }

  /** Sees a run through to its end, or waits for the process that does and takes over if that one goes. */
  serve(name: RunName, serving: Serving): Promise<RunView | undefined> {
    const served = this.seeThrough(name, serving).finally(() => this.serving.delete(served));
    this.serving.add(served);
    return served;
  }

  /** For an engine that has this one run. @throws the signal's reason, if that aborts before the run has settled. */
  async serveAndStop(name: RunName, prepare: Serving["prepare"], signal: AbortSignal): Promise<RunView> {
    const aborted = signal.aborted ? undefined : once(signal, "abort").then(() => undefined);
    const view = await Promise.race([this.serve(name, { prepare, follows() {} }), aborted]).finally(() => this.stop());
    if (!view) throw signal.reason;
    return view;
  }

  /** Stops the tasks and leaves their runs for the next process. Calls to `serve` resolve to `undefined`. */
  async stop(): Promise<void> {
    this.stopping.abort();
    this.tasksStopped ??= Promise.all([this.scheduler.stop(), this.worker.stop()]).then(() => {});
    await this.tasksStopped;
    await Promise.allSettled(this.serving);
    this.feed.stop();
    await this.pulse.stop();
  }

  private async seeThrough(name: RunName, serving: Serving): Promise<RunView | undefined> {
    const { records, world, places } = this.options;
    let prepared: Promise<void> | undefined;
    let looks = 0;
    while (!this.stopping.signal.aborted) {
      const lease = await tryLease(records, world, name, this.pulse.id);
      prepared ??= serving.prepare();
      if ("holder" in lease) {
        await prepared;
        if (looks === 0 && world.probe(lease.holder) !== "dying") serving.follows(lease.holder);

        await sleep(world.clock, leaseRetryMs(++looks));
        continue;
      }
      let view: RunView | undefined;
      try {
        await prepared;
        view = await this.scheduler.drive(name, places);
        // The next process must not start a task that is still stopping here.
        if (!view) await this.tasksStopped;
      } finally {
        await lease.release();
      }
      // A verb that saw the lease just now took it that its work would be done.
      if (!view || (await records.runs.get(keys.run(name)))?.value.epoch === view.run.epoch) return view;
    }
    return undefined;
  }
}
