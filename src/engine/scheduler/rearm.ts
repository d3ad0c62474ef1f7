// The one operation that a scheduler performs itself.
import type { Node } from "../../core/graph/graph.js";
import { storeKeys } from "../../core/records/store-keys.js";
import { keepsOutcomeIn, nextCounts, rerunScope } from "../../core/runs/reruns.js";
import type { RunView } from "../../core/runs/run-view.js";
import { storeCounts } from "../../storage/records/blob-values.js";
import { noSync, type Records } from "../../storage/records/records.js";

/**
 * Raises a handler's rerun count by a compare-and-set of the run. If another operation came first, its epoch decides
 * again. The run is active, so it is already in the index of open runs.
 */
export async function rearm(records: Records, view: RunView, node: Node): Promise<void> {
  const { run, revision } = view;
  const scope = rerunScope(node, view.stateOf(node) === "succeeded", keepsOutcomeIn(view));
  const raised = nextCounts(
    view.counts,
    Array.from(scope, ({ name }) => name),
  );
  const epoch = run.epoch + 1;
  const next = {
    ...run,
    ...(await storeCounts(records.blobs, run.id, new Map([...view.counts, ...raised]))),
    epoch,
    // No person has taken the run over, so a backfill's run stays in its backfill.
    backfill: run.backfill?.epoch === run.epoch ? { ...run.backfill, epoch } : run.backfill,
  };
  if ((await records.runs.update(storeKeys.run(view.ref), next, revision)) === "conflict") return;
  const counts = await storeCounts(records.blobs, run.id, raised);
  await records.epochs.put(storeKeys.epoch(run.id, epoch), { kind: "rearm", by: "scheduler", ...counts }, noSync);
}
