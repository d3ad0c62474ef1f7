// Finds the member of a mapped node that a report should point to.

import type { Node } from "../graph/graph.js";
import type { RunView } from "./run-view.js";
import { isMemberDone, originalRerunOf } from "./task-state.js";

export function firstFailedMember(view: RunView, node: Node): number | undefined {
  const parent = view.taskStateOf(node)?.value;
  for (let member = 0; parent?.mapping && member < parent.mapping.members; member++) {
    const taskState = view.taskStateOf(node, member)?.value;
    if (isMemberDone(taskState, parent) && taskState.status === "failed") return member;
  }
  return undefined;
}

/** Returns the first member that ran again. A rerun keeps the members that succeeded, so this one had failed. */
export function firstRerunMember(view: RunView, node: Node): number | undefined {
  const parent = view.taskStateOf(node)?.value;
  for (let member = 0; parent?.mapping && originalRerunOf(parent) > 0 && member < parent.mapping.members; member++)
    if (view.taskStateOf(node, member)?.value.rerun === originalRerunOf(parent)) return member;
  return undefined;
}

/** Reads the failed member from its node's error. After a rerun nothing else records which one it was. */
export function memberNamedIn(error: string | undefined): number | undefined {
  const member = /^\d+ of \d+ members? failed; the first is member (\d+),/.exec(error ?? "")?.[1];
  return member === undefined ? undefined : Number(member);
}
