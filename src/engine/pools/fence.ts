// Stops the tasks that have a pool's lease before the lease can expire, even if this process is frozen or cut off.

import type { Cancel, Clock } from "../../core/platform.js";
import type { StopController } from "../../util/async/stop-controller.js";
import type { Heartbeat } from "../coordination/heartbeat.js";

/** Tells the launcher to kill this process's tasks after `ms`, unless it is called again. Undefined cancels that. */
export type SetDeadline = (ms: number | undefined) => void;

/** How long before the heartbeat expires the tasks are asked to stop, and then killed. */
const stopMarginMs = 2000;
const killMarginMs = 1000;

export class Fence {
  private readonly fenced = new Set<StopController>();
  private cancelTimer: Cancel | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly heartbeat: Heartbeat,
    private readonly setDeadline: SetDeadline | undefined,
  ) {
    heartbeat.onRenewed = () => this.fenced.size > 0 && this.arm();
  }

  /** Stops the task when its lease is about to expire. Returns a function that cancels this. */
  guard(stop: StopController): Cancel {
    if (this.fenced.add(stop).size === 1) this.arm();
    return () => {
      this.fenced.delete(stop);
      if (this.fenced.size > 0) return;
      this.cancelTimer?.();
      this.setDeadline?.(undefined);
    };
  }

  private arm(): void {
    const { leftMs } = this.heartbeat;
    this.cancelTimer?.();
    this.cancelTimer = this.clock.after(leftMs - stopMarginMs, () => {
      for (const stop of this.fenced) stop.abort();
    });
    this.setDeadline?.(leftMs - killMarginMs);
  }
}
