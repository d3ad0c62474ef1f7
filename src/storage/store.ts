// The contract of a backend, which knows keys, text and revisions, and nothing of graphs. test/storage/conformance.ts
// checks every backend against it.
import { UserError } from "../util/errors.js";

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

export interface Entry {
  readonly key: string;
  readonly value: string;
  /** The revision of the key's last write. Revisions rise with every change to the bucket. */
  readonly revision: number;
}

export interface KeyChange {
  readonly key: string;
  /** Absent when the key was deleted or expired. */
  readonly value: string | undefined;
  readonly revision: number;
  /** True for a value that existed when the watch began. */
  readonly current: boolean;
}

/** The revision to expect of a key that has no value. */
export const absent = 0;

export interface CallOptions {
  /** Once this returns true, a call that is waiting for the store stops retrying and fails. */
  readonly isAbandoned?: () => boolean;
}

export interface WriteOptions extends CallOptions {
  /** Writes only if the key is at this revision. The revision of its delete matches too, while that is remembered. */
  readonly expect?: number;
  /**
   * Whether to wait until the write is durable, which is the default. If not, it is visible at once but may be durable
   * only with the next synced write. Only a power cut can lose it.
   */
  readonly sync?: boolean;
  /** Marks a write that frees space. It may use the store's reserve, and overtake the writes that wait for space. */
  readonly urgent?: boolean;
}

export interface PutOptions extends WriteOptions {
  /** The store removes the key after this long, unless it is written again. Whole seconds; `expiring` buckets only. */
  readonly ttlMs?: number;
  /** A put that has just begun. This put comes after it, and conflicts unless it succeeds. They may share a commit. */
  readonly follows?: Promise<number | "conflict">;
}

/** Implements `follows` by waiting, for a backend that has no quicker way. */
export async function mayFollow(earlier: Promise<number | "conflict">): Promise<boolean> {
  return (await earlier.catch(() => "conflict")) !== "conflict";
}

/** One write of a commit. */
export interface Write {
  readonly key: string;
  readonly value: string;
  /** As for `put`. */
  readonly expect?: number;
  /** The positions of earlier writes of the same commit. Many writes may share one array. */
  readonly needs?: readonly number[];
}

/** A write's revision, or why it was not applied. It is skipped if a write that it needs was not applied. */
export type WriteResult = number | "conflict" | "skipped";

export interface CommitOptions extends Pick<WriteOptions, "sync" | "urgent"> {
  /** A watch whose owner applies the results itself. It may leave out the writes that are reported as applied. */
  readonly knownTo?: Watch;
}

export interface ListOptions {
  /** Names between dots, where `*` matches one name and a final `**` the rest. An empty pattern matches every key. */
  readonly pattern?: string;
  /** The first key to consider, in the direction of the listing. */
  readonly from?: string;
  readonly reverse?: boolean;
  readonly limit?: number;
  /** Returns what to keep of each value as it is read, so that a listing never holds all its large values at once. */
  readonly trim?: (entry: Entry) => string;
}

export interface ChangedKeys {
  /** In no order. Deleted keys are included for as long as the store remembers their deletes. */
  readonly keys: string[];
  /** The revision to pass to the next call. */
  readonly revision: number;
}

export interface WatchOptions {
  readonly pattern?: string;
  /**
   * Where to begin: with every current value, with the changes from now on, or with those after a revision. Only a
   * watch from "current" knows which keys exist, so only it reports deletes that the store forgot while it was behind.
   */
  readonly from: "current" | "now" | number;
  /** Stops the watch like `stop`, but also while it delivers the current values. */
  readonly signal?: AbortSignal;
}

export type Handler<T> = (change: T) => void | Promise<void>;

export interface Watch {
  /** Stops the watch. The handler is not called again. */
  stop(): void;
  /** Resolves after `stop`. Rejects if the handler throws, or the store fails or is closed. */
  readonly done: Promise<void>;
}

export interface Bucket {
  /** Returns a key's entry, if it has a value. Sees every write that was acknowledged before the call. */
  get(key: string, options?: CallOptions): Promise<Entry | undefined>;
  /**
   * Writes a key and returns its revision. The call resolves, and watchers see the write, once it is durable
   * (unless `sync` is false). Concurrent writes succeed or fail independently.
   * @throws UncertainWriteError if the write may have been applied. After any other error it was not.
   */
  put(key: string, value: string, options?: PutOptions): Promise<number | "conflict">;
  /**
   * Applies each write after, and only if, all that it needs were applied. Resolves once all are durable (unless `sync`
   * is false). It need not be atomic: a crash or an error may leave any of the writes, each with those that it needs.
   */
  commit(writes: readonly Write[], options?: CommitOptions): Promise<WriteResult[]>;
  /** Removes a key. A key without a value counts as deleted, unless `expect` names a revision. */
  delete(key: string, options?: WriteOptions): Promise<"deleted" | "conflict">;
  /** Returns the entries that have a value, sorted by the bytes of their keys. */
  list(options?: ListOptions): Promise<Entry[]>;
  /** Like `list`, a page at a time. Pages with large values are shorter. */
  scan(pattern: string, from?: string): AsyncIterable<Entry[]>;
  /** Like `list`, without reading the values. */
  keys(pattern?: string): Promise<string[]>;
  /** Returns the keys that changed after `revision`. Without one, returns no keys and the revision to start from. */
  changedSince(pattern: string, revision: number | undefined): Promise<ChangedKeys>;
  /**
   * Delivers changes in revision order, one at a time and none twice. A watcher that falls behind may miss values that
   * were overwritten, but always receives each key's latest. Resolves once the current values are handled.
   */
  watch(options: WatchOptions, handler: Handler<KeyChange>): Promise<Watch>;
}

/** The part of a bucket that the public State uses. */
export type StateBucket = Omit<Bucket, "commit" | "list" | "scan" | "changedSince">;

export interface LogPart {
  readonly bytes: Uint8Array;
  /** Rises within a log. */
  readonly position: number;
}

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

/** Carries hints from schedulers to workers. It may lose or repeat a message. */
export interface Queue<Message> {
  /** The limit on a message's size, if there is one. */
  readonly messageBytesMax?: number;
  /** Adds a message, replacing one that still waits under the same `id`. */
  offer(pool: string, id: string, message: Message): void;
  /** Removes a message. Returns false if it is known to have been taken. */
  withdraw(pool: string, id: string): boolean;
  /** Drops a message that was probably taken and is no longer needed. Withdraws it only where that costs nothing. */
  forget(pool: string, id: string): void;
  /**
   * Waits for the pool's oldest message. Returns undefined once `signal` aborts. `room` is how many tasks the caller
   * could start now: no more messages than that are kept from other workers.
   */
  take(pool: string, signal: AbortSignal, room?: number): Promise<Message | undefined>;
}

/** One item of a store's dump. Of two entries for one key, the later counts. */
export type DumpItem =
  /** No revision of the bucket was higher than `revision` when its dump began. */
  | ({ readonly kind: "bucket"; readonly name: string; readonly revision?: number } & BucketSettings)
  | {
      readonly kind: "entry";
      readonly bucket: string;
      readonly key: string;
      /** Absent for a key that was deleted. */
      readonly value?: string;
      readonly expiresAtMs?: number;
    }
  /** A log comes in parts, in order. */
  | { readonly kind: "blob" | "log"; readonly name: string; readonly bytes: Uint8Array }
  /** A bucket that freshet did not create, a blob that cannot be read, or a bucket that the user may not read. */
  | { readonly kind: "left out"; readonly name: string; readonly why: "foreign" | "damaged" | "denied" };

export interface DumpOptions {
  /** The bucket to copy no later than any other. The dump has all the blobs and logs that it names. */
  readonly first: string;
  readonly except: string;
  /** Leaves out the buckets that the user may not read, instead of failing. */
  readonly skipsDenied?: boolean;
}

export interface DiagnoseOptions {
  /** The addresses of the servers' monitoring ports. */
  readonly monitors?: readonly string[];
}

/**
 * How the caller uses a bucket. All but a foreign one are its own, and are created when first needed.
 * - `plain`: keys do not expire.
 * - `expiring`: keys may have a time to live.
 * - `tidy`: like plain, but only freshet reads it, and it keeps no trace of old deletes.
 * - `foreign`: only read, and empty until its owner creates it.
 */
export type BucketUse = "plain" | "tidy" | "expiring" | "foreign";

export interface BucketSettings {
  readonly keyTtl: boolean;
}

export interface DoctorCheck {
  readonly check: string;
  readonly level: "ok" | "warning" | "error";
  /** Says what to do, unless the level is "ok". */
  readonly message: string;
}

/** Decides whether calls wait out a problem that may pass: a full disk, or unreachable servers. */
export interface OutageHandler {
  /** Called repeatedly during an outage. Returns true to wait and retry, or false to let the call fail. */
  shouldWait(cause: StoreError): boolean;
  onRecovered(): void;
}

export interface Store {
  /** The address without credentials, safe to show and to give to tasks. */
  readonly location: string;
  readonly blobs: Blobs;
  /** The queue between processes. Absent if a scheduler offers only to its own process. */
  readonly queue?: Queue<string>;
  /** Returns a bucket, without any I/O. */
  bucket(name: string, use: BucketUse): Bucket;
  /** Creates a bucket now, or lets the keys of an existing one expire, which cannot be undone. */
  declare(name: string, settings: BucketSettings): Promise<void>;
  /** Returns a bucket's settings, if it exists. */
  describe(name: string): Promise<BucketSettings | undefined>;
  /** Makes these buckets and all new ones use only revisions above `revision`. May empty a bucket that is below it. */
  raiseRevisions(buckets: readonly string[], revision: number): Promise<void>;
  /** Returns the space of removed data to the system. */
  reclaim(): Promise<void>;
  /** Checks the backend's files or servers, and how durable they are, for `doctor`. */
  diagnose(options: DiagnoseOptions): Promise<DoctorCheck[]>;
  /** Yields the store's contents in batches, while others go on writing. Each bucket is as it was at one moment. */
  dump(options: DumpOptions): AsyncIterable<readonly DumpItem[]>;
  /** Creates everything that is otherwise created on first use, for users who may not create it. */
  provision(): Promise<void>;
  /** Finishes the writes in flight, and ends the watches. */
  close(): Promise<void>;
}
