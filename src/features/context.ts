import type { Platform } from "../core/platform.js";
import type { Records } from "../storage/records/records.js";

/** The records and the platform, which every operation and query takes as its first argument. */
export interface AppContext {
  readonly records: Records;
  readonly platform: Platform;
}
