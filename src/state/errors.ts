/** What a call was about, as far as that is known. */
export interface Place {
  readonly module?: string | undefined;
  readonly state?: string | undefined;
  readonly bucket?: string | undefined;
  readonly key?: string | undefined;
}

/** Every failure of State's own. Unless it is an `UnknownOutcomeError`, the call has written nothing. */
export class StateError extends Error {
  override name = "StateError";
  /** The module that owns the state. */
  readonly module: string | undefined;
  /** The state's name within that module. */
  readonly state: string | undefined;
  readonly bucket: string | undefined;
  /** The key, or the pattern. */
  readonly key: string | undefined;

  constructor(message: string, place: Place = {}, options?: { readonly cause?: unknown }) {
    super(message, options);
    this.module = place.module;
    this.state = place.state;
    this.bucket = place.bucket;
    this.key = place.key;
  }
}

/** Someone else's write came first. Read the key, and decide again. */
export class ChangedError extends StateError {
  override name = "ChangedError";
}

/** The NATS user may not make this call. */
export class PermissionError extends StateError {
  override name = "PermissionError";
  /** The subject that the server refused. */
  readonly subject: string | undefined;

  constructor(message: string, place?: Place & { readonly subject?: string }) {
    super(message, place);
    this.subject = place?.subject;
  }
}

/** The write was applied once or not at all: its answer was lost, and the store could not say which. */
export class UnknownOutcomeError extends StateError {
  override name = "UnknownOutcomeError";
}

/** A lock lapsed or was taken away before its work had ended, so another holder may have worked at the same time. */
export class LockLostError extends StateError {
  override name = "LockLostError";
}
