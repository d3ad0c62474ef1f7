// The rules by which a head moves from one result to the next.

import type { Head, Materialization, NodeRecord, ResultPointer } from "../records/records.js";
import { resultIdAt } from "../records/store-keys.js";
import { succeededWithData } from "./kept-outcomes.js";

export const isMaterialization = (result: NodeRecord): result is Materialization => succeededWithData(result);

/** Returns when the node last produced data. A skip or a failure leaves that time as it was. */
export const dataAtMs = (head: Head): number | undefined =>
  succeededWithData(head) ? head.terminated_at_ms : head.last_good?.terminated_at_ms;

/** Returns the result that a head holds, without the head's pointers. */
export function resultIn(head: Head): NodeRecord {
  if (!head.last_good && !head.last_failure) return head;
  const { last_good, last_failure, ...result } = head;
  return result;
}

/** Checks whether a head already holds this result, or a later one of the same node and run. */
export const hasReached = (head: Head, { run, node, rerun, amendment = 0 }: NodeRecord): boolean =>
  head.run === run &&
  head.node === node &&
  (head.rerun > rerun || (head.rerun === rerun && (head.amendment ?? 0) >= amendment));

/** Returns the head at `key` once it has moved from `old` to `result`. */
export function nextHead(key: string, old: Head | undefined, result: NodeRecord): Head {
  if (!old || succeededWithData(result)) return result;
  const toOld: ResultPointer = { id: resultIdAt(key, old), terminated_at_ms: old.terminated_at_ms };
  const last_good = succeededWithData(old) ? toOld : old.last_good;
  if (result.status !== "cancelled") return { ...result, last_good };
  return { ...result, last_good, last_failure: old.status === "failed" ? toOld : old.last_failure };
}
