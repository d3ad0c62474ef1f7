// Finds an asset's newest data: the latest period that has any, and the latest partition of each partition key.

import type { Graph, Node } from "../../core/graph/graph.js";
import { assetIdOf } from "../../core/graph/graph.js";
import { isDayOff } from "../../core/partitions/calendar.js";
import { afterAllTimes, partitionKeyOf, timeOf, withKey } from "../../core/partitions/partition-keys.js";
import type { Head } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import { dataAtMs } from "../../core/runs/heads.js";
import { dueAtMs, lateAfterMs } from "../../core/schedules/due-times.js";
import { keyedTimes, latestFirst } from "../../engine/sources/newest-success.js";
import { type KeyList, keyListOf, keysAt, NoKeysError } from "../../engine/sources/partition-keys.js";
import { LostError } from "../../storage/contract/errors.js";
import type { Records } from "../../storage/records/records.js";
import { getTrimmed } from "../../storage/records/trimmed-records.js";
import { mapConcurrently } from "../../util/async/map-concurrently.js";
import { ignoring } from "../../util/errors.js";
import type { AppContext } from "../context.js";

export interface PartitionData {
  readonly partition: string;
  readonly madeAtMs: number;
  /** The partition's latest result, which may be a skip or a failure that came after its data. */
  readonly record: Head;
}

/** The newest data of one current partition key, or of a whole graph without keys. */
export interface KeyData {
  readonly key: string | undefined;
  readonly data?: PartitionData;
  /** The earliest partition that was requested, if there is no data. */
  readonly firstTried?: string;
  /** The period at which the search gave up, if it found no data. There may be older data. */
  readonly noneSince?: string;
  /** True if the key appeared after the keys of the latest period were stored, so it has had no chance to run. */
  readonly isNew?: boolean;
}

export interface NewestData {
  /** The data of the latest period that has any. */
  readonly newest: readonly PartitionData[];
  /** A failed partition in the latest period that has a result. `skipped` is the same for a skip. */
  readonly failed: string | undefined;
  readonly skipped: string | undefined;
  readonly perKey: readonly KeyData[];
  readonly listed: KeyList["origin"];
}

/** How many periods are searched for a key's data, beyond those that could make it fresh. */
const timesBeyond = 30;

const lastTimeOf = ({ partitioning }: Graph): string => (partitioning.kind === "none" ? "~" : afterAllTimes);

function dataIn(partition: string, record: Head): PartitionData | undefined {
  const madeAtMs = dataAtMs(record);
  return madeAtMs === undefined ? undefined : { partition, madeAtMs, record };
}

async function newestTime(records: Records, graph: Graph, asset: string) {
  const newest: PartitionData[] = [];
  let [latest, earliest, failed, skipped]: (string | undefined)[] = [];
  for await (const [partition, record] of latestFirst(records, assetIdOf(graph, asset), lastTimeOf(graph))) {
    const time = timeOf(partition);
    if (isDayOff(graph.partitioning, time)) continue;
    if (newest[0] && timeOf(newest[0].partition) !== time) break;
    latest ??= time;
    earliest = partition;
    if (time === latest && record.status === "failed") failed ??= partition;
    if (time === latest && record.skipped) skipped ??= partition;
    const data = dataIn(partition, record);
    if (data) newest.push(data);
  }
  return { newest, earliest, failed, skipped };
}

/** Searches earlier periods for the keys that the newest period lacks. It reads the results of those keys only. */
async function searchEarlier(
  { records, platform }: AppContext,
  graph: Graph,
  { freshWithinMs = 0 }: Node,
  asset: string,
  lacking: readonly string[],
): Promise<KeyData[]> {
  if (lacking.length === 0) return [];
  const times = (await keyedTimes(records, graph.name)).filter((time) => time < lastTimeOf(graph));
  const open = new Map(lacking.map((key): [string, KeyData] => [key, { key }]));
  const found: KeyData[] = [];
  let beyond = 0;
  for (const [at, time] of times.reverse().entries()) {
    const { keys: stored, whole = false } = (await keysAt(records, graph.name, time)) ?? {};
    const had = new Set(stored);
    const isLast =
      lateAfterMs(graph, dueAtMs(graph, time), freshWithinMs) < platform.clock.now() && ++beyond > timesBeyond;
    await mapConcurrently([...open], async ([key, before]) => {
      const partition = withKey(time, key);
      const record = had.has(key)
        ? (await getTrimmed(records, storeKeys.asset(assetIdOf(graph, asset), partition)))?.value
        : undefined;
      const data = record && dataIn(partition, record);
      if (data) return void (open.delete(key) && found.push({ key, data }));
      const isAwaited = had.has(key) || !whole;
      open.set(key, {
        key,
        firstTried: had.has(key) ? partition : before.firstTried,
        noneSince: isLast && isAwaited ? time : undefined,
        isNew: at === 0 ? !isAwaited : before.isNew,
      });
    });
    if (isLast || open.size === 0) break;
  }
  return [...found, ...open.values()];
}

export async function newestDataOf(app: AppContext, graph: Graph, node: Node, asset: string): Promise<NewestData> {
  const { earliest, ...time } = await newestTime(app.records, graph, asset);
  const alone = { key: undefined, data: time.newest[0], firstTried: earliest };
  if (!graph.keying) return { ...time, perKey: [alone], listed: undefined };
  // Each key runs only once, so the asset is as fresh as its latest arrival.
  if (graph.trigger === "keys") {
    const data = time.newest.reduce((a, b) => (a && a.madeAtMs >= b.madeAtMs ? a : b), alone.data);
    return { ...time, perKey: [{ ...alone, data }], listed: undefined };
  }
  const byKey = new Map(time.newest.map((data) => [partitionKeyOf(data.partition), data]));
  const list = await keyListOf(app.records, graph).catch(ignoring(NoKeysError, LostError));
  // While the list of keys cannot be read no run starts, which is when lateness matters most.
  if (!list) {
    const perKey = Array.from(byKey, ([key, data]) => ({ key, data }));
    return { ...time, perKey: perKey.length > 0 ? perKey : [alone], listed: undefined };
  }
  const lacking = list.keys.filter((key) => !byKey.has(key));
  const perKey = [
    ...list.keys.flatMap((key) => (byKey.has(key) ? { key, data: byKey.get(key) } : [])),
    ...(await searchEarlier(app, graph, node, asset, lacking)),
  ];
  return { ...time, perKey, listed: list.origin };
}
