// A store that lasts as long as its process, and runs on any clock. The simulation stands on it.
import type { Cancel, Clock } from "../../model/world.js";
import { checkKey, checkWrite, parsePattern } from "../names.js";
import { absent, type Blobs, type Bucket, type Entry, type ListOptions, type LogPart, type Store } from "../store.js";
import { type StoredChange, Watchers } from "../watchers.js";

interface Slot extends StoredChange {
  readonly cancelExpiry: Cancel | undefined;
}

function memoryBlobs(): Blobs {
  const blobs = new Map<string, Uint8Array>();
  const logs = new Map<string, LogPart[]>();
  return {
    async put(name, bytes) {
      if (!blobs.has(name)) blobs.set(name, Uint8Array.from(bytes));
    },
    get: async (name) => blobs.get(name),
    async append(log, bytes) {
      const parts = logs.get(log) ?? [];
      parts.push({ bytes: Uint8Array.from(bytes), position: parts.length + 1 });
      logs.set(log, parts);
    },
    read: async (log, after) => logs.get(log)?.slice(after) ?? [],
    tail: async (log, parts) => logs.get(log)?.slice(-parts) ?? [],
    logs: async (prefix) => [...logs.keys()].filter((log) => log.startsWith(prefix)).sort(),
  };
}

export class MemoryStore implements Store {
  readonly location = "memory";
  readonly blobs = memoryBlobs();
  /** Each key's latest change, by bucket and key. */
  private readonly slots = new Map<string, Slot>();
  /** The same changes by revision, with holes where one was overwritten. */
  private readonly journal: (Slot | undefined)[] = [];
  private readonly watchers = new Watchers({
    latestRevision: async () => this.journal.length,
    snapshot: async (bucket, pattern) => ({ entries: this.list(bucket, { pattern }), revision: this.journal.length }),
    changesAfter: async (revision) => this.journal.slice(revision).filter((slot) => slot !== undefined),
  });

  constructor(private readonly clock: Clock) {}

  bucket(bucket: string): Bucket {
    const revisionOf = (key: string): number => this.entry(bucket, key)?.revision ?? absent;
    return {
      get: async (key) => this.entry(bucket, key),
      put: async (key, value, { expect, ttlMs } = {}) => {
        checkWrite(key, value);
        return expect !== undefined && expect !== revisionOf(key) ? "conflict" : this.write(bucket, key, value, ttlMs);
      },
      delete: async (key, { expect } = {}) => {
        if (expect !== undefined && expect !== revisionOf(key)) return "conflict";
        if (revisionOf(key) !== absent) this.write(bucket, key, undefined);
        return "deleted";
      },
      list: async (options = {}) => this.list(bucket, options),
      watch: (options, handler) => this.watchers.watch(bucket, options, handler),
    };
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

  private list(bucket: string, { pattern, from, reverse, limit }: ListOptions): Entry[] {
    const { matches } = parsePattern(pattern);
    const inRange = (key: string): boolean => from === undefined || (reverse ? key <= from : key >= from);
    const keys = [...this.slots.values()].flatMap((slot) => (slot.bucket === bucket ? slot.key : []));
    const sorted = keys.filter((key) => matches(key) && inRange(key)).sort();
    return (reverse ? sorted.reverse() : sorted).flatMap((key) => this.entry(bucket, key) ?? []).slice(0, limit);
  }

  private write(bucket: string, key: string, value: string | undefined, ttlMs?: number): number {
    const old = this.slots.get(`${bucket} ${key}`);
    old?.cancelExpiry?.();
    if (old) this.journal[old.revision - 1] = undefined;
    const expire = (): void => void this.write(bucket, key, undefined);
    const cancelExpiry = ttlMs === undefined ? undefined : this.clock.after(ttlMs, expire);
    const slot = { bucket, key, value, revision: this.journal.length + 1, current: false, cancelExpiry };
    this.slots.set(`${bucket} ${key}`, slot);
    this.journal.push(slot);
    this.watchers.announce(slot.revision);
    return slot.revision;
  }
}
