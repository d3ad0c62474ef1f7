// Reads a graph's current partition keys, and records the keys that each period has runs for.

import type { Graph } from "../../core/graph/graph.js";
import { formatBytes, limits } from "../../core/limits.js";
import { partitionKeyHint, partitionKeyPattern } from "../../core/partitions/partition-keys.js";
import type { KeysRecord } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import { noSync, type Records } from "../../storage/records/records.js";
import { fullOutput, ignoreRemoved } from "../../storage/records/trimmed-records.js";
import { UserError } from "../../util/errors.js";
import { jsonItems, unquoteJson } from "../../util/json/text.js";
import { clauses, plural, shorten, someOf } from "../../util/text.js";
import { keyedTimes, newestSuccess } from "./newest-success.js";
import { assetIdFor, type OnRead, producerOf, reportRunsRead } from "./producers.js";

/** The asset in `keys_from` provides no usable list. */
export class NoKeysError extends UserError {}

/** The list has an item that is not a valid key. Skipping the item would make every total over the keys wrong. */
export class BadKeysError extends NoKeysError {
  constructor(
    message: string,
    readonly listedAtMs: number,
  ) {
    super(message);
  }
}

export interface KeyList {
  /** Sorted. */
  readonly keys: readonly string[];
  /** With `keys_from`: the graph that produced the list, and when. */
  readonly origin?: { readonly graph: string; readonly atMs: number } | undefined;
}

/** Returns a graph's partition keys, sorted, or none if it has no keys. @throws NoKeysError */
export const currentKeys = async (records: Records, graph: Graph, onRead?: OnRead): Promise<readonly string[]> =>
  (await keyListOf(records, graph, onRead)).keys;

/** Like `currentKeys`, with the keys' origin. */
export async function keyListOf(records: Records, graph: Graph, onRead?: OnRead): Promise<KeyList> {
  const { keying } = graph;
  if (!keying || "listed" in keying) return { keys: keying?.listed ?? [] };
  const noKeys = (why: string): NoKeysError =>
    new NoKeysError(`${graph.name} takes its keys from ${keying.from}, ${why}`);
  const assetId = await assetIdFor(records, graph, keying.from, onRead);
  const producer = await producerOf(records, graph, assetId, onRead);
  if (!producer) throw noKeys("which no graph of this store produces; publish or run that graph first");
  if (producer.keying) throw noKeys("which has keys itself; produce the list in a graph without keys");
  reportRunsRead(producer, onRead);
  const [, record] = (await newestSuccess(records, producer, assetId)) ?? [];
  if (!record) throw noKeys(`which has not been materialized yet; run ${producer.name} first`);
  const output = await fullOutput(records, record).catch(ignoreRemoved);
  if (output === undefined) return keyListOf(records, graph, onRead);
  if (output[0] !== "[") throw noKeys(`whose output must be an array of keys, and is ${shorten(output, 60)}`);
  const [good, bad] = [new Set<string>(), [] as string[]];
  for (const item of jsonItems(output)) {
    if (/^["\d-]/.test(item) && partitionKeyPattern.test(unquoteJson(item))) good.add(unquoteJson(item));
    else bad.push(shorten(item, 60));
    if (good.size > limits.keys)
      throw noKeys(`which lists more than the limit of ${limits.keys}; let a key stand for a group`);
  }
  if (bad.length > 0) {
    const { message } = noKeys(`which lists ${plural(bad.length, "item")} that cannot be a key: ${someOf(bad)}`);
    const advice = `fix the list, and run ${producer.name} again`;
    throw new BadKeysError(clauses(message, partitionKeyHint, advice), record.terminated_at_ms);
  }
  return { keys: [...good].sort(), origin: { graph: producer.name, atMs: record.terminated_at_ms } };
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
      `the keys of ${graph} are past the limit of ${formatBytes(limits.keysBytes)} together; make them shorter`,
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
