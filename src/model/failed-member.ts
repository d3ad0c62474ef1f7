import { settlesMember } from "./claims.js";
import type { Node } from "./graph.js";
import type { RunView } from "./run-view.js";

export function firstFailedMember(view: RunView, node: Node): number | undefined {
  const parent = view.claimOf(node)?.value;
  for (let member = 0; parent?.mapping && member < parent.mapping.members; member++) {
    const claim = view.claimOf(node, member)?.value;
    if (settlesMember(claim, parent) && claim.status === "failed") return member;
  }
  return undefined;
}

/** A rerun keeps the members that had succeeded, so this is one that it mended. */
export function firstRemadeMember(view: RunView, node: Node): number | undefined {
  const parent = view.claimOf(node)?.value;
  for (let member = 0; parent?.mapping && parent.rerun > 0 && member < parent.mapping.members; member++)
    if (view.claimOf(node, member)?.value.rerun === parent.rerun) return member;
  return undefined;
}

/** Once members have been made again, only the error that `scheduler/gather.ts` gave their node says which had failed. */
export function memberNamedIn(error: string | undefined): number | undefined {
  const member = /^\d+ of \d+ members? failed; the first is member (\d+),/.exec(error ?? "")?.[1];
  return member === undefined ? undefined : Number(member);
}
