// Combines the outcomes of a mapped node's members into the node's outcome.

import type { Outcome } from "../../core/records/records.js";
import { cancelledOutcome, failedOutcome, skippedOutcome } from "../../core/runs/task-state.js";
import { loadOutput, storeOutput } from "../../storage/records/blob-values.js";
import type { Blobs } from "../../storage/store.js";
import { type Json, jsonArray, jsonNull } from "../../util/json/text.js";
import { plural } from "../../util/text.js";
import type { MemberUses } from "./member-uses.js";

export interface GatherOptions {
  readonly blobs: Blobs;
  readonly runId: string;
  /** Collects what each member used. */
  readonly uses: MemberUses;
  showItem(member: number): string;
  readonly nowMs: number;
}

/** Returns the node's outcome. `members` come in batches, and their outputs together are within the limit. */
export async function gather(
  members: AsyncIterable<readonly Outcome[]>,
  { blobs, runId, uses, showItem, nowMs }: GatherOptions,
): Promise<Outcome> {
  const outputs: Json[] = [];
  let first: string | undefined;
  let [count, failures, skips, cancels] = [0, 0, 0, 0];
  for await (const batch of members) {
    for (const outcome of batch) {
      const { status, error, skipped, fingerprint, output = jsonNull, output_blob } = outcome;
      if (uses.isNew(fingerprint)) await uses.add(fingerprint);
      if (status === "cancelled") cancels++;
      if (status === "failed" && failures++ === 0) first = `member ${count}, for ${showItem(count)}: ${error}`;
      if (skipped) skips++;
      if (failures + cancels === 0) outputs.push(output_blob ? await loadOutput(blobs, outcome) : output);
      count++;
    }
  }
  if (cancels > 0) return cancelledOutcome(nowMs);
  if (first) return failedOutcome(`${failures} of ${plural(count, "member")} failed; the first is ${first}`, nowMs);
  if (skips > 0 && skips === count) return skippedOutcome("every member skipped", nowMs);
  // `splice` frees the parts before the whole is copied for storage.
  const whole = jsonArray(outputs.splice(0));
  return { status: "succeeded", terminated_at_ms: nowMs, ...(await storeOutput(blobs, runId, whole)) };
}
