// Expands the requested times into one partition for each of a graph's partition keys.

import { UsageError } from "../model/errors.js";
import type { Graph } from "../model/graph.js";
import { safeKey } from "../model/ids.js";
import { keyHint, keyOf, keyShape, shownBy, timeOf, withKey } from "../model/keyed.js";
import { patterns } from "../model/keys.js";
import { limits } from "../model/limits.js";
import { clauses, didYouMean, quote, someOf } from "../model/text.js";
import { currentKeys, keysCoveringEach, NoKeysError, noteKeys } from "../records/key-sets.js";
import type { Control } from "./control.js";

export interface Keyed {
  readonly partitions: string[];
  readonly warning: string | undefined;
  /** Stores the keys of each time. Await it before starting the runs. */
  note(): Promise<void>;
}

/** @throws UsageError if the graph has no partition keys. */
export function requireKeys({ name, keying }: Graph): void {
  if (!keying) throw new UsageError(`${name} has no keys; give it "keys" or "keys_from", or leave the key out`);
}

export const hasNoKeys = ({ name }: Graph): string => `${name} has no keys now, so there is nothing to make`;

/** Finds the known partition key that was typed literally, as freshet shows it, or as tasks see it. */
export function keySpelled(typed: string, known: ReadonlySet<string>): string | undefined {
  if (known.has(typed)) return typed;
  return /^"|=/.test(typed) ? [...known].find((key) => shownBy(key) === typed || safeKey(key) === typed) : undefined;
}

/** Returns the graph's current partition keys, or undefined while its list of keys is not available. */
const listed = ({ records }: Control, graph: Graph): Promise<readonly string[] | undefined> =>
  currentKeys(records, graph).catch((error) => (error instanceof NoKeysError ? undefined : Promise.reject(error)));

/** Returns the current keys. If one of `wanted` is not among them, adds all the keys that any time has had. */
async function keysAround(
  control: Control,
  graph: Graph,
  today: readonly string[],
  wanted: readonly string[],
): Promise<Set<string>> {
  const known = new Set(today);
  if (wanted.every((key) => known.has(key))) return known;
  for await (const page of control.records.keySets.scan(patterns.keysOf(graph.name)))
    for (const { value } of page) for (const key of value.keys) known.add(key);
  return known;
}

/** Resolves a typed value to one known key, or else to several known keys separated by commas. */
function meant(typed: string, known: ReadonlySet<string>): string[] {
  const whole = keySpelled(typed, known);
  const parts = whole === undefined ? typed.split(",").map((part) => keySpelled(part, known)) : [whole];
  return parts.every((part) => part !== undefined) ? parts : [typed];
}

/** Returns the partition keys that `--key` stands for. A key that the graph never had stays as it was typed. */
export async function keysMeant(control: Control, graph: Graph, typed: readonly string[]): Promise<string[]> {
  const known = await keysAround(control, graph, (await listed(control, graph)) ?? [], typed);
  return typed.flatMap((each) => meant(each, known));
}

/** Maps each typed value to its keys. @throws UsageError for a key that is not current and has no runs. */
async function checkedKeys(control: Control, graph: Graph, typed: readonly string[]): Promise<Map<string, string[]>> {
  if (typed.length === 0) return new Map();
  requireKeys(graph);
  const today = await listed(control, graph);
  const known = await keysAround(control, graph, today ?? [], typed);
  const found = new Map(typed.map((each) => [each, meant(each, known)]));
  // Without a list of keys, any well-formed key is accepted.
  const unknown = [...found.values()].flat().find((key) => (today ? !known.has(key) : !keyShape.test(key)));
  if (unknown === undefined) return found;
  const hint = today && (didYouMean(unknown, today) ?? `it has ${someOf(today.map(listedKey), 8) || "none"}`);
  throw new UsageError(clauses(`${graph.name} has no key ${quote(unknown)}`, hint ?? keyHint));
}

const listedKey = (key: string): string => (key.includes(",") ? quote(key) : shownBy(key));

/** Returns the checked and sorted partition keys that `picked` stands for. @throws UserError */
export async function pickedKeys(control: Control, graph: Graph, picked: readonly string[]): Promise<string[]> {
  return [...new Set([...(await checkedKeys(control, graph, picked)).values()].flat())].sort();
}

/** Maps each time to the `picked` keys, or else to the current keys and its own. @throws UserError past `most` runs. */
export async function keysByTime(
  { records }: Control,
  graph: Graph,
  times: readonly string[],
  { picked, today }: { readonly picked?: readonly string[] | undefined; readonly today: readonly string[] },
  most: { readonly runs: number; readonly wayOut: string },
): Promise<Map<string, readonly string[]>> {
  let runs = times.length * (picked ?? today).length;
  const found = new Map(times.map((time) => [time, picked ?? today]));
  for await (const [time, keys] of picked ? [] : keysCoveringEach(records, graph.name, times, today)) {
    if (runs > most.runs) break;
    runs += keys.length - today.length;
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
export async function withKeys(
  control: Control,
  graph: Graph,
  typed: readonly string[],
  typedKeys?: readonly string[],
  { stale = false }: { readonly stale?: boolean | undefined } = { stale: true },
): Promise<Keyed> {
  const { records } = control;
  const named = await checkedKeys(
    control,
    graph,
    typed.flatMap((partition) => keyOf(partition) ?? []),
  );
  const picked = typedKeys && (await pickedKeys(control, graph, typedKeys));
  if (!graph.keying) return { partitions: [...typed], warning: undefined, note: async () => {} };
  const times = typed.filter((partition) => keyOf(partition) === undefined);
  const today = times.length > 0 && !picked ? await currentKeys(records, graph) : [];
  const most = { runs: limits.partitionsInRange, wayOut: "take it in parts, or as a backfill" };
  const covered = await keysByTime(
    control,
    graph,
    times.filter((time) => stale || time !== "none"),
    { picked, today },
    most,
  );
  const asked = typed.map((partition) => {
    const key = keyOf(partition);
    const keys = key === undefined ? (covered.get(partition) ?? picked ?? today) : (named.get(key) ?? []);
    return { time: timeOf(partition), keys, whole: key === undefined && !picked };
  });
  async function note(): Promise<void> {
    for (const { time, ...added } of asked) await noteKeys(records, graph.name, time, added);
  }
  const partitions = new Set(asked.flatMap(({ time, keys }) => keys.map((key) => withKey(time, key))));
  const warning = partitions.size === 0 ? hasNoKeys(graph) : undefined;
  return { partitions: [...partitions], warning, note };
}
