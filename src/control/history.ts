// Reads every outcome of a run, including those that reruns replaced.
import { recordOf } from "../model/claims.js";
import { formatTime } from "../model/duration.js";
import { NotFoundError } from "../model/errors.js";
import { type Node, unknownNode } from "../model/graph.js";
import type { Json } from "../model/json.js";
import { keys, patterns, runLabel } from "../model/keys.js";
import type { EpochRecord, NodeRecord, Status } from "../model/records.js";
import type { RunView } from "../model/run-view.js";
import { unlessUnreadable } from "../records/definitions.js";
import { wholeOutput } from "../records/outputs.js";
import { loadCounts } from "../records/values.js";
import type { Control } from "./control.js";
import { durationOf } from "./status.js";

/** One row of the JSON that `history` prints. */
export interface HistoryEntry {
  readonly node: string;
  readonly rerun: number;
  readonly task_id: string;
  readonly status: Status;
  readonly terminated_at: string;
  readonly duration_ms: number | undefined;
  readonly attempts: number;
  readonly definition: string;
  readonly error: string | undefined;
  readonly marked: true | undefined;
  readonly reused: true | undefined;
  readonly skipped: true | undefined;
  readonly skip_reason: string | undefined;
  readonly asked_by: string | undefined;
  readonly asked_for: EpochRecord["kind"] | undefined;
  readonly request: string | undefined;
  /** Each time that `accept` declared the result right under new code, earliest first. */
  readonly accepted: readonly { readonly by: string; readonly at: string; readonly definition: string }[] | undefined;
}

const taskKey = (node: string, rerun: number): string => `${node} ${rerun}`;

/** Returns a function that finds the request behind a result: the one that raised its rerun count, or the start. */
async function askers({ records }: Control, runId: string): Promise<(record: NodeRecord) => EpochRecord | undefined> {
  const byTask = new Map<string, EpochRecord>();
  let start: EpochRecord | undefined;
  for await (const page of records.epochs.scan(patterns.epochs(runId))) {
    for (const { key, value } of page) {
      if (key === keys.epoch(runId, 0)) start = value;
      for (const [node, rerun] of (await loadCounts(records.blobs, value).catch(unlessUnreadable)) ?? [])
        byTask.set(taskKey(node, rerun), value);
    }
  }
  return ({ node, rerun }) => (rerun === 0 ? start : byTask.get(taskKey(node, rerun)));
}

/** Returns the last outcomes of nodes that left the run's definition. Only their task states still hold these. */
async function outcomesOfDropped({ records }: Control, view: RunView): Promise<NodeRecord[]> {
  // Dropping a node raises its rerun count, so the counts name every dropped node.
  const dropped = [...view.counts.keys()].filter((node) => !view.graph.byName.has(node));
  const outcomes = dropped.map(async (node) => {
    const claim = (await records.claims.get(keys.claim(view.run.id, { node })))?.value;
    return claim?.state === "ended" ? [recordOf(view.ref, { name: node, check: undefined }, claim)] : [];
  });
  return (await Promise.all(outcomes)).flat();
}

export async function historyOf(control: Control, view: RunView, nodeName?: string): Promise<HistoryEntry[]> {
  // A map removes duplicates, since a crash while replacing a result leaves it both current and in the history.
  const outcomes = new Map<string, NodeRecord>();
  const add = (record: NodeRecord | undefined): void => {
    if (!record || (nodeName !== undefined && record.node !== nodeName)) return;
    outcomes.set(taskKey(record.node, record.rerun), { ...record, output: undefined });
  };
  for await (const page of control.records.outcomes.scan(patterns.history(view.run.id))) {
    for (const { value } of page) add(value);
  }
  for (const node of view.graph.nodes) add(view.recordOf(node));
  for (const record of await outcomesOfDropped(control, view)) add(record);
  if (nodeName !== undefined && outcomes.size === 0 && !view.graph.byName.has(nodeName)) {
    throw new NotFoundError(unknownNode(view.graph, nodeName));
  }
  const askerOf = await askers(control, view.run.id);
  return [...outcomes.values()]
    .sort((a, b) => a.terminated_at_ms - b.terminated_at_ms || a.rerun - b.rerun)
    .map((record) => ({
      node: record.node,
      rerun: record.rerun,
      task_id: record.run_id,
      status: record.status,
      terminated_at: formatTime(record.terminated_at_ms),
      duration_ms: durationOf(record),
      attempts: record.attempts,
      definition: record.definition,
      error: record.error,
      marked: record.marked,
      reused: record.reused,
      skipped: record.skipped,
      skip_reason: record.skip_reason,
      asked_by: askerOf(record)?.by,
      asked_for: askerOf(record)?.kind,
      request: askerOf(record)?.request,
      accepted: record.accepted?.map(({ by, at_ms, definition }) => ({ by, at: formatTime(at_ms), definition })),
    }));
}

export interface NodeOutput {
  readonly output: Json;
  /** True if a rerun has been requested and has not replaced this output yet. */
  readonly isSuperseded: boolean;
}

/** Returns the whole output of a node's latest result, or of the given rerun. */
export async function outputOf({ records }: Control, view: RunView, node: Node, rerun?: number): Promise<NodeOutput> {
  const latest = view.recordOf(node);
  const where = `${node.name} of ${runLabel(view.ref)}`;
  if (!latest) throw new NotFoundError(`${where} has no output: it is ${view.stateOf(node)}, and has no record`);
  const isEarlier = rerun !== undefined && rerun !== latest.rerun;
  const record = isEarlier ? (await records.outcomes.get(keys.history(view.run.id, node.name, rerun)))?.value : latest;
  if (!record) {
    const remark = (rerun ?? 0) < latest.rerun ? ", or retention has removed it" : "";
    throw new NotFoundError(`${where} has no rerun ${rerun}${remark}; its latest is ${latest.rerun}`);
  }
  if (record.status !== "succeeded")
    throw new NotFoundError(`${record.run_id} has no output: it ended as ${record.status}: ${record.error}`);
  return {
    output: await wholeOutput(records, record),
    isSuperseded: rerun === undefined && !view.currentRecordOf(node),
  };
}
