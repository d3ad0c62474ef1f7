import type { Bucket, BucketUse, Store } from "../store/store.js";
import { Turns } from "../store/turns.js";
import type { StateName } from "./checks.js";
import { Locks } from "./lock.js";
import type { Codec } from "./values.js";

export interface Writing {
  /** Present if its keys may expire. */
  readonly locks: Locks | undefined;
  readonly modifications: Turns;
}

/** What a handle stands for, once its name has been looked up. */
export interface Binding {
  readonly name: StateName;
  readonly bucket: Bucket;
  readonly codec: Codec;
  /** Aborts when the connection is closed. */
  readonly closed: AbortSignal;
  /** Absent for another module's state. */
  readonly writing: Writing | undefined;
}

export function bind(store: Store, name: StateName, use: BucketUse, codec: Codec, closed: AbortSignal): Binding {
  const bucket = store.bucket(name.bucket, use);
  const locks = use === "expiring" ? new Locks(bucket, closed) : undefined;
  return {
    name,
    bucket,
    codec,
    closed,
    writing: use === "foreign" ? undefined : { locks, modifications: new Turns() },
  };
}
