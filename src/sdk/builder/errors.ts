/** Fails a task without retries. After any other error, the task is retried if it has `retries` left. */
export class PermanentError extends Error {
  override name = "PermanentError";

  static {
    // A package that a graph imports may have its own copy of this class, so `instanceof` cannot identify it.
    Object.defineProperty(PermanentError.prototype, Symbol.for("freshet.permanent"), { value: true });
  }
}

/** The options of `RetryLater`. */
export interface RetryLaterOptions {
  /**
   * How long to wait: a duration such as `90s`, a number of seconds, a time, or the text of a `Retry-After` header.
   * Without it, the wait is that of a retry.
   */
  readonly after?: string | number | Date | null | undefined;
  /** What `status` and the task's log say. */
  readonly reason?: string | undefined;
}

/** Puts a task off at a server's wish. It frees its slots, and runs again from its start without using a retry. */
export class RetryLater extends Error {
  override name = "RetryLater";
  readonly after: RetryLaterOptions["after"];

  constructor(options: RetryLaterOptions = {}) {
    super(options?.reason ?? "the task asked to be tried again later");
    // Plain JavaScript may pass the wait itself.
    this.after = typeof options === "object" && !(options instanceof Date) ? options?.after : options;
  }

  static {
    Object.defineProperty(RetryLater.prototype, Symbol.for("freshet.later"), { value: true });
  }
}
