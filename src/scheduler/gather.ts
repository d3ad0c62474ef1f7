// A mapped node's outcome, from its members'.
import { cancelledOutcome, failedOutcome, skippedOutcome } from "../model/claims.js";
import { type Json, jsonArray } from "../model/json.js";
import { formatBytes, limits } from "../model/limits.js";
import type { Outcome, StoredOutput } from "../model/records.js";
import { plural } from "../model/text.js";
import { loadOutput, outputBytes, storeOutput } from "../records/values.js";
import type { Blobs } from "../store/store.js";

/** It goes through `members` once, before its first await, and keeps only their outputs. */
export async function gather(
  blobs: Blobs,
  runId: string,
  members: Iterable<Outcome>,
  showItem: (member: number) => string,
  nowMs: number,
): Promise<Outcome> {
  const stored: StoredOutput[] = [];
  let first: string | undefined;
  let [failures, skips] = [0, 0];
  for (const { status, error, skipped, output, output_blob } of members) {
    if (status === "cancelled") return cancelledOutcome(nowMs);
    if (status === "failed" && failures++ === 0)
      first = `member ${stored.length}, for ${showItem(stored.length)}: ${error}`;
    if (skipped) skips++;
    stored.push({ output, output_blob });
  }
  if (first)
    return failedOutcome(`${failures} of ${plural(stored.length, "member")} failed; the first is ${first}`, nowMs);
  if (skips > 0 && skips === stored.length) return skippedOutcome("every member skipped", nowMs);
  const bytes = outputBytes(stored) + stored.length + 1;
  if (bytes > limits.outputBytes) {
    const sizes = `${formatBytes(bytes)} together, past the limit of ${formatBytes(limits.outputBytes)}`;
    return failedOutcome(`its members' outputs are ${sizes}; let each write a file and output its path`, nowMs);
  }
  const outputs: Json[] = [];
  for (const each of stored) outputs.push(each.output ?? (await loadOutput(blobs, each)));
  return { status: "succeeded", terminated_at_ms: nowMs, ...(await storeOutput(blobs, runId, jsonArray(outputs))) };
}
