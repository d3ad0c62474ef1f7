// The worker takes offers and runs their tasks. It runs a task only after claiming it, and the result counts only if
// the task state is still the one that the worker wrote.

import { setMaxListeners } from "node:events";
import { type Cancel, every } from "../../core/platform.js";
import { poolsOf } from "../../core/pools/queues.js";
import type { RunRecord, TaskState } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import type { Offer, RunRef } from "../../core/runs/task.js";
import { runningState } from "../../core/runs/task-state.js";
import type { Queue } from "../../storage/contract/queue.js";
import type { Watch } from "../../storage/contract/records.js";
import { isLocalError } from "../../storage/records/definitions.js";
import { presentName } from "../../storage/records/graph-naming.js";
import { noSync } from "../../storage/records/records.js";
import { Background } from "../../util/async/background.js";
import { singleFlight } from "../../util/async/single-flight.js";
import { StopController } from "../../util/async/stop-controller.js";
import { ChurnMap } from "../../util/collections/churn-map.js";
import { present } from "../../util/errors.js";
import { type Place, PoolGate, type PoolGateOptions } from "../pools/pool-gate.js";
import type { LocalWorker, OfferOrigin } from "../turns/local-worker.js";
import type { Turns } from "../turns/turns.js";
import { Attempts, type AttemptsOptions, workerNotReady } from "./attempt.js";
import { CurrentRuns } from "./current-runs.js";
import { areSmall, InputMemory } from "./input-memory.js";
import { type EndedAttempt, stateAfter, unstartedState, waitingState } from "./next-state.js";
import { UncertainWrites } from "./uncertain-writes.js";

export interface WorkerOptions extends AttemptsOptions, PoolGateOptions {
  readonly turns: Turns;
}

/** A task from the moment its offer is taken until its operator has ended. */
interface HeldTask extends EndedAttempt {
  readonly stop: StopController;
  /** The revision of the task state, once this worker has claimed the task. */
  revision: number | undefined;
  cancelledIn: number | undefined;
}

/** Checks whether an offer's run has expired, and so has no task states left to refuse the claim. */
const isGone = (run: RunRecord | undefined, offer: Offer): boolean =>
  run?.id !== offer.run.id || run.state === "expired";

export class Worker implements LocalWorker {
  onRoom: LocalWorker["onRoom"];
  private readonly background: Background;
  private readonly attempts: Attempts;
  private readonly held = new ChurnMap<number, HeldTask>();
  private readonly inputMemory: InputMemory;
  private taken = 0;
  private readonly gate: PoolGate;
  /** The fleet's queues that the worker takes from, each with the function that wakes its loop. */
  private readonly served = new Map<string, (() => void) | undefined>();
  private readonly uncertainWrites: UncertainWrites;
  private readonly stopping = new AbortController();
  private isStopping = false;
  private readonly runs: CurrentRuns;
  private runWatch?: Watch;
  private stopChecking?: Cancel;

  private constructor(private readonly options: WorkerOptions) {
    const { records, platform, leases, turns, onError } = options;
    this.background = new Background(onError);
    this.inputMemory = new InputMemory(platform);
    this.attempts = new Attempts(options);
    this.runs = new CurrentRuns(records, platform.clock);
    this.gate = new PoolGate(options, this.stopping.signal);
    this.uncertainWrites = new UncertainWrites(records, turns, leases.heartbeat.id, (key) =>
      this.held.values().some(({ offer }) => storeKeys.taskState(offer.run.id, offer) === key),
    );
    this.gate.onRoom = (name) => {
      this.served.get(name)?.();
      this.onRoom?.(name);
    };
    // There is one listener for each queue.
    setMaxListeners(0, this.stopping.signal);
  }

  static async start(options: WorkerOptions): Promise<Worker> {
    const { platform, onError } = options;
    const worker = new Worker(options);
    await worker.gate.start();
    worker.runWatch = await worker.runs.watch((run) => worker.stopCancelled(run));
    worker.runWatch.done.catch(onError);
    // During an outage, only one round of reads waits at a time.
    const check = singleFlight(() => worker.stopOvertaken());
    worker.stopChecking = every(platform.clock, platform.timings.heartbeatPeriodMs, () =>
      worker.background.run(check()),
    );
    return worker;
  }

  /** Starts taking a queue's offers, if the worker has slots in its first pool and does not take them already. */
  serve(name: string, queue: Queue<Offer>): void {
    if (this.served.has(name) || this.slotsOf(poolsOf(name)[0]) === 0) return;
    this.served.set(name, undefined);
    this.background.run(this.takeOffers(name, queue));
  }

  /** Returns how many tasks of a pool this worker may run at once. */
  slotsOf(pool: string): number {
    return this.gate.slotsOf(pool);
  }

  hasRoom(queue: string, mayClaimEarly: boolean): boolean {
    return !this.isStopping && this.gate.roomIn(queue, mayClaimEarly) > 0;
  }

  take(queue: string, offer: Offer | Promise<Offer | undefined>, origin: OfferOrigin): void {
    this.background.run(this.useSlot(this.gate.placeIn(queue, origin.view.graph.pools), offer, origin));
  }

  get load(): number {
    return this.held.size;
  }

  activeRuns(): RunRef[] {
    return [...new Map(this.held.values().map(({ offer: { run } }) => [run.id, run])).values()];
  }

  /** Stops taking tasks, and resolves once those in progress have ended. */
  drain(): Promise<void> {
    this.isStopping = true;
    this.stopping.abort();
    for (const wake of this.served.values()) wake?.();
    return this.background.idle();
  }

  /** Stops all tasks and releases them, so that they run again without using a retry. */
  async stop(): Promise<void> {
    const drained = this.drain();
    for (const { stop } of this.held.values()) stop.abort();
    await drained;
    await this.attempts.close();
    this.stopChecking?.();
    this.runWatch?.stop();
    await this.gate.stop();
  }

  private async takeOffers(name: string, queue: Queue<Offer>): Promise<void> {
    while (!this.isStopping) {
      // An offer stays in the queue, where a better one can pass it, until this worker could start it.
      const room = this.gate.roomIn(name);
      if (room <= 0) {
        await new Promise<void>((wake) => this.served.set(name, wake));
        continue;
      }
      const offer = await queue.take(name, this.stopping.signal, room);
      if (!offer) continue;
      // `work` deals with a definition that cannot be read.
      const graph = await this.options.records.definitions.get(offer.progress.definition).catch(() => undefined);
      this.background.run(this.useSlot(this.gate.placeIn(name, graph?.pools), offer));
    }
  }

  /** Keeps a place in its pools for a task until its operator has ended, which is before its result is written. */
  private async useSlot(place: Place, coming: Offer | Promise<Offer | undefined>, origin?: OfferOrigin): Promise<void> {
    const [number, stop] = [this.taken++, new StopController()];
    let held: HeldTask | undefined;
    try {
      const entering = this.gate.enter(place, stop);
      if (entering !== true && !(await entering)) return;
      const offer = coming instanceof Promise ? await coming : coming;
      if (!offer || this.isStopping) return;
      held = { offer, stop, revision: undefined, cancelledIn: undefined };
      this.held.set(number, held);
      await this.work(place, held, origin);
    } finally {
      if (held?.revision === undefined) origin?.decline();
      this.held.take(number);
      const leaving = this.gate.leave(place);
      if (leaving) await leaving;
    }
  }

  /** Claims and runs a task. It awaits nothing before the claim unless it must, so that the claim joins this turn. */
  private async work(place: Place, held: HeldTask, origin: OfferOrigin | undefined): Promise<void> {
    const { leases, records, platform, turns } = this.options;
    const { offer, stop } = held;
    const current = this.runs.get(offer.run);
    const { run, atMs: seenAtMs } = current instanceof Promise ? await current : current;
    // A scheduler repeats its offers in each epoch.
    if (!run || isGone(run, offer) || run.epoch > offer.progress.epoch) return;
    const graph =
      origin?.view.graph ??
      (await records.definitions.get(offer.progress.definition).catch((error) => this.postpone(offer, error)));
    if (!graph) return;
    const node = present(graph.byId.get(offer.node), "an offer's node");
    if (leases.heartbeat.isFailing) await leases.heartbeat.ensureRenewed();
    // After a rename, the offer is repeated under the new name.
    if (stop.aborted || presentName(records, offer.run).graph !== offer.run.graph) return;

    const task = { run: offer.run, node, member: offer.member };
    const claimedAtMs = platform.clock.now();
    const progress = runningState(offer.progress, leases.heartbeat.id, claimedAtMs, offer.resumes);
    let revision = await turns.write(task, offer.revision, progress, origin?.view);
    // The run may have expired since it was seen, and then nothing refused the claim.
    const isLongAgo = Math.abs(platform.clock.now() - seenAtMs) > platform.timings.heartbeatPeriodMs;
    if (isLongAgo && isGone((await this.runs.read(offer.run)).run, offer)) return;
    if (typeof revision === "number" && platform.clock.now() - claimedAtMs > platform.timings.heartbeatPeriodMs) {
      // The response was delayed, so a scheduler may have declared this worker dead since the write.
      await leases.heartbeat.renew();
      revision = await turns.write(task, revision, progress);
    }
    if (revision === "conflict") this.uncertainWrites.claimRefused(task, offer.revision);
    if (typeof revision !== "number") return;
    const claim = revision;
    held.revision = claim;

    const attempt = async (running: TaskState): Promise<void> => {
      const throttle = this.gate.throttleOf(place);
      const start = () => this.attempts.run({ offer, graph, node, progress: running, signal: stop, throttle });
      const ending = areSmall(offer.upstreams) ? start() : this.inputMemory.withRoom(offer.upstreams, stop, start);
      const finished = (await ending) ?? { result: { kind: "lost" } };
      place.turns?.end(true);
      const final = stateAfter(records.blobs, held, node, running, finished, platform.clock.now());
      this.background.run(this.uncertainWrites.writeFinalState(task, claim, final));
    };
    const { early } = place;
    if (!early) return attempt(progress);
    const fromNow = () =>
      attempt(runningState(offer.progress, leases.heartbeat.id, platform.clock.now(), offer.resumes));
    if (!(await early.run(claimedAtMs, stop, fromNow)))
      this.background.run(this.uncertainWrites.writeFinalState(task, claim, unstartedState(offer)));
  }

  /** Postpones a task whose definition is missing or too new, so that it stops neither the worker nor the queue. */
  private async postpone(offer: Offer, error: unknown): Promise<undefined> {
    const { records, platform, onNotReady } = this.options;
    if (!onNotReady || !isLocalError(error)) throw error;
    onNotReady(error.message);
    const taskState = waitingState(offer.progress, workerNotReady(error.message), platform.clock.now());
    await records.taskStates.update(storeKeys.taskState(offer.run.id, offer), taskState, offer.revision, noSync);
  }

  private stopCancelled(run: RunRecord): void {
    for (const held of this.held.values()) {
      if (held.offer.run.id !== run.id || held.offer.progress.cancels >= run.cancels) continue;
      held.cancelledIn = run.epoch;
      held.stop.abort("cancelled");
    }
  }

  /** Stops the tasks that went to another worker, as happens after this one was frozen or cut off. */
  private async stopOvertaken(): Promise<void> {
    const check = async ({ offer, stop, revision }: HeldTask): Promise<void> => {
      if (revision === undefined) return;
      const taskState = await this.options.records.taskStates.get(storeKeys.taskState(offer.run.id, offer));
      if (taskState?.revision !== revision) stop.abort();
    };
    await Promise.all([...this.held.values().map(check), this.uncertainWrites.recheck()]);
  }
}
