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
