// A store that lasts as long as its process, and runs on any clock. The simulation uses it.
import type { Cancel, Clock } from "../../model/world.js";
import { checkKey, checkWrite, parsePattern } from "../names.js";
import { abridged, inRange, pagedScan } from "../paging.js";
import {
  absent,
  type Bucket,
  type BucketTraits,
  type BucketUse,
  type DumpOptions,
  type Entry,
  type ListOptions,
  mayFollow,
  type Observation,
  type Piece,
  type Store,
} from "../store.js";
import { type StoredChange, Watchers } from "../watchers.js";
import { type MemoryBlobs, memoryBlobs } from "./blobs.js";

interface Slot extends StoredChange {
  readonly expiresAtMs: number | undefined;
  readonly cancelExpiry: Cancel | undefined;
}

export class MemoryStore implements Store {
  readonly location = "memory";
  readonly blobs: MemoryBlobs;
  /** Each key's latest change, by bucket and key. */
  private readonly slots = new Map<string, Slot>();
  /** The same changes by revision, with holes where one was overwritten. */
  private readonly journal: (Slot | undefined)[] = [];
  private readonly buckets = new Map<string, BucketTraits>();
  private readonly watchers = new Watchers({
    latestRevision: async () => this.journal.length,
    snapshot: async (bucket, pattern) => ({ places: this.list(bucket, { pattern }), revision: this.journal.length }),
    entriesAt: async (revisions) => revisions.map((revision) => this.journal[revision - 1] as Entry | undefined),
    census: async (bucket, pattern) =>
      new Map(this.slotsOf(bucket, pattern).map(({ key, value }) => [key, value !== undefined])),
    changesAfter: async (_, revision) => ({
      changes: this.journal.slice(revision).filter((slot) => slot !== undefined),
      mayHaveMissed: false,
    }),
  });

  constructor(private readonly clock: Clock) {
    this.blobs = memoryBlobs(clock);
  }

  bucket(bucket: string, use: BucketUse): Bucket {
    const isAt = (key: string, expect: number | undefined): boolean =>
      expect === undefined ||
      expect === (this.entry(bucket, key)?.revision ?? absent) ||
      expect === this.slots.get(`${bucket} ${key}`)?.revision;
    const list: Bucket["list"] = async (options = {}) => this.list(bucket, options);
    return {
      get: async (key) => this.entry(bucket, key),
      put: async (key, value, { expect, ttlMs, follows } = {}) => {
        checkWrite(key, value);
        if (follows && !(await mayFollow(follows))) return "conflict";
        void this.declare(bucket, { keyTtl: use === "expiring" });
        return isAt(key, expect) ? this.write(bucket, key, value, ttlMs) : "conflict";
      },
      delete: async (key, { expect } = {}) => {
        if (!isAt(key, expect)) return "conflict";
        if (this.entry(bucket, key)) this.write(bucket, key, undefined);
        return "deleted";
      },
      list,
      scan: pagedScan(list),
      keys: async (pattern) => this.list(bucket, { pattern }).map(({ key }) => key),
      changedSince: async (pattern, after = this.journal.length) => ({
        keys: this.slotsOf(bucket, pattern).flatMap(({ key, revision }) => (revision > after ? key : [])),
        revision: this.journal.length,
      }),
      watch: (options, handler) => this.watchers.watch(bucket, options, handler),
    };
  }

  async declare(bucket: string, traits: BucketTraits): Promise<void> {
    if (!this.buckets.get(bucket)?.keyTtl) this.buckets.set(bucket, traits);
  }

  async describe(bucket: string): Promise<BucketTraits | undefined> {
    return this.buckets.get(bucket);
  }

  /** Not supported: nothing is restored into memory, and revisions are positions in `history`. */
  async raiseRevisions(): Promise<void> {
    throw new Error("a store in memory cannot raise its revisions");
  }

  async reclaim(): Promise<void> {}

  async provision(): Promise<void> {}

  async *dump({ except }: DumpOptions): AsyncGenerator<Piece[]> {
    const buckets = [...this.buckets].filter(([name]) => name !== except);
    const entries = buckets.flatMap(([bucket]) => this.slotsOf(bucket, undefined));
    yield [
      ...buckets.map(([name, traits]) => ({ kind: "bucket", name, ...traits }) as const),
      ...entries.map(
        ({ bucket, key, value, expiresAtMs }) => ({ kind: "entry", bucket, key, value, expiresAtMs }) as const,
      ),
      ...this.blobs.pieces(),
    ];
  }

  async examine(): Promise<Observation[]> {
    return [{ check: "durability", level: "warning", message: "this store is in memory, and ends with its process" }];
  }

  async close(): Promise<void> {
    for (const slot of this.slots.values()) slot.cancelExpiry?.();
    this.watchers.close();
  }

  private entry(bucket: string, key: string): Entry | undefined {
    checkKey(key);
    const slot = this.slots.get(`${bucket} ${key}`);
    return slot?.value === undefined ? undefined : { key, value: slot.value, revision: slot.revision };
  }

  private slotsOf(bucket: string, pattern: string | undefined): Slot[] {
    const { matches } = parsePattern(pattern);
    return [...this.slots.values()].filter((slot) => slot.bucket === bucket && matches(slot.key));
  }

  private list(bucket: string, options: ListOptions): Entry[] {
    const keys = this.slotsOf(bucket, options.pattern).flatMap(({ key, value }) => (value === undefined ? [] : key));
    return inRange(keys.sort(), options)
      .slice(0, options.limit)
      .flatMap((key) => this.entry(bucket, key) ?? [])
      .map((entry) => abridged(entry, options));
  }

  private write(bucket: string, key: string, value: string | undefined, ttlMs?: number): number {
    const old = this.slots.get(`${bucket} ${key}`);
    old?.cancelExpiry?.();
    if (old) this.journal[old.revision - 1] = undefined;
    const expire = (): void => void this.write(bucket, key, undefined);
    const cancelExpiry = ttlMs === undefined ? undefined : this.clock.after(ttlMs, expire);
    const expiresAtMs = ttlMs && this.clock.now() + ttlMs;
    const slot = { bucket, key, value, revision: this.journal.length + 1, expiresAtMs, cancelExpiry };
    this.slots.set(`${bucket} ${key}`, slot);
    this.journal.push(slot);
    this.watchers.announce(slot.revision);
    return slot.revision;
  }
}
