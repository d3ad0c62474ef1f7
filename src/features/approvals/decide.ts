// Approves or rejects a waiting `state_key` node. An approval creates the node's State key, and a rejection fails its
// task. Both end with a compare-and-set of the task state, so only one of two concurrent decisions wins.

import { type Node, unknownNode } from "../../core/graph/graph.js";
import { limits } from "../../core/limits.js";
import type { RunName, StateKey, TaskState, Versioned } from "../../core/records/records.js";
import { keyPatterns, runLabel, storeKeys } from "../../core/records/store-keys.js";
import type { RunView } from "../../core/runs/run-view.js";
import { endedState, failedOutcome, progressOf } from "../../core/runs/task-state.js";
import { Secrets } from "../../core/secrets/secrets.js";
import { absent, type Entry } from "../../storage/contract/records.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import {
  type Json,
  jsonChild,
  jsonNull,
  jsonObject,
  jsonOf,
  tryCanonicalJson,
  unquoteJson,
} from "../../util/json/text.js";
import { shorten } from "../../util/text.js";
import type { AppContext } from "../context.js";
import { combineEffects, type Effect, effectOf, type RunEffect } from "../previews/effect.js";
import { type Previewed, previewOf, previewRefusal } from "../previews/preview.js";
import { finalizeUnserved } from "../runs/finalize.js";
import { activeRuns, noSuchRunMessage, readRun } from "../runs/find.js";
import { operate, type Receipt, recordRequest } from "../runs/operation.js";
import { type Approval, approvalOf, checkedBucketFor, gateKey, isSameKey } from "./gates.js";

export type ApprovalDecision = "approve" | "reject";

export interface DecisionEffect extends Effect, Approval {
  /** The other runs that wait for the same State key, which an approval unblocks too. */
  readonly other_runs: readonly RunName[];
}

interface Gate extends Approval {
  readonly view: RunView;
  readonly node: Node;
  readonly taskState: Versioned<TaskState>;
  readonly stateKey: StateKey;
}

/** How much of a value or a reason a request record keeps. */
const shownCharacters = 500;

/** Finds who approved, from the request record or else from the value. The record may be late, or never be written. */
async function approverOf(
  { records }: AppContext,
  { value, revision }: Entry,
  at: Approval,
): Promise<string | undefined> {
  const recent = await records.requests.list({ pattern: keyPatterns.requests, reverse: true, limit: limits.pageItems });
  const written = recent.find(
    ({ value: { request } }) =>
      "revision" in request && request.revision === revision && request.state === at.state && request.key === at.key,
  );
  const json = tryCanonicalJson(value);
  const by = json?.startsWith("{") ? jsonChild(json, "by") : undefined;
  return written?.value.by ?? (by && shorten(unquoteJson(by), 100));
}

/** Returns the node if it waits for a State key that has no value, or else why there is nothing to decide. */
async function findGate(app: AppContext, name: RunName, nodeName: string): Promise<Gate | string> {
  const view = await readRun(app, name);
  if (!view) return noSuchRunMessage(app, name);
  const node = view.graph.byName.get(nodeName);
  if (!node) return unknownNode(view.graph, nodeName);
  const subject = `the node ${nodeName} of ${runLabel(name)}`;
  if (node.params.operator !== "state_key") return `${subject} is not a state_key node, so it takes no approval`;
  const [taskState, stateKey, { state }] = [view.taskStateOf(node), gateKey(app, view, node), node.params];
  const now = taskState?.value;
  const outcome = now?.state === "ended" && now.rerun === view.rerunCountOf(node) ? now : undefined;
  if (outcome?.status === "failed") return `${subject} has failed (${outcome.error}); rerun it to ask again`;
  const entry = stateKey && (await app.records.stateBucket(stateKey.bucket).get(stateKey.key));
  if (entry) {
    const by = await approverOf(app, entry, { state, key: stateKey.key });
    return `${subject} was already approved${by === undefined ? ", by a write of its key" : ` by ${by}`}`;
  }
  if (outcome?.status === "succeeded") return `${subject} has already succeeded`;
  if (view.run.state === "cancelled" || outcome) {
    const by =
      view.run.state === "cancelled" && (await app.records.epochs.get(storeKeys.epoch(view.run.id, view.run.epoch)));
    return `${subject} was cancelled${by ? ` by ${by.value.by}` : ""}; rerun it to ask again`;
  }
  const approval = approvalOf(view, node);
  if (approval && taskState && stateKey) return { ...approval, view, node, taskState, stateKey };
  return now?.state === "waiting" && now.wake
    ? `the key of ${subject} holds a secret; write it with "freshet state put"`
    : `${subject} is not waiting for its key yet; ask again once it is`;
}

/** Returns the other runs that wait for a gate's key. It reads only the tasks of nodes that name the same State. */
async function othersWaiting(app: AppContext, { view, state, stateKey }: Gate): Promise<RunName[]> {
  const { definitions, taskStates } = app.records;
  const found: RunName[] = [];
  for (const { graph, partition, run } of await activeRuns(app)) {
    const definition = run.id === view.run.id ? undefined : await definitions.tryGet(run.definition);
    for (const { id, params } of definition?.nodes ?? []) {
      if (params.operator !== "state_key" || params.state !== state) continue;
      const taskState = await taskStates.read(storeKeys.taskState(run.id, { node: id }));
      if (taskState?.state !== "waiting" || !isSameKey(taskState.wake, stateKey)) continue;
      found.push({ graph, partition });
      break;
    }
  }
  return found.sort((a, b) => (runLabel(a) < runLabel(b) ? -1 : 1));
}

async function effectOn(app: AppContext, gate: Gate, decision: ApprovalDecision): Promise<DecisionEffect> {
  const { view, node, state, key, stateKey } = gate;
  const given = decision === "approve" ? { approved: stateKey } : { rejected: node.name };
  const effectIn = (run: RunView): Promise<RunEffect> =>
    effectOf(app, run, { graph: run.graph, fields: {}, raise: [], ...given });
  const other_runs = decision === "approve" ? await othersWaiting(app, gate) : [];
  const beside: RunEffect[] = [];
  for (const name of other_runs) {
    const other = await readRun(app, name).catch(ignoreUnreadable);
    if (other) beside.push(await effectIn(other));
  }
  const effect = await combineEffects(app, [await effectIn(view)], beside);
  const preview = previewOf(decision, effect.preview, node.name, view.rerunCountOf(node), stateKey, other_runs);
  return { ...effect, state, key, other_runs, preview };
}

/** Returns what a decision would lead to, or why it would be refused, without changing anything. @throws UserError */
export async function decisionEffect(
  app: AppContext,
  name: RunName,
  node: string,
  decision: ApprovalDecision,
  { value = jsonNull, isPublishedOnly }: ApproveOptions = {},
): Promise<DecisionEffect | string> {
  const gate = await findGate(app, name, node);
  if (typeof gate === "string") return gate;
  if (decision === "approve") await checkedBucketFor(app, gate, value, isPublishedOnly);
  return effectOn(app, gate, decision);
}

async function decide(
  app: AppContext,
  name: RunName,
  node: string,
  decision: ApprovalDecision,
  asked: Previewed,
): Promise<Gate | string> {
  const gate = await findGate(app, name, node);
  if (typeof gate === "string") return gate;
  return (await previewRefusal(asked, runLabel(name), () => effectOn(app, gate, decision))) ?? gate;
}

/** Rewrites the task state, so that a racing rejection starts over. Returns false if one, or a cancel, came first. */
async function confirmApproval({ records }: AppContext, { view, node }: Gate): Promise<boolean> {
  const key = storeKeys.taskState(view.run.id, { node: node.id });
  for (;;) {
    const [run, taskState] = [await records.runs.get(storeKeys.run(view.ref)), await records.taskStates.get(key)];
    if (taskState?.value.state === "ended") return taskState.value.status === "succeeded";
    if (!taskState || run?.value.cancels !== view.run.cancels) return false;
    if (taskState.value.state !== "waiting") return true;
    if ((await records.taskStates.update(key, taskState.value, taskState.revision)) !== "conflict") return true;
  }
}

const maskedExcerpt = ({ platform }: AppContext, { view }: Gate, text: string): string =>
  shorten(Secrets.of(platform.env, view.graph.secrets).mask(text), shownCharacters);

export interface ApproveOptions extends Previewed {
  /** The value to write, which becomes the node's output. The default says who approved. */
  readonly value?: Json;
  /** Allows only State keys that a published graph names, for a caller without access to the store. */
  readonly isPublishedOnly?: boolean;
}

/** Approves a waiting node. @throws UserError if the value or the State key may not be written. */
export async function approve(
  app: AppContext,
  name: RunName,
  node: string,
  asked: ApproveOptions = {},
): Promise<Receipt> {
  const request = { kind: "approve", graph: name.graph, partition: name.partition, node } as const;
  const value =
    asked.value ??
    jsonObject([
      ["approved", jsonOf(true)],
      ["by", jsonOf(app.platform.user)],
    ]);
  return operate(app, request, async () => {
    const gate = await decide(app, name, node, "approve", asked);
    if (typeof gate === "string") return gate;
    const { state, key } = gate;
    const bucket = await checkedBucketFor(app, gate, value, asked.isPublishedOnly);
    const revision = await bucket.put(key, value, { expect: absent });
    if (revision === "conflict") return undefined;
    const approval = { ...request, state, key, revision, value: maskedExcerpt(app, gate, value) };
    if (await confirmApproval(app, gate)) return recordRequest(app, approval, { kind: "approved" });
    await bucket.delete(key, { expect: revision });
    return undefined;
  });
}

/** Fails the node in this run, with no retry. Its State key stays without a value, so a rerun asks again. */
export async function reject(
  app: AppContext,
  name: RunName,
  node: string,
  asked: Previewed & { readonly reason?: string } = {},
): Promise<Receipt> {
  const { records, platform } = app;
  const request = { kind: "reject", graph: name.graph, partition: name.partition, node } as const;
  return operate(app, request, async () => {
    const gate = await decide(app, name, node, "reject", asked);
    if (typeof gate === "string") return gate;
    const { view, taskState, state, key } = gate;
    const reason = maskedExcerpt(app, gate, asked.reason?.trim() ?? "") || undefined;
    const error = `rejected by ${platform.user}${reason ? `: ${reason}` : ""}`;
    const failed = endedState(progressOf(taskState.value, view.run.epoch), failedOutcome(error, platform.clock.now()));
    const taskKey = storeKeys.taskState(view.run.id, { node: gate.node.id });
    if ((await records.taskStates.update(taskKey, failed, taskState.revision)) === "conflict") return undefined;
    const receipt = await recordRequest(app, { ...request, state, key, reason }, { kind: "rejected" });
    await finalizeUnserved(app, [name]);
    return receipt;
  });
}
