// Bounds and paces one call's retries during an outage.
import { limits } from "../../core/limits.js";
import { FullError, StoreError } from "../contract/errors.js";
import { type NatsClient, responseLimitMs } from "./client.js";

const pauseMaxMs = 400;
/** How long a call fails before it reports an outage. This outlasts a leader election. */
const outageAfterMs = 10_000;
const extensionMs = 5000;

class UnavailableError extends StoreError {}

export const fullError = (nats: NatsClient, why: string): FullError =>
  new FullError(
    `${nats.address.location} has no room (${why}); raise its JetStream limits, or remove runs with "freshet forget". Nothing that was recorded is lost`,
  );

export class RetryBudget {
  /** The last moment to send a request, by `NatsClient.now`. It moves on while the outage handler says to wait. */
  deadline: number;
  pauses = 0;
  isForWrite = false;
  private readonly startedAt: number;
  private errorSince?: number;

  constructor(
    private readonly nats: NatsClient,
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
    const { nats } = this;
    nats.reconnectIfIsolated(this.startedAt, this.isForWrite);
    this.extend(why);
    if (!this.hasRunOut) await nats.pause(Math.min(pauseMaxMs, 2 ** this.pauses++));
    this.extend(why);
    if (!this.hasRunOut) return;
    throw new UnavailableError(
      `${nats.address.location} was not available for ${limits.storeWaitMs / 1000} s (${why}); check its servers and try again`,
    );
  }

  /** Waits until the reserve is complete, so that an ordinary write takes none of its space. @throws FullError */
  async waitForSpace(why: string): Promise<void> {
    const { nats } = this;
    do {
      if (!nats.reportOutage(fullError(nats, why))) throw fullError(nats, why);
      await this.wait(`it has no room: ${why}`);
    } while ((await nats.reserve?.restore()) === false);
  }

  /** Awaits work that calls share, and restarts it if it ran out of time under another call's budget. */
  async join(work: (retry: RetryBudget) => Promise<void>): Promise<void> {
    for (;;) {
      try {
        return await work(this);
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
    const { nats } = this;
    if (!nats.outageHandler || nats.now() - this.startedAt < outageAfterMs || this.isAbandoned?.()) return;
    const cause = new UnavailableError(`${nats.address.location} is not available (${why}); check its servers`);
    this.deadline = nats.now() + (nats.reportOutage(cause) ? extensionMs : 0);
  }
}
