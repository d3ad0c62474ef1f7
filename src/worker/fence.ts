// A task that holds a pool's lease must stop before that lease can end, even if this process is frozen or cut off.
import type { Stop } from "../model/stop.js";
import type { Cancel, Clock } from "../model/world.js";
import type { Pulse } from "../records/pulse.js";

/** Has something outside this process kill its tasks after `ms`, unless it is told anew. Undefined calls that off. */
export type SetDeadline = (ms: number | undefined) => void;

/** Before the pulse ends: this process asks its tasks to stop, and then they are killed. */
const stopMarginMs = 2000;
const killMarginMs = 1000;

export class Fence {
  private readonly fenced = new Set<Stop>();
  private cancelTimer: Cancel | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly pulse: Pulse,
    private readonly setDeadline: SetDeadline | undefined,
  ) {
    pulse.onRenewed = () => this.fenced.size > 0 && this.arm();
  }

  /** Until what it gives is called. */
  around(stop: Stop): Cancel {
    if (this.fenced.add(stop).size === 1) this.arm();
    return () => {
      this.fenced.delete(stop);
      if (this.fenced.size > 0) return;
      this.cancelTimer?.();
      this.setDeadline?.(undefined);
    };
  }

  private arm(): void {
    const { leftMs } = this.pulse;
    this.cancelTimer?.();
    this.cancelTimer = this.clock.after(leftMs - stopMarginMs, () => {
      for (const stop of this.fenced) stop.abort();
    });
    this.setDeadline?.(leftMs - killMarginMs);
  }
}
