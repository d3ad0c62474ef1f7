// The transitions of a task state, and the outcomes that end a task.

import { jsonNull } from "../../util/json/text.js";
import { shorten } from "../../util/text.js";
import { dayMs } from "../../util/time/zones.js";
import type { Node, RetryPolicy } from "../graph/graph.js";
import { limits } from "../limits.js";
import type { EndedTaskState, NodeRecord, Outcome, RunRecord, TaskProgress, TaskState } from "../records/records.js";
import { plainVersion, versionOf } from "../staleness/fingerprint.js";
import { taskId } from "./ids.js";
import type { RunRef } from "./task.js";

export const lossesMax = limits.losses;

const retryDelayCapMs = 300_000;
const keptResultsMs = 7 * dayMs;

/** Returns the wait before a retry. It doubles with each failure, up to five minutes or the first delay if longer. */
export function retryWaitMs({ firstDelayMs }: RetryPolicy, failures: number): number {
  const doubled = firstDelayMs * 2 ** Math.min(failures - 1, 32);
  return Math.min(doubled, Math.max(firstDelayMs, retryDelayCapMs));
}

/** Checks that a task was submitted and has no outcome yet. */
export function isOpen(task: TaskState): boolean {
  return task.state !== "ended" && task.state !== "idle";
}

/** Returns the rerun count of the task that made an outcome, which is lower than its own if it was restored. */
export const originalRerunOf = ({ rerun, restored }: Pick<NodeRecord, "rerun" | "restored">): number =>
  restored?.rerun ?? rerun;

/** Checks that a member has an outcome that counts for `parent`, its node's state: of this rerun, or a kept success. */
export function isMemberDone(task: TaskState | undefined, parent: TaskProgress): task is EndedTaskState {
  if (task?.state !== "ended" || task.inputs !== parent.inputs) return false;
  if (task.rerun === originalRerunOf(parent)) return true;
  const isRecent = (parent.started_at_ms ?? 0) - task.terminated_at_ms <= keptResultsMs;
  return task.status === "succeeded" && task.rerun >= (parent.mapping?.keep_from ?? Infinity) && isRecent;
}

export function initialProgress(
  { definition, epoch, cancels }: RunRecord,
  rerun: number,
  inputs?: string,
): TaskProgress {
  return { rerun, definition, epoch, cancels, attempt: 0, failures: 0, losses: 0, inputs };
}

// The next four functions list every field, because they run for each task and a spread costs several times as much.

export function nextAttemptOf(progress: TaskProgress): TaskProgress {
  const next: { -readonly [Field in keyof TaskProgress]: TaskProgress[Field] } = progressOf(progress, progress.epoch);
  next.attempt++;
  return next;
}

/** Copies a task state without its phase, at `epoch`. */
export function progressOf(task: TaskProgress, epoch: number): TaskProgress {
  const { rerun, definition, cancels, attempt, failures, losses } = task;
  const { first_started_at_ms, started_at_ms, retried, inputs, mapping } = task;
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

/** Returns the state of a task that a worker has claimed. `resumes` is true for a sensor's next poll. */
export function runningState(progress: TaskProgress, worker: string, nowMs: number, resumes: boolean): TaskState {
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

export function endedState(progress: TaskProgress, outcome: Outcome): EndedTaskState {
  const { rerun, definition, epoch, cancels, attempt, failures, losses } = progress;
  const { first_started_at_ms, started_at_ms, retried, inputs, mapping } = progress;
  const { status, terminated_at_ms, error, marked, reused, restored, accepted, skipped, skip_reason } = outcome;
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
    restored,
    accepted,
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

export function nodeRecordOf(
  run: RunRef,
  { name, id: node, check }: Pick<Node, "name" | "id" | "check">,
  task: EndedTaskState,
): NodeRecord {
  return {
    status: task.status,
    run_id: task.restored?.run_id ?? taskId(run.graph, run.partition, name, task.rerun),
    definition: task.definition,
    rerun: task.rerun,
    terminated_at_ms: task.terminated_at_ms,
    output_omitted: task.output_blob && true,
    error: task.error,
    run: run.id,
    node,
    epoch: task.restored?.epoch ?? task.epoch,
    attempts: task.attempt,
    started_at_ms: task.started_at_ms,
    members: task.mapping?.members,
    batch: task.batch,
    checks: check?.assetId,
    marked: task.marked,
    reused: task.reused,
    restored: task.restored,
    accepted: task.accepted,
    skipped: task.skipped,
    skip_reason: task.skip_reason,
    version: task.version ?? (task.status === "succeeded" ? plainVersion(run.id, task.rerun) : undefined),
    fingerprint: task.fingerprint,
    output_blob: task.output_blob,
    output: task.output,
  };
}
