// Finds an asset's newest data: the latest time that has any, and the latest partition of each partition key.
import { inBatches } from "../model/batched-reads.js";
import { dataAtMs, dueAtMs } from "../model/freshness.js";
import type { Graph, Node } from "../model/graph.js";
import { afterTimes, keyOf, timeOf, withKey } from "../model/keyed.js";
import { keys, lastName, patterns } from "../model/keys.js";
import type { NodeRecord } from "../model/records.js";
import { type KeyList, keyListOf, keysAt, NoKeysError } from "../records/key-sets.js";
import { lastSuccessBefore, latestFirst } from "../records/newest.js";
import { getAbridged } from "../records/outputs.js";
import type { Records } from "../records/records.js";
import { LostError } from "../store/store.js";
import type { Control } from "./control.js";

export interface Data {
  readonly partition: string;
  readonly madeAtMs: number;
  /** The partition's latest result, which may be a skip or a failure that came after its data. */
  readonly record: NodeRecord;
}

/** The newest data of one current partition key, or of a whole graph without keys. */
export interface Reach {
  readonly key: string | undefined;
  readonly data?: Data | undefined;
  /** The earliest partition that was requested, if there is no data. */
  readonly firstTried?: string | undefined;
  /** The time at which the search gave up, if it found no data. There may be older data. */
  readonly noneSince?: string | undefined;
  /** True if the key appeared after the keys of the latest time were stored, so it has had no chance to run. */
  readonly isNew?: boolean | undefined;
}

export interface NewestData {
  /** The data of the latest time that has any. */
  readonly newest: readonly Data[];
  /** The latest partition that has a result, if it failed or was skipped. With keys, any such partition of its time. */
  readonly failed: string | undefined;
  readonly skipped: string | undefined;
  readonly reaches: readonly Reach[];
  readonly listed: KeyList["made"];
}

/** How many times a key's data is searched for, beyond the times that could make it fresh. */
const timesBeyond = 30;

const lastTimeOf = ({ partitioning }: Graph): string => (partitioning.kind === "none" ? "~" : afterTimes);

async function dataIn(records: Records, partition: string, record: NodeRecord): Promise<Data | undefined> {
  const madeAtMs = dataAtMs(record) ?? (await lastSuccessBefore(records, record))?.terminated_at_ms;
  return madeAtMs === undefined ? undefined : { partition, madeAtMs, record };
}

async function newestTime(records: Records, graph: Graph, asset: string) {
  const newest: Data[] = [];
  let [latest, earliest, failed, skipped]: (string | undefined)[] = [];
  for await (const [partition, record] of latestFirst(records, asset, lastTimeOf(graph))) {
    const time = timeOf(partition);
    if (newest[0] && timeOf(newest[0].partition) !== time) break;
    latest ??= time;
    earliest = partition;
    if (time === latest && record.status === "failed") failed ??= partition;
    if (time === latest && record.skipped) skipped ??= partition;
    const data = await dataIn(records, partition, record);
    if (data) newest.push(data);
  }
  return { newest, earliest, failed, skipped };
}

/** Searches earlier times for the keys that the newest time lacks. It reads the results of those keys only. */
async function reachesOf(
  { records, world }: Control,
  graph: Graph,
  { freshWithinMs = 0 }: Node,
  asset: string,
  lacking: readonly string[],
): Promise<Reach[]> {
  if (lacking.length === 0) return [];
  const times = (await records.keySets.keys(patterns.keysOf(graph.name))).map(lastName);
  const open = new Map(lacking.map((key): [string, Reach] => [key, { key }]));
  const found: Reach[] = [];
  let beyond = 0;
  for (const [at, time] of times
    .filter((each) => each < lastTimeOf(graph))
    .reverse()
    .entries()) {
    const { keys: noted, whole = false } = (await keysAt(records, graph.name, time)) ?? {};
    const had = new Set(noted);
    const isLast = dueAtMs(graph, time) + freshWithinMs < world.clock.now() && ++beyond > timesBeyond;
    await inBatches([...open], async ([key, before]) => {
      const partition = withKey(time, key);
      const record = had.has(key) ? (await getAbridged(records, keys.asset(asset, partition)))?.value : undefined;
      const data = record && (await dataIn(records, partition, record));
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

export async function newestDataOf(control: Control, graph: Graph, node: Node, asset: string): Promise<NewestData> {
  const { earliest, ...time } = await newestTime(control.records, graph, asset);
  const alone = { key: undefined, data: time.newest[0], firstTried: earliest };
  if (!graph.keying) return { ...time, reaches: [alone], listed: undefined };
  const byKey = new Map(time.newest.map((data) => [keyOf(data.partition), data]));
  const list = await keyListOf(control.records, graph).catch((error) =>
    error instanceof NoKeysError || error instanceof LostError ? undefined : Promise.reject(error),
  );
  // While the list of keys cannot be read no run starts, which is when lateness matters most.
  if (!list) {
    const reaches = Array.from(byKey, ([key, data]) => ({ key, data }));
    return { ...time, reaches: reaches.length > 0 ? reaches : [alone], listed: undefined };
  }
  const lacking = list.keys.filter((key) => !byKey.has(key));
  const reaches = [
    ...list.keys.flatMap((key) => (byKey.has(key) ? { key, data: byKey.get(key) } : [])),
    ...(await reachesOf(control, graph, node, asset, lacking)),
  ];
  return { ...time, reaches, listed: list.made };
}
