// Stores a task's result in two writes. The task state decides; the node's record is a durable copy, which dependents
// wait for. A crash between them leaves an ended task state, which the next scheduler copies.

import { ended, failedOutcome, recordOf } from "../model/claims.js";
import { dataAtMs } from "../model/freshness.js";
import { hasParts, type Node } from "../model/graph.js";
import { jsonNull, memberMap } from "../model/json.js";
import { isDone } from "../model/kept.js";
import { keys } from "../model/keys.js";
import type { Claim, EndedClaim, NodeRecord, RunName, StoredOutput } from "../model/records.js";
import type { RunRef } from "../model/task.js";
import { LostError } from "../store/store.js";
import { wholeOutput } from "./outputs.js";
import { ordered, type Records } from "./records.js";
import { loadOutput, storeOutput } from "./values.js";

export interface TaskRef {
  readonly run: RunRef;
  readonly node: Node;
  readonly member?: number | undefined;
}

export const claimKey = ({ run, node, member }: TaskRef): string => keys.claim(run.id, { node: node.name, member });

/** Writes a node's record, after saving the old one in the history. Never replaces a higher count or a later run's. */
async function putRecord(records: Records, name: RunName, key: string, record: NodeRecord): Promise<void> {
  for (;;) {
    const old = await records.outcomes.get(key);
    if (old) {
      const { run, node, rerun, part } = old.value;
      if (run === record.run && node === record.node && rerun >= record.rerun) return;
      if (run !== record.run && (await records.runs.get(keys.run(name)))?.value.id !== record.run) return;
      if (!part) await records.outcomes.put(keys.history(run, node, rerun), old.value, ordered);
    }
    const next = old && !isDone(record) ? { ...record, data_at_ms: dataAtMs(old.value) } : record;
    if ((await records.outcomes.update(key, next, old?.revision ?? 0)) !== "conflict") return;
  }
}

async function copyParts(records: Records, { run, node }: TaskRef, record: NodeRecord): Promise<void> {
  const whole = record.status === "succeeded" ? memberMap(await loadOutput(records.blobs, record)) : undefined;
  const copy = async (asset: string): Promise<void> => {
    const part = whole && (whole.get(asset) ?? jsonNull);
    const { output, output_blob } = part ? await storeOutput(records.blobs, run.id, part) : ({} as StoredOutput);
    const own = { ...record, part: true, output_omitted: output_blob && true, output_blob, output } as const;
    await putRecord(records, run, keys.record(run, { name: node.name, asset }), own);
  };
  await Promise.all(node.assets.map(copy));
}

/** Copies an outcome to the records of a node's assets, and last to its own, whose absence marks a copy to repeat. */
export async function copyOutcome(records: Records, task: TaskRef, claim: EndedClaim): Promise<void> {
  let record = recordOf(task.run, task.node, claim);
  try {
    if (hasParts(task.node)) await copyParts(records, task, record);
  } catch (error) {
    if (!(error instanceof LostError)) throw error;
    // No later task of the node can start until this one has a record.
    const failure = failedOutcome(`its output cannot be read: ${error.message}`, claim.terminated_at_ms);
    record = recordOf(task.run, task.node, ended(claim, failure));
    await copyParts(records, task, record);
  }
  await putRecord(records, task.run, keys.record(task.run, task.node), record);
}

/** Completes a copy that a crash interrupted. Reads the task state again, because a view lacks its output. */
export async function finishCopy(records: Records, task: TaskRef): Promise<void> {
  const claim = (await records.claims.get(claimKey(task)))?.value;
  if (claim?.state === "ended") await copyOutcome(records, task, claim);
}

/** Writes a task state at `revision`, and records the outcome if a node has ended. Returns false on a conflict. */
export async function advanceClaim(records: Records, task: TaskRef, revision: number, claim: Claim): Promise<boolean> {
  if (claim.state === "ended" && claim.output_in) {
    // The task reuses the output of an earlier record.
    return records.largeValues.spend(claim.output_in.bytes, async () =>
      advanceClaim(records, task, revision, {
        ...claim,
        output_in: undefined,
        output: await wholeOutput(records, claim),
      }),
    );
  }
  // A member's task state is its only record.
  const isDurable = claim.state === "ended" && task.member !== undefined;
  const writing = records.claims.update(claimKey(task), claim, revision, { ordered: !isDurable });
  if (claim.state !== "ended" || isDurable) return (await writing) !== "conflict";
  // A first outcome seldom has a record to replace, so it can share a commit with the task state.
  const { run, node } = task;
  const copying =
    claim.rerun === 0 && !hasParts(node)
      ? records.outcomes.create(keys.record(run, node), recordOf(run, node, claim), { follows: writing })
      : "conflict";
  const [written, copied] = await Promise.all([writing, copying]);
  if (written !== "conflict" && copied === "conflict") await copyOutcome(records, task, claim);
  return written !== "conflict";
}
