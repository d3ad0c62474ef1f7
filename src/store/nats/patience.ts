// How long one call waits out an outage.
import { StoreError } from "../store.js";
import { answerLimitMs, type Link } from "./link.js";

const callLimitMs = 30_000;
const pauseMaxMs = 400;

export class Patience {
  private readonly startedAt = performance.now();
  /** The last moment to send a request. */
  readonly deadline = this.startedAt + callLimitMs - answerLimitMs - pauseMaxMs;
  pauses = 0;
  private doubtedAt: number | undefined;

  constructor(
    private readonly link: Link,
    /** Ends the waiting, for work that nobody wants any more. */
    private readonly isAbandoned?: () => boolean,
  ) {}

  /** Before another try. @throws StoreError when there is no time for one. */
  async wait(why: string): Promise<void> {
    const { link } = this;
    link.moveIfIsolated(this.startedAt);
    if (performance.now() < this.deadline) await link.pause(Math.min(pauseMaxMs, 2 ** this.pauses++));
    if (performance.now() < this.deadline && !this.isAbandoned?.()) return;
    throw new StoreError(
      `${link.address.location} was not available for ${callLimitMs / 1000} s (${why}); check its servers and try again`,
    );
  }

  /** For an answer that a server also gives as it starts or stops: true once it has been given for long enough. */
  believes(afterMs: number): boolean {
    this.doubtedAt ??= performance.now();
    return performance.now() - this.doubtedAt >= afterMs;
  }

  forgetDoubt(): void {
    this.doubtedAt = undefined;
  }
}
