// Finds out whether the store's graphs were renamed. The code for renames is loaded only if some were.

import type { GraphNamesRecord, NameChange } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import { type Records, recordsBucket } from "./records.js";
import { TypedBucket } from "./typed-bucket.js";

export async function readNameChanges({ store }: Pick<Records, "store">): Promise<readonly NameChange[]> {
  // Opened as a foreign bucket, so that the read does not create it.
  const bucket = new TypedBucket<GraphNamesRecord>(store.bucket(recordsBucket, "foreign"));
  return (await bucket.read(storeKeys.graphNames))?.changes ?? [];
}

/** Returns the records under the graphs' present names, which they then keep. It returns `records` if those have them. */
export async function underCurrentNames<R extends Records>(records: R): Promise<R> {
  const changes = await readNameChanges(records);
  if (changes.length === (records.naming?.names.changes.length ?? 0)) return records;
  return records.under((await import("./graph-naming.js")).GraphNaming.of(changes));
}
