// Claims the tasks that a worker has taken, each by a compare-and-set of its task state.

import { partitionAfter, stretchesOf } from "../../core/batches/range.js";
import type { Graph } from "../../core/graph/graph.js";
import type { BatchSpan, RunRecord, TaskState } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import type { RunView } from "../../core/runs/run-view.js";
import type { Offer } from "../../core/runs/task.js";
import { runningState } from "../../core/runs/task-state.js";
import { isLocalError } from "../../storage/records/definitions.js";
import { presentName } from "../../storage/records/graph-naming.js";
import { noSync } from "../../storage/records/records.js";
import type { TaskRef } from "../../storage/records/task-results.js";
import type { StopController } from "../../util/async/stop-controller.js";
import { present } from "../../util/errors.js";
import { workerNotReady } from "./attempt.js";
import type { CurrentRuns } from "./current-runs.js";
import { type EndedAttempt, waitingState } from "./next-state.js";
import type { UncertainWrites } from "./uncertain-writes.js";
import type { WorkerOptions } from "./worker.js";

/** A task from the moment its offer is taken until its operator has ended. The tasks of a batch share their `stop`. */
export interface HeldTask extends EndedAttempt {
  readonly stop: StopController;
  /** The revision of the task state, once this worker has claimed the task. */
  revision: number | undefined;
  cancelledIn: number | undefined;
}

export interface Claim {
  readonly held: HeldTask;
  readonly task: TaskRef;
  readonly graph: Graph;
  readonly running: TaskState;
  readonly revision: number;
  readonly atMs: number;
}

/** Checks whether an offer's run has expired, and so has no task states left to refuse the claim. */
const isGone = (run: RunRecord | undefined, offer: Offer): boolean =>
  run?.id !== offer.run.id || run.state === "expired";

/** Returns the tasks of an offer: its own, and those of the rest of its batch. */
export function tasksOf(first: Offer, stop: StopController): HeldTask[] {
  const tasks: HeldTask[] = [{ offer: first, stop, revision: undefined, cancelledIn: undefined }];
  // A queue gives only the first offer the name by which this process knows the graph.
  for (const { run, ...offer } of first.rest ?? [])
    tasks.push({
      offer: { ...offer, run: { ...run, graph: first.run.graph } },
      stop,
      revision: undefined,
      cancelledIn: undefined,
    });
  return tasks;
}

export function spanOf(tasks: readonly HeldTask[]): BatchSpan {
  const [first = "", last = ""] = [0, -1].map((at) => tasks.at(at)?.offer.run.partition);
  return { first, last, size: tasks.length };
}

/** Returns the longest stretch of claims in adjacent partitions. An attempt's range must hold nothing else. */
export function longestStretch(claims: readonly Claim[]): readonly Claim[] {
  const follows = (before: Claim, { task }: Claim): boolean =>
    partitionAfter(before.graph, before.task.run.partition) === task.run.partition;
  return stretchesOf(claims, follows).reduce((best, each) => (each.length > best.length ? each : best), []);
}

export class Claims {
  constructor(
    private readonly options: WorkerOptions,
    private readonly runs: CurrentRuns,
    private readonly uncertainWrites: UncertainWrites,
  ) {}

  /** Claims a task. It awaits nothing before the write unless it must, so that the claim joins this turn. */
  async claim(held: HeldTask, known?: Graph, view?: RunView, batch?: BatchSpan): Promise<Claim | undefined> {
    const { leases, records, platform, turns } = this.options;
    const { offer, stop } = held;
    const current = this.runs.get(offer.run);
    const { run, atMs: seenAtMs } = current instanceof Promise ? await current : current;
    // A scheduler repeats its offers in each epoch.
    if (!run || isGone(run, offer) || run.epoch > offer.progress.epoch) return;
    const graph =
      known ?? (await records.definitions.get(offer.progress.definition).catch((error) => this.postpone(offer, error)));
    if (!graph) return;
    const node = present(graph.byId.get(offer.node), "an offer's node");
    if (leases.heartbeat.isFailing) await leases.heartbeat.ensureRenewed();
    // After a rename, the offer is repeated under the new name.
    if (stop.aborted || presentName(records, offer.run).graph !== offer.run.graph) return;

    const task = { run: offer.run, node, member: offer.member };
    const atMs = platform.clock.now();
    const alone = runningState(offer.progress, leases.heartbeat.id, atMs, offer.resumes);
    const running = batch ? { ...alone, batch } : alone;
    let revision = await turns.write(task, offer.revision, running, view);
    // The run may have expired since it was seen, and then nothing refused the claim.
    const isLongAgo = Math.abs(platform.clock.now() - seenAtMs) > platform.timings.heartbeatPeriodMs;
    if (isLongAgo && isGone((await this.runs.read(offer.run)).run, offer)) return;
    if (typeof revision === "number" && platform.clock.now() - atMs > platform.timings.heartbeatPeriodMs) {
      // The response was delayed, so a scheduler may have declared this worker dead since the write.
      await leases.heartbeat.renew();
      revision = await turns.write(task, revision, running);
    }
    if (revision === "conflict") this.uncertainWrites.claimRefused(task, offer.revision);
    if (typeof revision !== "number") return;
    held.revision = revision;
    return { held, task, graph, running, revision, atMs };
  }

  /** Claims as many of a batch's tasks as are still free. */
  async claimAll(tasks: readonly HeldTask[], known?: Graph): Promise<Claim[]> {
    // With the runs at hand, the claims share one commit.
    await Promise.all(tasks.map(({ offer }) => this.runs.get(offer.run)));
    const batch = spanOf(tasks);
    const claims = await Promise.all(tasks.map((held) => this.claim(held, known, undefined, batch)));
    return claims.filter((claim) => claim !== undefined);
  }

  /** Postpones a task whose definition is missing or too new, so that it stops neither the worker nor the queue. */
  private async postpone(offer: Offer, error: unknown): Promise<undefined> {
    const { records, platform, onNotReady } = this.options;
    if (!onNotReady || !isLocalError(error)) throw error;
    onNotReady(error.message);
    const taskState = waitingState(offer.progress, workerNotReady(error.message), platform.clock.now());
    await records.taskStates.update(storeKeys.taskState(offer.run.id, offer), taskState, offer.revision, noSync);
  }
}
