// In format 1 a failure, a cancel or a skip replaced a node's record, and only its history kept the result before.

import type { Head, NodeRecord } from "../core/records/records.js";
import { resultId, storeKeys } from "../core/records/store-keys.js";
import { isMaterialization, nextHead } from "../core/runs/heads.js";
import type { AppContext } from "../features/context.js";
import type { Entry } from "../storage/contract/records.js";
import type { RecordStep } from "./step.js";

/** Points a head at its last good result and its last failure. An asset of a node with several had no history. */
async function convert(entry: Entry, { records: { outcomes } }: AppContext): Promise<string | undefined> {
  const head: Head = outcomes.decode(entry).value;
  if (head.part || head.last_good || head.last_failure) return undefined;
  const results: NodeRecord[] = [head];
  for (let rerun = head.rerun - 1; rerun >= 0 && !isMaterialization(results[0] ?? head); rerun--) {
    const earlier = await outcomes.read(storeKeys.result(resultId({ run: head.run, node: head.node, rerun })));
    if (earlier) results.unshift({ ...earlier, output: undefined });
  }
  const moved = results.reduce<Head | undefined>((old, result) => nextHead(entry.key, old, result), undefined);
  return moved?.last_good || moved?.last_failure ? outcomes.writeOf(entry.key, moved).value : undefined;
}

export const assetHeads: RecordStep = { name: "asset heads", pattern: "swale.assets.*.*", convert };
export const taskHeads: RecordStep = { name: "task heads", pattern: "swale.tasks.*.*.*", convert };
