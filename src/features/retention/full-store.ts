// Runs retention when the store is full. A daemon can then write no heartbeat and take no lease, so it may not be the
// leader, but retention needs neither.

import type { ProcessLocation } from "../../core/platform.js";
import { storeKeys } from "../../core/records/store-keys.js";
import { leaseHolder } from "../../engine/coordination/lease-holders.js";
import { Background, type OnError } from "../../util/async/background.js";
import type { Logger } from "../../util/logger.js";
import type { AppContext } from "../context.js";
import { Retention, type RetentionOptions } from "./retention.js";

export interface FullStoreOptions extends AppContext, Omit<RetentionOptions, "keepCopies"> {
  readonly where: ProcessLocation;
  readonly log: Logger;
  readonly onError: OnError;
}

const longestGapMs = 60_000;

export class FullStoreRetention {
  private readonly stopping = new AbortController();
  private readonly background: Background;
  private readonly retention: Retention;
  private nextAtMs = -Infinity;

  constructor(private readonly options: FullStoreOptions) {
    const { records, platform, log, onError } = options;
    this.background = new Background(onError);
    const context = { records, platform, log, signal: this.stopping.signal, background: this.background };
    this.retention = new Retention(context, { ...options, keepCopies() {} });
  }

  /** Starts a pass unless one ran recently. Call it whenever a write finds the store full. */
  readonly storeIsFull = (): void => {
    const { clock } = this.options.platform;
    if (clock.now() < this.nextAtMs || this.stopping.signal.aborted) return;
    this.nextAtMs = Infinity;
    this.background.run(
      this.pass().finally(() => {
        this.nextAtMs = clock.now() + Math.min(this.retention.gapMs, longestGapMs);
      }),
    );
  };

  stop(): Promise<void> {
    this.stopping.abort();
    return this.background.idle();
  }

  private async pass(): Promise<void> {
    const { records, platform, where } = this.options;
    const leader = await leaseHolder(records, platform, storeKeys.daemonLease);
    // Another daemon that is the leader may be configured to keep more.
    if (!leader || (leader.host === where.host && leader.process.pid === where.process.pid))
      await this.retention.tryPass();
  }
}
