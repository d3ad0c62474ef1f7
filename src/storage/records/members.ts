import type { TaskState } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import type { MemberState } from "../../core/runs/member-states.js";
import type { Records } from "./records.js";

/** Returns a member's task state with what the view trimmed from it, unless the state has changed since. */
export async function fullTaskState(
  records: Records,
  runId: string,
  node: string,
  trimmed: MemberState,
): Promise<TaskState> {
  const stored =
    trimmed.isTrimmed && (await records.taskStates.get(storeKeys.taskState(runId, { node, member: trimmed.member })));
  return stored && stored.revision === trimmed.revision ? stored.value : trimmed.value;
}
