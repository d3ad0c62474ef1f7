// A mapped node's outcome, from its members'.
import { cancelledOutcome, failedOutcome, skippedOutcome } from "../model/claims.js";
import { type Json, jsonArray } from "../model/json.js";
import { formatBytes, limits } from "../model/limits.js";
import type { EndedClaim, Outcome } from "../model/records.js";
import { plural } from "../model/text.js";
import { loadOutput, outputBytes, storeOutput } from "../records/values.js";
import type { Blobs } from "../store/store.js";

export async function gather(
  blobs: Blobs,
  runId: string,
  members: readonly EndedClaim[],
  showItem: (member: number) => string,
  nowMs: number,
): Promise<Outcome> {
  if (members.some(({ status }) => status === "cancelled")) return cancelledOutcome(nowMs);
  const failed = members.filter(({ status }) => status === "failed");
  const [first] = failed;
  if (first) {
    const count = `${failed.length} of ${plural(members.length, "member")} failed`;
    const member = members.indexOf(first);
    return failedOutcome(`${count}; the first is member ${member}, for ${showItem(member)}: ${first.error}`, nowMs);
  }
  if (members.length > 0 && members.every(({ skipped }) => skipped))
    return skippedOutcome("every member skipped", nowMs);
  const bytes = outputBytes(members) + members.length + 1;
  if (bytes > limits.outputBytes) {
    const sizes = `${formatBytes(bytes)} together, past the limit of ${formatBytes(limits.outputBytes)}`;
    return failedOutcome(`its members' outputs are ${sizes}; let each write a file and output its path`, nowMs);
  }
  const outputs: Json[] = [];
  for (const member of members) outputs.push(member.output ?? (await loadOutput(blobs, member)));
  return { status: "succeeded", terminated_at_ms: nowMs, ...(await storeOutput(blobs, runId, jsonArray(outputs))) };
}
