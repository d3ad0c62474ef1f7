import type { RetryPolicy } from "../../core/graph/graph.js";
import { limits } from "../../core/limits.js";
import type { Fingerprint, TaskProgress, TaskState } from "../../core/records/records.js";
import type { AttemptResult } from "../../core/runs/task.js";
import { endedState, failedOutcome, retryWaitMs } from "../../core/runs/task-state.js";
import { shorten } from "../../util/text.js";

const retriedKept = 20;

/** Returns the state of a task whose attempt failed: waiting for a retry, or ended. */
export function stateAfterFailure(
  progress: TaskProgress,
  result: Extract<AttemptResult, { kind: "failed" }>,
  retry: RetryPolicy,
  nowMs: number,
  fingerprint: Fingerprint | undefined,
  isMember: boolean,
): TaskState {
  const failed = { ...progress, failures: progress.failures + 1, losses: 0 };
  const hasRetries = failed.failures <= retry.retries;
  const isRetried = result.cause === "transient" || (result.cause === "permanent" && retry.on === "any");
  if (hasRetries && isRetried) {
    const reason = shorten(result.error, limits.errorCharacters);
    const askedMs = Math.min(result.retryAfterMs ?? 0, limits.retryAfterHours * 3_600_000);
    const until_ms = nowMs + Math.max(retryWaitMs(retry, failed.failures), askedMs);
    const waiting = { state: "waiting", ...failed, for: "retry", until_ms, reason } as const;
    // The times of earlier attempts are kept, except for members, which are too numerous.
    const { started_at_ms, retried = [] } = progress;
    if (isMember || started_at_ms === undefined) return waiting;
    return { ...waiting, retried: [...retried, [started_at_ms, nowMs] as const].slice(-retriedKept) };
  }
  const advice = '\nThis is not a transient error, so it was not retried; retry_on = "any" would retry it.';
  const error = result.error + (hasRetries && result.cause === "permanent" ? advice : "");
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
