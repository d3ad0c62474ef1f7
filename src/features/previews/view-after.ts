import type { Graph } from "../../core/graph/graph.js";
import type { RunRecord, StateKey } from "../../core/records/records.js";
import { nextCounts } from "../../core/runs/reruns.js";
import { RunView } from "../../core/runs/run-view.js";
import { loadCounts } from "../../storage/records/blob-values.js";
import type { AppContext } from "../context.js";

/** The change that an operation is about to make to a run. */
export interface RunChange {
  readonly graph: Graph;
  readonly fields: Partial<RunRecord>;
  readonly raise: readonly string[];
  readonly marked?: readonly string[];
  /** The State key that an approval writes. */
  readonly approved?: StateKey;
  /** The node that a rejection fails. */
  readonly rejected?: string;
}

/** Returns a view of the run as it would be after the change. */
export async function viewAfter(
  { records }: AppContext,
  view: RunView,
  { graph, fields, raise }: RunChange,
): Promise<RunView> {
  const run = { ...view.run, ...fields };
  const counts = new Map([...view.counts, ...nextCounts(view.counts, raise)]);
  const marks = new Map(
    view.graph.nodes.flatMap((node) => {
      const mark = view.markOf(node);
      return mark ? [[node.name, mark] as const] : [];
    }),
  );
  const reusable = await loadCounts(records.blobs, { expected_reruns_blob: run.reusable });
  const after = new RunView(view.ref, { value: run, revision: view.revision }, counts, graph, marks, reusable);
  for (const node of graph.nodes) {
    const own = view.graph.byName.get(node.name);
    const [taskState, record] = own ? [view.taskStateOf(own), view.storedRecordOf(own)] : [];
    if (taskState) after.setTaskState(node, undefined, taskState);
    if (record) after.setRecord(node, record);
  }
  return after;
}
