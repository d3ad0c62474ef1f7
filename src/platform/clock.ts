import type { Clock } from "../core/platform.js";

/** Node fires a longer timer at once. */
const longestTimerMs = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => Date.now(),
  after(ms, action) {
    let timer: NodeJS.Timeout;
    const wait = (leftMs: number): void => {
      timer =
        leftMs > longestTimerMs
          ? setTimeout(wait, longestTimerMs, leftMs - longestTimerMs)
          : setTimeout(action, Math.max(0, leftMs));
    };
    wait(ms);
    return () => clearTimeout(timer);
  },
};
