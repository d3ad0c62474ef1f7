import type { Bucket, Entry, ListOptions } from "./contract/records.js";

export const pageSize = 1000;
export const pageCharacters = 1_000_000;

export interface PageOptions extends ListOptions {
  /** The listing may end one entry after its values have passed this size. */
  readonly characters?: number;
}

/** Builds `scan` from a `list` that can seek to its start key. */
export function pagedScan(list: (options: PageOptions) => Promise<Entry[]>): Bucket["scan"] {
  return async function* scan(pattern, start) {
    for (let from = start; ; ) {
      const page = await list({ pattern, from, limit: pageSize + 1, characters: pageCharacters });
      const isFull = page.length > pageSize || (page.length > 1 && charactersIn(page) > pageCharacters);
      from = isFull ? page.pop()?.key : undefined;
      yield page;
      if (from === undefined) return;
    }
  };
}

export const charactersIn = (entries: readonly Entry[]): number =>
  entries.reduce((sum, { value }) => sum + value.length, 0);

export const trimEntry = (entry: Entry, { trim }: ListOptions): Entry =>
  trim ? { ...entry, value: trim(entry) } : entry;

/** Returns the keys from `from` onwards, in the listing's direction. */
export function inRange(sorted: readonly string[], { from, reverse }: ListOptions): string[] {
  const keys = sorted.filter((key) => from === undefined || (reverse ? key <= from : key >= from));
  return reverse ? keys.reverse() : keys;
}
