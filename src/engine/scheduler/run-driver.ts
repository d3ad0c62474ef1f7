// Drives one epoch of one run. After a change it reconsiders only the nodes that the change affects.

import type { Node } from "../../core/graph/graph.js";
import type { Cancel } from "../../core/platform.js";
import type { Directories, TaskState } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import { keepsOutcomeIn, nextCounts, rerunScope } from "../../core/runs/reruns.js";
import { restoredRun } from "../../core/runs/restoring.js";
import type { RunView } from "../../core/runs/run-view.js";
import { storeCounts } from "../../storage/records/blob-values.js";
import { noSync, type Records } from "../../storage/records/records.js";
import { recoverResult, type TaskRef } from "../../storage/records/task-results.js";
import { fullUpstreams, hasTrimmedOutput } from "../../storage/records/trimmed-records.js";
import { Actions, type OfferDetail, type SchedulerServices } from "./actions.js";
import { MemberDriver } from "./members.js";
import { type Outlook, outlookIn } from "./outlook.js";
import { prepareRestoration } from "./restoration.js";
import type { Admission } from "./run-limiter.js";
import { SourceWait } from "./source-wait.js";
import { nodeStep, type Step, type StepContext } from "./steps.js";
import { inputsOf, prepareSubmission } from "./submission.js";

/** How long to wait before copying an outcome to the node's result, if the process that ended the task has not. */
const copyAfterMs = 2000;

export class RunDriver {
  private readonly actions: Actions;
  private readonly context: StepContext;
  /** The nodes that keep the run from finishing. */
  private readonly busy = new Set<Node>();
  private readonly mapped = new Map<Node, MemberDriver>();
  private readonly sourceWaits = new Map<Node, SourceWait>();
  private readonly lost = new WeakSet<TaskState>();
  private readonly workerWatches = new Map<number, Cancel>();
  private readonly rearming: readonly Node[];
  private phase: "loading" | "driving" | "stopped" = "loading";
  private isFinishing = false;

  constructor(
    private readonly services: SchedulerServices,
    readonly view: RunView,
    /** Where tasks run. Absent if the driver must start none. */
    private readonly dirs: Directories | undefined,
    private readonly admission: Admission,
    /** Called when the run has finished and nothing is left to stop or record. */
    private readonly onFinished: () => void,
  ) {
    this.actions = new Actions(services, view, admission);
    this.rearming = view.graph.nodes.filter(({ rearms }) => rearms);
    this.context = {
      view,
      countsLosses: services.countsLosses,
      now: () => services.platform.clock.now(),
      isLost: (taskState) => this.lost.has(taskState),
    };
  }

  /** True if the run does nothing but wait, and for nothing that the process must stay up for. */
  get onlyWaits(): boolean {
    const { actions } = this;
    if (this.phase !== "driving" || this.view.isBehind || this.isFinishing) return false;
    return !actions.isWorking && !actions.hasAwaitedWait && !this.hasLiveAttempt();
  }

  outlookOf({ id }: Node, neighbour: string): Outlook {
    const { view, admission, actions } = this;
    const node = view.graph.byId.get(id);
    if (view.isBehind) return "soon";
    // The run may be queued behind the one that asks.
    if (!node || !this.dirs || admission.entry || admission.awaitsPermit) return "never";
    return outlookIn(view, actions, node, neighbour, this.context.now());
  }

  start(): void {
    if (this.view.running.size > 0) this.admission.request(true);
    for (const [node, attempts] of this.view.running) for (const member of attempts) this.watchWorker(node, member);
    for (const node of this.view.graph.nodes) this.consider(node);
    this.phase = "driving";
    this.afterChange();
  }

  changed(node: Node, member: number | undefined, affected: readonly Node[]): void {
    if (this.phase === "stopped") return;
    this.watchWorker(node, member);
    this.consider(node);
    if (member !== undefined) this.mapped.get(node)?.update(member);
    for (const other of affected) if (other !== node) this.consider(other);
    // A node may get its result back once its last upstream has, even if another had already decided its state.
    if (member === undefined && this.view.run.state === "cancelled")
      for (const { dependents } of affected) for (const dependent of dependents) this.consider(dependent);
    // A handler that rearms is never in `affected`, since its own state stays the same when an upstream's changes.
    if (member === undefined) for (const handler of this.rearming) this.consider(handler);
    this.afterChange();
  }

  /** Reconsiders nodes for a result that is about to be written. Its own node stays busy until then. */
  expected(affected: readonly Node[]): void {
    if (this.phase !== "stopped") for (const node of affected) this.consider(node);
  }

  stop(): void {
    this.phase = "stopped";
    for (const members of this.mapped.values()) members.stop();
    for (const cancel of this.workerWatches.values()) cancel();
    this.actions.dropAll();
  }

  /** Watches the worker of a task for as long as the task is running. */
  private watchWorker(node: Node, member: number | undefined): void {
    const taskState = this.view.taskStateOf(node, member)?.value;
    const isOthers = taskState?.state === "running" && taskState.worker !== this.services.liveness.self;
    if (!isOthers && this.workerWatches.size === 0) return;
    const id = this.actions.numberOf(this.actions.task(node, member));
    this.workerWatches.get(id)?.();
    this.workerWatches.delete(id);
    if (taskState?.state !== "running" || this.lost.has(taskState)) return;
    const cancel = this.services.liveness.whenLost(taskState.worker, () => {
      this.lost.add(taskState);
      this.changed(node, member, []);
    });
    if (cancel) this.workerWatches.set(id, cancel);
  }

  private consider(node: Node): void {
    if (this.view.isBehind) return;
    const step = nodeStep(node, this.context);
    if (step.do === "rest") {
      // A node that was already idle has nothing to drop.
      if (!this.busy.delete(node)) return;
      const blob = this.view.taskStateOf(node)?.value.inputs;
      if (blob) this.services.submissions.release(node.pool, blob);
      this.sourceWaits.delete(node);
    } else this.busy.add(node);

    const members = this.mapped.get(node);
    if (members && (step.do !== "members" || step.state !== members.taskState)) {
      members.stop();
      this.mapped.delete(node);
    }
    this.perform(node, step);
  }

  private perform(node: Node, step: Step): void {
    const { actions, dirs, view } = this;
    const task = actions.task(node);
    if (step.do === "copy") this.copy(node);
    else if (step.do === "rearm")
      actions.oncePerRevision(task, step.do, () => void this.writeRun((records) => rearm(records, view, node)));
    else if (step.do === "write") actions.write(task, step.do, () => step.state);
    else if (step.do === "restore")
      actions.write(task, step.do, () =>
        prepareRestoration(this.services.records, view, node, step.result, this.context.now()),
      );
    else if (step.do === "rest" || step.do === "hold" || !dirs) actions.drop(task);
    else this.launch(task, step, dirs);
  }

  private launch(task: TaskRef, step: Step, dirs: Directories): void {
    const { actions, view } = this;
    const { records, platform } = this.services;
    const { node } = task;
    switch (step.do) {
      case "submit": {
        const context = { view, dirs, records, platform };
        if (node.sources.length === 0) {
          actions.write(task, step.do, () => prepareSubmission(context, node));
          break;
        }
        const wait =
          this.sourceWaits.get(node) ?? new SourceWait(this.services, actions, context, node, () => this.afterChange());
        this.sourceWaits.set(node, wait);
        actions.oncePerRevision(task, step.do, (revision) => wait.begin(revision));
        break;
      }
      case "offer":
        actions.offer(task, dirs, step, () => this.detailOf(node, step.progress.inputs));
        break;
      case "members": {
        if (this.mapped.has(node)) break;
        // The submission is over, and would otherwise count as pending work.
        actions.drop(task);
        const members = new MemberDriver(this.services, actions, this.context, node, step.state, dirs);
        this.mapped.set(node, members);
        members.update();
      }
    }
  }

  private copy(node: Node): void {
    const { records, platform, background } = this.services;
    const task = this.actions.task(node);
    this.actions.oncePerRevision(task, "copy", () =>
      platform.clock.after(this.phase === "loading" ? 0 : copyAfterMs, () =>
        background.run(recoverResult(records, task)),
      ),
    );
  }

  private detailOf(node: Node, blob: string | undefined): OfferDetail {
    const { records, submissions } = this.services;
    if (blob !== undefined) return { inputs: () => submissions.get(node.pool, blob) };
    return {
      inputs: () => {
        const upstreams = inputsOf(node, this.view.upstreamsOf(node));
        if (!hasTrimmedOutput(upstreams)) return { upstreams };
        return fullUpstreams(records, upstreams).then((full) => ({ upstreams: full }));
      },
    };
  }

  /** A lost attempt stays stored as running until its task runs again, which may be after a long wait, or never. */
  private hasLiveAttempt(): boolean {
    for (const [node, members] of this.view.running) {
      for (const member of members) {
        const taskState = this.view.taskStateOf(node, member)?.value;
        if (taskState && !this.lost.has(taskState)) return true;
      }
    }
    return false;
  }

  /** Asks for admission while the run has work, releases it while the run only waits, and finishes a done run. */
  private afterChange(): void {
    const isRunning = this.hasLiveAttempt();
    if (this.actions.isWorking || isRunning) this.admission.request(isRunning);
    else if (this.busy.size > 0) this.admission.releaseWhileWaiting();
    this.services.batches.runChanged(this.view.ref);
    this.finishIfDone();
  }

  private finishIfDone(): void {
    const { view } = this;
    const { platform } = this.services;
    if (this.busy.size > 0 || view.isBehind || this.isFinishing) return;
    this.isFinishing = true;
    if (view.run.state !== "active") {
      const restored = restoredRun(view);
      if (restored) this.writeRun((records) => records.runs.update(storeKeys.run(view.ref), restored, view.revision));
      else this.onFinished();
      return;
    }
    // An operation that came first wins this write, and its epoch gets a new driver.
    const state = view.hasFailures ? "failed" : "complete";
    const hasSkips = view.totals.skipped > 0 && view.graph.nodes.some((node) => view.currentRecordOf(node)?.skipped);
    const settled_at_ms = platform.clock.now();
    const over = { before: undefined, superseded: undefined };
    const finished = { ...view.run, ...over, state, settled_at_ms, has_skips: hasSkips || undefined } as const;
    this.writeRun((records) => records.runs.update(storeKeys.run(view.ref), finished, view.revision));
  }

  /** Changes the run's record once the results that this was decided from are known to be stored. */
  private writeRun(write: (records: Records) => Promise<unknown>): void {
    const { records, turns, background } = this.services;
    background.run(turns.committed().then(() => (this.view.isBehind ? undefined : write(records))));
  }
}

/**
 * Raises a handler's rerun count by a compare-and-set of the run. If another operation came first, its epoch decides
 * again. The run is active, so it is already in the index of open runs.
 */
async function rearm(records: Records, view: RunView, node: Node): Promise<void> {
  const { run, revision } = view;
  const scope = rerunScope(node, view.stateOf(node) === "succeeded", keepsOutcomeIn(view));
  const ids = Array.from(scope, ({ id }) => id);
  const raised = nextCounts(view.counts, ids);
  const epoch = run.epoch + 1;
  const next = {
    ...run,
    ...(await storeCounts(records.blobs, run.id, new Map([...view.counts, ...raised]))),
    epoch,
    // No person has taken the run over, so a backfill's run stays in its backfill.
    backfill: run.backfill?.epoch === run.epoch ? { ...run.backfill, epoch } : run.backfill,
  };
  if ((await records.runs.update(storeKeys.run(view.ref), next, revision)) === "conflict") return;
  const counts = await storeCounts(records.blobs, run.id, raised);
  await records.epochs.put(storeKeys.epoch(run.id, epoch), { kind: "rearm", by: "scheduler", ...counts }, noSync);
}
