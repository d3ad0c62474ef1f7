// Decides the next step of a node or member from the current records alone. No history is kept, so any number of
// schedulers, started at any moment, come to the same answer.

import { isHandler, type Node } from "../../core/graph/graph.js";
import type { NodeRecord, Outcome, StateKey, TaskProgress, TaskState } from "../../core/records/records.js";
import { outcomeWithoutRunning } from "../../core/runs/kept-outcomes.js";
import { restorableResult, submittedProgress } from "../../core/runs/restoring.js";
import type { RunView } from "../../core/runs/run-view.js";
import {
  cancelledOutcome,
  endedState,
  failedOutcome,
  initialProgress,
  isMemberDone,
  isOpen,
  lossesMax,
  nextAttemptOf,
  progressOf,
} from "../../core/runs/task-state.js";

export interface OfferStep {
  readonly do: "offer";
  readonly progress: TaskProgress;
  readonly resumes: boolean;
  readonly notBeforeMs?: number;
  /** A State key that ends the wait early when it gets a value. */
  readonly wake?: StateKey;
}

export type Step =
  /** Nothing is in progress, and there is nothing to do. */
  | { readonly do: "rest" }
  /** A worker is running the task. */
  | { readonly do: "hold" }
  | OfferStep
  | { readonly do: "write"; readonly state: TaskState }
  /** Copy an outcome to the node's result. */
  | { readonly do: "copy" }
  /** Store the inputs of a handler, a mapped node or a node with sources, or reuse its old outcome. */
  | { readonly do: "submit" }
  | { readonly do: "members"; readonly state: TaskState }
  /** Give the node its earlier result back, since its rerun was cancelled before it started. */
  | { readonly do: "restore"; readonly result: NodeRecord }
  /** Raise the rerun count of a handler that already has an outcome. */
  | { readonly do: "rearm" };

export interface StepContext {
  readonly view: RunView;
  /** Whether repeated worker deaths fail a task. False when a person resumes a run, since they want another try. */
  readonly countsLosses: boolean;
  now(): number;
  /** Returns true if the worker of a running task is known to be gone. */
  isLost(taskState: TaskState): boolean;
}

const rest = { do: "rest" } as const;
const hold = { do: "hold" } as const;

const end = (progress: TaskProgress, outcome: Outcome): Step => ({ do: "write", state: endedState(progress, outcome) });

const isHeld = (taskState: TaskState | undefined, context: StepContext): boolean =>
  taskState?.state === "running" && !context.isLost(taskState);

const nextAttempt = (progress: TaskProgress): OfferStep => ({
  do: "offer",
  progress: nextAttemptOf(progress),
  resumes: false,
});

/** Returns the step for an open task that no live worker is running. */
function continueTask(taskState: TaskState, context: StepContext): Step {
  const progress = progressOf(taskState, context.view.run.epoch);
  if (taskState.state === "waiting") {
    if (taskState.for === "source") return { do: "submit" };
    const offer =
      taskState.for === "sensor" ? ({ do: "offer", progress, resumes: true } as const) : nextAttempt(progress);
    // If the clock has gone back since the wait was set, its end may be years away.
    const isFromTheFuture = (taskState.started_at_ms ?? 0) > context.now() + 60_000;
    return { ...offer, notBeforeMs: isFromTheFuture ? 0 : taskState.until_ms, wake: taskState.wake };
  }
  const losses = taskState.state !== "running" ? taskState.losses : context.countsLosses ? taskState.losses + 1 : 0;
  if (losses < lossesMax) return nextAttempt({ ...progress, losses });
  const error = `the process that ran it died ${losses} times in a row; the task may be what kills it, as by using up memory`;
  return end({ ...progress, losses }, failedOutcome(error, context.now()));
}

function hasHeldMembers(node: Node, context: StepContext): boolean {
  const { view } = context;
  for (const member of view.running.get(node) ?? []) {
    if (member !== undefined && isHeld(view.taskStateOf(node, member)?.value, context)) return true;
  }
  return false;
}

/** Returns the step for a node that has no task at its current rerun count. */
function begin(node: Node, context: StepContext): Step {
  const { view } = context;
  const { state, epoch } = view.run;
  const fresh = (): TaskProgress => initialProgress(view.run, view.rerunCountOf(node));
  const mark = view.markOf(node);
  if (mark) {
    const outcome = { ...mark, status: "succeeded", marked: true, terminated_at_ms: context.now() } as const;
    return end(fresh(), outcome);
  }
  if (state === "cancelled" && view.wasReadyAtCancel(node)) {
    return end(fresh(), cancelledOutcome(context.now()));
  }
  if (state !== "active") return rest;
  const readiness = view.stateOf(node);
  if (readiness === "ready") {
    const withoutRunning = outcomeWithoutRunning(view, node, context.now);
    if (withoutRunning) return end(fresh(), withoutRunning);
    const isPlain = !node.each && !isHandler(node) && node.sources.length === 0 && !view.reusableRecordOf(node);
    return isPlain ? nextAttempt(fresh()) : { do: "submit" };
  }
  // An earlier epoch may have found this handler ready, and a scheduler that is behind would still submit it.
  const mayBeSubmitted = isHandler(node) && epoch > 0 && view.taskStateOf(node)?.value.epoch !== epoch;
  const isPassedOver = readiness === "skipped" || readiness === "blocked";
  return mayBeSubmitted && isPassedOver
    ? { do: "write", state: { state: "idle", ...submittedProgress(view, node) } }
    : rest;
}

/**
 * Returns a node's next step. An outcome is copied before anything else, and the node's running task or members must
 * end before it is cancelled or begun again.
 */
export function nodeStep(node: Node, context: StepContext): Step {
  const { view } = context;
  const taskState = view.taskStateOf(node)?.value;
  if (taskState?.state === "ended" && (view.recordOf(node)?.rerun ?? -1) < taskState.rerun) return { do: "copy" };
  if (view.currentRecordOf(node))
    return node.rearms && view.run.state === "active" && view.isRearmed(node) ? { do: "rearm" } : rest;
  if (isHeld(taskState, context)) return hold;

  const open = view.openTaskStateOf(node);
  const isCancelled = open !== undefined && open.cancels < view.run.cancels;
  if (open?.state === "mapping" && !isCancelled) return { do: "members", state: open };
  if (hasHeldMembers(node, context)) return hold;
  const result = restorableResult(view, node);
  if (result) return { do: "restore", result };
  if (!open) return begin(node, context);
  if (!isCancelled) return continueTask(open, context);
  return end(progressOf(open, view.run.epoch), cancelledOutcome(context.now()));
}

export function memberStep(taskState: TaskState | undefined, parent: TaskState, context: StepContext): Step {
  if (isHeld(taskState, context)) return hold;
  const isOurs = taskState?.rerun === parent.rerun && taskState.inputs === parent.inputs;
  if (isOurs && isOpen(taskState)) return continueTask(taskState, context);
  if (isMemberDone(taskState, parent)) return rest;
  return nextAttempt(initialProgress(context.view.run, parent.rerun, parent.inputs));
}
