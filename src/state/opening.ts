import { openStore, type StoreAddress } from "../store/location.js";
import { type Store, StoreError } from "../store/store.js";

/** A value that is not back yet would read as absent, and one that is written now could be overwritten. */
async function checkNotRestoring(store: Store): Promise<void> {
  if (!(await store.bucket("freshet_records", "foreign").get("freshet.restoring"))) return;
  throw new StoreError(
    `the store at ${store.location} holds only part of a backup; wait for its restore, or repeat one that was cut off`,
  );
}

/** On NATS, a module's user may not read the orchestrator's records, and so cannot see a restore. */
export async function openForState(address: StoreAddress, create: boolean): Promise<Store> {
  const store = await openStore(address, { create });
  try {
    if (!("servers" in address)) await checkNotRestoring(store);
    return store;
  } catch (error) {
    await store.close();
    throw error;
  }
}
