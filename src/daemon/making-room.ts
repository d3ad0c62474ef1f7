// Runs retention when the store is full. A daemon can then write no heartbeat and take no lease, so it may not be the
// leader, but retention needs neither.
import type { Control } from "../control/control.js";
import { Background, type OnFault } from "../model/background.js";
import { keys } from "../model/keys.js";
import type { Whereabouts } from "../model/world.js";
import { leaseHolder } from "../records/holders.js";
import type { Journal } from "./journal.js";
import { Retention, type RetentionOptions } from "./retention.js";

export interface RoomOptions extends Control, Omit<RetentionOptions, "keepCopies"> {
  readonly where: Whereabouts;
  readonly log: Journal;
  readonly onFault: OnFault;
}

const longestGapMs = 60_000;

export class RoomMaker {
  private readonly ending = new AbortController();
  private readonly background: Background;
  private readonly retention: Retention;
  private nextAtMs = -Infinity;

  constructor(private readonly options: RoomOptions) {
    const { records, world, log, onFault } = options;
    this.background = new Background(onFault);
    const context = { records, world, log, signal: this.ending.signal, background: this.background };
    this.retention = new Retention(context, { ...options, keepCopies() {} });
  }

  /** Starts a pass unless one ran recently. Call it whenever a write finds the store full. */
  readonly storeIsFull = (): void => {
    const { clock } = this.options.world;
    if (clock.now() < this.nextAtMs || this.ending.signal.aborted) return;
    this.nextAtMs = Infinity;
    this.background.run(
      this.pass().finally(() => {
        this.nextAtMs = clock.now() + Math.min(this.retention.gapMs, longestGapMs);
      }),
    );
  };

  stop(): Promise<void> {
    this.ending.abort();
    return this.background.idle();
  }

  private async pass(): Promise<void> {
    const { records, world, where } = this.options;
    const leader = await leaseHolder(records, world, keys.daemonLease);
    // Another daemon that is the leader may be configured to keep more.
    if (!leader || (leader.host === where.host && leader.process.pid === where.process.pid))
      await this.retention.tryPass();
  }
}
