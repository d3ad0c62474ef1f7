import type { Bucket, Entry, ListOptions } from "./contract/records.js";

interface Renaming {
  /** Also takes a pattern. */
  storedKey(key: string): string;
  shownKey(key: string): string;
  storedValue(key: string, value: string): string;
  shownValue(key: string, value: string): string;
}

/** Shows a bucket under other keys and values. A scan, or a part of a listing, keeps the order of the stored keys. */
export function renamingBucket(bucket: Bucket, { storedKey, shownKey, storedValue, shownValue }: Renaming): Bucket {
  const shown = <T extends { key: string; value: string | undefined }>(entry: T): T => ({
    ...entry,
    key: shownKey(entry.key),
    value: entry.value && shownValue(entry.key, entry.value),
  });
  async function list({ pattern, from, trim, ...options }: ListOptions = {}): Promise<Entry[]> {
    const entries = await bucket.list({
      ...options,
      pattern: pattern && storedKey(pattern),
      from: from && storedKey(from),
      trim: trim && ((entry) => trim({ ...entry, key: shownKey(entry.key) })),
    });
    const order = options.reverse ? -1 : 1;
    const all = entries.map(shown);
    return from === undefined && options.limit === undefined
      ? all.sort((a, b) => (a.key < b.key ? -order : order))
      : all;
  }
  return {
    async get(key, options) {
      const entry = await bucket.get(storedKey(key), options);
      return entry && { ...shown(entry), key };
    },
    put: (key, value, options) => bucket.put(storedKey(key), storedValue(key, value), options),
    commit: (writes, options) =>
      bucket.commit(
        writes.map((write) => ({ ...write, key: storedKey(write.key), value: storedValue(write.key, write.value) })),
        options,
      ),
    delete: (key, options) => bucket.delete(storedKey(key), options),
    list,
    async *scan(pattern, from) {
      for await (const page of bucket.scan(storedKey(pattern), from && storedKey(from))) yield page.map(shown);
    },
    keys: async (pattern) => (await bucket.keys(pattern && storedKey(pattern))).map(shownKey).sort(),
    async changedSince(pattern, revision) {
      const changed = await bucket.changedSince(storedKey(pattern), revision);
      return { ...changed, keys: changed.keys.map(shownKey) };
    },
    watch: ({ pattern, ...options }, handler) =>
      bucket.watch({ ...options, pattern: pattern && storedKey(pattern) }, (change) => handler(shown(change))),
  };
}
