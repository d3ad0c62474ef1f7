// Approves or rejects a waiting `state_key` node. An approval creates the node's State key, and a rejection fails its
// task. Both end with a compare-and-set of the task state, so only one of two concurrent decisions wins.
import { ended, failedOutcome, progressOf } from "../model/claims.js";
import { type Node, unknownNode } from "../model/graph.js";
import { childOf, type Json, jsonNull, jsonObject, jsonOf, textOf, tryCanonicalJson } from "../model/json.js";
import { keys, patterns, runLabel } from "../model/keys.js";
import { limits } from "../model/limits.js";
import type { Claim, RunName, StateKey, Versioned } from "../model/records.js";
import type { RunView } from "../model/run-view.js";
import { Secrets } from "../model/secrets.js";
import { shorten } from "../model/text.js";
import { unlessUnreadable } from "../records/definitions.js";
import { absent } from "../store/store.js";
import { type Approval, approvalOf, bucketFor } from "./approvals.js";
import type { Control } from "./control.js";
import { combined, type Effect, effectOf, type RunEffect } from "./effect.js";
import { activeRuns, noSuchRun, readRun } from "./find.js";
import { gateKey, isSameKey } from "./gates.js";
import { changedSincePreview, differs, type Previewed, previewOf } from "./preview.js";
import { leaveReceipt, type Receipt, refuse } from "./verb.js";

export type Verdict = "approve" | "reject";

export interface VerdictEffect extends Effect, Approval {
  /** The other runs that wait for the same State key, which an approval unblocks too. */
  readonly other_runs: readonly RunName[];
}

interface Gate extends Approval {
  readonly view: RunView;
  readonly node: Node;
  readonly claim: Versioned<Claim>;
  readonly place: StateKey;
}

/** How much of a value or a reason a request record keeps. */
const shownCharacters = 500;

/** Finds who approved, from the request record or else from the value. The record may be late, or never be written. */
async function approverOf(
  { records }: Control,
  value: string,
  revision: number,
  at: Approval,
): Promise<string | undefined> {
  const recent = await records.requests.list({ pattern: patterns.requests, reverse: true, limit: limits.pageItems });
  const receipt = recent.find(
    ({ value: { request } }) =>
      "revision" in request && request.revision === revision && request.state === at.state && request.key === at.key,
  );
  const json = tryCanonicalJson(value);
  const by = json?.startsWith("{") ? childOf(json, "by") : undefined;
  return receipt?.value.by ?? (by && shorten(textOf(by), 100));
}

/** Returns the node if it waits for a State key that has no value, or else why there is nothing to decide. */
async function findGate(control: Control, name: RunName, nodeName: string): Promise<Gate | string> {
  const view = await readRun(control, name);
  if (!view) return noSuchRun(control, name);
  const node = view.graph.byName.get(nodeName);
  if (!node) return unknownNode(view.graph, nodeName);
  const subject = `the node ${nodeName} of ${runLabel(name)}`;
  if (node.params.operator !== "state_key") return `${subject} is no state_key node, so it takes no approval`;
  const [claim, place, { state }] = [view.claimOf(node), gateKey(control, view, node), node.params];
  const outcome = claim?.value.state === "ended" && claim.value.rerun === view.countOf(node) ? claim.value : undefined;
  if (outcome?.status === "failed") return `${subject} has failed (${outcome.error}); rerun it to ask again`;
  const entry = place && (await control.records.stateBucket(place.bucket).get(place.key));
  if (entry) {
    const by = await approverOf(control, entry.value, entry.revision, { state, key: place.key });
    return `${subject} was already approved${by === undefined ? ", by a write of its key" : ` by ${by}`}`;
  }
  if (outcome?.status === "succeeded") return `${subject} has already succeeded`;
  if (view.run.state === "cancelled" || outcome) {
    const by =
      view.run.state === "cancelled" && (await control.records.epochs.get(keys.epoch(view.run.id, view.run.epoch)));
    return `${subject} was cancelled${by ? ` by ${by.value.by}` : ""}; rerun it to ask again`;
  }
  const approval = approvalOf(view, node);
  if (approval && claim && place) return { ...approval, view, node, claim, place };
  return claim?.value.state === "waiting" && claim.value.wake
    ? `the key of ${subject} holds a secret; write it with "freshet state put"`
    : `${subject} is not waiting for its key yet; ask again once it is`;
}

/** Returns the other runs that wait for a gate's key. It reads only the tasks of nodes that name the same State. */
async function othersWaiting(control: Control, { view, state, place }: Gate): Promise<RunName[]> {
  const { definitions, claims } = control.records;
  const found: RunName[] = [];
  for (const { graph, partition, run } of await activeRuns(control)) {
    const definition =
      run.id === view.run.id ? undefined : await definitions.get(run.definition).catch(unlessUnreadable);
    for (const { name, params } of definition?.nodes ?? []) {
      if (params.operator !== "state_key" || params.state !== state) continue;
      const claim = (await claims.get(keys.claim(run.id, { node: name })))?.value;
      if (claim?.state !== "waiting" || !isSameKey(claim.wake, place)) continue;
      found.push({ graph, partition });
      break;
    }
  }
  return found.sort((a, b) => (runLabel(a) < runLabel(b) ? -1 : 1));
}

async function effectOn(control: Control, gate: Gate, verdict: Verdict): Promise<VerdictEffect> {
  const { view, node, state, key, place } = gate;
  const given = verdict === "approve" ? { approved: place } : { rejected: node.name };
  const effectIn = (run: RunView): Promise<RunEffect> =>
    effectOf(control, run, { graph: run.graph, fields: {}, raise: [], ...given });
  const other_runs = verdict === "approve" ? await othersWaiting(control, gate) : [];
  const beside: RunEffect[] = [];
  for (const name of other_runs) {
    const other = await readRun(control, name).catch(unlessUnreadable);
    if (other) beside.push(await effectIn(other));
  }
  const effect = await combined(control, [await effectIn(view)], beside);
  const preview = previewOf(verdict, effect.preview, node.name, view.countOf(node), place, other_runs);
  return { ...effect, state, key, other_runs, preview };
}

/** Returns what a decision would lead to, or why it would be refused, without changing anything. @throws UserError */
export async function verdictEffect(
  control: Control,
  name: RunName,
  node: string,
  verdict: Verdict,
  { value = jsonNull, isPublishedOnly }: ApproveOptions = {},
): Promise<VerdictEffect | string> {
  const gate = await findGate(control, name, node);
  if (typeof gate === "string") return gate;
  if (verdict === "approve") await bucketFor(control, gate, value, isPublishedOnly);
  return effectOn(control, gate, verdict);
}

async function decide(
  control: Control,
  name: RunName,
  node: string,
  verdict: Verdict,
  asked: Previewed,
): Promise<Gate | string> {
  const gate = await findGate(control, name, node);
  if (typeof gate === "string" || asked.preview === undefined) return gate;
  return differs(asked, (await effectOn(control, gate, verdict)).preview) ? changedSincePreview(runLabel(name)) : gate;
}

/** Returns false if a cancel or a rejection beat the approval. Its write makes a concurrent rejection start over. */
async function stands({ records }: Control, { view, node }: Gate): Promise<boolean> {
  const key = keys.claim(view.run.id, { node: node.name });
  for (;;) {
    const [run, claim] = [await records.runs.get(keys.run(view.ref)), await records.claims.get(key)];
    if (claim?.value.state === "ended") return claim.value.status === "succeeded";
    if (!claim || run?.value.cancels !== view.run.cancels) return false;
    if (claim.value.state !== "waiting") return true;
    if ((await records.claims.update(key, claim.value, claim.revision)) !== "conflict") return true;
  }
}

const shown = ({ world }: Control, { view }: Gate, text: string): string =>
  shorten(Secrets.of(world.env, view.graph.secrets).mask(text), shownCharacters);

export interface ApproveOptions extends Previewed {
  /** The value to write, which becomes the node's output. The default says who approved. */
  readonly value?: Json | undefined;
  /** Allows only State keys that a published graph names, for a caller without access to the store. */
  readonly isPublishedOnly?: boolean;
}

/** Approves a waiting node. @throws UserError if the value or the State key may not be written. */
export async function approve(
  control: Control,
  name: RunName,
  node: string,
  asked: ApproveOptions = {},
): Promise<Receipt> {
  const request = { kind: "approve", graph: name.graph, partition: name.partition, node } as const;
  const value =
    asked.value ??
    jsonObject([
      ["approved", jsonOf(true)],
      ["by", jsonOf(control.world.user)],
    ]);
  for (;;) {
    const gate = await decide(control, name, node, "approve", asked);
    if (typeof gate === "string") return refuse(control, request, gate);
    const { state, key } = gate;
    const bucket = await bucketFor(control, gate, value, asked.isPublishedOnly);
    const revision = await bucket.put(key, value, { expect: absent });
    if (revision === "conflict") continue;
    if (await stands(control, gate))
      return leaveReceipt(
        control,
        { ...request, state, key, revision, value: shown(control, gate, value) },
        { kind: "approved" },
      );
    await bucket.delete(key, { expect: revision });
  }
}

export interface RejectOptions extends Previewed {
  readonly reason?: string | undefined;
}

/** Fails the node in this run, with no retry. Its State key stays without a value, so a rerun asks again. */
export async function reject(
  control: Control,
  name: RunName,
  node: string,
  asked: RejectOptions = {},
): Promise<Receipt> {
  const { records, world } = control;
  const request = { kind: "reject", graph: name.graph, partition: name.partition, node } as const;
  for (;;) {
    const gate = await decide(control, name, node, "reject", asked);
    if (typeof gate === "string") return refuse(control, request, gate);
    const { view, claim, state, key } = gate;
    const reason = shown(control, gate, asked.reason?.trim() ?? "") || undefined;
    const error = `rejected by ${world.user}${reason ? `: ${reason}` : ""}`;
    const failed = ended(progressOf(claim.value, view.run.epoch), failedOutcome(error, world.clock.now()));
    if ((await records.claims.update(keys.claim(view.run.id, { node }), failed, claim.revision)) !== "conflict")
      return leaveReceipt(control, { ...request, state, key, reason }, { kind: "rejected" });
  }
}
