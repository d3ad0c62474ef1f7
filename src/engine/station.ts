// What `run` and the daemon both stand on: a pulse, a view of the records, and a worker that this process offers to.
import type { OnFault } from "../model/background.js";
import { type Presentation, type Slots, slotsIn } from "../model/records.js";
import type { Offer } from "../model/task.js";
import { RunFeed } from "../records/feed.js";
import { Leases } from "../records/lease.js";
import { Pulse } from "../records/pulse.js";
import { Scheduler, type SchedulerOptions } from "../scheduler/scheduler.js";
import { MemoryQueue } from "../store/memory/queue.js";
import type { Queue } from "../store/store.js";
import { Worker, type WorkerOptions } from "../worker/worker.js";

export interface StationOptions extends Omit<WorkerOptions, "leases" | "queue"> {
  /** Absent in a process that runs no tasks. */
  readonly slots: Slots | undefined;
  readonly present: () => Presentation;
  /** The caller then stops the process's work. */
  readonly onFault: OnFault;
}

export class Station {
  private constructor(
    private readonly options: StationOptions,
    readonly leases: Leases,
    readonly feed: RunFeed,
    readonly worker: Worker,
    private readonly own: Queue<Offer>,
  ) {}

  static async start(options: StationOptions): Promise<Station> {
    const { records, world, slots, present, onFault } = options;
    const pulse = new Pulse(records, world, () => ({ ...present(), slots }));
    await pulse.start(onFault);
    const leases = new Leases(records, world, pulse, onFault);
    const queue = new MemoryQueue<Offer>();
    const [feed, worker] = await Promise.all([
      RunFeed.open(records, onFault),
      Worker.start({ ...options, leases, queue }),
    ]);
    return new Station(options, leases, feed, worker, queue);
  }

  get pulse(): Pulse {
    return this.leases.pulse;
  }

  scheduler(options: Pick<SchedulerOptions, "countsLosses" | "seats">): Scheduler {
    const { records, world, slots, onFault } = this.options;
    const { own, worker, feed } = this;
    const slotsOf = (pool: string): number => slotsIn(slots, pool);
    // Whichever pools its runs name are served, since a run may move to a new definition.
    const queue: Queue<Offer> = {
      offer(pool, id, offer) {
        worker.serve(pool, slotsOf(pool));
        own.offer(pool, id, offer);
      },
      withdraw: (pool, id) => own.withdraw(pool, id),
      take: (pool, signal) => own.take(pool, signal),
    };
    return new Scheduler({ ...options, records, feed, queue, world, slotsOf, localWorker: this.pulse.id, onFault });
  }

  /** Once the worker has stopped, and the leases are released. */
  async close(): Promise<void> {
    this.feed.stop();
    await this.leases.stop();
    await this.pulse.stop();
  }
}
