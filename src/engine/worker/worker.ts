// The worker takes offers and runs their tasks. It runs a task only after claiming it, and the result counts only if
// the task state is still the one that the worker wrote.

import { setMaxListeners } from "node:events";
import { type Cancel, every } from "../../core/platform.js";
import { poolsOf } from "../../core/pools/queues.js";
import type { DeclaredPool, RunRecord, TaskState } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import type { Offer, RunRef, Upstream } from "../../core/runs/task.js";
import { runningState } from "../../core/runs/task-state.js";
import type { Queue } from "../../storage/contract/queue.js";
import type { Watch } from "../../storage/contract/records.js";
import { Background } from "../../util/async/background.js";
import { singleFlight } from "../../util/async/single-flight.js";
import { StopController } from "../../util/async/stop-controller.js";
import { ChurnMap } from "../../util/collections/churn-map.js";
import { type Place, PoolGate, type PoolGateOptions } from "../pools/pool-gate.js";
import type { LocalWorker, OfferOrigin } from "../turns/local-worker.js";
import type { Turns } from "../turns/turns.js";
import { type Assignment, Attempts, type AttemptsOptions, type FinishedAttempt } from "./attempt.js";
import { type Claim, Claims, type HeldTask, longestStretch, spanOf, tasksOf } from "./claims.js";
import { CurrentRuns } from "./current-runs.js";
import { areSmall, InputMemory } from "./input-memory.js";
import { endedInBatch, stateAfter, unstartedState } from "./next-state.js";
import { UncertainWrites } from "./uncertain-writes.js";

export interface WorkerOptions extends AttemptsOptions, PoolGateOptions {
  readonly turns: Turns;
}

export class Worker implements LocalWorker {
  onRoom: LocalWorker["onRoom"];
  private readonly background: Background;
  private readonly attempts: Attempts;
  /** For each slot that is in use, its task or the tasks of its batch. */
  private readonly held = new ChurnMap<number, readonly HeldTask[]>();
  private readonly claims: Claims;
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
      this.heldTasks().some(({ offer }) => storeKeys.taskState(offer.run.id, offer) === key),
    );
    this.claims = new Claims(options, this.runs, this.uncertainWrites);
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
  slotsOf(pool: string, declared?: readonly DeclaredPool[]): number {
    return this.gate.slotsOf(pool, declared);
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
    return [...new Map(this.heldTasks().map(({ offer: { run } }) => [run.id, run])).values()];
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
    for (const { stop } of this.heldTasks()) stop.abort();
    await drained;
    await this.attempts.close();
    this.stopChecking?.();
    this.runWatch?.stop();
    await this.gate.stop();
  }

  private heldTasks(): HeldTask[] {
    return this.held.values().flat();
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
      // The claim deals with a definition that cannot be read.
      const graph = await this.options.records.definitions.get(offer.progress.definition).catch(() => undefined);
      this.background.run(this.useSlot(this.gate.placeIn(name, graph?.pools), offer));
    }
  }

  /** Keeps a place in its pools for a task until its operator has ended, which is before its result is written. */
  private async useSlot(place: Place, coming: Offer | Promise<Offer | undefined>, origin?: OfferOrigin): Promise<void> {
    const [number, stop] = [this.taken++, new StopController()];
    let claims: readonly Claim[] = [];
    try {
      const entering = this.gate.enter(place, stop);
      if (entering !== true && !(await entering)) return;
      const offer = coming instanceof Promise ? await coming : coming;
      if (!offer || this.isStopping) return;
      const tasks = tasksOf(offer, stop);
      this.held.set(number, tasks);
      if (offer.rest) claims = this.keepAdjacent(number, await this.claims.claimAll(tasks, origin?.view.graph));
      else {
        const claim = await this.claims.claim(tasks[0] as HeldTask, origin?.view.graph, origin?.view);
        if (claim) claims = [claim];
      }
      if (claims[0]) await this.work(place, claims[0], claims);
    } finally {
      if (claims.length === 0) origin?.decline();
      this.held.take(number);
      const leaving = this.gate.leave(place, stop);
      if (leaving) await leaving;
    }
  }

  /** Gives back those of a batch's claims that a gap cuts off, and returns the others. */
  private keepAdjacent(number: number, claims: readonly Claim[]): Claim[] {
    const kept = new Set(longestStretch(claims));
    for (const claim of claims) if (!kept.has(claim)) this.end(claim, unstartedState(claim.held.offer));
    this.held.set(
      number,
      Array.from(kept, ({ held }) => held),
    );
    return [...kept];
  }

  /** Runs the attempt of one claimed task, or of those of a batch. */
  private async work(place: Place, first: Claim, claims: readonly Claim[]): Promise<void> {
    const { leases, platform } = this.options;
    if (!place.early) return this.attempt(place, first, claims);
    const fromNow = ({ held: { offer } }: Claim): TaskState =>
      runningState(offer.progress, leases.heartbeat.id, platform.clock.now(), offer.resumes);
    const attempt = () =>
      this.attempt(
        place,
        first,
        claims.map((claim) => ({ ...claim, running: fromNow(claim) })),
      );
    if (await place.early.run(first.atMs, first.held.stop, attempt)) return;
    for (const claim of claims) this.end(claim, unstartedState(claim.held.offer));
  }

  private async attempt(place: Place, { held, graph, task: { node } }: Claim, claims: readonly Claim[]): Promise<void> {
    const { records, platform } = this.options;
    const [signal, throttle] = [held.stop, this.gate.throttleOf(place)];
    const tasks = claims.map(({ held: { offer }, running }) => ({
      offer,
      graph,
      node,
      progress: running,
      signal,
      throttle,
    }));
    const assignment = node.batch ? { ...(tasks[0] as Assignment), batch: tasks } : (tasks[0] as Assignment);
    const upstreams = node.batch ? tasks.flatMap(({ offer }) => offer.upstreams) : held.offer.upstreams;
    const start = () => this.attempts.run(assignment);
    const ending = areSmall(upstreams) ? start() : this.withRoom(assignment, upstreams, start);
    const finished: FinishedAttempt = (await ending) ?? { result: { kind: "lost" } };
    place.turns?.end(true);
    const { batch } = finished;
    const span = batch && {
      ...spanOf(claims.slice(0, batch.each.length).map((claim) => claim.held)),
      task_id: batch.taskId,
    };
    const nowMs = platform.clock.now();
    for (const [at, claim] of claims.entries()) {
      const own = batch ? batch.each[at] : finished;
      const state = own
        ? stateAfter(records.blobs, claim.held, node, claim.running, own, nowMs)
        : unstartedState(claim.held.offer);
      this.end(claim, span ? endedInBatch(state, span) : state);
    }
  }

  /** Starts an attempt once there is room for its inputs. */
  private async withRoom<T>(
    { signal, throttle }: Assignment,
    upstreams: readonly Upstream[],
    start: () => Promise<T>,
  ): Promise<T | undefined> {
    const resume = throttle.pause?.();
    return this.inputMemory.withRoom(upstreams, signal, async () => {
      await resume?.(signal);
      return start();
    });
  }

  private end({ task, revision }: Claim, state: TaskState | Promise<TaskState>): void {
    this.background.run(this.uncertainWrites.writeFinalState(task, revision, state));
  }

  private stopCancelled(run: RunRecord): void {
    for (const held of this.heldTasks()) {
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
    await Promise.all([...this.heldTasks().map(check), this.uncertainWrites.recheck()]);
  }
}
