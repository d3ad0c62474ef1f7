import { storeKeys } from "../../core/records/store-keys.js";
import { shellWord } from "../../util/text.js";
import { StoreError } from "../store.js";
import { type Records, recordsBucket } from "./records.js";

/** @throws StoreError if the store holds only part of a backup. */
export async function checkNotRestoring(records: Records): Promise<void> {
  // Opened as a foreign bucket, so that the read does not create it.
  const entry = await records.stateBucket(recordsBucket).get(storeKeys.restoring);
  if (!entry) return;
  const restoring = records.restoring.decode(entry);
  throw new StoreError(
    `the store at ${records.location} holds only part of a backup; wait for its restore, or if that was cut off, ` +
      `repeat "freshet restore ${shellWord(restoring.value.file)}"`,
  );
}
