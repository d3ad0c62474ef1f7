// Expands the requested periods into one partition for each of a graph's partition keys.

import type { Graph } from "../../core/graph/graph.js";
import { limits } from "../../core/limits.js";
import {
  partitionKeyHint,
  partitionKeyOf,
  partitionKeyPattern,
  shownPartitionKey,
  timeOf,
  withKey,
} from "../../core/partitions/partition-keys.js";
import { keyPatterns } from "../../core/records/store-keys.js";
import { safeKey } from "../../core/runs/ids.js";
import { currentKeys, keysCoveringEach, NoKeysError, recordKeys } from "../../engine/sources/partition-keys.js";
import { ignoring, UsageError } from "../../util/errors.js";
import { clauses, didYouMean, quote, someOf } from "../../util/text.js";
import type { AppContext } from "../context.js";

export interface KeyedPartitions {
  readonly partitions: string[];
  readonly warning: string | undefined;
  /** Stores the keys of each period. Await it before starting the runs. */
  storeKeys(): Promise<void>;
}

/** @throws UsageError if the graph has no partition keys. */
export function requireKeys({ name, keying }: Graph): void {
  if (!keying) throw new UsageError(`${name} has no keys; give it "keys" or "keys_from", or leave the key out`);
}

export const noKeysMessage = ({ name }: Graph): string =>
  `${name} has no partition keys now, so there is nothing to run`;

/** Finds the known partition key that was typed literally, as freshet shows it, or as tasks see it. */
export function findTypedKey(typed: string, known: ReadonlySet<string>): string | undefined {
  if (known.has(typed)) return typed;
  return /^"|=/.test(typed)
    ? [...known].find((key) => shownPartitionKey(key) === typed || safeKey(key) === typed)
    : undefined;
}

/** Returns the graph's current partition keys, or undefined while its list of keys is not available. */
export const currentKeysIfAny = ({ records }: AppContext, graph: Graph): Promise<readonly string[] | undefined> =>
  currentKeys(records, graph).catch(ignoring(NoKeysError));

/** Returns the current keys. If one of `wanted` is not among them, adds all the keys that any period has had. */
async function keysKnownFor(
  app: AppContext,
  graph: Graph,
  current: readonly string[],
  wanted: readonly string[],
): Promise<Set<string>> {
  const known = new Set(current);
  if (wanted.every((key) => known.has(key))) return known;
  for await (const page of app.records.keySets.scan(keyPatterns.keysOf(graph.name)))
    for (const { value } of page) for (const key of value.keys) known.add(key);
  return known;
}

/** Resolves a typed value to one known key, or else to several known keys separated by commas. */
function resolveTyped(typed: string, known: ReadonlySet<string>): string[] {
  const whole = findTypedKey(typed, known);
  const parts = whole === undefined ? typed.split(",").map((part) => findTypedKey(part, known)) : [whole];
  return parts.every((part) => part !== undefined) ? parts : [typed];
}

/** Returns the partition keys that `--key` stands for. A key that the graph never had stays as it was typed. */
export async function resolveKeys(app: AppContext, graph: Graph, typed: readonly string[]): Promise<string[]> {
  const known = await keysKnownFor(app, graph, (await currentKeysIfAny(app, graph)) ?? [], typed);
  return typed.flatMap((each) => resolveTyped(each, known));
}

/** Maps each typed value to its keys. @throws UsageError for a key that is not current and has no runs. */
async function checkedKeys(app: AppContext, graph: Graph, typed: readonly string[]): Promise<Map<string, string[]>> {
  if (typed.length === 0) return new Map();
  requireKeys(graph);
  const current = await currentKeysIfAny(app, graph);
  const known = await keysKnownFor(app, graph, current ?? [], typed);
  const found = new Map(typed.map((each) => [each, resolveTyped(each, known)]));
  // Without a list of keys, any well-formed key is accepted.
  const unknown = [...found.values()]
    .flat()
    .find((key) => (current ? !known.has(key) : !partitionKeyPattern.test(key)));
  if (unknown === undefined) return found;
  const hint = current && (didYouMean(unknown, current) ?? `it has ${someOf(current.map(listedKey), 8) || "none"}`);
  throw new UsageError(clauses(`${graph.name} has no key ${quote(unknown)}`, hint ?? partitionKeyHint));
}

const listedKey = (key: string): string => (key.includes(",") ? quote(key) : shownPartitionKey(key));

/** Returns the checked and sorted partition keys that `picked` stands for. @throws UserError */
export async function pickedKeys(app: AppContext, graph: Graph, picked: readonly string[]): Promise<string[]> {
  return [...new Set([...(await checkedKeys(app, graph, picked)).values()].flat())].sort();
}

/**
 * Maps each period to the `picked` keys, or else to the current keys and its own. @throws UserError past `most` runs.
 */
export async function keysByTime(
  { records }: AppContext,
  graph: Graph,
  times: readonly string[],
  { picked, current }: { readonly picked?: readonly string[]; readonly current: readonly string[] },
  most: { readonly runs: number; readonly wayOut: string },
): Promise<Map<string, readonly string[]>> {
  let runs = times.length * (picked ?? current).length;
  const found = new Map(times.map((time) => [time, picked ?? current]));
  for await (const [time, keys] of picked ? [] : keysCoveringEach(records, graph.name, times, current)) {
    if (runs > most.runs) break;
    runs += keys.length - current.length;
    found.set(time, keys);
  }
  if (runs > most.runs) throw new UsageError(`that is ${runs} runs, past the limit of ${most.runs}; ${most.wayOut}`);
  return found;
}

/**
 * Expands each partition without a key into one for each key, if the graph has keys. The partition `none` never ends,
 * so keys that have left the list count for it only with `stale`.
 * @throws UserError
 */
export async function expandKeys(
  app: AppContext,
  graph: Graph,
  typed: readonly string[],
  typedKeys?: readonly string[],
  { stale = false }: { readonly stale?: boolean } = { stale: true },
): Promise<KeyedPartitions> {
  const { records } = app;
  const inPartitions = typed.flatMap((partition) => partitionKeyOf(partition) ?? []);
  const named = await checkedKeys(app, graph, inPartitions);
  const picked = typedKeys && (await pickedKeys(app, graph, typedKeys));
  if (!graph.keying) return { partitions: [...typed], warning: undefined, storeKeys: async () => {} };
  const times = typed.filter((partition) => partitionKeyOf(partition) === undefined);
  const current = times.length > 0 && !picked ? await currentKeys(records, graph) : [];
  const most = { runs: limits.partitionsInRange, wayOut: "split the range, or use a backfill" };
  const withOldKeys = times.filter((time) => stale || time !== "none");
  const covered = await keysByTime(app, graph, withOldKeys, { picked, current }, most);
  const asked = typed.map((partition) => {
    const key = partitionKeyOf(partition);
    const keys = key === undefined ? (covered.get(partition) ?? picked ?? current) : (named.get(key) ?? []);
    return { time: timeOf(partition), keys, whole: key === undefined && !picked };
  });
  async function storeKeys(): Promise<void> {
    for (const { time, ...added } of asked) await recordKeys(records, graph.name, time, added);
  }
  const partitions = new Set(asked.flatMap(({ time, keys }) => keys.map((key) => withKey(time, key))));
  const warning = partitions.size === 0 && typed.length > 0 ? noKeysMessage(graph) : undefined;
  return { partitions: [...partitions], warning, storeKeys };
}
