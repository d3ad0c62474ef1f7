// The worker takes offers and runs their tasks. It runs a task only after claiming it, and the result counts only if
// the task state is still the one that the worker wrote.

import { setMaxListeners } from "node:events";
import { Background, type OnFault } from "../model/background.js";
import { BusyMap } from "../model/busy-map.js";
import { cancelledOutcome, ended, progressOf, running, skippedOutcome } from "../model/claims.js";
import { present } from "../model/errors.js";
import { cutoffVersion } from "../model/fingerprint.js";
import type { Node } from "../model/graph.js";
import { keys } from "../model/keys.js";
import type { Claim, Progress, RunName, RunRecord } from "../model/records.js";
import { Stop } from "../model/stop.js";
import type { Offer } from "../model/task.js";
import { type Cancel, every } from "../model/world.js";
import { isLocalFault } from "../records/definitions.js";
import type { Leases, Release } from "../records/lease.js";
import { pulsePeriodMs } from "../records/pulse.js";
import { ordered } from "../records/records.js";
import { storeOutput } from "../records/values.js";
import type { Queue } from "../store/store.js";
import { Attempts, type AttemptsOptions, hindered, type Made } from "./attempt.js";
import { Doubts } from "./doubts.js";
import { claimAfter, claimWhileWaiting, withRetried } from "./endings.js";
import { Fence, type SetDeadline } from "./fence.js";
import { areSmall, InputMemory } from "./input-memory.js";
import { PoolLimits } from "./pool-limits.js";
import { type RunWatch, watchRuns } from "./run-watch.js";

export interface WorkerOptions extends AttemptsOptions {
  /** The leases' heartbeat must be in the store before the worker serves a pool. */
  readonly leases: Leases;
  readonly queue: Queue<Offer>;
  readonly setDeadline?: SetDeadline | undefined;
  readonly onFault: OnFault;
}

/** A task from the moment its offer is taken until its operator has ended. */
interface Held {
  readonly offer: Offer;
  readonly stop: Stop;
  /** The revision of the task state, once this worker has claimed the task. */
  revision: number | undefined;
  /** The epoch in which the task's run was seen to be cancelled. */
  cancelledIn: number | undefined;
}

export class Worker {
  private readonly background: Background;
  private readonly attempts: Attempts;
  private readonly held = new BusyMap<number, Held>();
  private readonly inputMemory: InputMemory;
  private taken = 0;
  /** The function that wakes each served pool when a slot may have come free. */
  private readonly pools = new Map<string, (() => void) | undefined>();
  private readonly fence: Fence;
  private readonly doubts: Doubts;
  private readonly stopping = new AbortController();
  private runs: RunWatch | undefined;
  private stopChecking: Cancel | undefined;
  private isChecking = false;

  private constructor(
    private readonly options: WorkerOptions,
    private readonly limits: PoolLimits,
  ) {
    this.background = new Background(options.onFault);
    this.inputMemory = new InputMemory(options.world);
    this.attempts = new Attempts(options);
    this.fence = new Fence(options.world.clock, options.leases.pulse, options.setDeadline);
    this.doubts = new Doubts(options.records, options.leases.pulse.id, (key) =>
      this.held.values().some(({ offer }) => keys.claim(offer.run.id, offer) === key),
    );
    limits.onChange = () => {
      for (const wake of this.pools.values()) wake?.();
    };
    // There is one listener for each pool.
    setMaxListeners(0, this.stopping.signal);
  }

  static async start(options: WorkerOptions): Promise<Worker> {
    const worker = new Worker(options, await PoolLimits.open(options.records, options.leases, options.onFault));
    worker.runs = await watchRuns(options.records, (run) => worker.stopCancelled(run), options.onFault);
    worker.stopChecking = every(options.world.clock, pulsePeriodMs, () => worker.stopOvertaken());
    return worker;
  }

  /** Starts taking tasks from a pool, `slots` at a time. Does nothing for a pool that is already served. */
  serve(pool: string, slots: number): void {
    if (this.pools.has(pool) || this.stopping.signal.aborted) return;
    this.pools.set(pool, undefined);
    this.background.run(this.takeOffers(pool, slots));
  }

  /** The number of tasks in progress. */
  get load(): number {
    return this.held.size;
  }

  runsInHand(): RunName[] {
    return [...new Map(this.held.values().map(({ offer: { run } }) => [run.id, run])).values()];
  }

  /** Stops taking tasks, and resolves once those in progress have ended. */
  drain(): Promise<void> {
    this.stopping.abort();
    return this.background.idle();
  }

  /** Stops all tasks and releases them, so that they run again without using a retry. */
  async stop(): Promise<void> {
    this.stopping.abort();
    for (const { stop } of this.held.values()) stop.abort();
    await this.background.idle();
    this.stopChecking?.();
    this.runs?.stop();
    this.limits.stop();
  }

  private async takeOffers(pool: string, slots: number): Promise<void> {
    const { signal } = this.stopping;
    const { limits } = this;
    let used = 0;
    while (!signal.aborted) {
      // An offer stays in the queue, where a better one can pass it, until this worker could start it.
      const limit = limits.limitOf(pool);
      if (used >= Math.min(slots, limit ?? slots)) {
        await new Promise<void>((wake) => this.pools.set(pool, wake));
        continue;
      }
      const offer = await this.options.queue.take(pool, signal, limit === undefined ? slots - used : 1);
      const lease = offer && limits.limitOf(pool) !== undefined ? await limits.take(pool, signal) : undefined;
      // The scheduler will repeat the offer.
      if (lease === "crowded") continue;
      if (!offer || signal.aborted) return void (await lease?.());
      const held = { offer, stop: new Stop(), revision: undefined, cancelledIn: undefined };
      const number = this.taken++;
      this.held.set(number, held);
      used++;
      const freeSlot = (): void => {
        this.held.take(number);
        used--;
        this.pools.get(pool)?.();
      };
      this.background.run((lease ? this.workLeased(held, lease) : this.work(held)).finally(freeSlot));
    }
  }

  private async workLeased(held: Held, release: Release): Promise<void> {
    await this.work(held).finally(this.fence.around(held.stop));
    await release();
  }

  /** Claims and runs a task. Resolves when the slot is free, which is before the result is written. */
  private async work(held: Held): Promise<void> {
    const { leases, records, world } = this.options;
    const { offer, stop } = held;
    const run = await this.runs?.get(offer.run);
    // A scheduler repeats its offers in each epoch. An expired run has no task states left to refuse an old offer.
    if (run?.id !== offer.run.id || run.epoch > offer.progress.epoch || run.state === "expired") return;
    const graph = await records.definitions.get(offer.progress.definition).catch((error) => this.putOff(offer, error));
    if (!graph) return;
    const node = present(graph.byName.get(offer.node), "an offer's node");
    if (leases.pulse.isFailing) await leases.pulse.revive();
    if (stop.aborted) return;

    const task = { run: offer.run, node, member: offer.member };
    const claimedAtMs = world.clock.now();
    const progress = running(offer.progress, leases.pulse.id, claimedAtMs, offer.resumes);
    const claim = (expected: number) => records.claims.update(keys.claim(run.id, offer), progress, expected, ordered);
    let revision = await claim(offer.revision);
    if (revision !== "conflict" && world.clock.now() - claimedAtMs > pulsePeriodMs) {
      // The answer was delayed, so a scheduler may have declared this worker lost since the write.
      await leases.pulse.renew();
      revision = await claim(revision);
    }
    if (revision === "conflict") return this.doubts.claimRefused(task, offer.revision);
    held.revision = revision;

    const make = (): Promise<Made> => this.attempts.make({ offer, graph, node, progress, signal: stop });
    const making = areSmall(offer.upstreams) ? make() : this.inputMemory.during(offer.upstreams, stop, make);
    const made = (await making) ?? { ending: { kind: "lost" } };
    const ending = this.claimFor(held, node, progressOf(progress, progress.epoch), made);
    this.background.run(this.doubts.writeEnding(task, revision, ending));
  }

  /** Postpones a task whose definition is lost or too new, so that it neither stops the worker nor blocks the queue. */
  private async putOff(offer: Offer, error: unknown): Promise<undefined> {
    const { records, world, onHindrance } = this.options;
    if (!onHindrance || !isLocalFault(error)) throw error;
    onHindrance(error.message);
    const claim = claimWhileWaiting(offer.progress, hindered(error.message), world.clock.now());
    await records.claims.update(keys.claim(offer.run.id, offer), claim, offer.revision, ordered);
  }

  private async claimFor(held: Held, node: Node, progress: Progress, { ending, fingerprint }: Made): Promise<Claim> {
    const { records, world } = this.options;
    const now = world.clock.now();
    if (ending.kind === "succeeded" && ending.skips !== undefined)
      return ended(progress, { ...skippedOutcome(ending.skips, now), fingerprint });
    if (ending.kind === "succeeded") {
      const { output, output_blob } = await storeOutput(records.blobs, held.offer.run.id, ending.output);
      const version = node.cutoff && fingerprint ? cutoffVersion({ output, output_blob, fingerprint }) : undefined;
      return ended(progress, { status: "succeeded", terminated_at_ms: now, fingerprint, version, output, output_blob });
    }
    if (ending.kind !== "lost" || !held.stop.aborted) {
      const next = claimAfter(progress, ending, node.retry, now, fingerprint);
      return held.offer.member === undefined ? withRetried(next, now) : next;
    }
    if (held.cancelledIn === undefined) return { state: "queued", ...progress };
    return ended({ ...progress, epoch: held.cancelledIn }, cancelledOutcome(now));
  }

  private stopCancelled(run: RunRecord): void {
    for (const held of this.held.values()) {
      if (held.offer.run.id !== run.id || held.offer.progress.cancels >= run.cancels) continue;
      held.cancelledIn = run.epoch;
      held.stop.abort("cancelled");
    }
  }

  /** Stops the tasks that went to another worker, as happens after this one was frozen or cut off. */
  private stopOvertaken(): void {
    const check = async ({ offer, stop, revision }: Held): Promise<void> => {
      if (revision === undefined) return;
      const claim = await this.options.records.claims.get(keys.claim(offer.run.id, offer));
      if (claim?.revision !== revision) stop.abort();
    };
    // During an outage, only one round of reads waits at a time.
    if (this.isChecking) return;
    this.isChecking = true;
    this.background.run(
      Promise.all([...this.held.values().map(check), this.doubts.lookAgain()]).finally(() => {
        this.isChecking = false;
      }),
    );
  }
}
