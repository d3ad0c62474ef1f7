// Where a commit takes longer than a task, slots would stand idle while the next claims are written. So a worker claims
// some tasks before they have a slot, as many as its slots will finish during the next few commits.

import type { Clock } from "../../core/platform.js";
import type { StopSignal } from "../../util/async/stop-controller.js";

const claimsMax = 256;
/** For how many commits the claimed tasks should last. */
const commitsAhead = 3;

const average = (old: number | undefined, sample: number): number =>
  old === undefined ? sample : (3 * old + sample) / 4;

/** The slots of one pool, for the tasks that this worker has claimed. */
export class EarlyClaims {
  private running = 0;
  private isClosed = false;
  private readonly waiting = new Set<(hasSlot: boolean) => void>();
  /** Undefined unless the last task was short. */
  private taskMs: number | undefined;
  private claimMs: number | undefined;

  constructor(
    private readonly slots: number,
    private readonly clock: Clock,
    /** How long a claimed task may wait. Until then it looks as if it ran, and no better task can pass it. */
    private readonly waitMaxMs: number,
  ) {}

  /** How many tasks may be claimed beyond the slots. */
  get count(): number {
    if (this.taskMs === undefined) return 0;
    const aheadMs = Math.min(commitsAhead * (this.claimMs ?? 0), this.waitMaxMs / 2);
    return Math.min(claimsMax, Math.floor((this.slots * aheadMs) / Math.max(1, this.taskMs)));
  }

  /** Runs a task once it has a slot. Returns false if it was stopped first, or has waited for too long. */
  async run(claimedAtMs: number, signal: StopSignal, task: () => Promise<void>): Promise<boolean> {
    this.claimMs = average(this.claimMs, this.msSince(claimedAtMs));
    if (this.running < this.slots) this.running++;
    else if (this.isClosed || signal.aborted || !(await this.waitForSlot(signal))) return false;
    const startedAtMs = this.clock.now();
    try {
      await task();
      return true;
    } finally {
      const ms = this.msSince(startedAtMs);
      this.taskMs = ms < this.waitMaxMs ? average(this.taskMs, ms) : undefined;
      const [next] = this.waiting;
      if (next) next(true);
      else this.running--;
    }
  }

  /** Lets no task wait any more, so that a worker that drains begins no further ones. */
  close(): void {
    this.isClosed = true;
    this.giveBack();
  }

  /** Ends the waits. Nothing is then claimed early until a task has shown how long they now take. */
  private giveBack(): void {
    this.taskMs = undefined;
    for (const end of this.waiting) end(false);
  }

  private waitForSlot(signal: StopSignal): Promise<boolean> {
    return new Promise((resolve) => {
      const onAbort = (): void => end(false);
      const cancel = this.clock.after(this.waitMaxMs, () => this.giveBack());
      const end = (hasSlot: boolean): void => {
        cancel();
        signal.removeEventListener("abort", onAbort);
        this.waiting.delete(end);
        resolve(hasSlot);
      };
      signal.addEventListener("abort", onAbort);
      this.waiting.add(end);
    });
  }

  private msSince(atMs: number): number {
    return Math.min(Math.abs(this.clock.now() - atMs), this.waitMaxMs);
  }
}
