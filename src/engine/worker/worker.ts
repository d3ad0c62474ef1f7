// The worker takes offers and runs their tasks. It runs a task only after claiming it, and the result counts only if
// the task state is still the one that the worker wrote.

import { setMaxListeners } from "node:events";
import type { Node } from "../../core/graph/graph.js";
import { type Cancel, every } from "../../core/platform.js";
import type { RunName, RunRecord, TaskProgress, TaskState } from "../../core/records/records.js";
import { keyPatterns, storeKeys } from "../../core/records/store-keys.js";
import type { Offer } from "../../core/runs/task.js";
import { cancelledOutcome, endedState, progressOf, runningState, skippedOutcome } from "../../core/runs/task-state.js";
import { cutoffVersion } from "../../core/staleness/fingerprint.js";
import { storeOutput } from "../../storage/records/blob-values.js";
import { isLocalError } from "../../storage/records/definitions.js";
import { noSync } from "../../storage/records/records.js";
import type { Queue, Watch } from "../../storage/store.js";
import { Background, type OnError } from "../../util/async/background.js";
import { singleFlight } from "../../util/async/single-flight.js";
import { StopController } from "../../util/async/stop-controller.js";
import { ChurnMap } from "../../util/collections/churn-map.js";
import { present } from "../../util/errors.js";
import type { Leases, ReleaseLease } from "../coordination/leases.js";
import { Attempts, type AttemptsOptions, type FinishedAttempt, workerNotReady } from "./attempt.js";
import { Fence, type SetDeadline } from "./fence.js";
import { areSmall, InputMemory } from "./input-memory.js";
import { stateAfterFailure, waitingState } from "./next-state.js";
import { PoolLimits } from "./pool-limits.js";
import { UncertainWrites } from "./uncertain-writes.js";

export interface WorkerOptions extends AttemptsOptions {
  /** This process's leases. Their heartbeat must be in the store before the worker serves a pool. */
  readonly leases: Leases;
  readonly queue: Queue<Offer>;
  readonly setDeadline?: SetDeadline;
  readonly onError: OnError;
}

/** A task from the moment its offer is taken until its operator has ended. */
interface HeldTask {
  readonly offer: Offer;
  readonly stop: StopController;
  /** The revision of the task state, once this worker has claimed the task. */
  revision: number | undefined;
  /** The epoch in which the task's run was seen to be cancelled. */
  cancelledIn: number | undefined;
}

export class Worker {
  private readonly background: Background;
  private readonly attempts: Attempts;
  private readonly held = new ChurnMap<number, HeldTask>();
  private readonly inputMemory: InputMemory;
  private taken = 0;
  /** The function that wakes each served pool when a slot may have come free. */
  private readonly pools = new Map<string, (() => void) | undefined>();
  private readonly fence: Fence;
  private readonly uncertainWrites: UncertainWrites;
  private readonly stopping = new AbortController();
  /** The current record of each active run that the worker has had offers for, by store key. */
  private readonly runs = new Map<string, Promise<RunRecord | undefined>>();
  private runWatch?: Watch;
  private stopChecking?: Cancel;

  private constructor(
    private readonly options: WorkerOptions,
    private readonly limits: PoolLimits,
  ) {
    this.background = new Background(options.onError);
    this.inputMemory = new InputMemory(options.platform);
    this.attempts = new Attempts(options);
    this.fence = new Fence(options.platform.clock, options.leases.heartbeat, options.setDeadline);
    this.uncertainWrites = new UncertainWrites(options.records, options.leases.heartbeat.id, (key) =>
      this.held.values().some(({ offer }) => storeKeys.taskState(offer.run.id, offer) === key),
    );
    limits.onChange = () => {
      for (const wake of this.pools.values()) wake?.();
    };
    // There is one listener for each pool.
    setMaxListeners(0, this.stopping.signal);
  }

  static async start(options: WorkerOptions): Promise<Worker> {
    const { records, platform, leases, onError } = options;
    const worker = new Worker(options, await PoolLimits.open(records, leases, onError));
    worker.runWatch = await records.runs.watch({ pattern: keyPatterns.runs(), from: "now" }, (change) => {
      worker.runs.delete(change.key);
      if (change.op === "put") worker.stopCancelled(change.value);
    });
    worker.runWatch.done.catch(onError);
    // During an outage, only one round of reads waits at a time.
    const check = singleFlight(() => worker.stopOvertaken());
    worker.stopChecking = every(platform.clock, platform.timings.heartbeatPeriodMs, () =>
      worker.background.run(check()),
    );
    return worker;
  }

  /** Starts taking tasks from a pool, `slots` at a time. Does nothing for a pool that is already served. */
  serve(pool: string, slots: number): void {
    if (this.pools.has(pool) || this.stopping.signal.aborted) return;
    this.pools.set(pool, undefined);
    this.background.run(this.takeOffers(pool, slots));
  }

  get load(): number {
    return this.held.size;
  }

  activeRuns(): RunName[] {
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
    this.runWatch?.stop();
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
      const held = { offer, stop: new StopController(), revision: undefined, cancelledIn: undefined };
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

  private currentRun(name: RunName): Promise<RunRecord | undefined> {
    const key = storeKeys.run(name);
    const read = async (): Promise<RunRecord | undefined> => {
      const run = await this.options.records.runs.read(key);
      if (run?.state !== "active") this.runs.delete(key);
      return run;
    };
    const run = this.runs.get(key) ?? read();
    this.runs.set(key, run);
    return run;
  }

  private async workLeased(held: HeldTask, release: ReleaseLease): Promise<void> {
    await this.work(held).finally(this.fence.guard(held.stop));
    await release();
  }

  /** Claims and runs a task. Resolves when the slot is free, which is before the result is written. */
  private async work(held: HeldTask): Promise<void> {
    const { leases, records, platform } = this.options;
    const { offer, stop } = held;
    const run = await this.currentRun(offer.run);
    // A scheduler repeats its offers in each epoch. An expired run has no task states left to refuse an old offer.
    if (run?.id !== offer.run.id || run.epoch > offer.progress.epoch || run.state === "expired") return;
    const graph = await records.definitions
      .get(offer.progress.definition)
      .catch((error) => this.postpone(offer, error));
    if (!graph) return;
    const node = present(graph.byName.get(offer.node), "an offer's node");
    if (leases.heartbeat.isFailing) await leases.heartbeat.ensureRenewed();
    if (stop.aborted) return;

    const task = { run: offer.run, node, member: offer.member };
    const claimedAtMs = platform.clock.now();
    const progress = runningState(offer.progress, leases.heartbeat.id, claimedAtMs, offer.resumes);
    const claim = (expected: number) =>
      records.taskStates.update(storeKeys.taskState(run.id, offer), progress, expected, noSync);
    let revision = await claim(offer.revision);
    if (revision !== "conflict" && platform.clock.now() - claimedAtMs > platform.timings.heartbeatPeriodMs) {
      // The response was delayed, so a scheduler may have declared this worker dead since the write.
      await leases.heartbeat.renew();
      revision = await claim(revision);
    }
    if (revision === "conflict") return this.uncertainWrites.claimRefused(task, offer.revision);
    held.revision = revision;

    const start = () => this.attempts.run({ offer, graph, node, progress, signal: stop });
    const attempt = areSmall(offer.upstreams) ? start() : this.inputMemory.withRoom(offer.upstreams, stop, start);
    const finished = (await attempt) ?? { result: { kind: "lost" } };
    const final = this.finalState(held, node, progressOf(progress, progress.epoch), finished);
    this.background.run(this.uncertainWrites.writeFinalState(task, revision, final));
  }

  /** Postpones a task whose definition is missing or too new, so that it stops neither the worker nor the queue. */
  private async postpone(offer: Offer, error: unknown): Promise<undefined> {
    const { records, platform, onNotReady } = this.options;
    if (!onNotReady || !isLocalError(error)) throw error;
    onNotReady(error.message);
    const taskState = waitingState(offer.progress, workerNotReady(error.message), platform.clock.now());
    await records.taskStates.update(storeKeys.taskState(offer.run.id, offer), taskState, offer.revision, noSync);
  }

  private async finalState(
    held: HeldTask,
    node: Node,
    progress: TaskProgress,
    { result, fingerprint }: FinishedAttempt,
  ): Promise<TaskState> {
    const { records, platform } = this.options;
    const now = platform.clock.now();
    if (result.kind === "succeeded" && result.skips !== undefined)
      return endedState(progress, { ...skippedOutcome(result.skips, now), fingerprint });
    if (result.kind === "succeeded") {
      const { output, output_blob } = await storeOutput(records.blobs, held.offer.run.id, result.output);
      const version = node.cutoff && fingerprint ? cutoffVersion({ output, output_blob, fingerprint }) : undefined;
      const outcome = {
        status: "succeeded",
        terminated_at_ms: now,
        fingerprint,
        version,
        output,
        output_blob,
      } as const;
      return endedState(progress, outcome);
    }
    if (result.kind === "not_yet") return waitingState(progress, result, now);
    const isMember = held.offer.member !== undefined;
    if (result.kind === "failed") return stateAfterFailure(progress, result, node.retry, now, fingerprint, isMember);
    // The attempt has no result. That counts as a worker's death, unless this worker stopped the task.
    if (!held.stop.aborted) return { state: "queued", ...progress, losses: progress.losses + 1 };
    if (held.cancelledIn === undefined) return { state: "queued", ...progress };
    return endedState({ ...progress, epoch: held.cancelledIn }, cancelledOutcome(now));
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
