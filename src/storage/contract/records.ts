// Buckets of keys and text, with revisions, compare-and-set and watches. README.md has their guarantees.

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
  /** Spares the commit any wait for others to share its sync. Only for a caller that makes one commit at a time. */
  readonly immediate?: boolean;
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
  put(key: string, value: string, options?: WriteOptions): Promise<number | "conflict">;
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
