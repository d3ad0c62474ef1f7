// Prepares to run a graph from a file, for `freshet run` and the library.

import type { Directories } from "../../core/records/records.js";
import type { Definition } from "../../definition/definition.js";
import { completerOf } from "../../engine/migrated-results.js";
import { ownAssets } from "../assets/owners.js";
import type { AppContext } from "../context.js";
import { expandKeys, type KeyedPartitions } from "../partition-keys/expand.js";
import { poolWarnings } from "../pools/agreement.js";
import { type Consent, checkProductionSafe } from "../publishing/protect-production.js";
import { bind } from "../renames/bind.js";

export interface AdmitOptions extends Consent {
  readonly key?: readonly string[];
  readonly stale?: boolean;
  readonly takeAssets?: boolean;
}

interface Admission extends Omit<KeyedPartitions, "storeKeys" | "warning"> {
  /** The definition with the store's ids. */
  readonly definition: Definition;
  readonly warnings: readonly string[];
}

/** Stores the definition and returns the partitions to run. Every check precedes the first write. @throws UserError */
export async function admitRuns(
  app: AppContext,
  given: Definition,
  dirs: Directories,
  asked: readonly string[],
  { key, stale, takeAssets = false, force, confirm }: AdmitOptions,
): Promise<Admission> {
  for (;;) {
    const { definition, warnings, record } = await bind(app, given, { takeAssets });
    const { storeKeys, warning, ...keyed } = await expandKeys(app, definition.graph, asked, key, { stale });
    await checkProductionSafe(app, definition, dirs, { force, confirm, takeAssets });
    await ownAssets(app, definition.graph, takeAssets);
    await (await completerOf(app, definition.graph))?.observe(dirs);
    await storeKeys();
    await app.records.definitions.put(definition);
    if (await record())
      return {
        ...keyed,
        definition,
        warnings: warnings.concat(warning ?? [], await poolWarnings(app.records, definition.graph)),
      };
  }
}
