// Recognises the results of format 1. The migration does not rewrite them, since programs that watch their keys would
// take each for a new result.

import type { Fingerprint, NodeRecord } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import type { TaskWork } from "../../engine/sources/source-partition.js";
import type { Records } from "../../storage/records/records.js";
import type { Baseline } from "./baseline.js";

/** The tag stays with a fingerprint that a later result reuses. No other code reads it. */
type Tagged = Fingerprint & { readonly format?: 1 };

export const tagged = (fingerprint: Fingerprint): Tagged => ({ ...fingerprint, format: 1, untraced: true });
export const isTagged = ({ format }: Tagged): boolean => format === 1;
export const untagged = ({ format: _, ...fingerprint }: Tagged): Fingerprint => fingerprint;

export const taskKey = (runId: string, node: string): string => `${runId} ${node}`;

/** Checks that a task ended before the migration. Clocks differ, so a field that format 1 lacks overrules the time. */
export function endedBefore({ until_ms }: Baseline, { terminated_at_ms, fingerprint }: TaskWork): boolean {
  if (!fingerprint || terminated_at_ms > until_ms) return false;
  return !(fingerprint.found || fingerprint.found_blob || fingerprint.env || fingerprint.untraced);
}

/** Checks for a result that was recorded after the migration, from a mark or from members that are older. */
export async function hasOldParts(records: Records, { unfinished }: Baseline, record: NodeRecord): Promise<boolean> {
  const rerun = unfinished?.[taskKey(record.run, record.node)];
  if (rerun === undefined || record.fingerprint?.untraced) return false;
  if (record.marked) return record.rerun === rerun;
  const task = await records.taskStates.read(storeKeys.taskState(record.run, record));
  return (task?.mapping?.keep_from ?? Infinity) <= rerun;
}
