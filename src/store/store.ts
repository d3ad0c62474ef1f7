// The contract of a backend, which knows keys, text and revisions, and nothing of graphs.
// test/store/conformance.ts holds every backend to it.
import { UserError } from "../model/errors.js";

/** The store cannot do what was asked. The message says where it is, and the way out. */
export class StoreError extends UserError {
  override name = "StoreError";
}

/** The account may not do this. Nothing was changed. */
export class DeniedError extends StoreError {
  constructor(
    message: string,
    readonly subject: string,
  ) {
    super(message);
  }
}

/** A write was applied once or not at all, and the store cannot tell which. */
export class UnsettledError extends StoreError {}

export const closedError = (): StoreError => new StoreError("the connection was closed");

export class NoStoreError extends StoreError {}

/** The store works, but lacks something that a record names. */
export class LostError extends StoreError {}

/** A blob is there, but not with the bytes that were put. */
export class DamagedError extends LostError {}

/** The store has no room. An `urgent` write may still succeed. */
export class FullError extends StoreError {}

export const noStoreError = (location: string): StoreError =>
  new NoStoreError(
    `there is no store at ${location}; "freshet run FILE", "freshet publish FILE" or "freshet state put" makes one, and --store names another`,
  );

export interface Entry {
  readonly key: string;
  readonly value: string;
  /** Rises with every change to the bucket. */
  readonly revision: number;
}

export interface Change {
  readonly key: string;
  /** Absent when the key was deleted or expired. */
  readonly value: string | undefined;
  readonly revision: number;
  /** One of the values that the watch begins with. */
  readonly current: boolean;
}

/** As an expected revision: the key has no value. */
export const absent = 0;

export interface CallOptions {
  /** Once this is true, a call that is waiting for the store tries no more, and fails. */
  readonly isAbandoned?: (() => boolean) | undefined;
}

export interface WriteOptions extends CallOptions {
  /** Write only if the key is at this revision. That of its delete will do, while the store remembers it. */
  readonly expect?: number | undefined;
  /** Visible to all at once, but durable only by the next durable write. Only a power cut can lose it. */
  readonly ordered?: boolean | undefined;
  /** It serves to make room. So it may use what the store keeps in reserve, and overtake the writes that wait for room. */
  readonly urgent?: boolean | undefined;
}

export interface PutOptions extends WriteOptions {
  /** The store removes the key after this long, unless it is written again. Whole seconds, in an `expiring` bucket. */
  readonly ttlMs?: number | undefined;
  /** A put that was just begun. This one comes after it, and is a conflict unless that succeeds. They may share a commit. */
  readonly follows?: Promise<number | "conflict"> | undefined;
}

/** For a backend that has no quicker way with `follows` than to wait. */
export async function mayFollow(earlier: Promise<number | "conflict">): Promise<boolean> {
  return (await earlier.catch(() => "conflict")) !== "conflict";
}

export interface ListOptions {
  /** `.`-separated names, of which any may be `*` and the last `**`. Empty means every key. */
  readonly pattern?: string | undefined;
  /** The first key to consider, in the direction of the listing. */
  readonly from?: string | undefined;
  readonly reverse?: boolean | undefined;
  readonly limit?: number | undefined;
  /** Gives what to keep of each value as it is read, so that a listing of large values never holds them all. */
  readonly abridge?: ((entry: Entry) => string) | undefined;
}

export interface Changed {
  /** In no order. Those that were deleted are among them while the store remembers that. */
  readonly keys: string[];
  /** To ask from the next time. */
  readonly revision: number;
}

export interface WatchOptions {
  readonly pattern?: string | undefined;
  /**
   * Begin with every current value, with the changes from now on, or with the changes after a revision. Only the
   * first knows which keys to miss, so only it hears of deletes that the store forgot while the watcher was behind.
   */
  readonly from: "current" | "now" | number;
  /** Stops the watch, as `stop` does, but also while it hands over the current values. */
  readonly signal?: AbortSignal | undefined;
}

export type Handler<T> = (change: T) => void | Promise<void>;

export interface Watch {
  /** The handler is not called again. */
  stop(): void;
  /** Resolves after `stop`. Rejects if the handler throws, or the store fails or is closed. */
  readonly done: Promise<void>;
}

export interface Bucket {
  get(key: string, options?: CallOptions): Promise<Entry | undefined>;
  /** Resolves, and watchers hear of it, once it is durable. Writes in flight together succeed or fail each by itself. */
  put(key: string, value: string, options?: PutOptions): Promise<number | "conflict">;
  /** A key without a value is no error, unless a revision is expected of it. */
  delete(key: string, options?: WriteOptions): Promise<"deleted" | "conflict">;
  /** The keys that have a value, sorted by their bytes. */
  list(options?: ListOptions): Promise<Entry[]>;
  /** As `list`, a page at a time. A page is short where its values are large. */
  scan(pattern: string, from?: string): AsyncIterable<Entry[]>;
  /** As `list`, without reading the values. */
  keys(pattern?: string): Promise<string[]>;
  /** The keys that have changed after a revision. Without one it gives none, and only the revision to ask from. */
  changedSince(pattern: string, revision: number | undefined): Promise<Changed>;
  /**
   * Hands over changes in revision order, one at a time and none twice. A watcher that is behind may miss values
   * that were overwritten, and always ends at each key's latest. Resolves once the current values are handled.
   */
  watch(options: WatchOptions, handler: Handler<Change>): Promise<Watch>;
}

/** What the public State uses of a bucket. */
export type StateBucket = Omit<Bucket, "list" | "scan" | "changedSince">;

export interface LogPart {
  readonly bytes: Uint8Array;
  /** Rises within a log. */
  readonly position: number;
}

/** Writes here are ordered: durable no later than the record that names them. Removals are urgent. */
export interface Blobs {
  /** A name stands for one content for good, so an existing blob only counts as put anew. A damaged one is replaced. */
  put(name: string, bytes: Uint8Array, options?: Pick<WriteOptions, "urgent">): Promise<void>;
  /** @throws DamagedError, as for bytes that do not have the SHA-256 that the name ends in. */
  get(name: string): Promise<Uint8Array | undefined>;
  append(log: string, bytes: Uint8Array): Promise<void>;
  /** The next few parts after a position; none at the end. */
  read(log: string, after: number): Promise<LogPart[]>;
  /** The last few parts, or the last few before a position, in order. */
  tail(log: string, parts: number, before?: number): Promise<LogPart[]>;
  /** The logs whose names start with `prefix`, which ends in a slash. Sorted. */
  logs(prefix: string): Promise<string[]>;
  /** As `logs`, for blobs. */
  names(prefix: string): Promise<string[]>;
  /** Removes the blobs and logs under these prefixes, which end in a slash. */
  removeUnder(prefixes: readonly string[]): Promise<void>;
  /** Removes a blob that was last put before this time. A `put` at the same moment always leaves it whole. */
  removeIfOlder(name: string, beforeMs: number): Promise<void>;
  /** Removes from all logs what was written before this time. */
  trimLogs(beforeMs: number): Promise<void>;
}

/** Carries hints from schedulers to workers. It may lose or repeat a message. */
export interface Queue<Message> {
  /** Absent where a message may have any size. */
  readonly messageBytesMax?: number;
  /** Replaces a message that still waits under the same `id`. */
  offer(pool: string, id: string, message: Message): void;
  /** Takes a message back. False if it is known to have been taken. */
  withdraw(pool: string, id: string): boolean;
  /** For a message that was probably taken, and is of no use any more. It is taken back only where that costs nothing. */
  forget(pool: string, id: string): void;
  /**
   * The oldest message of the pool, or `undefined` once `signal` aborts. `room` is how many the caller could start now:
   * no more than that are kept from other takers.
   */
  take(pool: string, signal: AbortSignal, room?: number): Promise<Message | undefined>;
}

/** A piece of a store's content. Of two entries for one key, the later counts. */
export type Piece =
  /** No revision of the bucket was higher than `revision` when its dump began. */
  | ({ readonly kind: "bucket"; readonly name: string; readonly revision?: number | undefined } & BucketTraits)
  | {
      readonly kind: "entry";
      readonly bucket: string;
      readonly key: string;
      /** Absent for a key that was deleted. */
      readonly value?: string | undefined;
      readonly expiresAtMs?: number | undefined;
    }
  /** A log comes in parts, in order. */
  | { readonly kind: "blob" | "log"; readonly name: string; readonly bytes: Uint8Array }
  /** A bucket on the same servers that freshet did not make, or a blob that cannot be read. */
  | { readonly kind: "left out"; readonly name: string; readonly why: "foreign" | "damaged" };

export interface DumpOptions {
  /** No other bucket is taken at an earlier moment than this one. The blobs and logs that it names are all there. */
  readonly first: string;
  readonly except: string;
}

export interface ExamineOptions {
  /** The addresses of the servers' monitoring ports. */
  readonly monitors?: readonly string[] | undefined;
}

/**
 * A `plain` or `expiring` bucket is the caller's own, and is made when first needed. Only the second takes a time to
 * live. A `tidy` one is plain, but keeps no trace of old deletes, and only freshet reads it. A `foreign` one is
 * only read, and is empty until its owner makes it.
 */
export type BucketUse = "plain" | "tidy" | "expiring" | "foreign";

export interface BucketTraits {
  readonly keyTtl: boolean;
}

/** One thing that `doctor` looked at. */
export interface Observation {
  readonly check: string;
  readonly level: "ok" | "warning" | "error";
  /** With the way out, unless all is well. */
  readonly message: string;
}

/** Told again and again while calls are held up by what may pass: a full disk, or servers that are out of reach. */
export interface Obstruction {
  /** True to wait and try again, false to let the writes fail. */
  held(cause: StoreError): boolean;
  cleared(): void;
}

export interface Store {
  /** As it may be shown, and given to tasks: never with credentials. */
  readonly location: string;
  readonly blobs: Blobs;
  /** Between processes. Absent where a scheduler offers only to its own process. */
  readonly queue?: Queue<string> | undefined;
  /** Does no I/O. */
  bucket(name: string, use: BucketUse): Bucket;
  /** Makes a bucket now, or lets one that exists take a time to live. That cannot be undone. */
  declare(name: string, traits: BucketTraits): Promise<void>;
  /** Undefined for a bucket that nobody has made. */
  describe(name: string): Promise<BucketTraits | undefined>;
  /** From now on, these buckets and all new ones give only revisions above this one. It may empty those that are below. */
  raiseRevisions(buckets: readonly string[], revision: number): Promise<void>;
  /** Gives the room of what was removed back to the system. */
  reclaim(): Promise<void>;
  /** Looks at what only this backend knows: its files or servers, and how durable they are. */
  examine(options: ExamineOptions): Promise<Observation[]>;
  /** All that it holds, a few pieces at a time, while others go on writing. Each bucket is as it was at one moment. */
  dump(options: DumpOptions): AsyncIterable<readonly Piece[]>;
  /** Makes whatever is made on first use, for those who may not. */
  provision(): Promise<void>;
  /** Finishes the writes in flight, and ends the watches. */
  close(): Promise<void>;
}
