// The ways in which a call to a store fails.
import { UserError } from "../../util/errors.js";

/** The store cannot do what was asked. The message says where the store is, and what to do. */
export class StoreError extends UserError {
  override name = "StoreError";
}

/** The user lacks a permission. Nothing was changed. */
export class DeniedError extends StoreError {
  constructor(
    message: string,
    readonly subject: string,
  ) {
    super(message);
  }
}

/** A write was applied once or not at all, and the store cannot tell which. */
export class UncertainWriteError extends StoreError {}

export const closedError = (): StoreError => new StoreError("the connection was closed");

export class NoStoreError extends StoreError {}

/** The store works, but lacks something that a record names. */
export class LostError extends StoreError {}

/** A blob exists, but not with the bytes that were put. */
export class DamagedError extends LostError {}

/** The store has no space. An `urgent` write may still succeed. */
export class FullError extends StoreError {}

export const noStoreError = (location: string): StoreError =>
  new NoStoreError(
    `there is no store at ${location}; "freshet run FILE", "freshet publish FILE" or "freshet state put" creates one, and --store names another`,
  );

/** Decides whether calls wait out a problem that may pass: a full disk, or unreachable servers. */
export interface OutageHandler {
  /** Called repeatedly during an outage. Returns true to wait and retry, or false to let the call fail. */
  shouldWait(cause: StoreError): boolean;
  onRecovered(): void;
}
