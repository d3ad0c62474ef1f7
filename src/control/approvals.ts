// Writes to State for a caller without access to the store, who may write only keys that a published graph waits for.
import { NotFoundError, UsageError } from "../model/errors.js";
import type { Node } from "../model/graph.js";
import type { Json } from "../model/json.js";
import { patterns } from "../model/keys.js";
import type { RunView } from "../model/run-view.js";
import type { Template } from "../model/template.js";
import { quote } from "../model/text.js";
import { unlessUnreadable } from "../records/definitions.js";
import { checkWritable, parseStateName } from "../state/checks.js";
import { checkWrite } from "../store/names.js";
import { type Bucket, StoreError } from "../store/store.js";
import type { Control } from "./control.js";
import { leaveReceipt, type Receipt } from "./verb.js";

export interface Approval {
  readonly state: string;
  readonly key: string;
}

/** Returns the State key that a node is waiting for, unless that key contains a secret. */
export function approvalOf(view: RunView, node: Node): Approval | undefined {
  const claim = view.run.state === "active" ? view.openClaimOf(node) : undefined;
  if (node.params.operator !== "state_key" || claim?.state !== "waiting" || !claim.wake) return undefined;
  return claim.reason.startsWith(`${claim.wake.key} `) ? { state: node.params.state, key: claim.wake.key } : undefined;
}

const partitionShape = /^\w{1,16}(=[\w-]*){0,2}$/;

/** Checks whether a template can render as `key`. `{{ partition }}` matches a partition, other references any text. */
function canGive(template: Template, key: string): boolean {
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

async function isNamed({ records }: Control, { state, key }: Approval): Promise<boolean> {
  const names = ({ params }: Node): boolean =>
    params.operator === "state_key" && params.state === state && canGive(params.key, key);
  for (const { value } of await records.graphs.list({ pattern: patterns.graphs })) {
    if ((await records.definitions.get(value.definition).catch(unlessUnreadable))?.nodes.some(names)) return true;
  }
  return false;
}

/** Checks that the value may be written to the State key, and returns its bucket. @throws UserError */
export async function bucketFor(
  control: Control,
  { state, key }: Approval,
  value: Json,
  isPublishedOnly = false,
): Promise<Bucket> {
  try {
    checkWrite(key, value);
  } catch (error) {
    throw error instanceof StoreError ? new UsageError(error.message) : error;
  }
  if (isPublishedOnly && !(await isNamed(control, { state, key }))) {
    throw new NotFoundError(
      `no state_key node of a published graph names the key ${quote(key)} in ${quote(state)}; "freshet state put" writes any key`,
    );
  }
  const name = parseStateName(state);
  checkWritable(name);
  return control.records.store.bucket(name.bucket, "plain");
}

/** Writes a State key that a published graph waits for. @throws UserError */
export async function putAwaited(control: Control, { state, key }: Approval, value: Json): Promise<Receipt> {
  const revision = await (await bucketFor(control, { state, key }, value, true)).put(key, value);
  return leaveReceipt(control, { kind: "put_state", state, key, revision: Number(revision) }, { kind: "applied" });
}
