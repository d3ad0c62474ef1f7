// What the backends' listings share.
import type { Bucket, ListOptions } from "./store.js";

export const pageSize = 1000;

/** For a backend whose `list` finds its start key at once. */
export function pagedScan(list: Bucket["list"]): Bucket["scan"] {
  return async function* scan(pattern, start) {
    for (let from = start; ; ) {
      const page = await list({ pattern, from, limit: pageSize + 1 });
      yield page.slice(0, pageSize);
      from = page[pageSize]?.key;
      if (from === undefined) return;
    }
  };
}

/** Of sorted keys, those that a listing considers, in its direction. */
export function inRange(sorted: readonly string[], { from, reverse }: ListOptions): string[] {
  const keys = sorted.filter((key) => from === undefined || (reverse ? key <= from : key >= from));
  return reverse ? keys.reverse() : keys;
}
