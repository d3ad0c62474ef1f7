// Decides the next step of a node or member from the current records alone. No history is kept, so any number of
// schedulers, started at any moment, come to the same answer.

import {
  cancelledOutcome,
  ended,
  failedOutcome,
  freshProgress,
  isOpen,
  lossesMax,
  nextAttemptOf,
  progressOf,
  reusedOutcome,
  settlesMember,
  skippedOutcome,
} from "../model/claims.js";
import { isHandler, type Node } from "../model/graph.js";
import { isKept } from "../model/kept.js";
import type { Claim, Outcome, Progress, StateKey } from "../model/records.js";
import type { RunView } from "../model/run-view.js";

export interface OfferStep {
  readonly do: "offer";
  readonly progress: Progress;
  readonly resumes: boolean;
  readonly notBeforeMs?: number;
  /** A State key that ends the wait early when it gets a value. */
  readonly wake?: StateKey | undefined;
}

export type Step =
  /** Nothing is in progress, and there is nothing to do. */
  | { readonly do: "rest" }
  /** A worker is running the task. */
  | { readonly do: "hold" }
  | OfferStep
  | { readonly do: "write"; readonly claim: Claim }
  /** Copy an outcome to the node's result. */
  | { readonly do: "copy" }
  /** Store the inputs of a handler, a mapped node or a node with sources, or reuse its old outcome. */
  | { readonly do: "submit" }
  | { readonly do: "members"; readonly claim: Claim }
  /** Raise the rerun count of a handler that already has an outcome. */
  | { readonly do: "rearm" };

export interface StepContext {
  readonly view: RunView;
  /** Fails a task whose workers keep dying. False when a person resumes a run, since they want another try. */
  readonly countsLosses: boolean;
  now(): number;
  /** Returns true if the worker of a running task is known to be gone. */
  isLost(claim: Claim): boolean;
}

const rest = { do: "rest" } as const;
const hold = { do: "hold" } as const;

const isHeld = (claim: Claim | undefined, context: StepContext): boolean =>
  claim?.state === "running" && !context.isLost(claim);

const nextAttempt = (progress: Progress): OfferStep => ({
  do: "offer",
  progress: nextAttemptOf(progress),
  resumes: false,
});

/** Returns the step for an open task that no live worker holds. */
function carryOn(claim: Claim, context: StepContext): Step {
  const progress = progressOf(claim, context.view.run.epoch);
  if (claim.state === "waiting") {
    if (claim.for === "source") return { do: "submit" };
    const offer = claim.for === "sensor" ? ({ do: "offer", progress, resumes: true } as const) : nextAttempt(progress);
    // If the clock has gone back since the wait was set, its end may be years away.
    const isFromTheFuture = (claim.started_at_ms ?? 0) > context.now() + 60_000;
    return { ...offer, notBeforeMs: isFromTheFuture ? 0 : claim.until_ms, wake: claim.wake };
  }
  const losses = claim.state !== "running" ? claim.losses : context.countsLosses ? claim.losses + 1 : 0;
  if (losses < lossesMax) return nextAttempt({ ...progress, losses });
  const error = `the process that ran it died ${losses} times in a row; the task may be what kills it, as by using up memory`;
  return { do: "write", claim: ended({ ...progress, losses }, failedOutcome(error, context.now())) };
}

function hasHeldMembers(node: Node, context: StepContext): boolean {
  const { view } = context;
  for (const member of view.running.get(node) ?? []) {
    if (member !== undefined && isHeld(view.claimOf(node, member)?.value, context)) return true;
  }
  return false;
}

/**
 * Returns the outcome of a node that need not run, by `once` or because backfills skip it. The operation that reran the
 * node cannot decide this, since an attempt that was running then may have succeeded since.
 */
function sparedOutcome(node: Node, { view, now }: StepContext): Outcome | undefined {
  const isLeftOut = !node.inBackfills && view.run.backfilled;
  if ((!node.once && !isLeftOut) || view.isNamed(node)) return undefined;
  const old = view.recordOf(node);
  if (old && isKept(node, old, view.run.backfilled)) return reusedOutcome(old, now());
  return isLeftOut ? skippedOutcome("backfills skip it", now()) : undefined;
}

/** Returns the step for a node that has no task at its current rerun count. */
function begin(node: Node, context: StepContext): Step {
  const { view } = context;
  const { state, epoch } = view.run;
  const fresh = (): Progress => freshProgress(view.run, view.countOf(node));
  const mark = view.markOf(node);
  if (mark) {
    const outcome = { ...mark, status: "succeeded", marked: true, terminated_at_ms: context.now() } as const;
    return { do: "write", claim: ended(fresh(), outcome) };
  }
  if (state === "cancelled" && view.wasReadyAtCancel(node)) {
    return { do: "write", claim: ended(fresh(), cancelledOutcome(context.now())) };
  }
  if (state !== "active") return rest;
  const readiness = view.stateOf(node);
  if (readiness === "ready") {
    const spared = sparedOutcome(node, context);
    if (spared) return { do: "write", claim: ended(fresh(), spared) };
    const isPlain = !node.each && !isHandler(node) && node.sources.length === 0 && !view.reusableRecordOf(node);
    return isPlain ? nextAttempt(fresh()) : { do: "submit" };
  }
  // An earlier epoch may have found this handler ready, and a scheduler that is behind would still submit it.
  const mayBeSubmitted = isHandler(node) && epoch > 0 && view.claimOf(node)?.value.epoch !== epoch;
  const isPassedOver = readiness === "skipped" || readiness === "blocked";
  return mayBeSubmitted && isPassedOver ? { do: "write", claim: { state: "idle", ...fresh() } } : rest;
}

export function nodeStep(node: Node, context: StepContext): Step {
  const { view } = context;
  const claim = view.claimOf(node)?.value;
  if (claim?.state === "ended" && (view.recordOf(node)?.rerun ?? -1) < claim.rerun) return { do: "copy" };
  if (view.currentRecordOf(node))
    return node.rearms && view.run.state === "active" && view.isRearmed(node) ? { do: "rearm" } : rest;
  if (isHeld(claim, context)) return hold;

  const open = view.openClaimOf(node);
  const isCancelled = open !== undefined && open.cancels < view.run.cancels;
  if (open?.state === "mapping" && !isCancelled) return { do: "members", claim: open };
  if (hasHeldMembers(node, context)) return hold;
  if (!open) return begin(node, context);
  if (!isCancelled) return carryOn(open, context);
  return { do: "write", claim: ended(progressOf(open, view.run.epoch), cancelledOutcome(context.now())) };
}

export function memberStep(claim: Claim | undefined, parent: Claim, context: StepContext): Step {
  if (isHeld(claim, context)) return hold;
  const isOurs = claim?.rerun === parent.rerun && claim.inputs === parent.inputs;
  if (isOurs && isOpen(claim)) return carryOn(claim, context);
  if (settlesMember(claim, parent)) return rest;
  return nextAttempt(freshProgress(context.view.run, parent.rerun, parent.inputs));
}
