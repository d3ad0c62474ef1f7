// Decides how long a task waits in a scheduler that exits once its runs only wait, as that of `daemon --once` does.

import type { Node } from "../../core/graph/graph.js";
import type { OfferStep } from "./steps.js";

/** The longest wait for a retry that keeps the process up. */
export const shortRetryMs = 300_000;

export interface OnceRules {
  /** The store's revision when the scheduler began. A later task state was written during this start. */
  readonly firstRevision: number;
  /** Returns true if some process has slots in the pool. */
  isServed(pool: string): boolean;
  /** The pools whose rates are used up, and have longer periods than a short retry. */
  readonly usedUp: ReadonlySet<string>;
  /** Holds an entry for each node that waits only for optional sources, with the time at which it goes on without them. */
  readonly optionalWaits: Set<{ readonly untilMs: number }>;
}

export interface TaskWait {
  /** The time until the task is offered, or Infinity to leave it for the next start. */
  readonly ms: number;
  readonly wake?: OfferStep["wake"];
  /** True if the process must not exit during the wait. */
  readonly isAwaited?: boolean;
}

/** Changes the usual wait of a task whose state is at `revision`. */
export function waitInOnce(
  rules: OnceRules,
  { pool, pools }: Node,
  step: OfferStep,
  revision: number,
  usual: TaskWait,
): TaskWait {
  if (!rules.isServed(pool) || pools.some((each) => rules.usedUp.has(each))) return { ms: Infinity };
  if (!step.resumes) return { ...usual, isAwaited: usual.ms <= shortRetryMs };
  // A sensor is checked once in each start, whatever its interval. Only its State key makes it check again.
  if (revision < rules.firstRevision) return { ms: 0 };
  return usual.wake ? usual : { ms: Infinity };
}
