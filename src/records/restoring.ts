import { keys } from "../model/keys.js";
import { shellWord } from "../model/text.js";
import { StoreError } from "../store/store.js";
import type { Records } from "./records.js";

/** @throws StoreError for a store that holds only part of a backup. */
export async function checkWhole(records: Records): Promise<void> {
  const restoring = await records.restoring.get(keys.restoring);
  if (!restoring) return;
  throw new StoreError(
    `the store at ${records.location} holds only part of a backup; wait for its restore, or if that was cut off, ` +
      `repeat "freshet restore ${shellWord(restoring.value.file)}"`,
  );
}
