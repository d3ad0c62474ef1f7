import type { World } from "../model/world.js";
import type { Records } from "../records/records.js";

/** What every verb and query needs. */
export interface Control {
  readonly records: Records;
  readonly world: World;
}
