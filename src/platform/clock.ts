import type { Clock } from "../core/platform.js";

/** The longest delay of `setTimeout`, which fires a longer one at once. */
const longestTimerMs = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => Date.now(),
  soon: (action) => void setImmediate(action),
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
