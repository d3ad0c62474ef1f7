// A function's calls of `throttle`. The worker gives the turns, and holds each until it hears that the function had it.
import { TaskError } from "../../util/errors.js";

/** The way to the worker's `Throttle`. The call 0 stands for the start of the task. */
export interface ThrottleLink {
  take(call: number, pool: string): Promise<string | undefined>;
  used(call: number): void;
}

/** The real timer, saved before a test can fake it. */
const startTimer = setTimeout;

/** Reports a turn once the event loop has run for a moment, since another task may block it before the request is sent. */
export const reportUsed = (link: ThrottleLink, call: number): void => void startTimer(() => link.used(call), 5);

/** A promise that notes whether anything waits for it. */
class Turn extends Promise<void> {
  onAwaited: (() => void) | undefined;

  // biome-ignore lint/suspicious/noThenProperty: `await` calls it.
  override then: Promise<void>["then"] = (onValue, onError) => {
    this.onAwaited?.();
    return Promise.prototype.then.call(this, onValue, onError) as Promise<never>;
  };

  static override get [Symbol.species](): PromiseConstructor {
    return Promise;
  }
}

export class ThrottleCalls {
  private calls = 0;
  private readonly unawaited = new Set<number>();
  /** Rejects each call that waits, by its number. */
  private readonly waiting = new Map<number, (reason: unknown) => void>();

  constructor(
    private readonly link: ThrottleLink,
    private readonly signal: AbortSignal,
  ) {
    signal.addEventListener("abort", () => {
      for (const [call, reject] of this.waiting) {
        link.used(call);
        reject(signal.reason);
      }
      this.waiting.clear();
    });
  }

  readonly throttle = (pool: string): Promise<void> => {
    const call = ++this.calls;
    const turn = new Turn((resolve, reject) => {
      this.signal.throwIfAborted();
      if (typeof pool !== "string") throw new TaskError('throttle takes the name of a pool, as in throttle("api")');
      this.waiting.set(call, reject);
      this.link.take(call, pool).then((error) => {
        if (!this.waiting.delete(call)) return;
        if (error !== undefined) return reject(new TaskError(error));
        resolve();
        reportUsed(this.link, call);
      }, reject);
    });
    this.unawaited.add(call);
    turn.onAwaited = () => this.unawaited.delete(call);
    return turn;
  };

  /** @throws TaskError if the function did not wait for a call, and so kept no rate. */
  checkAwaited(): void {
    if (this.unawaited.size > 0) throw new TaskError('it did not wait for throttle; write await throttle("api")');
  }

  /** Leaves the calls that still wait unanswered, so that they make no request after their task. */
  end(): void {
    this.waiting.clear();
  }
}
