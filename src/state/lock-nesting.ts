// Tracks the locks whose work the running code was called from.
import { AsyncLocalStorage } from "node:async_hooks";
import type { HeldLock } from "./held-lock.js";

export interface EnclosingLock {
  readonly lock: HeldLock;
  /** The lock's work has ended, though timers that it set may still run. */
  isOver: boolean;
}

const calls = new AsyncLocalStorage<readonly EnclosingLock[]>();
let working = 0;

export const enclosingLocks = (): EnclosingLock[] => calls.getStore()?.filter(({ isOver }) => !isOver) ?? [];

/** Runs a lock's work. `outer` are the caller's locks, since the current context may be the previous holder's. */
export async function runInsideLock<Result>(
  outer: readonly EnclosingLock[],
  lock: HeldLock,
  work: () => Result | Promise<Result>,
): Promise<Result> {
  const own = { lock, isOver: false };
  working++;
  try {
    return await calls.run([...outer, own], work);
  } finally {
    own.isOver = true;
    // Before Node 24, tracking async calls slows every promise of the process.
    if (--working === 0) calls.disable();
  }
}
