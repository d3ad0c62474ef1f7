// Writes to State for a caller without access to the store, who may write only keys that a published graph waits for.

import type { Node } from "../../core/graph/graph.js";
import { keyPatterns } from "../../core/records/store-keys.js";
import type { RunView } from "../../core/runs/run-view.js";
import type { Template } from "../../core/templates/parse.js";
import { checkWritable, parseStateName } from "../../state/validate.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import { type Bucket, StoreError } from "../../storage/store.js";
import { checkWrite } from "../../storage/validate.js";
import { NotFoundError, UsageError } from "../../util/errors.js";
import type { Json } from "../../util/json/text.js";
import { quote } from "../../util/text.js";
import type { AppContext } from "../context.js";
import { type Receipt, recordRequest } from "../runs/operation.js";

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

async function isAwaited({ records }: AppContext, { state, key }: Approval): Promise<boolean> {
  const names = ({ params }: Node): boolean =>
    params.operator === "state_key" && params.state === state && canRender(params.key, key);
  for (const { value } of await records.graphs.list({ pattern: keyPatterns.graphs })) {
    if ((await records.definitions.get(value.definition).catch(ignoreUnreadable))?.nodes.some(names)) return true;
  }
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

/** Writes a State key that a published graph waits for. @throws UserError */
export async function putAwaited(app: AppContext, { state, key }: Approval, value: Json): Promise<Receipt> {
  const revision = await (await checkedBucketFor(app, { state, key }, value, true)).put(key, value);
  return recordRequest(app, { kind: "put_state", state, key, revision: Number(revision) }, { kind: "applied" });
}
