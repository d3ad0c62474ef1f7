// A task in a host, and what becomes of it: its own ending, the blame for its host's death, or another go.

import type { Duration } from "../model/params.js";
import type { Attempt, Ending } from "../model/task.js";
import { clauses } from "../model/text.js";
import type { Cancel } from "../model/world.js";
import { transient } from "../operators/output.js";
import type { Ended, LoadFailure } from "./protocol.js";

export interface Job {
  readonly attempt: Attempt;
  readonly timeout: Duration | undefined;
  /** An operator's output, to be put through the node's schema. */
  readonly output: string | undefined;
}

/** Its host went before it had ended. It is a suspect if it may have been the cause. */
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
  /** The batch that starts it. */
  batch: number | undefined;
  hasStarted: boolean;
  /** The count of crowdings before it came. */
  readonly crowdings: number;
  /** Its fate is that of its timeout. */
  isLate: boolean;
  cancelTimer: Cancel | undefined;
  /** How it ends, once it has been told to stop. */
  fate: Ending | undefined;
  ignoresSignal: boolean;
}

export interface Death {
  /** The task that caused it, if that is known. */
  readonly task: number | undefined;
  readonly why: string;
  readonly isStuck?: true;
}

export const lost = { kind: "lost" } as const;

/** In company, a task may have run out of time only because another kept the processor. */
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

/** `started` counts the tasks that the host had taken up. */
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

/** A task that is to run again must wait for its host to go, or its attempts would overlap. */
export function mayLeave({ fate, job: { attempt } }: Task): boolean {
  return fate === lost ? attempt.signal.reason === "cancelled" : attempt.isLast;
}
