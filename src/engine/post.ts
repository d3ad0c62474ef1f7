// A process's heartbeat, leases, worker and queue.
import { differences } from "../model/fingerprint.js";
import { patterns } from "../model/keys.js";
import { type Hashes, type Presentation, type Slots, slotsIn } from "../model/records.js";
import type { Offer } from "../model/task.js";
import { type Cancel, every } from "../model/world.js";
import { FleetQueue } from "../records/fleet-queue.js";
import { Leases } from "../records/lease.js";
import { Pulse, pulsePeriodMs } from "../records/pulse.js";
import { hashListedVariables } from "../records/variables.js";
import { MemoryQueue } from "../store/memory/queue.js";
import type { Queue, Watch } from "../store/store.js";
import { Worker, type WorkerOptions } from "../worker/worker.js";

export interface PostOptions extends Omit<WorkerOptions, "leases" | "queue"> {
  /** Absent in a process that runs no tasks. */
  readonly slots: Slots | undefined;
  readonly present: () => Presentation;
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
  private stopLooking: Cancel | undefined;

  constructor(private readonly options: PostOptions) {
    const { records, world, slots, present, joinsFleet, onFault } = options;
    const shared = joinsFleet ? records.store.queue : undefined;
    this.fleetQueue = shared && new FleetQueue(records, shared, onFault);
    this.queue = this.fleetQueue ?? new MemoryQueue();
    const pulse = new Pulse(records, world, () => ({
      ...present(),
      slots,
      fleet: shared && true,
      draining: this.draining,
      variables: this.variables,
    }));
    this.leases = new Leases(
      records,
      world,
      pulse,
      onFault,
      present().role === "worker" ? patterns.allPoolLeases : undefined,
    );
  }

  get worker(): Worker {
    if (!this.started) throw new Error("invariant broken: the post has not started");
    return this.started;
  }

  async start(): Promise<void> {
    const { options, leases, queue } = this;
    if (options.slots && options.showsVariables) {
      await this.lookAtVariables();
      // A failed read is repeated, and the heartbeat reports problems with the store.
      this.stopLooking = every(options.world.clock, pulsePeriodMs, () => this.lookAtVariables().catch(() => {}));
    }
    await leases.pulse.start(options.onFault);
    this.started = await Worker.start({ ...options, leases, queue });
    this.pools = await this.fleetQueue?.watchPools((pool) => this.serve(pool));
    this.pools?.done.catch(options.onFault);
  }

  private async lookAtVariables(): Promise<void> {
    const { records, world, onFault } = this.options;
    const [before, now] = [this.variables, await hashListedVariables(records, world.env)];
    this.variables = now;
    if (before && this.started && !this.draining && differences(before, now).length > 0)
      this.leases.pulse.renew().catch(onFault);
  }

  serve(pool: string): void {
    const slots = slotsIn(this.options.slots, pool);
    if (slots > 0) this.worker.serve(pool, slots);
  }

  /** Stops taking tasks. Tasks that still run when `graceOver` resolves are stopped without using a retry. */
  async drain(graceOver: Promise<unknown>, onStopping: (tasks: number) => void): Promise<void> {
    const { worker } = this;
    this.draining = true;
    this.leases.pulse.renew().catch(this.options.onFault);
    await Promise.race([worker.drain(), graceOver]);
    if (worker.load > 0) onStopping(worker.load);
    await worker.stop();
  }

  /** Ends the heartbeat. Call it after the worker has stopped and the leases are released. */
  async close(): Promise<void> {
    this.stopLooking?.();
    this.pools?.stop();
    await this.leases.stop();
    await this.leases.pulse.stop();
  }
}
