import type { BucketUse, StateBucket } from "../store/store.js";
import { Turns } from "../store/turns.js";
import type { StateName } from "./checks.js";
import { Locks } from "./lock.js";
import type { Codec } from "./values.js";

export interface Writing {
  /** Present if the state's keys may expire. */
  readonly locks: Locks | undefined;
  readonly modifications: Turns;
}

/** The bucket and codec behind a handle, once its name has been resolved. */
export interface Binding {
  readonly name: StateName;
  readonly bucket: StateBucket;
  readonly codec: Codec;
  /** Aborts when the connection is closed. */
  readonly closed: AbortSignal;
  /** Absent for another module's state. */
  readonly writing: Writing | undefined;
}

export function bind(bucket: StateBucket, name: StateName, use: BucketUse, codec: Codec, closed: AbortSignal): Binding {
  const locks = use === "expiring" ? new Locks(bucket, closed) : undefined;
  return {
    name,
    bucket,
    codec,
    closed,
    writing: use === "foreign" ? undefined : { locks, modifications: new Turns() },
  };
}
