// Computes a task's next state from the result of an attempt.
import { ended, failedOutcome, retryWaitMs } from "../model/claims.js";
import type { RetryPolicy } from "../model/graph.js";
import { limits } from "../model/limits.js";
import type { Claim, Fingerprint, Progress } from "../model/records.js";
import type { Ending } from "../model/task.js";
import { shorten } from "../model/text.js";

const retriedKept = 20;

function afterFailure(
  progress: Progress,
  ending: Extract<Ending, { kind: "failed" }>,
  retry: RetryPolicy,
  nowMs: number,
  fingerprint: Fingerprint | undefined,
): Claim {
  const failed = { ...progress, failures: progress.failures + 1, losses: 0 };
  const hasRetries = failed.failures <= retry.retries;
  const isRetried = ending.cause === "transient" || (ending.cause === "permanent" && retry.on === "any");
  if (hasRetries && isRetried) {
    const reason = shorten(ending.error, limits.errorCharacters);
    const askedMs = Math.min(ending.retryAfterMs ?? 0, limits.retryAfterHours * 3_600_000);
    const until_ms = nowMs + Math.max(retryWaitMs(retry, failed.failures), askedMs);
    return { state: "waiting", ...failed, for: "retry", until_ms, reason };
  }
  const advice = '\nThis is not a transient error, so it was not retried; retry_on = "any" would retry it.';
  const error = ending.error + (hasRetries && ending.cause === "permanent" ? advice : "");
  return ended(failed, { ...failedOutcome(error, nowMs), fingerprint });
}

/** Adds the attempt's times to the state of a task that will be retried. Members are too numerous for this. */
export function withRetried(claim: Claim, nowMs: number): Claim {
  if (claim.state !== "waiting" || claim.for !== "retry" || claim.started_at_ms === undefined) return claim;
  return { ...claim, retried: [...(claim.retried ?? []), [claim.started_at_ms, nowMs] as const].slice(-retriedKept) };
}

/** Returns the state of a sensor between checks. Each check gets its own retries. */
export function claimWhileWaiting(
  progress: Progress,
  { reason, againMs, wake }: Extract<Ending, { kind: "not_yet" }>,
  nowMs: number,
): Claim {
  const waiting = { state: "waiting", ...progress, failures: 0, losses: 0, for: "sensor" } as const;
  return { ...waiting, until_ms: nowMs + againMs, reason: shorten(reason, limits.errorCharacters), wake };
}

export function claimAfter(
  progress: Progress,
  ending: Exclude<Ending, { kind: "succeeded" }>,
  retry: RetryPolicy,
  nowMs: number,
  fingerprint: Fingerprint | undefined,
): Claim {
  switch (ending.kind) {
    case "failed":
      return afterFailure(progress, ending, retry, nowMs, fingerprint);
    case "not_yet":
      return claimWhileWaiting(progress, ending, nowMs);
    case "lost":
      return { state: "queued", ...progress, losses: progress.losses + 1 };
  }
}
