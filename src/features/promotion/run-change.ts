// Prepares the change that gives one of production's runs other results, as if their tasks had just been rerun.
// Rerun counts rise, and the results keep their versions, so whatever was made from them stays fresh.

import { type Graph, inOrder, type Node } from "../../core/graph/graph.js";
import { varsFor } from "../../core/graph/vars.js";
import type { Head, RunName, RunRecord, TaskState } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import { earlierAfterMove } from "../../core/runs/definitions.js";
import { taskId } from "../../core/runs/ids.js";
import { nextCounts } from "../../core/runs/reruns.js";
import { RunView } from "../../core/runs/run-view.js";
import { endedState, initialProgress } from "../../core/runs/task-state.js";
import { boundsIn } from "../../core/schedules/timeline.js";
import { versionOf } from "../../core/staleness/fingerprint.js";
import type { Change } from "../../storage/promotions/changes.js";
import { loadCounts, storeCounts } from "../../storage/records/blob-values.js";
import { getTrimmed } from "../../storage/records/trimmed-records.js";
import { mapConcurrently } from "../../util/async/map-concurrently.js";
import type { AppContext, HashedGraph } from "../context.js";

/** A node's new heads, whole, with its own last. A head without a value is removed. */
export interface NodeResults {
  readonly node: Pick<Node, "id" | "name">;
  readonly heads: readonly (readonly [key: string, head: Head | undefined])[];
}

export interface RunTarget {
  readonly name: RunName;
  /** The run's stored record, which may be that of an expired run. */
  readonly stored: RunRecord | undefined;
  /** The run to change: the stored one, or a new one. */
  readonly run: RunRecord;
  readonly definition: HashedGraph;
}

/** Returns the fields that say how a run stands with these results. One that lacks some becomes a partial run. */
function standingOf(
  name: RunName,
  run: RunRecord,
  view: (run: RunRecord) => RunView,
  graph: Graph,
): Partial<RunRecord> {
  const whole = view({ ...run, only: undefined });
  const done = new Set<Node>();
  for (const node of inOrder(graph))
    if (!whole.isUnfinished(node) && node.upstreams.every((upstream) => done.has(upstream))) done.add(node);
  const only = done.size < graph.nodes.length ? Array.from(done, ({ id }) => id) : undefined;
  const final = only ? view({ ...run, only }) : whole;
  const hasSkips = final.totals.skipped > 0 && graph.nodes.some((node) => final.currentRecordOf(node)?.skipped);
  const state = final.hasFailures ? "failed" : "complete";
  return { only, state, has_skips: hasSkips || undefined, bounds: boundsIn(graph, name.partition) };
}

/** Returns the change that moves a run to a definition and gives it results. */
export async function runChange(
  { records, platform }: AppContext,
  { name, stored, run: old, definition: { graph, hash } }: RunTarget,
  results: readonly NodeResults[],
  by: { readonly kind: "promote" | "undo"; readonly request: string },
): Promise<Change> {
  const storedKey = records.naming?.storedKey ?? ((key: string) => key);
  const oldCounts = await loadCounts(records.blobs, old);
  const raised = nextCounts(
    oldCounts,
    results.map(({ node }) => node.id),
  );
  const counts = new Map([...oldCounts, ...raised]);
  const epoch = old.epoch + 1;
  const moved: RunRecord = {
    ...old,
    ...(await storeCounts(records.blobs, old.id, counts)),
    ...varsFor(graph, old),
    definition: hash,
    earlier: hash === old.definition ? old.earlier : earlierAfterMove(old),
    epoch,
    settled_at_ms: platform.clock.now(),
    file: undefined,
    work: undefined,
    before: undefined,
    superseded: undefined,
    restored: undefined,
  };

  const written = new Map<string, Head | undefined>();
  const nodes = await mapConcurrently(results, async ({ node, heads }) => {
    const rerun = raised.get(node.id) as number;
    const identity = { rerun, epoch, run_id: taskId(name.graph, name.partition, node.name, rerun) };
    const changes = [];
    let own: Head | undefined;
    for (const [key, head] of heads) {
      // A result that another run has made goes back to that run as it was.
      const isOwn = head?.run === old.id && head.node === node.id;
      own = isOwn
        ? { ...head, version: versionOf(head), ...identity, amendment: undefined, restored: undefined }
        : undefined;
      const next = own ?? head;
      written.set(key, next);
      const value = next && records.outcomes.writeOf(key, next).value;
      changes.push({ key: storedKey(key), value, was: await records.raw.read(key) });
    }
    const progress = initialProgress(moved, rerun);
    const state: TaskState = own
      ? endedState(
          { ...progress, definition: own.definition, attempt: own.attempts, started_at_ms: own.started_at_ms },
          own,
        )
      : { state: "idle", ...progress };
    const { key, value } = records.taskStates.writeOf(storeKeys.taskState(old.id, { node: node.id }), state);
    return { id: node.id, rerun, taskState: { key, value }, heads: changes };
  });

  const heads = await mapConcurrently(graph.nodes, async (node) => {
    const key = storeKeys.record(name, node);
    return written.has(key) ? written.get(key) : (await getTrimmed(records, key))?.value;
  });
  const viewOf = (run: RunRecord): RunView => {
    const view = new RunView(name, { value: run, revision: 1 }, counts, graph);
    for (const node of graph.nodes) {
      const value = heads[node.index];
      if (value?.run === run.id && value.node === node.id) view.setRecord(node, { value, revision: 1 });
    }
    return view;
  };
  const run = { ...moved, ...standingOf(name, moved, viewOf, graph) };
  const requested = { ...by, by: platform.user, ...(await storeCounts(records.blobs, old.id, raised)) };
  const epochRecord = { key: storeKeys.epoch(old.id, epoch), value: JSON.stringify(requested) };
  return {
    key: storedKey(storeKeys.run(name)),
    value: JSON.stringify(run),
    was: stored && JSON.stringify(stored),
    results: { run: old.id, epoch: epochRecord, nodes },
  };
}
