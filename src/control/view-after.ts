import type { Graph } from "../model/graph.js";
import type { RunRecord, StateKey } from "../model/records.js";
import { nextCounts } from "../model/reruns.js";
import { RunView } from "../model/run-view.js";
import { loadCounts } from "../records/values.js";
import type { Control } from "./control.js";

/** The change that an operation is about to make to a run. */
export interface Change {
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
  { records }: Control,
  view: RunView,
  { graph, fields, raise }: Change,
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
    const [claim, record] = own ? [view.claimOf(own), view.storedRecordOf(own)] : [];
    if (claim) after.setClaim(node, undefined, claim);
    if (record) after.setRecord(node, record);
  }
  return after;
}
