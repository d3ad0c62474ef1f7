/** Fails a task without retries. After any other error, the task is retried if it has `retries` left. */
export class PermanentError extends Error {
  override name = "PermanentError";

  static {
    // A package that a graph imports may have its own copy of this class, so `instanceof` cannot identify it.
    Object.defineProperty(PermanentError.prototype, Symbol.for("freshet.permanent"), { value: true });
  }
}
