import type { WriteOptions } from "./records.js";

/** Immutable bytes by name. A blob is durable with the next synced write of a record. Removals are urgent. */
export interface Blobs {
  /** Stores a blob. A name's content never changes, so an existing blob only gets a new date, unless it is damaged. */
  put(name: string, bytes: Uint8Array, options?: Pick<WriteOptions, "urgent">): Promise<void>;
  /** Returns a blob, if it exists. @throws DamagedError, as when its bytes lack the SHA-256 that its name ends in. */
  get(name: string): Promise<Uint8Array | undefined>;
  /** Lists the blobs whose names start with `prefix`, which ends in a slash. Sorted. */
  names(prefix: string): Promise<string[]>;
  /** Removes the blobs under these prefixes, which end in a slash. */
  removeUnder(prefixes: readonly string[]): Promise<void>;
  /** Removes a blob if it was last put before this time. After a concurrent `put`, the blob is always intact. */
  removeIfOlder(name: string, beforeMs: number): Promise<void>;
}
