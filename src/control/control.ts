import type { World } from "../model/world.js";
import type { Records } from "../records/records.js";

/** The records and the platform, which every operation and query takes as its first argument. */
export interface Control {
  readonly records: Records;
  readonly world: World;
}
