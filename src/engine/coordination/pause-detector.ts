import type { Clock } from "../../core/platform.js";

/**
 * Detects from a regular beat that this process was suspended, as when a laptop sleeps. Other processes probably were
 * too, and their heartbeats need time to come back.
 */
export class PauseDetector {
  private lastBeatMs: number;
  private graceFromMs = -Infinity;

  constructor(
    private readonly clock: Clock,
    /** A longer gap between beats is a pause. The grace period after it lasts as long. */
    private readonly gapMs: number,
  ) {
    this.lastBeatMs = clock.now();
  }

  beat(): void {
    const now = this.clock.now();
    if (Math.abs(now - this.lastBeatMs) > this.gapMs) this.graceFromMs = now;
    this.lastBeatMs = now;
  }

  /** True during the grace period, in which a missing heartbeat proves nothing. */
  get wasRecentlyPaused(): boolean {
    const now = this.clock.now();
    return Math.abs(now - this.lastBeatMs) > this.gapMs || Math.abs(now - this.graceFromMs) < this.gapMs;
  }
}
