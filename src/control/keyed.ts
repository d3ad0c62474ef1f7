// From the times that were asked for to the runs of a graph with keys.
import { UsageError } from "../model/errors.js";
import type { Graph } from "../model/graph.js";
import { keyOf, timeOf, withKey } from "../model/keyed.js";
import { patterns } from "../model/keys.js";
import { limits } from "../model/limits.js";
import { clauses, didYouMean, quote, someOf } from "../model/text.js";
import { currentKeys, NoKeysError, noteKeys } from "../records/key-sets.js";
import type { Control } from "./control.js";

export interface Keyed {
  readonly partitions: string[];
  readonly warning: string | undefined;
  /** To be awaited before the runs are started. */
  note(): Promise<void>;
}

/** @throws UsageError */
export function requireKeys({ name, keying }: Graph): void {
  if (!keying) throw new UsageError(`${name} has no keys; give it "keys" or "keys_from", or leave the key out`);
}

/** Each must be one of the graph's keys, or one that has runs. @throws UsageError */
async function checkKeys({ records }: Control, graph: Graph, asked: readonly string[]): Promise<void> {
  if (asked.length === 0) return;
  requireKeys(graph);
  const { keys } = await currentKeys(records, graph).catch((error) => {
    if (!(error instanceof NoKeysError)) throw error;
    return { keys: undefined };
  });
  // With no list to go by, the caller's word counts.
  const unknown = new Set(keys && asked);
  for (const key of keys ?? []) unknown.delete(key);
  if (unknown.size === 0) return;
  for await (const page of records.keySets.scan(patterns.keysOf(graph.name)))
    for (const { value } of page) for (const key of value.keys) unknown.delete(key);
  for (const key of unknown)
    throw new UsageError(
      clauses(
        `${graph.name} has no key ${quote(key)}`,
        didYouMean(key, keys ?? []) ?? `it has ${someOf(keys ?? [], 8) || "none"}`,
      ),
    );
}

/** The `picked` ones, sorted, or else all that the graph has now. @throws UserError */
export async function keysToRun(
  control: Control,
  graph: Graph,
  picked: readonly string[] | undefined,
): ReturnType<typeof currentKeys> {
  await checkKeys(control, graph, picked ?? []);
  return picked ? { keys: [...new Set(picked)].sort() } : currentKeys(control.records, graph);
}

/** A partition without a key stands for one with each. Those of a graph without keys stay as they are. @throws UserError */
export async function withKeys(
  control: Control,
  graph: Graph,
  asked: readonly string[],
  picked?: readonly string[],
): Promise<Keyed> {
  await checkKeys(control, graph, [...asked.flatMap((partition) => keyOf(partition) ?? []), ...(picked ?? [])]);
  if (!graph.keying) return { partitions: [...asked], warning: undefined, note: async () => {} };
  const times = asked.filter((partition) => keyOf(partition) === undefined);
  const { keys = [], warning } = times.length > 0 ? await keysToRun(control, graph, picked) : {};
  if (times.length * keys.length > limits.partitionsInRange)
    throw new UsageError(
      `that is ${times.length * keys.length} runs, past the limit of ${limits.partitionsInRange}; take it in parts, or as a backfill`,
    );
  async function note(): Promise<void> {
    for (const partition of asked) {
      const key = keyOf(partition);
      await noteKeys(
        control.records,
        graph.name,
        timeOf(partition),
        key === undefined ? { keys, whole: !picked } : { keys: [key], whole: false },
      );
    }
  }
  const partitions = asked.flatMap((partition) =>
    keyOf(partition) === undefined ? keys.map((key) => withKey(partition, key)) : partition,
  );
  const idle = partitions.length === 0 && `${graph.name} has no keys now, so there is nothing to make`;
  return { partitions: [...new Set(partitions)], warning: clauses(warning, idle) || undefined, note };
}
