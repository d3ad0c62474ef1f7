import { useState } from "react";
import type { Api } from "../../api/types.js";
import { stateOfNode } from "../../parts/state.js";

type Nodes = readonly Api["RunNode"][];

/** What a person most likely came for. */
const worstOf = (nodes: Nodes): string | undefined =>
  (
    ["failed", "approval", "running", "warning", "stale"]
      .map((state) => nodes.find((node) => stateOfNode(node) === state))
      .find(Boolean) ?? nodes[0]
  )?.node;

/** A dialog, and a member or an attempt in the address, belong to the node that is shown. */
const isInUse = (): boolean =>
  document.querySelector("dialog[open]") !== null || /[?&](?:member|rerun|attempt|outcome)=/.test(location.search);

/** The node to show while none is chosen. It does not jump as the run goes on, except to a failure. */
export function useUsualNode(nodes: Nodes): string | undefined {
  const failed = nodes.flatMap((node) => (stateOfNode(node) === "failed" ? node.node : []));
  const [seen, setSeen] = useState(() => ({ usual: worstOf(nodes), failed }));
  if (failed.join() !== seen.failed.join()) {
    const known = new Set(seen.failed);
    const stays = failed.some((node) => node === seen.usual) || isInUse();
    setSeen({ usual: (stays ? undefined : failed.find((node) => !known.has(node))) ?? seen.usual, failed });
  }
  return seen.usual;
}
