// Decides whether a task in a runner keeps its own result, is blamed for the runner's death, or runs again.

import type { Duration } from "../../core/graph/table.js";
import type { Cancel } from "../../core/platform.js";
import type { Attempt, AttemptResult } from "../../core/runs/task.js";
import { clauses } from "../../util/text.js";
import { transient } from "../output.js";
import type { EndedReport, LoadFailure } from "./protocol.js";

export interface RunnerJob {
  readonly attempt: Attempt;
  readonly timeout: Duration | undefined;
  /** An operator's output to validate with the node's schema. */
  readonly output: string | undefined;
}

/** The result of a task whose runner ended first. `isSuspect` means that the task may have been the cause. */
interface Interrupted {
  readonly kind: "interrupted";
  readonly why: string;
  readonly isSuspect: boolean;
  readonly hadStarted: boolean;
}

export interface RunnerTask {
  readonly number: number;
  readonly job: RunnerJob;
  readonly resolve: (result: RunnerResult) => void;
  /** The number of the batch of commands that starts the task. */
  batch: number | undefined;
  hasStarted: boolean;
  /** `Runner.overlaps` before this task arrived. If that has grown, the task has shared the runner. */
  readonly overlaps: number;
  timedOut: boolean;
  cancelTimer: Cancel | undefined;
  /** The result that the task gets, once it has been told to stop. */
  stopResult: AttemptResult | undefined;
  ignoresSignal: boolean;
}

export interface RunnerDeath {
  /** The task that caused the death, if known. */
  readonly task?: number;
  readonly why: string;
  readonly isStuck?: true;
}

export type RunnerResult = AttemptResult | Interrupted;

/** The result of an attempt that was stopped from outside, or whose launcher died. */
export const lost = { kind: "lost" } as const;

/** Returns the result of a task whose function has returned. `overlapped` means that it shared the runner. */
export function resultAfterEnd(task: RunnerTask, { result, busyMs }: EndedReport, overlapped: boolean): RunnerResult {
  const { stopResult, timedOut, job } = task;
  // Only the timeout of a task that shared the runner, and obeyed its signal, may be another task's fault.
  if (!stopResult || !timedOut || task.ignoresSignal || !overlapped) return stopResult ?? result;
  // The function returned before the abort reached it.
  if (busyMs === undefined) return result;
  // The process was mostly idle, so the task was slow by itself.
  if (busyMs < (job.timeout?.ms ?? 0) / 2) return stopResult;
  return { kind: "interrupted", why: "it timed out in a busy process", isSuspect: true, hadStarted: true };
}

export function resultAfterFailedLoad(
  task: RunnerTask,
  file: string,
  { message, hint, stack, isFinal }: LoadFailure,
): AttemptResult {
  if (task.stopResult === lost) return lost;
  const error = [`${file} did not load: ${clauses(message, hint)}`, stack].filter(Boolean).join("\n");
  return { kind: "failed", error, cause: isFinal ? "final" : "transient" };
}

/** Returns the result of a task whose runner died. `started` counts the tasks that the runner had begun. */
export function resultAfterDeath(task: RunnerTask, death: RunnerDeath, started: number): RunnerResult {
  const { why } = death;
  if (task.stopResult === lost) return lost;
  if (death.task === task.number) return task.stopResult ?? transient(why);
  // A stop stands, unless the runner was stuck and another task may have blocked it.
  if (task.stopResult && (task.ignoresSignal || !death.isStuck || started === 1)) return task.stopResult;
  return {
    kind: "interrupted",
    why,
    isSuspect: task.hasStarted && death.task === undefined,
    hadStarted: task.hasStarted,
  };
}

/** Checks whether a task may end before its runner does. One that will run again may not: attempts would overlap. */
export function mayEndEarly({ stopResult, job: { attempt } }: RunnerTask): boolean {
  return stopResult === lost ? attempt.signal.reason === "cancelled" : attempt.isLast;
}
