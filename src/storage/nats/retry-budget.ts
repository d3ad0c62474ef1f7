// Bounds how long one call retries during an outage, and paces its tries.
import { limits } from "../../core/limits.js";
import { StoreError } from "../store.js";
import { type NatsClient, responseLimitMs } from "./client.js";

const pauseMaxMs = 400;
/** An outage is reported to its handler after this long, which outlasts a leader election. */
const outageAfterMs = 10_000;
const extensionMs = 5000;

class UnavailableError extends StoreError {}

export class RetryBudget {
  /** The last moment to send a request, by `NatsClient.now`. It moves on while the outage handler says to wait. */
  deadline: number;
  pauses = 0;
  isForWrite = false;
  private readonly startedAt: number;
  private errorSince: number | undefined;

  constructor(
    private readonly nats: NatsClient,
    /** Returns true to stop retrying, for work that is no longer wanted. */
    private readonly isAbandoned?: () => boolean,
  ) {
    this.startedAt = nats.now();
    this.deadline = this.startedAt + limits.storeWaitMs - responseLimitMs - pauseMaxMs;
  }

  get hasRunOut(): boolean {
    return this.nats.now() >= this.deadline || this.isAbandoned?.() === true;
  }

  /** Backs off before another try. @throws StoreError if there is no time for one. */
  async wait(why: string): Promise<void> {
    const { nats: link } = this;
    link.reconnectIfIsolated(this.startedAt, this.isForWrite);
    this.extend(why);
    if (!this.hasRunOut) await link.pause(Math.min(pauseMaxMs, 2 ** this.pauses++));
    this.extend(why);
    if (!this.hasRunOut) return;
    throw new UnavailableError(
      `${link.address.location} was not available for ${limits.storeWaitMs / 1000} s (${why}); check its servers and try again`,
    );
  }

  /** Awaits work that calls share, and restarts it if it ran out of time under another call's budget. */
  async join(work: () => Promise<void>): Promise<void> {
    for (;;) {
      try {
        return await work();
      } catch (error) {
        if (!(error instanceof UnavailableError) || this.hasRunOut) throw error;
      }
    }
  }

  /** Returns true once an error has lasted `afterMs`. For errors that a server also gives as it starts or stops. */
  hasLasted(afterMs: number): boolean {
    this.errorSince ??= this.nats.now();
    return this.nats.now() - this.errorSince >= afterMs;
  }

  resetError(): void {
    this.errorSince = undefined;
  }

  private extend(why: string): void {
    const { nats: link } = this;
    if (!link.outageHandler || link.now() - this.startedAt < outageAfterMs || this.isAbandoned?.()) return;
    link.outageReportedAt = link.now();
    const cause = new UnavailableError(`${link.address.location} is not available (${why}); check its servers`);
    this.deadline = link.now() + (link.outageHandler.shouldWait(cause) ? extensionMs : 0);
  }
}
