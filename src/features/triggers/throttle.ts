// Throttles checks of sources. Checking a window of thousands of partitions is expensive, and each of them may ask for
// a check. So a partition pauses in proportion to its last check, and all requests during the pause cause one more.
import type { Cancel, Clock } from "../../core/platform.js";

const pausePerReadMs = 1;
const shortestPauseMs = 100;

export class Throttle {
  private readonly paused = new Map<string, { isRequested: boolean; readonly cancel: Cancel }>();

  constructor(
    private readonly clock: Clock,
    /** Called after a pause during which a check was requested. */
    private readonly onDue: (partition: string) => void,
  ) {}

  /** Returns true if the partition is pausing, and then remembers to check it afterwards. */
  defers(partition: string): boolean {
    const pause = this.paused.get(partition);
    if (pause) pause.isRequested = true;
    return pause !== undefined;
  }

  checked(partition: string, reads: number): void {
    const pauseMs = reads * pausePerReadMs;
    if (pauseMs < shortestPauseMs) return;
    const end = (): void => {
      this.paused.delete(partition);
      if (pause.isRequested) this.onDue(partition);
    };
    const pause = { isRequested: false, cancel: this.clock.after(pauseMs, end) };
    this.paused.set(partition, pause);
  }

  stop(): void {
    for (const { cancel } of this.paused.values()) cancel();
  }
}
