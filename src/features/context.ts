import type { Platform } from "../core/platform.js";
import type { Definition } from "../definition/definition.js";
import type { AdministeredRecords, Records } from "../storage/records/records.js";

/** The records and the platform, as the engine has them. */
export interface RecordsContext {
  readonly records: Records;
  readonly platform: Platform;
}

/** The records and the platform, which every operation and query takes as its first argument. */
export interface AppContext extends RecordsContext {
  readonly records: AdministeredRecords;
}

/** A checked graph with the hash of its definition. */
export type HashedGraph = Pick<Definition, "graph" | "hash">;
