import type { LogPart } from "./logs.js";
import type { WriteOptions } from "./records.js";

/**
 * Immutable blobs and append-only logs. A write is durable no later than the next synced write of a record, such as the
 * one that names it. Removals are urgent.
 */
export interface Blobs {
  /** Stores a blob. A name's content never changes, so an existing blob only gets a new date, unless it is damaged. */
  put(name: string, bytes: Uint8Array, options?: Pick<WriteOptions, "urgent">): Promise<void>;
  /** Returns a blob, if it exists. @throws DamagedError, as when its bytes lack the SHA-256 that its name ends in. */
  get(name: string): Promise<Uint8Array | undefined>;
  append(log: string, bytes: Uint8Array): Promise<void>;
  /** Returns the next few parts of a log after a position, or none at its end. */
  read(log: string, after: number): Promise<LogPart[]>;
  /** Returns the last `parts` parts of a log, or the last before a position, in order. */
  tail(log: string, parts: number, before?: number): Promise<LogPart[]>;
  /** Lists the logs whose names start with `prefix`, which ends in a slash. Sorted. */
  logs(prefix: string): Promise<string[]>;
  /** Like `logs`, for blobs. */
  names(prefix: string): Promise<string[]>;
  /** Removes the blobs and logs under these prefixes, which end in a slash. */
  removeUnder(prefixes: readonly string[]): Promise<void>;
  /** Removes a blob if it was last put before this time. After a concurrent `put`, the blob is always intact. */
  removeIfOlder(name: string, beforeMs: number): Promise<void>;
  /** Removes the parts of all logs that were written before this time. */
  trimLogs(beforeMs: number): Promise<void>;
}
