// Decides the result of a task in a runner: its own result, the blame for the runner's death, or another try.

import type { Duration } from "../model/params.js";
import type { Attempt, Ending } from "../model/task.js";
import { clauses } from "../model/text.js";
import type { Cancel } from "../model/world.js";
import { transient } from "../operators/output.js";
import type { Ended, LoadFailure } from "./protocol.js";

export interface Job {
  readonly attempt: Attempt;
  readonly timeout: Duration | undefined;
  /** An operator's output to validate with the node's schema. */
  readonly output: string | undefined;
}

/** The result of a task whose runner ended first. `isSuspect` means that the task may have been the cause. */
export interface Displaced {
  readonly kind: "displaced";
  readonly why: string;
  readonly isSuspect: boolean;
  readonly hadStarted: boolean;
}

export interface Task {
  readonly number: number;
  readonly job: Job;
  readonly settle: (result: Ending | Displaced) => void;
  /** The batch that starts the task. */
  batch: number | undefined;
  hasStarted: boolean;
  /** The runner's count of overlaps before this task arrived. */
  readonly crowdings: number;
  /** The task was stopped by its timeout. */
  isLate: boolean;
  cancelTimer: Cancel | undefined;
  /** The result that the task gets, once it has been told to stop. */
  fate: Ending | undefined;
  ignoresSignal: boolean;
}

export interface Death {
  /** The task that caused the death, if known. */
  readonly task: number | undefined;
  readonly why: string;
  readonly isStuck?: true;
}

export const lost = { kind: "lost" } as const;

/** Returns the result of a task that ended. One that timed out while others kept the process busy runs again. */
export function verdictOnEnding(task: Task, { ending, busyMs }: Ended, hadCompany: boolean): Ending | Displaced {
  const { fate, isLate, job } = task;
  if (!fate || !isLate || task.ignoresSignal || !hadCompany) return fate ?? ending;
  if (busyMs === undefined) return ending;
  if (busyMs < (job.timeout?.ms ?? 0) / 2) return fate;
  return { kind: "displaced", why: "it timed out in a busy process", isSuspect: true, hadStarted: true };
}

export function verdictOnLoading(task: Task, file: string, { message, hint, stack, isFinal }: LoadFailure): Ending {
  if (task.fate === lost) return lost;
  const error = [`${file} did not load: ${clauses(message, hint)}`, stack].filter(Boolean).join("\n");
  return { kind: "failed", error, cause: isFinal ? "final" : "transient" };
}

/** Returns the result of a task whose runner died. `started` counts the tasks that the runner had begun. */
export function verdictOnDeath(task: Task, death: Death, started: number): Ending | Displaced {
  const { why } = death;
  if (task.fate === lost) return lost;
  if (death.task === task.number) return task.fate ?? transient(why);
  if (task.fate && (task.ignoresSignal || !death.isStuck || started === 1)) return task.fate;
  return {
    kind: "displaced",
    why,
    isSuspect: task.hasStarted && death.task === undefined,
    hadStarted: task.hasStarted,
  };
}

/** Returns true if a task may end before its runner does. One that will run again may not: attempts would overlap. */
export function mayLeave({ fate, job: { attempt } }: Task): boolean {
  return fate === lost ? attempt.signal.reason === "cancelled" : attempt.isLast;
}
