// Undoes reruns that are cancelled before they start. Rerun counts never fall, so the node's earlier result is stored
// again under the raised count. That write is a compare-and-set of the task state, and so excludes a late claim.

import { inOrder, type Node } from "../graph/graph.js";
import type {
  EndedTaskState,
  FinishedRun,
  NodeRecord,
  RunRecord,
  TaskProgress,
  TaskState,
} from "../records/records.js";
import { versionOf } from "../staleness/fingerprint.js";
import type { RunView } from "./run-view.js";
import { endedState, initialProgress, progressOf } from "./task-state.js";

/** Checks whether an attempt has begun since the node's last outcome. A mapped node's attempts are its members'. */
function hasBegun(taskState: TaskState | undefined): boolean {
  if (!taskState || taskState.state === "ended") return false;
  return taskState.interrupted === true || (taskState.attempt > 0 && taskState.state !== "mapping");
}

export const hasMemberBegunAfter = (member: TaskState | undefined, rerun: number): boolean =>
  member !== undefined && member.rerun > rerun && member.attempt > 0;

function haveMembersBegunAfter(view: RunView, node: Node, rerun: number): boolean {
  for (const { value } of view.membersOf(node).all()) if (hasMemberBegunAfter(value, rerun)) return true;
  return false;
}

/** Returns the progress of a node's next task, for a state that is written before any attempt. */
export function submittedProgress(view: RunView, node: Node): TaskProgress {
  const progress = initialProgress(view.run, view.rerunCountOf(node));
  return hasBegun(view.taskStateOf(node)?.value) ? { ...progress, interrupted: true } : progress;
}

/** Returns the epochs in which results were superseded, after an operation that raises the counts of these nodes. */
export function supersededAfter(view: RunView, raised: Iterable<string>): Map<string, number> {
  const epochs = new Map(view.superseded);
  for (const node of view.graph.nodes) if (view.currentRecordOf(node)) epochs.delete(node.id);
  for (const id of raised) {
    const node = view.graph.byId.get(id);
    const taskState = node && view.taskStateOf(node)?.value;
    // An attempt that is running may yet leave a result.
    const mayHaveResult = taskState?.state === "ended" || taskState?.state === "running";
    if (node && mayHaveResult && taskState.rerun === view.rerunCountOf(node)) epochs.set(id, view.run.epoch + 1);
  }
  return epochs;
}

/** Checks that a node's result has not changed since an epoch began, and that no rerun of it is outstanding. */
function isUnchanged(view: RunView, node: Node, epoch: number): boolean {
  const record = view.currentRecordOf(node);
  return record ? record.epoch < epoch : !view.superseded.has(node.id);
}

/** Returns the result that a node without a current one gets back now, if there is one. */
export function restorableResult(view: RunView, node: Node): NodeRecord | undefined {
  if (view.run.state !== "cancelled" || view.stateOf(node) === "waiting" || view.markOf(node)) return undefined;
  const [epoch, old] = [view.superseded.get(node.id), view.recordOf(node)];
  if (epoch === undefined || !old || hasBegun(view.taskStateOf(node)?.value)) return undefined;
  if (node.upstreams.some((each) => view.isUnfinished(each) || !isUnchanged(view, each, epoch))) return undefined;
  return haveMembersBegunAfter(view, node, old.rerun) ? undefined : old;
}

/**
 * Returns the nodes of a cancelled run that a scheduler may yet give their results back. An operation raises their
 * counts, or else a scheduler that is behind could restore one whose upstream is being rerun.
 */
export function awaitingRestoration(view: RunView): Set<Node> {
  const nodes = new Set<Node>();
  for (const node of view.run.state === "cancelled" && view.superseded.size > 0 ? inOrder(view.graph) : []) {
    const [epoch, count] = [view.superseded.get(node.id), view.rerunCountOf(node)];
    if (epoch === undefined || view.currentRecordOf(node) || view.markOf(node)) continue;
    const taskState = view.taskStateOf(node)?.value;
    const hasRun = taskState?.state === "ended" ? !taskState.restored : hasBegun(taskState);
    if ((hasRun && taskState?.rerun === count) || haveMembersBegunAfter(view, node, count - 1)) continue;
    if (node.upstreams.every((each) => nodes.has(each) || isUnchanged(view, each, epoch))) nodes.add(node);
  }
  return nodes;
}

/** Returns the progress of the task that made a result, as far as the node's task state has kept it. */
function progressBehind(view: RunView, node: Node, old: NodeRecord): TaskProgress {
  const taskState = view.taskStateOf(node)?.value;
  if (taskState?.state === "ended") return progressOf(taskState, view.run.epoch);
  const { definition, attempts: attempt, started_at_ms, members } = old;
  const progress = { ...initialProgress(view.run, old.rerun), definition, attempt, started_at_ms };
  if (members === undefined) return progress;
  // No member has begun since, so the members' states are still that task's.
  const keep_from = old.status === "succeeded" ? 0 : (taskState?.mapping?.keep_from ?? old.rerun);
  return { ...progress, inputs: view.taskStateOf(node, 0)?.value.inputs, mapping: { members, keep_from } };
}

/** Returns the task state that gives a node an earlier result back. */
export function restoredState(view: RunView, node: Node, old: NodeRecord): EndedTaskState {
  const { rerun, epoch, run_id, restored = { rerun, epoch, run_id } } = old;
  const progress = { ...progressBehind(view, node, old), rerun: view.rerunCountOf(node), cancels: view.run.cancels };
  return endedState(progress, { ...old, version: versionOf(old), restored });
}

/** Returns what an operation must remember of a run, so that a cancel can put the run back. */
export function finishedFormOf(run: RunRecord): FinishedRun | undefined {
  if (run.state !== "complete" && run.state !== "failed") return run.before;
  const { state, epoch, settled_at_ms, has_skips, only, definition, vars, given_vars, bounds, item } = run;
  const { file, work, backfilled, remade_at_epoch } = run;
  const terms = { definition, vars, given_vars, bounds, item, file, work, backfilled, remade_at_epoch };
  return { state, epoch, settled_at_ms, has_skips, only, terms };
}

/** Returns the fields that give a run its earlier terms back. Those that were not stored must be cleared. */
export function termsOf({ terms }: FinishedRun): FinishedRun["terms"] {
  const { definition, vars, given_vars, bounds, item, file, work, backfilled, remade_at_epoch } = terms;
  return { definition, vars, given_vars, bounds, item, file, work, backfilled, remade_at_epoch };
}

/** Checks that no task has begun or ended since a run was last finished. */
export const isUntouched = (view: RunView, before: FinishedRun): boolean =>
  view.graph.nodes.every((node) => {
    const taskState = view.taskStateOf(node)?.value;
    if (!taskState || taskState.epoch <= before.epoch) return true;
    if (taskState.state === "ended")
      return taskState.restored !== undefined && taskState.restored.epoch <= before.epoch;
    return !hasBegun(taskState) && !haveMembersBegunAfter(view, node, view.recordOf(node)?.rerun ?? -1);
  });

/** Returns the record of a cancelled run as it was before it was reopened, if every node has its result back. */
export function restoredRun(view: RunView): RunRecord | undefined {
  const { before, definition } = view.run;
  if (view.run.state !== "cancelled" || before?.terms.definition !== definition) return undefined;
  const isAsBefore = (node: Node): boolean => !view.isUnfinished(node) && isUnchanged(view, node, before.epoch + 1);
  if (!view.graph.nodes.every(isAsBefore)) return undefined;
  const { state, settled_at_ms, has_skips, only } = before;
  const finished = { state, settled_at_ms, has_skips, only, before: undefined, superseded: undefined };
  return { ...view.run, ...termsOf(before), ...finished, restored: true };
}
