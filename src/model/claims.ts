// The transitions of a task state, and the outcomes that end a task.

import { plainVersion, versionOf } from "./fingerprint.js";
import type { Node, RetryPolicy } from "./graph.js";
import { taskId } from "./ids.js";
import { jsonNull } from "./json.js";
import { limits } from "./limits.js";
import type { Claim, EndedClaim, NodeRecord, Outcome, Progress, RunRecord } from "./records.js";
import type { RunRef } from "./task.js";
import { shorten } from "./text.js";

export const lossesMax = limits.losses;

const longestDefaultWaitMs = 300_000;
const keptResultsMs = 7 * 86_400_000;

/** Returns the wait before a retry. It doubles with each failure, up to five minutes or the first delay if longer. */
export function retryWaitMs({ firstDelayMs }: RetryPolicy, failures: number): number {
  const doubled = firstDelayMs * 2 ** Math.min(failures - 1, 32);
  return Math.min(doubled, Math.max(firstDelayMs, longestDefaultWaitMs));
}

/** Checks that a task was submitted and has no outcome yet. */
export function isOpen(claim: Claim): boolean {
  return claim.state !== "ended" && claim.state !== "idle";
}

/** Checks that a member's state holds an outcome that counts for `parent`, the state of its node. */
export function settlesMember(claim: Claim | undefined, parent: Progress): claim is EndedClaim {
  if (claim?.state !== "ended" || claim.inputs !== parent.inputs) return false;
  if (claim.rerun === parent.rerun) return true;
  const isRecent = (parent.started_at_ms ?? 0) - claim.terminated_at_ms <= keptResultsMs;
  return claim.status === "succeeded" && claim.rerun >= (parent.mapping?.keep_from ?? Infinity) && isRecent;
}

export function freshProgress({ definition, epoch, cancels }: RunRecord, rerun: number, inputs?: string): Progress {
  return { rerun, definition, epoch, cancels, attempt: 0, failures: 0, losses: 0, inputs };
}

// The next four functions list every field, because they run for each task and a spread costs several times as much.

export function nextAttemptOf(progress: Progress): Progress {
  const next: { -readonly [Field in keyof Progress]: Progress[Field] } = progressOf(progress, progress.epoch);
  next.attempt++;
  return next;
}

/** Copies a task state without its phase, at `epoch`. */
export function progressOf(claim: Progress, epoch: number): Progress {
  const { rerun, definition, cancels, attempt, failures, losses } = claim;
  const { first_started_at_ms, started_at_ms, retried, inputs, mapping } = claim;
  return {
    rerun,
    definition,
    epoch,
    cancels,
    attempt,
    failures,
    losses,
    first_started_at_ms,
    started_at_ms,
    retried,
    inputs,
    mapping,
  };
}

/** Returns the state of a task that a worker has claimed. A sensor's next poll `resumes` the earlier attempt. */
export function running(progress: Progress, worker: string, nowMs: number, resumes: boolean): Claim {
  const { rerun, definition, epoch, cancels, attempt, failures, losses, retried, inputs, mapping } = progress;
  const first_started_at_ms = progress.first_started_at_ms ?? nowMs;
  const started_at_ms = resumes ? progress.started_at_ms : nowMs;
  return {
    state: "running",
    rerun,
    definition,
    epoch,
    cancels,
    attempt,
    failures,
    losses,
    first_started_at_ms,
    started_at_ms,
    retried,
    inputs,
    mapping,
    worker,
  };
}

export function ended(progress: Progress, outcome: Outcome): EndedClaim {
  const { rerun, definition, epoch, cancels, attempt, failures, losses } = progress;
  const { first_started_at_ms, started_at_ms, retried, inputs, mapping } = progress;
  const { status, terminated_at_ms, error, marked, reused, skipped, skip_reason } = outcome;
  const { fingerprint, version, output_in, output_blob, output } = outcome;
  return {
    state: "ended",
    rerun,
    definition,
    epoch,
    cancels,
    attempt,
    failures,
    losses,
    first_started_at_ms,
    started_at_ms,
    retried,
    inputs,
    mapping,
    status,
    terminated_at_ms,
    error,
    marked,
    reused,
    skipped,
    skip_reason,
    fingerprint,
    version,
    output_in,
    output_blob,
    output,
  };
}

export function failedOutcome(error: string, nowMs: number): Outcome {
  return { status: "failed", terminated_at_ms: nowMs, error: shorten(error, limits.errorCharacters) };
}

export function skippedOutcome(reason: string, nowMs: number): Outcome {
  return {
    status: "succeeded",
    terminated_at_ms: nowMs,
    skipped: true,
    skip_reason: shorten(reason, limits.errorCharacters),
    output: jsonNull,
  };
}

/** Repeats an earlier task's outcome, and keeps its version. */
export function reusedOutcome(old: NodeRecord, nowMs: number): Outcome {
  const { status, error, marked, skipped, skip_reason, output, output_in, output_blob, fingerprint } = old;
  return {
    status,
    error,
    marked,
    skipped,
    skip_reason,
    output,
    output_in,
    output_blob,
    fingerprint,
    version: versionOf(old),
    reused: true,
    terminated_at_ms: nowMs,
  };
}

export function cancelledOutcome(nowMs: number): Outcome {
  return { status: "cancelled", terminated_at_ms: nowMs, error: "the run was cancelled" };
}

/** Builds a node's record from the state of its ended task. */
export function recordOf(
  run: RunRef,
  { name: node, check }: Pick<Node, "name" | "check">,
  claim: EndedClaim,
): NodeRecord {
  return {
    status: claim.status,
    run_id: taskId(run.graph, run.partition, node, claim.rerun),
    definition: claim.definition,
    rerun: claim.rerun,
    terminated_at_ms: claim.terminated_at_ms,
    output_omitted: claim.output_blob && true,
    error: claim.error,
    run: run.id,
    node,
    epoch: claim.epoch,
    attempts: claim.attempt,
    started_at_ms: claim.started_at_ms,
    members: claim.mapping?.members,
    checks: check?.asset,
    marked: claim.marked,
    reused: claim.reused,
    skipped: claim.skipped,
    skip_reason: claim.skip_reason,
    version:
      claim.status === "succeeded" || claim.reused ? (claim.version ?? plainVersion(run.id, claim.rerun)) : undefined,
    fingerprint: claim.fingerprint,
    output_blob: claim.output_blob,
    output: claim.output,
  };
}
