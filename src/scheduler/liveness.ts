// Finds out when a worker that holds a claim is gone.
import type { Background } from "../model/background.js";
import type { Cancel, World } from "../model/world.js";
import { livePulse, pulsePeriodMs } from "../records/pulse.js";
import type { Records } from "../records/records.js";

export class Liveness {
  private readonly waiters = new Map<string, Set<() => void>>();
  private lastCheckMs: number;
  private patientUntilMs = 0;

  constructor(
    private readonly records: Records,
    private readonly world: World,
    private readonly background: Background,
    /** The pulse of this very process, which is alive whatever the store says. */
    readonly self: string | undefined,
  ) {
    this.lastCheckMs = world.clock.now();
  }

  whenLost(worker: string, action: () => void): Cancel | undefined {
    if (worker === this.self) return undefined;
    const known = this.waiters.get(worker);
    const actions = (known ?? new Set()).add(action);
    this.waiters.set(worker, actions);
    if (!known) this.background.run(this.check(worker, actions));
    return () => actions.delete(action);
  }

  /** To be called about once a second. */
  checkAll(): void {
    this.noticePause();
    for (const [worker, actions] of this.waiters) {
      if (actions.size === 0) this.waiters.delete(worker);
      else this.background.run(this.check(worker, actions));
    }
  }

  /** If this process was suspended, the others probably were too, and their pulses need time to come back. */
  private noticePause(): void {
    const now = this.world.clock.now();
    if (Math.abs(now - this.lastCheckMs) > 2 * pulsePeriodMs) this.patientUntilMs = now + 2 * pulsePeriodMs;
    this.lastCheckMs = now;
  }

  private async check(worker: string, actions: Set<() => void>): Promise<void> {
    // Only claims that were seen before the read: a later one may be from a worker that has come back.
    const suspects = [...actions];
    const pulse = await livePulse(this.records, this.world, worker);
    this.noticePause();
    if (pulse || this.world.clock.now() < this.patientUntilMs) return;
    for (const action of suspects) if (actions.delete(action)) action();
  }
}
