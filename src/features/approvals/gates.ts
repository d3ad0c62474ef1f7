// Finds and writes the State keys that gates wait for. A gate is a `state_key` node.

import type { Node } from "../../core/graph/graph.js";
import { asWritten } from "../../core/graph/graph.js";
import { renderParams } from "../../core/graph/operators.js";
import type { StateKey } from "../../core/records/records.js";
import type { RunView } from "../../core/runs/run-view.js";
import type { Template } from "../../core/templates/parse.js";
import { Inputs } from "../../core/templates/scope.js";
import { checkWritable, parseStateName } from "../../state/validate.js";
import { StoreError } from "../../storage/contract/errors.js";
import type { Bucket } from "../../storage/contract/records.js";
import { checkWrite } from "../../storage/validate.js";
import { ignoring, NotFoundError, TaskError, UsageError } from "../../util/errors.js";
import type { Json } from "../../util/json/text.js";
import { quote } from "../../util/text.js";
import type { AppContext } from "../context.js";
import { type Receipt, recordRequest } from "../runs/operation.js";

export const isSameKey = (a: StateKey | undefined, b: StateKey | undefined): boolean =>
  a !== undefined && a.bucket === b?.bucket && a.key === b.key;

/** Returns the State key of a gate, or undefined if it depends on values that only the task will know. */
export function gateKey({ platform }: AppContext, view: RunView, node: Node): StateKey | undefined {
  const taskState = view.openTaskStateOf(node);
  if (taskState?.state === "waiting" && taskState.wake) return taskState.wake;
  const task = {
    node: asWritten(view.graph, node),
    rerun: view.rerunCountOf(node),
    attempt: 1,
    inputs: new Inputs([]),
  };
  try {
    const params = renderParams(node.params, {
      ...task,
      run: view.ref,
      dirs: { dir: "/", work: "/" },
      env: platform.env,
    });
    return params.operator === "state_key" ? { bucket: params.state.replace(".", "_"), key: params.key } : undefined;
  } catch (error) {
    return ignoring(TaskError)(error);
  }
}

/** Returns the gates whose State key is not known to have a value, assuming that `given` has one. */
export async function closedGates(app: AppContext, view: RunView, given?: StateKey): Promise<Set<Node>> {
  const closed = new Set<Node>();
  const hasValue = ({ bucket, key }: StateKey): Promise<unknown> =>
    app.records.stateBucket(bucket).get(key).catch(ignoring(StoreError));
  for (const node of view.graph.nodes) {
    if (node.params.operator !== "state_key") continue;
    const key = gateKey(app, view, node);
    if (!key || !(isSameKey(key, given) || (await hasValue(key)))) closed.add(node);
  }
  return closed;
}

export interface Approval {
  readonly state: string;
  readonly key: string;
}

/** Returns the State key that a node is waiting for, unless that key contains a secret. */
export function approvalOf(view: RunView, node: Node): Approval | undefined {
  const taskState = view.run.state === "active" ? view.openTaskStateOf(node) : undefined;
  if (node.params.operator !== "state_key" || taskState?.state !== "waiting" || !taskState.wake) return undefined;
  return taskState.reason.startsWith(`${taskState.wake.key} `)
    ? { state: node.params.state, key: taskState.wake.key }
    : undefined;
}

const partitionShape = /^\w{1,16}(=[\w-]*){0,2}$/;

/** Checks whether a template can render as `key`. `{{ partition }}` matches a partition, other references any text. */
function canRender(template: Template, key: string): boolean {
  let ends = [0];
  for (const piece of template) {
    const next = new Set<number>();
    for (const at of ends) {
      if (typeof piece === "string") {
        if (key.startsWith(piece, at)) next.add(at + piece.length);
        continue;
      }
      const isPartition = piece.text === "partition";
      for (
        let end = at + 1;
        end <= key.length && (isPartition ? partitionShape.test(key.slice(at, end)) : !next.has(end));
        end++
      )
        next.add(end);
    }
    ends = [...next].sort((a, b) => a - b);
  }
  return ends.includes(key.length);
}

/** Checks whether a gate of a published graph may wait for a State key. */
async function isAwaited({ records }: AppContext, { state, key }: Approval): Promise<boolean> {
  const names = ({ params }: Node): boolean =>
    params.operator === "state_key" && params.state === state && canRender(params.key, key);
  for (const { value } of await records.listGraphs())
    if ((await records.definitions.tryGet(value.definition))?.nodes.some(names)) return true;
  return false;
}

/** Checks that the value may be written to the State key, and returns its bucket. @throws UserError */
export async function checkedBucketFor(
  app: AppContext,
  { state, key }: Approval,
  value: Json,
  isPublishedOnly = false,
): Promise<Bucket> {
  try {
    checkWrite(key, value);
  } catch (error) {
    throw error instanceof StoreError ? new UsageError(error.message) : error;
  }
  if (isPublishedOnly && !(await isAwaited(app, { state, key }))) {
    throw new NotFoundError(
      `no state_key node of a published graph names the key ${quote(key)} in ${quote(state)}; "freshet state put" writes any key`,
    );
  }
  const name = parseStateName(state);
  checkWritable(name);
  return app.records.store.bucket(name.bucket, "plain");
}

/** Writes a State key for a caller without access to the store, if a published graph names it. @throws UserError */
export async function putAwaited(app: AppContext, { state, key }: Approval, value: Json): Promise<Receipt> {
  const revision = await (await checkedBucketFor(app, { state, key }, value, true)).put(key, value);
  return recordRequest(app, { kind: "put_state", state, key, revision: Number(revision) }, { kind: "applied" });
}
