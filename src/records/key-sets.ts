// Reads a graph's current partition keys, and records the keys that each time has runs for.
import { UserError } from "../model/errors.js";
import type { Graph } from "../model/graph.js";
import { itemsOf, textOf } from "../model/json.js";
import { keyHint, keyShape } from "../model/keyed.js";
import { keys, lastName, patterns } from "../model/keys.js";
import { formatBytes, limits } from "../model/limits.js";
import type { KeysRecord } from "../model/records.js";
import { clauses, plural, shorten, someOf } from "../model/text.js";
import { newestSuccess } from "./newest.js";
import { assetOutput, unlessReplaced } from "./outputs.js";
import { noticeRunsOf, type OnRead, producerOf } from "./producers.js";
import { ordered, type Records } from "./records.js";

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
  readonly made?: { readonly graph: string; readonly atMs: number } | undefined;
}

/** Returns a graph's partition keys, sorted, or none if it has no keys. @throws NoKeysError */
export const currentKeys = async (records: Records, graph: Graph, notice?: OnRead): Promise<readonly string[]> =>
  (await keyListOf(records, graph, notice)).keys;

/** Returns a graph's partition keys, and where they came from. @throws NoKeysError */
export async function keyListOf(records: Records, graph: Graph, notice?: OnRead): Promise<KeyList> {
  const { keying } = graph;
  if (!keying || "listed" in keying) return { keys: keying?.listed ?? [] };
  const refused = (why: string): NoKeysError =>
    new NoKeysError(`${graph.name} takes its keys from ${keying.from}, ${why}`);
  const producer = await producerOf(records, graph, keying.from, notice);
  if (!producer) throw refused("which no graph of this store makes; publish or run that graph first");
  if (producer.keying) throw refused("which has keys itself; make the list in a graph without");
  noticeRunsOf(producer, notice);
  const [, record] = (await newestSuccess(records, producer, keying.from)) ?? [];
  if (!record) throw refused(`which has not been made yet; make a run of ${producer.name} first`);
  const output = await assetOutput(records, record).catch(unlessReplaced);
  if (output === undefined) return keyListOf(records, graph, notice);
  if (output[0] !== "[") throw refused(`whose output must be an array of keys, and is ${shorten(output, 60)}`);
  const [good, bad] = [new Set<string>(), [] as string[]];
  for (const item of itemsOf(output)) {
    if (/^["\d-]/.test(item) && keyShape.test(textOf(item))) good.add(textOf(item));
    else bad.push(shorten(item, 60));
    if (good.size > limits.keys)
      throw refused(`which lists more than the limit of ${limits.keys}; let a key stand for a group`);
  }
  if (bad.length > 0) {
    const { message } = refused(`which lists ${plural(bad.length, "item")} that cannot be a key: ${someOf(bad)}`);
    const wayOut = `mend the list, and run ${producer.name} again`;
    throw new BadKeysError(clauses(message, keyHint, wayOut), record.terminated_at_ms);
  }
  return { keys: [...good].sort(), made: { graph: producer.name, atMs: record.terminated_at_ms } };
}

export async function keysAt(records: Records, graph: string, time: string): Promise<KeysRecord | undefined> {
  return (await records.keySets.get(keys.keysAt(graph, time)))?.value;
}

/** Returns today's keys and those that the time had earlier, sorted. A roll-up still reads the earlier ones. */
export async function keysCovering(
  records: Records,
  graph: string,
  time: string,
  today: readonly string[],
): Promise<readonly string[]> {
  const had = (await keysAt(records, graph, time))?.keys;
  const all = had && new Set([...today, ...had]);
  return all && all.size > today.length ? [...all].sort() : today;
}

/** Yields `keysCovering` for many times, reading only those that have recorded keys. */
export async function* keysCoveringEach(
  records: Records,
  graph: string,
  times: readonly string[],
  today: readonly string[],
): AsyncGenerator<[time: string, keys: readonly string[]]> {
  const noted = new Set(times.length > 1 ? (await records.keySets.keys(patterns.keysOf(graph))).map(lastName) : times);
  for (const time of times) yield [time, noted.has(time) ? await keysCovering(records, graph, time, today) : today];
}

/** Updates the keys of a time. `change` returns its argument to write nothing. */
async function changeKeys(
  records: Records,
  graph: string,
  time: string,
  change: (before: KeysRecord) => KeysRecord,
): Promise<void> {
  const key = keys.keysAt(graph, time);
  for (;;) {
    const stored = await records.keySets.get(key);
    const before = stored?.value ?? { keys: [], whole: false };
    const after = change(before);
    if (after === before) return;
    if (Buffer.byteLength(JSON.stringify(after.keys)) > limits.keysBytes)
      throw new UserError(
        `the keys of ${graph} are past the limit of ${formatBytes(limits.keysBytes)} together; make them shorter`,
      );
    if ((await records.keySets.update(key, after, stored?.revision ?? 0, ordered)) !== "conflict") return;
  }
}

/** Adds keys to a time. Call this before starting their runs, so that a reader of all keys waits for them all. */
export const noteKeys = (records: Records, graph: string, time: string, added: KeysRecord): Promise<void> =>
  changeKeys(records, graph, time, (before) => {
    const all = new Set([...before.keys, ...added.keys]);
    const whole = before.whole || added.whole;
    return all.size === before.keys.length && whole === before.whole
      ? before
      : { ...before, keys: [...all].sort(), whole };
  });

export const dropKey = (records: Records, graph: string, time: string, key: string): Promise<void> =>
  changeKeys(records, graph, time, (before) =>
    before.keys.includes(key)
      ? { ...before, keys: before.keys.filter((each) => each !== key), dropped: (before.dropped ?? 0) + 1 }
      : before,
  );
