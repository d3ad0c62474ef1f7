// Offers in, records out. A worker runs a task only after it has won the claim, and its ending counts only
// if the claim is still its own.

import { setMaxListeners } from "node:events";
import { Background, type OnFault } from "../model/background.js";
import { BusyMap } from "../model/busy-map.js";
import { cancelledOutcome, ended, progressOf, running } from "../model/claims.js";
import { present } from "../model/errors.js";
import type { Node } from "../model/graph.js";
import { keys } from "../model/keys.js";
import type { Claim, Progress, RunRecord } from "../model/records.js";
import { Stop } from "../model/stop.js";
import type { Ending, Execute, Offer } from "../model/task.js";
import { type Cancel, every, type World } from "../model/world.js";
import { advanceClaim } from "../records/endings.js";
import { pulsePeriodMs } from "../records/pulse.js";
import { ordered, type Records } from "../records/records.js";
import { storeOutput } from "../records/values.js";
import type { Queue } from "../store/store.js";
import { Attempts } from "./attempt.js";
import { claimAfter } from "./endings.js";
import { type RunWatch, watchRuns } from "./run-watch.js";

export interface WorkerOptions {
  /** Its pulse, which must be in the store before it serves a pool. */
  readonly id: string;
  readonly records: Records;
  readonly queue: Queue<Offer>;
  readonly world: World;
  readonly execute: Execute;
  readonly onFault: OnFault;
}

/** A task from the moment its offer is taken until its operator has ended. */
interface Held {
  readonly offer: Offer;
  readonly stop: Stop;
  /** Of our claim, once that is written. */
  revision: number | undefined;
  /** The epoch in which its run was seen to be cancelled. */
  cancelledIn: number | undefined;
}

export class Worker {
  private readonly background: Background;
  private readonly attempts: Attempts;
  private readonly held = new BusyMap<number, Held>();
  private taken = 0;
  private readonly pools = new Set<string>();
  private readonly stopping = new AbortController();
  private runs: RunWatch | undefined;
  private stopChecking: Cancel | undefined;

  private constructor(private readonly options: WorkerOptions) {
    this.background = new Background(options.onFault);
    this.attempts = new Attempts(options.records, options.world, options.execute);
    // One listener for each pool.
    setMaxListeners(0, this.stopping.signal);
  }

  static async start(options: WorkerOptions): Promise<Worker> {
    const worker = new Worker(options);
    worker.runs = await watchRuns(options.records, (run) => worker.stopCancelled(run), options.onFault);
    worker.stopChecking = every(options.world.clock, pulsePeriodMs, () => worker.stopOvertaken());
    return worker;
  }

  /** Takes tasks from a pool, so many at a time. Does nothing for a pool that it serves already. */
  serve(pool: string, slots: number): void {
    if (this.pools.has(pool)) return;
    this.pools.add(pool);
    this.background.run(this.takeOffers(pool, slots));
  }

  /** Stops its tasks and releases their claims, so that they run again without using a retry. */
  async stop(): Promise<void> {
    this.stopping.abort();
    for (const { stop } of this.held.values()) stop.abort();
    await this.background.idle();
    this.stopChecking?.();
    this.runs?.stop();
  }

  private async takeOffers(pool: string, slots: number): Promise<void> {
    const { signal } = this.stopping;
    let used = 0;
    let slotFreed: (() => void) | undefined;
    while (!signal.aborted) {
      const offer = await this.options.queue.take(pool, signal);
      if (!offer || signal.aborted) return;
      const held = { offer, stop: new Stop(), revision: undefined, cancelledIn: undefined };
      const number = this.taken++;
      this.held.set(number, held);
      used++;
      const freeSlot = (): void => {
        this.held.take(number);
        used--;
        slotFreed?.();
      };
      this.background.run(this.work(held).finally(freeSlot));
      if (used < slots) continue;
      await new Promise<void>((resolve) => {
        slotFreed = resolve;
      });
    }
  }

  /** Resolves when the slot is free. The ending is written after that. */
  private async work(held: Held): Promise<void> {
    const { id, records, world } = this.options;
    const { offer, stop } = held;
    const run = await this.runs?.get(offer.run);
    // A scheduler makes its offers anew in each epoch.
    if (run?.id !== offer.run.id || run.epoch > offer.progress.epoch) return;
    const graph = await records.definitions.get(offer.progress.definition);
    const node = present(graph.byName.get(offer.node), "an offer's node");
    if (stop.aborted) return;

    const progress = running(offer.progress, id, world.clock.now(), offer.resumes);
    const revision = await records.claims.update(keys.claim(run.id, offer), progress, offer.revision, ordered);
    if (revision === "conflict") return;
    held.revision = revision;

    const ending = await this.attempts.make({ offer, graph, node, progress, signal: stop });
    const end = async (): Promise<void> => {
      const claim = await this.claimFor(held, node, progressOf(progress, progress.epoch), ending);
      await advanceClaim(records, { run: offer.run, node, member: offer.member }, revision, claim);
    };
    this.background.run(end());
  }

  private async claimFor(held: Held, node: Node, progress: Progress, ending: Ending): Promise<Claim> {
    const { records, world } = this.options;
    const now = world.clock.now();
    if (ending.kind === "succeeded") {
      const { output, output_blob } = await storeOutput(records.blobs, held.offer.run.id, ending.output);
      return ended(progress, { status: "succeeded", terminated_at_ms: now, output, output_blob });
    }
    if (ending.kind !== "lost" || !held.stop.aborted) return claimAfter(progress, ending, node.retry, now);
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

  /** A worker that was frozen or cut off may have been given up for lost, and its tasks given to another. */
  private stopOvertaken(): void {
    const check = async ({ offer, stop, revision }: Held): Promise<void> => {
      const claim = await this.options.records.claims.get(keys.claim(offer.run.id, offer));
      if (claim?.revision !== revision) stop.abort();
    };
    for (const held of this.held.values()) if (held.revision !== undefined) this.background.run(check(held));
  }
}
