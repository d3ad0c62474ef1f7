// Decides a task's state after an attempt.

import type { Node, RetryPolicy } from "../../core/graph/graph.js";
import { limits } from "../../core/limits.js";
import type { BatchSpan, Fingerprint, StoredOutput, TaskProgress, TaskState } from "../../core/records/records.js";
import type { AttemptResult, Offer } from "../../core/runs/task.js";
import {
  cancelledOutcome,
  endedState,
  failedOutcome,
  progressOf,
  retryWaitMs,
  skippedOutcome,
} from "../../core/runs/task-state.js";
import { cutoffVersion } from "../../core/staleness/fingerprint.js";
import type { Blobs } from "../../storage/contract/blobs.js";
import { isInlineOutput, storeOutput } from "../../storage/records/blob-values.js";
import type { StopSignal } from "../../util/async/stop-controller.js";
import type { Json } from "../../util/json/text.js";
import { shorten } from "../../util/text.js";
import type { FinishedAttempt } from "./attempt.js";

export interface EndedAttempt {
  readonly offer: Offer;
  readonly stop: StopSignal;
  /** The epoch in which the task's run was seen to be cancelled. */
  readonly cancelledIn: number | undefined;
}

const retriedKept = 20;

const pastBound = `\nA task is put off at most ${limits.retriesLater} times and for ${limits.retryAfterHours} hours. After that, each time uses a retry.`;

/** Checks whether a server's wish is still met without using a retry. One that never ends must fail the task. */
const mayBePutOff = ({ attempt, failures, first_started_at_ms }: TaskProgress, nowMs: number): boolean =>
  attempt - failures <= limits.retriesLater &&
  nowMs - (first_started_at_ms ?? nowMs) < limits.retryAfterHours * 3_600_000;

/** Returns the least wait of a task that is put off. A server that names no wait gets one that grows, as for retries. */
const putOffMs = (askedMs: number, retry: RetryPolicy, { attempt, failures }: TaskProgress): number =>
  askedMs ? 0 : retryWaitMs(retry, attempt - failures);

/** Returns the state of a task whose attempt failed: waiting for a retry, or ended. */
function stateAfterFailure(
  progress: TaskProgress,
  result: Extract<AttemptResult, { kind: "failed" }>,
  retry: RetryPolicy,
  nowMs: number,
  fingerprint: Fingerprint | undefined,
  isMember: boolean,
): TaskState {
  const isPutOff = result.cause === "later" && mayBePutOff(progress, nowMs);
  const failed = { ...progress, failures: progress.failures + Number(!isPutOff), losses: 0 };
  const hasRetries = failed.failures <= retry.retries;
  const isRetried = result.cause === "permanent" ? retry.on === "any" : result.cause !== "final";
  if (isPutOff || (hasRetries && isRetried)) {
    const reason = shorten(result.error, limits.errorCharacters);
    const askedMs = Math.min(result.retryAfterMs ?? 0, limits.retryAfterHours * 3_600_000);
    const until_ms =
      nowMs + Math.max(isPutOff ? putOffMs(askedMs, retry, progress) : retryWaitMs(retry, failed.failures), askedMs);
    const waiting = { state: "waiting", ...failed, for: "retry", until_ms, reason } as const;
    // The times of earlier attempts are kept, except for members, which are too numerous.
    const { started_at_ms, retried = [] } = progress;
    if (isMember || started_at_ms === undefined) return waiting;
    return { ...waiting, retried: [...retried, [started_at_ms, nowMs] as const].slice(-retriedKept) };
  }
  const advice = '\nThis is not a transient error, so it was not retried; retry_on = "any" would retry it.';
  const error =
    result.error + (result.cause === "later" ? pastBound : hasRetries && result.cause === "permanent" ? advice : "");
  return endedState(failed, { ...failedOutcome(error, nowMs), fingerprint });
}

/** Returns the state of a sensor between checks. Each check gets its own retries. */
export function waitingState(
  progress: TaskProgress,
  { reason, againMs, wake }: Extract<AttemptResult, { kind: "not_yet" }>,
  nowMs: number,
): TaskState {
  const waiting = { state: "waiting", ...progress, failures: 0, losses: 0, for: "sensor" } as const;
  return { ...waiting, until_ms: nowMs + againMs, reason: shorten(reason, limits.errorCharacters), wake };
}

/**
 * Returns the state of a task that was claimed and got no slot. A first attempt has then not been made. A later one counts
 * as made, since its claim replaced the only sign that an earlier one had begun.
 */
export function unstartedState({ progress }: Offer): TaskState {
  const isFirst = progress.rerun === 0 && progress.attempt === 1 && progress.started_at_ms === undefined;
  return { state: "queued", ...progress, attempt: isFirst ? 0 : progress.attempt };
}

function succeededState(
  node: Node,
  progress: TaskProgress,
  whole: Json,
  { output, output_blob }: StoredOutput,
  fingerprint: Fingerprint | undefined,
  nowMs: number,
): TaskState {
  const version = cutoffVersion(node, whole, { output, output_blob, fingerprint });
  return endedState(progress, {
    status: "succeeded",
    terminated_at_ms: nowMs,
    fingerprint,
    version,
    output,
    output_blob,
  });
}

/** Returns a task's state after an attempt. It returns a promise only if the output has to go into a blob. */
export function stateAfter(
  blobs: Blobs,
  { offer, stop, cancelledIn }: EndedAttempt,
  node: Node,
  running: TaskProgress,
  { result, fingerprint }: FinishedAttempt,
  nowMs: number,
): TaskState | Promise<TaskState> {
  if (result.kind === "succeeded") {
    const { output, skips } = result;
    if (skips !== undefined) return endedState(running, { ...skippedOutcome(skips, nowMs), fingerprint });
    if (isInlineOutput(output)) return succeededState(node, running, output, { output }, fingerprint, nowMs);
    return storeOutput(blobs, offer.run.id, output).then((stored) =>
      succeededState(node, running, output, stored, fingerprint, nowMs),
    );
  }
  const progress = progressOf(running, running.epoch);
  if (result.kind === "not_yet") return waitingState(progress, result, nowMs);
  if (result.kind === "failed")
    return stateAfterFailure(progress, result, node.retry, nowMs, fingerprint, offer.member !== undefined);
  // The attempt has no result. That counts as a worker's death, unless this worker stopped the task.
  if (!stop.aborted) return { state: "queued", ...progress, losses: progress.losses + 1 };
  if (cancelledIn === undefined) return { state: "queued", ...progress };
  return endedState({ ...progress, epoch: cancelledIn }, cancelledOutcome(nowMs));
}

/** Notes in a task's outcome, if it has one, which partitions shared its attempt. */
export function endedInBatch(state: TaskState | Promise<TaskState>, batch: BatchSpan): TaskState | Promise<TaskState> {
  if (state instanceof Promise) return state.then((stored) => endedInBatch(stored, batch));
  return state.state === "ended" ? { ...state, batch } : state;
}
