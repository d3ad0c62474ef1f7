import { openStore, type StoreAddress } from "../storage/location.js";
import { type Store, StoreError } from "../storage/store.js";

/** During a restore, a value that is not back yet would read as absent, and a new write could be overwritten. */
async function checkNotRestoring(store: Store): Promise<void> {
  if (!(await store.bucket("freshet_records", "foreign").get("freshet.restoring"))) return;
  throw new StoreError(
    `the store at ${store.location} holds only part of a backup; wait for its restore, or repeat one that was cut off`,
  );
}

/** Opens a store for State. On NATS it cannot check for a restore: a module's user may not read freshet's records. */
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
