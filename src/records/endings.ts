// An ending takes two writes. The claim decides; the record is its durable copy, which dependents wait for.
// A crash between them leaves an ended claim, and the next scheduler copies it.
import { recordOf } from "../model/claims.js";
import type { Node } from "../model/graph.js";
import { keys } from "../model/keys.js";
import type { Claim, EndedClaim } from "../model/records.js";
import type { RunRef } from "../model/task.js";
import { ordered, type Records } from "./records.js";

export interface TaskRef {
  readonly run: RunRef;
  readonly node: Node;
  readonly member?: number | undefined;
}

export const claimKey = ({ run, node, member }: TaskRef): string => keys.claim(run.id, { node: node.name, member });

/** Never over a higher count, and never before the record that it replaces is in the history. */
export async function copyOutcome(records: Records, { run, node }: TaskRef, claim: EndedClaim): Promise<void> {
  const key = keys.record(run, node);
  const record = recordOf(run, node, claim);

  for (;;) {
    const old = await records.outcomes.get(key);
    if (old) {
      const { run: runId, node: name, rerun } = old.value;
      if (runId === run.id && name === node.name && rerun >= claim.rerun) return;
      await records.outcomes.put(keys.history(runId, name, rerun), old.value, ordered);
    }
    if ((await records.outcomes.update(key, record, old?.revision ?? 0)) !== "conflict") return;
  }
}

/** Moves a claim on from `revision`, and records a node's outcome. Does nothing if the claim has moved on already. */
export async function advanceClaim(records: Records, task: TaskRef, revision: number, claim: Claim): Promise<void> {
  // A member's claim is its only record.
  const isDurable = claim.state === "ended" && task.member !== undefined;
  const writing = records.claims.update(claimKey(task), claim, revision, { ordered: !isDurable });
  if (claim.state !== "ended" || isDurable) return void (await writing);
  // A first outcome seldom has a record to replace, so it can go along with its claim.
  const { run, node } = task;
  const copying =
    claim.rerun === 0
      ? records.outcomes.create(keys.record(run, node), recordOf(run, node, claim), { follows: writing })
      : "conflict";
  const [written, copied] = await Promise.all([writing, copying]);
  if (written !== "conflict" && copied === "conflict") await copyOutcome(records, task, claim);
}
