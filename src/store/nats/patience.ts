// Bounds how long one call retries during an outage, and paces its tries.
import { limits } from "../../model/limits.js";
import { StoreError } from "../store.js";
import { answerLimitMs, type Link } from "./link.js";

const pauseMaxMs = 400;
/** An outage is reported to its handler after this long, which outlasts a leader election. */
const obstructedMs = 10_000;
const extensionMs = 5000;

class UnavailableError extends StoreError {}

export class Patience {
  /** The last moment to send a request, by `NatsClient.now`. It moves on while the outage handler says to wait. */
  deadline: number;
  pauses = 0;
  isForWrite = false;
  private readonly startedAt: number;
  private doubtedAt: number | undefined;

  constructor(
    private readonly link: Link,
    /** Returns true to stop retrying, for work that is no longer wanted. */
    private readonly isAbandoned?: () => boolean,
  ) {
    this.startedAt = link.now();
    this.deadline = this.startedAt + limits.storeWaitMs - answerLimitMs - pauseMaxMs;
  }

  get hasRunOut(): boolean {
    return this.link.now() >= this.deadline || this.isAbandoned?.() === true;
  }

  /** Backs off before another try. @throws StoreError if there is no time for one. */
  async wait(why: string): Promise<void> {
    const { link } = this;
    link.moveIfIsolated(this.startedAt, this.isForWrite);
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
  believes(afterMs: number): boolean {
    this.doubtedAt ??= this.link.now();
    return this.link.now() - this.doubtedAt >= afterMs;
  }

  forgetDoubt(): void {
    this.doubtedAt = undefined;
  }

  private extend(why: string): void {
    const { link } = this;
    if (!link.obstruction || link.now() - this.startedAt < obstructedMs || this.isAbandoned?.()) return;
    link.heldAt = link.now();
    const cause = new UnavailableError(`${link.address.location} is not available (${why}); check its servers`);
    this.deadline = link.now() + (link.obstruction.held(cause) ? extensionMs : 0);
  }
}
