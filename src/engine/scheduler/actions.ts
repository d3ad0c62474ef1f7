// Carries out steps. Each action is tied to the revision of the task state that it was decided from. So it is done
// once, is dropped when the state changes, and is harmless if another process acted first.

import type { Node } from "../../core/graph/graph.js";
import type { Cancel } from "../../core/platform.js";
import type { Directories, TaskProgress, TaskState } from "../../core/records/records.js";
import { backfillOf } from "../../core/runs/backfill.js";
import type { RunView } from "../../core/runs/run-view.js";
import type { Offer } from "../../core/runs/task.js";
import { endedState, failedOutcome, progressOf } from "../../core/runs/task-state.js";
import { LostError } from "../../storage/contract/errors.js";
import type { TaskRef } from "../../storage/records/task-results.js";
import type { Background } from "../../util/async/background.js";
import type { Budget } from "../../util/async/budget.js";
import { ChurnMap } from "../../util/collections/churn-map.js";
import type { StateKeyWatcher } from "../sources/state-key-watcher.js";
import type { Batches } from "./batches.js";
import type { Liveness } from "./liveness.js";
import { type TaskWait, waitInOnce } from "./once-waits.js";
import type { ReadyTask, ReadyTasks } from "./ready-tasks.js";
import type { Admission } from "./run-limiter.js";
import type { SchedulerOptions } from "./scheduler.js";
import type { OfferStep } from "./steps.js";
import type { SubmissionCache } from "./submission-cache.js";

/** The services that all runs of one scheduler share. */
export interface SchedulerServices
  extends Pick<SchedulerOptions, "records" | "platform" | "feed" | "turns" | "countsLosses" | "once"> {
  readonly offers: ReadyTasks;
  readonly batches: Batches;
  readonly liveness: Liveness;
  readonly stateKeys: StateKeyWatcher;
  readonly submissions: SubmissionCache;
  readonly sourceChecks: Budget;
  readonly background: Pick<Background, "run">;
  /** Whether tasks may run on other machines. */
  readonly isFleet: boolean;
}

export type OfferInputs = Pick<Offer, "upstreams" | "item">;

export interface OfferDetail {
  /** Returns the task's inputs. Called when the task is offered, which may be long after it became ready. */
  inputs(): OfferInputs | Promise<OfferInputs>;
  readonly age?: number;
  /** Called when the task joins the ready tasks. Returns a function to call when it leaves them. */
  readonly onReady?: () => () => void;
}

interface Pending {
  readonly kind: string;
  readonly revision: number;
  cancel: Cancel | undefined;
  isWaiting: boolean;
}

/** Puts a backfill's tasks below those of any `priority`. */
const backfillPenalty = 1e9;
/** Puts a graph with partition keys, whose tick may start thousands of runs, behind others of equal `priority`. */
const partitionKeysPenalty = 0.5;

export class Actions {
  private pending = new ChurnMap<number, Pending>();
  /** How many pending actions only wait for a time, a State key or a source. */
  private waits = 0;
  /** How many of those the process must stay up for. */
  private awaited = 0;

  constructor(
    private readonly services: SchedulerServices,
    private readonly view: RunView,
    private readonly admission: Admission,
  ) {}

  get isWorking(): boolean {
    return this.pending.size > this.waits;
  }

  get hasAwaitedWait(): boolean {
    return this.awaited > 0;
  }

  /** Counts a task's action as only waiting. Returns a function that undoes this. */
  countAsWaiting(task: TaskRef, isAwaited = false): Cancel {
    const pending = this.pending.get(this.numberOf(task));
    const count = (change: number): void => {
      if (pending) pending.isWaiting = change > 0;
      this.waits += change;
      if (isAwaited) this.awaited += change;
    };
    count(1);
    return () => count(-1);
  }

  pendingFor(node: Node): Readonly<Pick<Pending, "kind" | "isWaiting">> | undefined {
    return this.pending.get(this.numberOf(this.task(node)));
  }

  task(node: Node, member?: number): TaskRef {
    return { run: this.view.ref, node, member };
  }

  /** Returns a number that identifies a task within the run. */
  numberOf({ node, member = -1 }: TaskRef): number {
    return (member + 1) * this.view.graph.nodes.length + node.index;
  }

  /** Starts an action, unless one of this kind was already started for the task state's current revision. */
  oncePerRevision(task: TaskRef, kind: string, start: (revision: number) => Cancel | undefined): void {
    const id = this.numberOf(task);
    const revision = this.view.taskStateOf(task.node, task.member)?.revision ?? 0;
    const earlier = this.pending.get(id);
    if (earlier?.kind === kind && earlier.revision === revision) return;
    const pending: Pending = { kind, revision, cancel: undefined, isWaiting: false };
    this.pending.set(id, pending);
    earlier?.cancel?.();
    pending.cancel = start(revision);
  }

  drop(task: TaskRef): void {
    this.pending.take(this.numberOf(task))?.cancel?.();
  }

  dropAll(): void {
    const all = this.pending.values();
    this.pending = new ChurnMap();
    for (const { cancel } of all) cancel?.();
  }

  write(task: TaskRef, kind: string, taskState: () => TaskState | Promise<TaskState>): void {
    const { turns, background } = this.services;
    this.oncePerRevision(task, kind, (revision) => {
      background.run((async () => turns.write(task, revision, await taskState(), this.view))());
      return undefined;
    });
  }

  offer(task: TaskRef, dirs: Directories, step: OfferStep, detail: () => OfferDetail): void {
    const {
      once,
      platform: { clock },
    } = this.services;
    this.oncePerRevision(task, "offer", (revision) => {
      const usual: TaskWait = { ms: (step.notBeforeMs ?? 0) - clock.now(), wake: step.wake };
      const { ms, wake, isAwaited } = once ? waitInOnce(once, task.node, step, revision, usual) : usual;
      if (ms <= 0) return this.enqueue(task, dirs, step, revision, detail());
      const go = (): void => {
        cancel();
        cancel = this.enqueue(task, dirs, step, revision, detail());
      };
      const waits = [
        this.countAsWaiting(task, isAwaited),
        ms < Infinity ? clock.after(ms, go) : undefined,
        wake && this.services.stateKeys.whenSet(wake, go),
      ];
      let cancel = (): void => {
        for (const end of waits) end?.();
      };
      return () => cancel();
    });
  }

  /** Fails a node whose inputs are missing from the store, even if it was a member that needed them. */
  private inputsFailed(task: TaskRef, progress: TaskProgress, error: unknown): void {
    if (!(error instanceof LostError)) throw error;
    // An operation may have replaced the inputs meanwhile.
    if (!this.pending.get(this.numberOf(task))) return;
    const own = progressOf(this.view.openTaskStateOf(task.node) ?? progress, this.view.run.epoch);
    const failure = failedOutcome(`its inputs cannot be read: ${error.message}`, this.services.platform.clock.now());
    this.write(this.task(task.node), "fail", () => endedState(own, failure));
  }

  /** Adds a task to the ready tasks, as soon as its run is admitted. */
  private enqueue(task: TaskRef, dirs: Directories, step: OfferStep, revision: number, detail: OfferDetail): Cancel {
    const { offers, batches, background } = this.services;
    const { run, node, member } = task;
    const { progress, resumes } = step;
    const { age = offers.nextAge(), onReady } = detail;
    const offerWith = ({ upstreams, item }: OfferInputs): Offer => {
      return { run, dirs, node: node.id, member, revision, progress, resumes, upstreams, item };
    };
    const offer = (): Offer | Promise<Offer | undefined> => {
      const inputs = detail.inputs();
      if (!(inputs instanceof Promise)) return offerWith(inputs);
      background.run(inputs.catch((error) => this.inputsFailed(task, progress, error)));
      return inputs.then(offerWith, () => undefined);
    };
    const priority =
      node.priority -
      (backfillOf(this.view.run) ? backfillPenalty : 0) -
      (this.view.graph.keying ? partitionKeysPenalty : 0);
    const ready: ReadyTask = { task, view: this.view, priority, age, offer, onLeave: onReady?.() };
    const add = (): Cancel => (node.batch ? batches.add(ready, progress, dirs) : offers.add(ready));
    if (this.admission.mayOffer) return add();
    let withdraw: Cancel | undefined;
    const stopWaiting = this.admission.whenGranted(() => {
      withdraw = add();
    });
    return () => {
      stopWaiting();
      (withdraw ?? ready.onLeave)?.();
    };
  }
}
