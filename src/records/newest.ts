// Finds an asset's newest success, for `latest` sources and `keys_from`.

import { type Graph, type Node, nodeMaking } from "../model/graph.js";
import { isDone } from "../model/kept.js";
import { afterTimes, withKey } from "../model/keyed.js";
import { keys, lastName, patterns } from "../model/keys.js";
import type { NodeRecord } from "../model/records.js";
import { getAbridged, listAbridged } from "./outputs.js";
import type { Records } from "./records.js";
import { passedOver } from "./source-parts.js";
import type { TypedEntry } from "./typed-bucket.js";

/** Most readers stop at the first record, and one reads all the keys of a time, so pages grow. */
const pageSizes = { first: 20, most: 2000 };
/** The most earlier outcomes of one partition that are searched. */
const rerunsMax = 50;

type Found = readonly [partition: string, record: NodeRecord];

/** Yields an asset's trimmed records, from the partition `upTo` backwards. */
export async function* latestFirst(records: Records, asset: string, upTo: string): AsyncGenerator<Found> {
  let pageSize = pageSizes.first;
  for (let from: string | undefined = keys.asset(asset, upTo); from; ) {
    const page: TypedEntry<NodeRecord>[] = await listAbridged(records, {
      pattern: patterns.asset(asset),
      from,
      reverse: true,
      limit: pageSize + 1,
    });
    for (const entry of page.slice(0, pageSize)) yield [lastName(entry.key), entry.value];
    from = page[pageSize]?.key;
    pageSize = Math.min(pageSize * 4, pageSizes.most);
  }
}

/** Yields an asset's records, latest partition first, without the partitions that users named by hand. */
async function* recordsOf(
  records: Records,
  producer: Graph,
  asset: string,
  key: string | undefined,
): AsyncGenerator<Found> {
  const isTimed = producer.partitioning.kind !== "none";
  if (key !== undefined || !isTimed) {
    const times = isTimed
      ? (await records.keySets.keys(patterns.keysOf(producer.name))).map(lastName).filter((time) => time < afterTimes)
      : ["none"];
    for (const partition of times.reverse().map((time) => withKey(time, key))) {
      const record = (await getAbridged(records, keys.asset(asset, partition)))?.value;
      if (record) yield [partition, record];
    }
    return;
  }
  yield* latestFirst(records, asset, afterTimes);
}

async function lastBefore(
  records: Records,
  { run, node, rerun }: NodeRecord,
  isWanted: (record: NodeRecord) => boolean,
): Promise<NodeRecord | undefined> {
  for (let earlier = rerun - 1; earlier >= Math.max(0, rerun - rerunsMax); earlier--) {
    const record = (await getAbridged(records, keys.history(run, node, earlier)))?.value;
    if (record && isWanted(record)) return record;
  }
  return undefined;
}

export const lastSuccessBefore = (records: Records, record: NodeRecord): Promise<NodeRecord | undefined> =>
  lastBefore(records, record, isDone);

/** Returns the record or, since a cancel decides nothing, the outcome that a cancelled record replaced. */
export const lastUncancelled = async (records: Records, record: NodeRecord): Promise<NodeRecord | undefined> =>
  record.status === "cancelled" ? lastBefore(records, record, ({ status }) => status !== "cancelled") : record;

/** Returns the newest success that passed its `error` checks. It counts even while it is being rerun. */
export async function newestSuccess(
  records: Records,
  producer: Graph,
  asset: string,
  key?: string,
): Promise<Found | undefined> {
  const checks =
    nodeMaking(producer, asset)?.checks.filter(({ check }) => check?.severity === "error" && check.asset === asset) ??
    [];
  for await (const [partition, newest] of recordsOf(records, producer, asset, key)) {
    // The success that a failure replaced still serves, unless the results of its checks are unknown.
    const record = isDone(newest)
      ? newest
      : checks.length === 0 && !newest.part && (await lastSuccessBefore(records, newest));
    if (!record) continue;
    const name = { graph: producer.name, partition };
    const lets = async (check: Node): Promise<boolean> => {
      const verdict = (await records.outcomes.get(keys.record(name, check)))?.value;
      if (verdict?.run === record.run && verdict.epoch >= record.epoch) return verdict.status === "succeeded";
      const run = (await records.runs.get(keys.run(name)))?.value;
      return run !== undefined && (await passedOver(records, name, run, check)) !== undefined;
    };
    if ((await Promise.all(checks.map(lets))).every(Boolean)) return [partition, record];
  }
  return undefined;
}
