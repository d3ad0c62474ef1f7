import type { Clock } from "./world.js";

/**
 * Tells from a regular beat that this process was held up, as when a laptop sleeps. The others probably were too,
 * and their pulses need time to come back.
 */
export class Pauses {
  private lastBeatMs: number;
  private patientFromMs = -Infinity;

  constructor(
    private readonly clock: Clock,
    /** A longer gap between beats is a pause, and patience lasts as long. */
    private readonly gapMs: number,
  ) {
    this.lastBeatMs = clock.now();
  }

  beat(): void {
    const now = this.clock.now();
    if (Math.abs(now - this.lastBeatMs) > this.gapMs) this.patientFromMs = now;
    this.lastBeatMs = now;
  }

  /** While this is true, a pulse that is missing proves nothing. */
  get isRecent(): boolean {
    const now = this.clock.now();
    return Math.abs(now - this.lastBeatMs) > this.gapMs || Math.abs(now - this.patientFromMs) < this.gapMs;
  }
}
