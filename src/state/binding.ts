import type { BucketUse, StateBucket } from "../storage/store.js";
import { KeyedQueue } from "../util/async/keyed-queue.js";
import type { ValueCodec } from "./codec.js";
import { Locks } from "./locks.js";
import type { StateName } from "./validate.js";

/** The bucket and codec behind a handle, once its name has been resolved. */
export interface Binding {
  readonly name: StateName;
  readonly bucket: StateBucket;
  readonly codec: ValueCodec;
  readonly closed: AbortSignal;
  /** Absent for another module's state. */
  readonly modifications?: KeyedQueue;
  /** Present if the state's keys may expire. */
  readonly locks?: Locks;
}

export function bind(
  bucket: StateBucket,
  name: StateName,
  use: BucketUse,
  codec: ValueCodec,
  closed: AbortSignal,
): Binding {
  const locks = use === "expiring" ? new Locks(bucket, closed) : undefined;
  return { name, bucket, codec, closed, locks, modifications: use === "foreign" ? undefined : new KeyedQueue() };
}
