import type { AppContext } from "../features/context.js";
import { storeFormat } from "../storage/format.js";
import type { StoreAddress } from "../storage/location.js";
import { convertRecords } from "./convert.js";
import { lockOutFor } from "./lock-out.js";

/**
 * Migrates what a restore has written from a backup of `format`, while the store is still marked as partly restored. A
 * restore that is repeated after a kill writes the backup's records again, so no progress is kept.
 */
export async function migrateRestored(address: StoreAddress, app: AppContext, format: number): Promise<void> {
  if (format < storeFormat) await convertRecords(app);
  await (await lockOutFor(address, app)).complete();
}
