const readsAtOnce = 200;

/** Maps items in order, with a bounded number of reads in flight. */
export async function mapInBatches<Item, Result>(
  items: readonly Item[],
  read: (item: Item) => Promise<Result>,
  atOnce = readsAtOnce,
): Promise<Result[]> {
  const results: Result[] = [];
  for (let at = 0; at < items.length; at += atOnce)
    results.push(...(await Promise.all(items.slice(at, at + atOnce).map(read))));
  return results;
}
