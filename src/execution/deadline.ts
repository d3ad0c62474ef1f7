import type { Clock } from "../core/platform.js";
import type { StopSignal } from "../util/async/stop-controller.js";

/** Runs `work` with a signal that aborts with `outer` or after `ms`. Returns `"timeout"` if it aborts first. */
export async function withDeadline<T>(
  clock: Clock,
  ms: number,
  outer: StopSignal,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T | "timeout"> {
  const controller = new AbortController();
  let abort = (): void => {};
  // The work is raced against this, because a library may be slow to act on the signal.
  const stopped = new Promise<"timeout">((resolve) => {
    abort = () => {
      resolve("timeout");
      controller.abort();
    };
  });
  const cancel = clock.after(ms, abort);
  outer.addEventListener("abort", abort);
  try {
    return outer.aborted ? "timeout" : await Promise.race([stopped, work(controller.signal)]);
  } finally {
    cancel();
    outer.removeEventListener("abort", abort);
  }
}
