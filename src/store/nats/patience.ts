// How long one call waits out an outage.
import { limits } from "../../model/limits.js";
import { StoreError } from "../store.js";
import { answerLimitMs, type Link } from "./link.js";

const pauseMaxMs = 400;
/** An election is over by then. */
const obstructedMs = 10_000;
const extensionMs = 5000;

class UnavailableError extends StoreError {}

export class Patience {
  /** The last moment to send a request, on the link's clock. It moves on while the link's obstruction says to wait. */
  deadline: number;
  pauses = 0;
  isForWrite = false;
  private readonly startedAt: number;
  private doubtedAt: number | undefined;

  constructor(
    private readonly link: Link,
    /** Ends the waiting, for work that nobody wants any more. */
    private readonly isAbandoned?: () => boolean,
  ) {
    this.startedAt = link.now();
    this.deadline = this.startedAt + limits.storeWaitMs - answerLimitMs - pauseMaxMs;
  }

  get hasRunOut(): boolean {
    return this.link.now() >= this.deadline || this.isAbandoned?.() === true;
  }

  /** Before another try. @throws StoreError when there is no time for one. */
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

  /** For work that calls share, which may have been started by one with less time left. */
  async join(work: () => Promise<void>): Promise<void> {
    for (;;) {
      try {
        return await work();
      } catch (error) {
        if (!(error instanceof UnavailableError) || this.hasRunOut) throw error;
      }
    }
  }

  /** For an answer that a server also gives as it starts or stops: true once it has been given for long enough. */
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
