// Keys that expire, for heartbeats, leases and locks. README.md has their guarantees.
import type { Bucket, WriteOptions } from "./records.js";

export interface ExpiringOptions extends WriteOptions {
  /** The store removes the key after this long, unless it is written again. Whole seconds. */
  readonly ttlMs?: number;
}

/** A bucket whose keys may have a time to live. Watchers receive an expiry as a delete. */
export interface ExpiringBucket extends Bucket {
  put(key: string, value: string, options?: ExpiringOptions): Promise<number | "conflict">;
}

/** The part of a bucket that the public State uses. */
export type StateBucket = Omit<ExpiringBucket, "commit" | "list" | "scan" | "changedSince">;
