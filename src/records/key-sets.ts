// The keys that a graph has now, and those that each time has runs for.
import { UserError } from "../model/errors.js";
import type { Graph } from "../model/graph.js";
import { itemsOf, textOf } from "../model/json.js";
import { keyHint, keyShape } from "../model/keyed.js";
import { keys } from "../model/keys.js";
import { formatBytes, limits } from "../model/limits.js";
import type { KeysRecord } from "../model/records.js";
import { plural, shorten, someOf } from "../model/text.js";
import { newestSuccess } from "./newest.js";
import { noticeRunsOf, type OnRead, producerOf } from "./producers.js";
import { ordered, type Records } from "./records.js";
import { loadOutput } from "./values.js";

export interface CurrentKeys {
  /** Sorted. */
  readonly keys: readonly string[];
  /** One bad name in a list must not stop the runs of all the others. */
  readonly warning?: string | undefined;
}

/** The asset of `keys_from` has no list to give. */
export class NoKeysError extends UserError {}

/** None, for a graph without keys. @throws NoKeysError */
export async function currentKeys(records: Records, graph: Graph, notice?: OnRead): Promise<CurrentKeys> {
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
  const output = await loadOutput(records.blobs, record);
  if (output[0] !== "[") throw refused(`whose output must be an array of keys, and is ${shorten(output, 60)}`);
  const [good, bad] = [new Set<string>(), [] as string[]];
  for (const item of itemsOf(output)) {
    if (/^["\d]/.test(item) && keyShape.test(textOf(item))) good.add(textOf(item));
    else bad.push(shorten(item, 60));
    if (good.size > limits.keys)
      throw refused(`which lists more than the limit of ${limits.keys}; let a key stand for a group`);
  }
  const warning = `${graph.name} leaves out ${plural(bad.length, "item")} of ${keying.from}: ${someOf(bad)}; ${keyHint}`;
  return { keys: [...good].sort(), warning: bad.length > 0 ? warning : undefined };
}

export async function keysAt(records: Records, graph: string, time: string): Promise<KeysRecord | undefined> {
  return (await records.keySets.get(keys.keysAt(graph, time)))?.value;
}

/** `change` gives the same record to leave it as it is. */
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

/** Before their runs are started, so that whoever reads all keys of that time waits for them all. */
export const noteKeys = (records: Records, graph: string, time: string, added: KeysRecord): Promise<void> =>
  changeKeys(records, graph, time, (before) => {
    const all = new Set([...before.keys, ...added.keys]);
    const whole = before.whole || added.whole;
    return all.size === before.keys.length && whole === before.whole ? before : { keys: [...all].sort(), whole };
  });

export const dropKey = (records: Records, graph: string, time: string, key: string): Promise<void> =>
  changeKeys(records, graph, time, (before) =>
    before.keys.includes(key) ? { ...before, keys: before.keys.filter((each) => each !== key) } : before,
  );
