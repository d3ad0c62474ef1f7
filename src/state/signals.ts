import { systemClock } from "../platform/clock.js";

/** Resolves after `ms`, or as soon as `signal` aborts. */
export function pause(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const wake = (): void => {
      cancel();
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    const cancel = systemClock.after(ms, wake);
    signal?.addEventListener("abort", wake);
  });
}

/** Calls `action` once `signal` aborts, unless the returned function is called first. */
export function onAbort(signal: AbortSignal | undefined, action: (reason: unknown) => void): () => void {
  const listener = (): void => action(signal?.reason);
  if (signal?.aborted) listener();
  signal?.addEventListener("abort", listener);
  return () => signal?.removeEventListener("abort", listener);
}
