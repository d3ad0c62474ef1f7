// A mapped node's outcome, from its members'.
import { cancelledOutcome, failedOutcome } from "../model/claims.js";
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
  nowMs: number,
): Promise<Outcome> {
  if (members.some(({ status }) => status === "cancelled")) return cancelledOutcome(nowMs);
  const failed = members.filter(({ status }) => status === "failed");
  const [first] = failed;
  if (first) {
    const count = `${failed.length} of ${plural(members.length, "member")} failed`;
    return failedOutcome(`${count}; the first is member ${members.indexOf(first)}: ${first.error}`, nowMs);
  }
  const bytes = outputBytes(members) + members.length + 1;
  if (bytes > limits.outputBytes) {
    const sizes = `${formatBytes(bytes)} together, past the limit of ${formatBytes(limits.outputBytes)}`;
    return failedOutcome(`its members' outputs are ${sizes}; let each write a file and output its path`, nowMs);
  }
  const outputs: Json[] = [];
  for (const member of members) outputs.push(member.output ?? (await loadOutput(blobs, member)));
  return { status: "succeeded", terminated_at_ms: nowMs, ...(await storeOutput(blobs, runId, jsonArray(outputs))) };
}
