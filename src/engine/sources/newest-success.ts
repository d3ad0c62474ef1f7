import { type Graph, type Node, nodeProducingId } from "../../core/graph/graph.js";
import { isDayOff } from "../../core/partitions/calendar.js";
import { afterAllTimes, timeOf, withKey } from "../../core/partitions/partition-keys.js";
import type { NodeRecord } from "../../core/records/records.js";
import { keyPatterns, lastKeyPart, storeKeys } from "../../core/records/store-keys.js";
import { succeededWithData } from "../../core/runs/kept-outcomes.js";
import { lastGoodOf } from "../../storage/records/heads.js";
import type { Records } from "../../storage/records/records.js";
import { getTrimmed, listTrimmed } from "../../storage/records/trimmed-records.js";
import type { TypedEntry } from "../../storage/records/typed-bucket.js";
import { blockingChecks, skippedResult } from "./source-partition.js";

/** Page sizes, which grow: most readers stop at the first record, but one reads all the keys of a period. */
const pageSizes = { first: 20, most: 2000 };

type PartitionRecord = readonly [partition: string, record: NodeRecord];

/** Yields an asset's trimmed records, from the partition `upTo` backwards. */
export async function* latestFirst(records: Records, assetId: string, upTo: string): AsyncGenerator<PartitionRecord> {
  let pageSize = pageSizes.first;
  for (let from: string | undefined = storeKeys.asset(assetId, upTo); from; ) {
    const page: TypedEntry<NodeRecord>[] = await listTrimmed(records, {
      pattern: keyPatterns.asset(assetId),
      from,
      reverse: true,
      limit: pageSize + 1,
    });
    for (const entry of page.slice(0, pageSize)) yield [lastKeyPart(entry.key), entry.value];
    from = page[pageSize]?.key;
    pageSize = Math.min(pageSize * 4, pageSizes.most);
  }
}

/** Lists a graph's periods that have recorded partition keys, in order. */
export const keyedTimes = async ({ keySets }: Records, graph: string): Promise<string[]> =>
  (await keySets.keys(keyPatterns.keysOf(graph))).map(lastKeyPart);

/** Yields an asset's records, latest partition first, without the partitions that users named by hand. */
async function* recordsOf(
  records: Records,
  producer: Graph,
  assetId: string,
  key: string | undefined,
): AsyncGenerator<PartitionRecord> {
  const isTimed = producer.partitioning.kind !== "none";
  if (key === undefined && isTimed) return yield* latestFirst(records, assetId, afterAllTimes);
  const times = isTimed ? (await keyedTimes(records, producer.name)).filter((time) => time < afterAllTimes) : ["none"];
  for (const partition of times.reverse().map((time) => withKey(time, key))) {
    const record = (await getTrimmed(records, storeKeys.asset(assetId, partition)))?.value;
    if (record) yield [partition, record];
  }
}

/** Returns an asset's newest success that passed its `error` checks. It counts even while it is being rerun. */
export async function newestSuccess(
  records: Records,
  producer: Graph,
  assetId: string,
  key?: string,
): Promise<PartitionRecord | undefined> {
  const checks = blockingChecks(nodeProducingId(producer, assetId), assetId);
  for await (const [partition, newest] of recordsOf(records, producer, assetId, key)) {
    if (isDayOff(producer.partitioning, timeOf(partition))) continue;
    // The success that a failure replaced still serves, unless the results of its checks are unknown.
    const record = (succeededWithData(newest) || checks.length === 0) && (await lastGoodOf(records, newest));
    if (!record) continue;
    const name = { graph: producer.name, partition };
    const passes = async (check: Node): Promise<boolean> => {
      const result = await records.getResult(name, check);
      if (result?.run === record.run && result.epoch >= record.epoch) return result.status === "succeeded";
      const run = await records.getRun(name);
      return run !== undefined && (await skippedResult(records, name, run, check)) !== undefined;
    };
    if ((await Promise.all(checks.map(passes))).every(Boolean)) return [partition, record];
  }
  return undefined;
}
