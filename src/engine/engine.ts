// The engine: a process's heartbeat, leases and worker, with schedulers that offer tasks to its queue.
import { slotsIn } from "../core/records/records.js";
import type { Offer } from "../core/runs/task.js";
import { RunFeed } from "../storage/records/run-feed.js";
import type { Queue } from "../storage/store.js";
import type { Heartbeat } from "./coordination/heartbeat.js";
import type { Leases } from "./coordination/leases.js";
import { RunPermits } from "./coordination/run-permits.js";
import type { WorkerRegistry } from "./coordination/worker-registry.js";
import { Post, type PostOptions } from "./post.js";
import { Scheduler, type SchedulerOptions } from "./scheduler/scheduler.js";

export type { RunListener } from "../storage/records/run-feed.js";
export type EngineOptions = PostOptions & Pick<SchedulerOptions, "observer">;

/** The most offers that wait in a fleet's pool. More would only be repeated while every slot is taken. */
const offersMax = 256;

export class Engine {
  readonly permits: RunPermits;

  private constructor(
    private readonly options: EngineOptions,
    readonly post: Post,
    readonly feed: RunFeed,
  ) {
    this.permits = new RunPermits(options.records, post.leases, options.onError);
  }

  static async start(options: EngineOptions): Promise<Engine> {
    const post = new Post(options);
    const [feed] = await Promise.all([RunFeed.open(options.records, options.onError), post.start()]);
    return new Engine(options, post, feed);
  }

  get leases(): Leases {
    return this.post.leases;
  }

  get heartbeat(): Heartbeat {
    return this.post.leases.heartbeat;
  }

  /** Creates a scheduler, which offers to the fleet if given the worker registry, and otherwise to this process. */
  scheduler(own: Pick<SchedulerOptions, "countsLosses" | "limiter">, registry?: WorkerRegistry): Scheduler {
    const { records, platform, slots, observer, onError } = this.options;
    const { post, feed, heartbeat } = this;
    const options = { ...own, records, feed, platform, localWorker: heartbeat.id, observer, onError };
    if (registry) {
      const fleet = {
        seemsAlive: (worker: string) => registry.seemsAlive(worker),
        get wasCutOff() {
          return heartbeat.pauses.wasRecentlyPaused;
        },
      };
      return new Scheduler({
        ...options,
        fleet,
        queue: post.queue,
        slotsOf: (pool) => Math.min(offersMax, registry.slotsOf(pool)),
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
