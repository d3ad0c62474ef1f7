// The engine: a process's heartbeat, leases and worker, with schedulers that offer tasks to its queue.
import { slotsIn } from "../model/records.js";
import type { Offer } from "../model/task.js";
import { RunFeed } from "../records/feed.js";
import type { Leases } from "../records/lease.js";
import type { Pulse } from "../records/pulse.js";
import type { Roster } from "../records/roster.js";
import { RunPermits } from "../records/run-permits.js";
import { Scheduler, type SchedulerOptions } from "../scheduler/scheduler.js";
import type { Queue } from "../store/store.js";
import { Post, type PostOptions } from "./post.js";

export type { RunListener } from "../records/feed.js";
export type StationOptions = PostOptions & Pick<SchedulerOptions, "observer">;

/** The most offers that wait in a fleet's pool. More would only be repeated while every slot is taken. */
const offersMax = 256;

export class Station {
  readonly permits: RunPermits;

  private constructor(
    private readonly options: StationOptions,
    readonly post: Post,
    readonly feed: RunFeed,
  ) {
    this.permits = new RunPermits(options.records, post.leases, options.onFault);
  }

  static async start(options: StationOptions): Promise<Station> {
    const post = new Post(options);
    const [feed] = await Promise.all([RunFeed.open(options.records, options.onFault), post.start()]);
    return new Station(options, post, feed);
  }

  get leases(): Leases {
    return this.post.leases;
  }

  get pulse(): Pulse {
    return this.post.leases.pulse;
  }

  /** Creates a scheduler, which offers to the fleet if given the worker registry, and otherwise to this process. */
  scheduler(own: Pick<SchedulerOptions, "countsLosses" | "seats">, roster?: Roster): Scheduler {
    const { records, world, slots, observer, onFault } = this.options;
    const { post, feed, pulse } = this;
    const options = { ...own, records, feed, world, localWorker: pulse.id, observer, onFault };
    if (roster) {
      const fleet = {
        seemsAlive: (worker: string) => roster.seemsAlive(worker),
        get wasCutOff() {
          return pulse.pauses.isRecent;
        },
      };
      return new Scheduler({
        ...options,
        fleet,
        queue: post.queue,
        slotsOf: (pool) => Math.min(offersMax, roster.slotsOf(pool)),
      });
    }
    // Pools are served on demand, because a run may move to a definition with other pools.
    const queue: Queue<Offer> = {
      offer(pool, id, offer) {
        post.serve(pool);
        post.queue.offer(pool, id, offer);
      },
      withdraw: (pool, id) => post.queue.withdraw(pool, id),
      forget: (pool, id) => post.queue.forget(pool, id),
      take: (pool, signal) => post.queue.take(pool, signal),
    };
    return new Scheduler({ ...options, queue, slotsOf: (pool) => slotsIn(slots, pool) });
  }

  /** Closes the engine. Call it after the worker has stopped and the leases are released. */
  async close(): Promise<void> {
    this.feed.stop();
    await this.permits.idle();
    await this.post.close();
  }
}
