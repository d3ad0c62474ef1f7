import type { BucketUse, StateBucket } from "../storage/store.js";
import { KeyedQueue } from "../util/async/keyed-queue.js";
import type { ValueCodec } from "./codec.js";
import { Locks } from "./locks.js";
import type { StateName } from "./validate.js";

export interface Writer {
  /** Present if the state's keys may expire. */
  readonly locks: Locks | undefined;
  readonly modifications: KeyedQueue;
}

/** The bucket and codec behind a handle, once its name has been resolved. */
export interface Binding {
  readonly name: StateName;
  readonly bucket: StateBucket;
  readonly codec: ValueCodec;
  /** Aborts when the connection is closed. */
  readonly closed: AbortSignal;
  /** Absent for another module's state. */
  readonly writer: Writer | undefined;
}

export function bind(
  bucket: StateBucket,
  name: StateName,
  use: BucketUse,
  codec: ValueCodec,
  closed: AbortSignal,
): Binding {
  const locks = use === "expiring" ? new Locks(bucket, closed) : undefined;
  return {
    name,
    bucket,
    codec,
    closed,
    writer: use === "foreign" ? undefined : { locks, modifications: new KeyedQueue() },
  };
}
