// Finds the partitions of an asset that have been made, for a source with `all` or `partial`. A partition counts from
// its first success that passes its checks, so no rerun, failure or expiry can drop it from a total unnoticed.

import { type Graph, nodeProducingId } from "../../core/graph/graph.js";
import { isDayOff } from "../../core/partitions/calendar.js";
import { partitionKeyOf, timeOf, withKey } from "../../core/partitions/partition-keys.js";
import { keyPatterns, lastKeyPart, storeKeys } from "../../core/records/store-keys.js";
import { isMaterialization } from "../../core/runs/heads.js";
import { trimRecord } from "../../core/runs/trimmed-records.js";
import { boundsIn } from "../../core/schedules/timeline.js";
import type { Records } from "../../storage/records/records.js";
import { checkedVersionOf } from "./checked-version.js";
import { keyedTimes } from "./newest-success.js";
import type { SourceBlocker, SourcePartitionStatus } from "./source-partition.js";

/** Checks whether `all` covers a partition. It leaves out days off, those before `start`, and those named by hand. */
export function isCoveredByAll(producer: Graph, partition: string, key: string | undefined): boolean {
  const [time, own] = [timeOf(partition), partitionKeyOf(partition)];
  if (producer.keying ? own === undefined || own !== (key ?? own) : own !== undefined) return false;
  if (producer.partitioning.kind === "none") return time === "none";
  return (
    time >= (producer.start ?? "") && !isDayOff(producer.partitioning, time) && boundsIn(producer, time) !== undefined
  );
}

/** Lists the partitions that may have been made, in no order. With a key, the list has only that key's. */
export async function storedPartitions(
  records: Records,
  producer: Graph,
  assetId: string,
  key: string | undefined,
): Promise<string[]> {
  if (key !== undefined) return (await keyedTimes(records, producer.name)).map((time) => withKey(time, key));
  // An expired run has no result, and an asset that moved here has results from another graph's runs.
  const lists = [records.runs.keys(keyPatterns.runs(producer.name)), records.outcomes.keys(keyPatterns.asset(assetId))];
  return (await Promise.all(lists)).flat().map(lastKeyPart);
}

/**
 * Returns what stands in for a partition that is not ready: its last result that passed its checks, or undefined if it
 * has never been made. One that was made but has no such result stays blocked, since a total without it would be wrong.
 */
export async function lastMade(
  records: Records,
  producer: Graph,
  assetId: string,
  partition: string,
  blocker: SourceBlocker,
): Promise<SourcePartitionStatus | undefined> {
  const getRun = () => records.getRun({ graph: producer.name, partition });
  if (blocker.isGone) {
    const run = await getRun();
    const graph = run && (await records.definitions.tryGet(run.definition));
    return graph && !nodeProducingId(graph, assetId) ? undefined : blocker;
  }
  const key = storeKeys.asset(assetId, partition);
  const head = await records.outcomes.read(key);
  if (!head || head.skipped) return head;
  if (!isMaterialization(head) && !head.last_good) return undefined;
  const { result } = await checkedVersionOf(records, assetId, partition, head);
  if (result)
    return { ...(result === head ? trimRecord(head, key) : result), isProvisional: result.fingerprint?.provisional };
  // A first run is still making the partition. A backfill always has such runs, so they must not hold up the source.
  const run = await getRun();
  return blocker.hasFinished === false && run?.epoch === 0 ? undefined : blocker;
}
