import { keys } from "../model/keys.js";
import type { MemberClaim } from "../model/member-claims.js";
import type { Claim } from "../model/records.js";
import type { Records } from "./records.js";

/** Returns a member's task state with what the view trimmed from it, unless the state has changed since. */
export async function wholeClaim(records: Records, runId: string, node: string, kept: MemberClaim): Promise<Claim> {
  const stored = kept.isAbridged && (await records.claims.get(keys.claim(runId, { node, member: kept.member })));
  return stored && stored.revision === kept.revision ? stored.value : kept.value;
}
