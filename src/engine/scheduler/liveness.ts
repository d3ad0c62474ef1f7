// Detects that the worker of a running task is gone.

import type { Cancel, Platform } from "../../core/platform.js";
import type { Records } from "../../storage/records/records.js";
import type { Background } from "../../util/async/background.js";
import { liveHeartbeat } from "../coordination/heartbeat.js";
import { PauseDetector } from "../coordination/pause-detector.js";

export interface FleetLiveness {
  /** Returns true if a watch saw the worker's heartbeat recently, which saves reading it. */
  seemsAlive(worker: string): boolean;
  /** Returns true if the store was unreachable a moment ago, so that the workers' heartbeats need time to return. */
  wasCutOff(): boolean;
}

export class Liveness {
  private readonly waiters = new Map<string, Set<() => void>>();
  private readonly pauses: PauseDetector;
  private readonly checking = new Set<string>();

  constructor(
    private readonly records: Records,
    private readonly platform: Platform,
    private readonly background: Background,
    /** This process's heartbeat id. This process is alive whatever the store says. */
    readonly self: string | undefined,
    private readonly fleet?: FleetLiveness,
  ) {
    this.pauses = new PauseDetector(platform.clock, 2 * platform.timings.heartbeatPeriodMs);
  }

  /** Calls `action` once the worker is known to be dead. */
  whenLost(worker: string, action: () => void): Cancel | undefined {
    if (worker === this.self) return undefined;
    const known = this.waiters.get(worker);
    const actions = (known ?? new Set()).add(action);
    this.waiters.set(worker, actions);
    if (!known) this.background.run(this.check(worker, actions));
    return () => actions.delete(action);
  }

  /** Checks every watched worker. Must be called about once a second. */
  checkAll(): void {
    this.pauses.beat();
    for (const [worker, actions] of this.waiters) {
      if (actions.size === 0) this.waiters.delete(worker);
      else this.background.run(this.check(worker, actions));
    }
  }

  private async check(worker: string, actions: Set<() => void>): Promise<void> {
    if (this.fleet?.seemsAlive(worker) || this.checking.has(worker)) return;
    this.checking.add(worker);
    // Only tasks seen before the read count, because a later one may be from a worker that has come back.
    const suspects = [...actions];
    const heartbeat = await liveHeartbeat(this.records, this.platform, worker).finally(() =>
      this.checking.delete(worker),
    );
    if (heartbeat || this.pauses.wasRecentlyPaused || this.fleet?.wasCutOff()) return;
    for (const action of suspects) if (actions.delete(action)) action();
  }
}
