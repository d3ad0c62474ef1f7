// Converts the store's errors to State's public classes, and adds where they happened.

import { DeniedError, UncertainWriteError } from "../storage/store.js";
import { UserError } from "../util/errors.js";
import { quote } from "../util/text.js";
import { PermissionError, type Place, StateError, UnknownOutcomeError } from "./errors.js";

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

/** Converts an error of the store or of the input. Other errors pass through. */
export function toStateError(error: unknown, place: Place): unknown {
  if (!(error instanceof UserError)) return error;
  const message = messageAt(place, error.message);
  if (error instanceof DeniedError) return new PermissionError(message, { ...place, subject: error.subject });
  const options = error.cause === undefined ? undefined : { cause: error.cause };
  return new (error instanceof UncertainWriteError ? UnknownOutcomeError : StateError)(message, place, options);
}
