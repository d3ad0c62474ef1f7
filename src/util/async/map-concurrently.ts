import pMap from "p-map";

/** Maps items with a bounded number of reads in flight. The results are in order. */
export const mapConcurrently = <Item, Result>(
  items: readonly Item[],
  read: (item: Item) => Promise<Result>,
  concurrency = 200,
): Promise<Result[]> => pMap(items, read, { concurrency });
