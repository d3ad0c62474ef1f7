import { DeniedError, UncertainWriteError } from "../storage/contract/errors.js";
import { UserError } from "../util/errors.js";
import { quote } from "../util/text.js";

/** The state and key that a failed call was about, as far as they are known. */
export interface Place {
  readonly module?: string | undefined;
  readonly state?: string | undefined;
  readonly bucket?: string | undefined;
  readonly key?: string | undefined;
}

/** The base class of State's errors. The failed call wrote nothing, unless this is an `UnknownOutcomeError`. */
export class StateError extends Error {
  override name = "StateError";
  /** The module that owns the state. */
  readonly module: string | undefined;
  /** The state's name within that module. */
  readonly state: string | undefined;
  readonly bucket: string | undefined;
  /** The key or pattern that the call was given. */
  readonly key: string | undefined;

  constructor(message: string, place: Place = {}, options?: { readonly cause?: unknown }) {
    super(message, options);
    this.module = place.module;
    this.state = place.state;
    this.bucket = place.bucket;
    this.key = place.key;
  }
}

/** A conditional write lost to another write. Read the key again, and decide whether to retry. */
export class ChangedError extends StateError {
  override name = "ChangedError";
}

/** The NATS user lacks a permission that the call needs. */
export class PermissionError extends StateError {
  override name = "PermissionError";
  /** The subject that the server refused. */
  readonly subject: string | undefined;

  constructor(message: string, place?: Place & { readonly subject?: string }) {
    super(message, place);
    this.subject = place?.subject;
  }
}

/** The store's reply was lost, so the write was applied once or not at all. Read the key to find out which. */
export class UnknownOutcomeError extends StateError {
  override name = "UnknownOutcomeError";
}

/** A lock expired or was taken before its work ended, so another holder may have worked at the same time. */
export class LockLostError extends StateError {
  override name = "LockLostError";
}

/** Prefixes a message with its place: `billing.cursors (bucket billing_cursors), key "a": what happened`. */
export function messageAt({ module, state, bucket, key }: Place, what: string): string {
  const name = [module, state].filter((part) => part !== undefined).join(".");
  const where = [name + (bucket ? ` (bucket ${bucket})` : ""), key !== undefined && `key ${quote(key)}`]
    .filter(Boolean)
    .join(", ");
  return where ? `${where}: ${what}` : what;
}

export const errorAt = (Class: typeof StateError, place: Place, what: string): StateError =>
  new Class(messageAt(place, what), place);

/** Converts a `UserError`. Others pass through. */
export function toStateError(error: unknown, place: Place): unknown {
  if (!(error instanceof UserError)) return error;
  const message = messageAt(place, error.message);
  if (error instanceof DeniedError) return new PermissionError(message, { ...place, subject: error.subject });
  const options = error.cause === undefined ? undefined : { cause: error.cause };
  return new (error instanceof UncertainWriteError ? UnknownOutcomeError : StateError)(message, place, options);
}
