import type { FormatRecord } from "../core/records/records.js";
import { StoreError } from "../storage/contract/errors.js";

/** Returns the format of a store that is not current. @throws StoreError if it is between two formats. */
export function unmigratedFormat(location: string, record: FormatRecord | undefined): number {
  if (!record) return 1;
  throw new StoreError(
    `the store at ${location} is being migrated; wait for that, or if it was cut off, finish it with "freshet migrate"`,
  );
}
