// Reads a graph's current partition keys, and records the keys that each period has runs for.

import type { Graph } from "../../core/graph/graph.js";
import { formatBytes, limits } from "../../core/limits.js";
import { type ListedItems, parseKeyList } from "../../core/partitions/key-list.js";
import type { KeysRecord } from "../../core/records/records.js";
import { keyPatterns, storeKeys } from "../../core/records/store-keys.js";
import { versionOf } from "../../core/staleness/fingerprint.js";
import { noSync, type Records } from "../../storage/records/records.js";
import { fullOutput, ignoreRemoved } from "../../storage/records/trimmed-records.js";
import { UserError } from "../../util/errors.js";
import type { Json } from "../../util/json/text.js";
import { clauses } from "../../util/text.js";
import { keyedTimes, newestSuccess } from "./newest-success.js";
import { assetIdFor, type OnRead, producerOf, reportRunsRead } from "./producers.js";

/** The asset in `keys_from` provides no usable list. */
export class NoKeysError extends UserError {}

/** The list is not valid. Skipping a bad item would make every total over the keys wrong. */
export class BadKeysError extends NoKeysError {
  constructor(
    message: string,
    readonly listedAtMs: number,
  ) {
    super(message);
  }
}

/** Nothing has materialized the asset in `keys_from` so far. */
export class NoListYetError extends NoKeysError {}

export interface KeyList {
  /** Sorted. */
  readonly keys: readonly string[];
  readonly items?: ListedItems;
  /** With `keys_from`: the result that holds the list, and when it was made. */
  readonly origin?: {
    readonly producer: Graph;
    readonly assetId: string;
    readonly partition: string;
    readonly atMs: number;
  };
}

export const keysAssetOf = ({ keying }: Pick<Graph, "keying">): string | undefined =>
  keying && "from" in keying ? keying.from : undefined;

/**
 * Returns the keys that a period gets runs for, besides those that it already has, sorted. With `trigger = "keys"` a key
 * belongs to one period, so those that have one are left out.
 * @throws NoKeysError
 */
export async function currentKeys(records: Records, graph: Graph, onRead?: OnRead): Promise<readonly string[]> {
  const { keys } = await keyListOf(records, graph, onRead);
  if (graph.trigger !== "keys" || graph.partitioning.kind === "none") return keys;
  reportRunsRead(graph, onRead);
  const left = new Set(keys);
  for await (const page of records.keySets.scan(keyPatterns.keysOf(graph.name)))
    for (const { value } of page) for (const key of value.keys) left.delete(key);
  return [...left];
}

const aboutList = (graph: Graph, why: string): string =>
  `${graph.name} takes its keys from ${keysAssetOf(graph)}, ${why}`;

/** Parses one output of the asset that lists a graph's keys. @throws NoKeysError */
export function itemsIn(graph: Graph, output: Json, { producer, atMs }: NonNullable<KeyList["origin"]>): ListedItems {
  const parsed = parseKeyList(output);
  if (!("problem" in parsed)) return parsed;
  const advice = parsed.isOfItems && `fix the list, and run ${producer.name} again`;
  throw new BadKeysError(clauses(aboutList(graph, parsed.problem), advice), atMs);
}

/** The list that each graph read last, since every one of its runs needs it. */
const lastLists = new WeakMap<Graph, { readonly id: string; readonly list: KeyList }>();

/** Returns the keys that a graph lists now, or none if it has no keys. @throws NoKeysError */
export async function keyListOf(records: Records, graph: Graph, onRead?: OnRead): Promise<KeyList> {
  const { keying } = graph;
  if (!keying || "listed" in keying) return { keys: keying?.listed ?? [] };
  const assetId = await assetIdFor(records, graph, keying.from, onRead);
  const producer = await producerOf(records, graph, assetId, onRead);
  if (!producer)
    throw new NoListYetError(
      aboutList(graph, "which no graph of this store produces; publish or run that graph first"),
    );
  if (producer.keying)
    throw new NoKeysError(aboutList(graph, "which has keys itself; produce the list in a graph without keys"));
  reportRunsRead(producer, onRead);
  const [partition = "", record] = (await newestSuccess(records, producer, assetId)) ?? [];
  if (!record)
    throw new NoListYetError(aboutList(graph, `which has not been materialized yet; run ${producer.name} first`));
  const origin = { producer, assetId, partition, atMs: record.terminated_at_ms };
  const [id, last] = [`${assetId} ${versionOf(record)}`, lastLists.get(graph)];
  if (last?.id === id) return { ...last.list, origin };
  const output = await fullOutput(records, record).catch(ignoreRemoved);
  if (output === undefined) return keyListOf(records, graph, onRead);
  const items = itemsIn(graph, output, origin);
  const list = { keys: [...items.keys()].sort(), items, origin };
  lastLists.set(graph, { id, list });
  return list;
}

export const keysAt = (records: Records, graph: string, time: string): Promise<KeysRecord | undefined> =>
  records.keySets.read(storeKeys.keysAt(graph, time));

/** Returns today's keys and those that the period had earlier, sorted. A roll-up still reads the earlier ones. */
export async function keysCovering(
  records: Records,
  graph: string,
  time: string,
  today: readonly string[],
): Promise<readonly string[]> {
  const earlier = (await keysAt(records, graph, time))?.keys;
  const all = earlier && new Set([...today, ...earlier]);
  return all && all.size > today.length ? [...all].sort() : today;
}

/** Yields `keysCovering` for many periods, reading only those that have recorded keys. */
export async function* keysCoveringEach(
  records: Records,
  graph: string,
  times: readonly string[],
  today: readonly string[],
): AsyncGenerator<[time: string, keys: readonly string[]]> {
  const recorded = new Set(times.length > 1 ? await keyedTimes(records, graph) : times);
  for (const time of times) yield [time, recorded.has(time) ? await keysCovering(records, graph, time, today) : today];
}

/** Adds keys to a period. This must precede their runs, so that a reader of all keys waits for them all. */
export function recordKeys({ keySets }: Records, graph: string, time: string, added: KeysRecord): Promise<void> {
  const add = (before: KeysRecord = { keys: [], whole: false }): KeysRecord | undefined => {
    const keys = [...new Set([...before.keys, ...added.keys])];
    const whole = before.whole || added.whole;
    if (keys.length === before.keys.length && whole === before.whole) return undefined;
    if (Buffer.byteLength(JSON.stringify(keys)) <= limits.keysBytes) return { ...before, keys: keys.sort(), whole };
    throw new UserError(
      `the keys of ${graph} are past the limit of ${formatBytes(limits.keysBytes)} together; make them shorter${time === "none" ? ", let retention remove old runs, or use time partitions" : ""}`,
    );
  };
  return keySets.modify(storeKeys.keysAt(graph, time), add, noSync);
}

export function dropKey({ keySets }: Records, graph: string, time: string, key: string): Promise<void> {
  const drop = (before: KeysRecord | undefined): KeysRecord | undefined =>
    before?.keys.includes(key)
      ? { ...before, keys: before.keys.filter((each) => each !== key), dropped: (before.dropped ?? 0) + 1 }
      : undefined;
  return keySets.modify(storeKeys.keysAt(graph, time), drop, noSync);
}
