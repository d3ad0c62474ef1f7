// The checks and writes that come before running a graph from a file, shared by `freshet run` and the library.
import type { Definition } from "../definition/definition.js";
import type { Places } from "../model/records.js";
import { noteBaseline } from "./baseline.js";
import type { Control } from "./control.js";
import { type Keyed, withKeys } from "./keyed.js";
import { ownAssets } from "./owners.js";
import { type Consent, checkSparesProduction } from "./production.js";

export interface AdmitOptions extends Consent {
  readonly key?: readonly string[] | undefined;
  readonly stale?: boolean | undefined;
  readonly takeAssets?: boolean | undefined;
}

/** Stores the definition and returns the partitions to run. Every check precedes the first write. @throws UserError */
export async function admit(
  control: Control,
  definition: Definition,
  places: Places,
  asked: readonly string[],
  { key, stale, takeAssets = false, force, confirm }: AdmitOptions,
): Promise<Omit<Keyed, "note">> {
  const { note, ...keyed } = await withKeys(control, definition.graph, asked, key, { stale });
  await checkSparesProduction(control, definition, places, { force, confirm, takeAssets });
  await ownAssets(control, definition.graph, takeAssets);
  await noteBaseline(control, definition.graph, places);
  await note();
  await control.records.definitions.put(definition);
  return keyed;
}
