// Gives a node its earlier result back, after a cancel that came before its rerun had started.

import type { Node } from "../../core/graph/graph.js";
import type { NodeRecord, TaskState } from "../../core/records/records.js";
import { hasMemberBegunAfter, restoredState } from "../../core/runs/restoring.js";
import type { RunView } from "../../core/runs/run-view.js";
import { cancelledOutcome, endedState, initialProgress, isMemberDone, progressOf } from "../../core/runs/task-state.js";
import { absent } from "../../storage/contract/records.js";
import type { Records } from "../../storage/records/records.js";
import { taskStateKey } from "../../storage/records/task-results.js";
import { mapConcurrently } from "../../util/async/map-concurrently.js";
import { unfinishedMax } from "./members.js";

/** Returns the members that a scheduler may have offered while none had ended. */
function offeredMembers(view: RunView, node: Node, parent: TaskState): number[] {
  const members: number[] = [];
  for (let member = 0; member < (parent.mapping?.members ?? 0) && members.length < unfinishedMax; member++)
    if (!isMemberDone(view.taskStateOf(node, member)?.value, parent)) members.push(member);
  return members;
}

/** Returns the task state that restores `old`, or that cancels the node if one of its members turns out to have begun. */
export async function prepareRestoration(
  { taskStates }: Records,
  view: RunView,
  node: Node,
  old: NodeRecord,
  nowMs: number,
): Promise<TaskState> {
  const [restored, parent] = [restoredState(view, node, old), view.taskStateOf(node)?.value];
  if (parent?.state !== "mapping") return restored;
  // A worker claims a member without writing its node's state. A new revision makes the member's offer void.
  const withdraw = async (member: number): Promise<boolean> => {
    const key = taskStateKey({ run: view.ref, node, member });
    for (;;) {
      const stored = await taskStates.get(key);
      if (hasMemberBegunAfter(stored?.value, old.rerun)) return false;
      const same = stored?.value ?? { state: "idle", ...initialProgress(view.run, parent.rerun) };
      const epoch = Math.max(same.epoch, view.run.epoch);
      if ((await taskStates.update(key, { ...same, epoch }, stored?.revision ?? absent)) !== "conflict") return true;
    }
  };
  const withdrawn = await mapConcurrently(offeredMembers(view, node, parent), withdraw);
  if (!withdrawn.includes(false)) return restored;
  return endedState({ ...progressOf(parent, view.run.epoch), rerun: restored.rerun }, cancelledOutcome(nowMs));
}
