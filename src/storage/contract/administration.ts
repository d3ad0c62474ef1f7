// Creates, copies, checks and shrinks a store. The engine uses none of this.

export interface BucketSettings {
  readonly keyTtl: boolean;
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

export interface DoctorCheck {
  readonly check: string;
  readonly level: "ok" | "warning" | "error";
  /** Says what to do, unless the level is "ok". */
  readonly message: string;
}

export interface Administration {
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
}
