/** Fails a task for good. Any other error is tried again while retries remain. */
export class PermanentError extends Error {
  override name = "PermanentError";

  static {
    // A package that a graph imports may have its own copy of this class.
    Object.defineProperty(PermanentError.prototype, Symbol.for("freshet.permanent"), { value: true });
  }
}
