// A process's heartbeat, leases, worker and queue.

import { type Cancel, every } from "../core/platform.js";
import { type Hashes, type ProcessInfo, type Slots, slotsIn } from "../core/records/records.js";
import { keyPatterns } from "../core/records/store-keys.js";
import type { Offer } from "../core/runs/task.js";
import { changedNames } from "../core/staleness/fingerprint.js";
import { MemoryQueue } from "../storage/memory/queue.js";
import { hashRecordedVariables } from "../storage/records/env-variables.js";
import type { Queue, Watch } from "../storage/store.js";
import { FleetQueue } from "./coordination/fleet-queue.js";
import { Heartbeat } from "./coordination/heartbeat.js";
import { Leases } from "./coordination/leases.js";
import { Worker, type WorkerOptions } from "./worker/worker.js";

export interface PostOptions extends Omit<WorkerOptions, "leases" | "queue"> {
  /** Absent in a process that runs no tasks. */
  readonly slots: Slots | undefined;
  readonly present: () => ProcessInfo;
  /** Uses the store's shared queue, if there is one. `run` does not. */
  readonly joinsFleet?: boolean | undefined;
  /** Adds hashes of the environment variables that published graphs depend on to the heartbeat. */
  readonly showsVariables?: boolean | undefined;
}

export class Post {
  readonly leases: Leases;
  readonly fleetQueue: FleetQueue | undefined;
  readonly queue: Queue<Offer>;
  private started: Worker | undefined;
  private pools: Watch | undefined;
  private draining: true | undefined;
  private variables: Hashes | undefined;
  private stopHashing: Cancel | undefined;

  constructor(private readonly options: PostOptions) {
    const { records, platform, slots, present, joinsFleet, onError } = options;
    const shared = joinsFleet ? records.store.queue : undefined;
    this.fleetQueue = shared && new FleetQueue(records, shared, onError);
    this.queue = this.fleetQueue ?? new MemoryQueue();
    const heartbeat = new Heartbeat(records, platform, () => ({
      ...present(),
      slots,
      fleet: shared && true,
      draining: this.draining,
      variables: this.variables,
    }));
    this.leases = new Leases(
      records,
      platform,
      heartbeat,
      onError,
      present().role === "worker" ? keyPatterns.allPoolLeases : undefined,
    );
  }

  get worker(): Worker {
    if (!this.started) throw new Error("invariant broken: the post has not started");
    return this.started;
  }

  async start(): Promise<void> {
    const { options, leases, queue } = this;
    if (options.slots && options.showsVariables) {
      await this.hashVariables();
      // A failed read is repeated, and the heartbeat reports problems with the store.
      this.stopHashing = every(options.platform.clock, options.platform.timings.heartbeatPeriodMs, () =>
        this.hashVariables().catch(() => {}),
      );
    }
    await leases.heartbeat.start(options.onError);
    this.started = await Worker.start({ ...options, leases, queue });
    this.pools = await this.fleetQueue?.watchPools((pool) => this.serve(pool));
    this.pools?.done.catch(options.onError);
  }

  private async hashVariables(): Promise<void> {
    const { records, platform, onError } = this.options;
    const [before, now] = [this.variables, await hashRecordedVariables(records, platform.env)];
    this.variables = now;
    if (before && this.started && !this.draining && changedNames(before, now).length > 0)
      this.leases.heartbeat.renew().catch(onError);
  }

  serve(pool: string): void {
    const slots = slotsIn(this.options.slots, pool);
    if (slots > 0) this.worker.serve(pool, slots);
  }

  /** Stops taking tasks. Tasks that still run when `graceOver` resolves are stopped without using a retry. */
  async drain(graceOver: Promise<unknown>, onStopping: (tasks: number) => void): Promise<void> {
    const { worker } = this;
    this.draining = true;
    this.leases.heartbeat.renew().catch(this.options.onError);
    await Promise.race([worker.drain(), graceOver]);
    if (worker.load > 0) onStopping(worker.load);
    await worker.stop();
  }

  /** Ends the heartbeat. Call it after the worker has stopped and the leases are released. */
  async close(): Promise<void> {
    this.stopHashing?.();
    this.pools?.stop();
    await this.leases.stop();
    await this.leases.heartbeat.stop();
  }
}
