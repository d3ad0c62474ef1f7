import { useState } from "react";
import type { Api } from "../../api/types.js";
import { stateOfNode } from "../../components/state.js";

type Nodes = readonly Api["RunNode"][];

/** Returns the node that most needs attention. */
const worstOf = (nodes: Nodes): string | undefined =>
  (
    ["failed", "approval", "running", "warning", "stale"]
      .map((state) => nodes.find((node) => stateOfNode(node) === state))
      .find(Boolean) ?? nodes[0]
  )?.node;

/** Checks whether an open dialog, or a member or attempt in the URL, depends on the node that is shown. */
const isInUse = (): boolean =>
  document.querySelector("dialog[open]") !== null || /[?&](?:member|rerun|attempt|outcome)=/.test(location.search);

/** Returns the node to show while none is selected. It changes during the run only when a node fails. */
export function useDefaultNode(nodes: Nodes): string | undefined {
  const failed = nodes.flatMap((node) => (stateOfNode(node) === "failed" ? node.node : []));
  const [seen, setSeen] = useState(() => ({ shown: worstOf(nodes), failed }));
  if (failed.join() !== seen.failed.join()) {
    const known = new Set(seen.failed);
    const stays = failed.some((node) => node === seen.shown) || isInUse();
    setSeen({ shown: (stays ? undefined : failed.find((node) => !known.has(node))) ?? seen.shown, failed });
  }
  return seen.shown;
}
