// Keys by times: which keys a graph has, and how the run of each stands.
import type { Graph } from "../model/graph.js";
import { withKey } from "../model/keyed.js";
import { keys, patterns } from "../model/keys.js";
import type { RunState } from "../model/statuses.js";
import { currentKeys, NoKeysError } from "../records/key-sets.js";
import type { Control } from "./control.js";

export interface KnownKeys {
  /** Sorted, with those that have gone but had a run lately. */
  readonly all: readonly string[];
  readonly current: ReadonlySet<string>;
  readonly warning: string | undefined;
}

export interface KeyColumn {
  readonly partition: string;
  /** In the order of the keys that were asked for. */
  readonly cells: readonly (RunState | "missing")[];
}

/** A key that has gone is looked for in so many times, since each time's record may hold every key. */
const timesLookedAt = 30;

export async function knownKeys({ records }: Control, graph: Graph, upTo = "~"): Promise<KnownKeys> {
  // The history is worth showing even while the list cannot be read.
  let warning: string | undefined;
  const current = await currentKeys(records, graph).catch((error) => {
    if (!(error instanceof NoKeysError)) throw error;
    warning = error.message;
    return [];
  });
  const sets = await records.keySets.list({
    pattern: patterns.keysOf(graph.name),
    from: keys.keysAt(graph.name, upTo),
    reverse: true,
    limit: timesLookedAt,
  });
  const all = new Set(current);
  for (const { value } of sets) for (const key of value.keys) all.add(key);
  return { all: [...all].sort(), current: new Set(current), warning };
}

export async function keyColumns(
  { records }: Control,
  graph: string,
  times: readonly string[],
  rows: readonly string[],
): Promise<KeyColumn[]> {
  const columns: KeyColumn[] = [];
  for (const time of times) {
    const runs = await Promise.all(
      rows.map((key) => records.runs.get(keys.run({ graph, partition: withKey(time, key) }))),
    );
    columns.push({ partition: time, cells: runs.map((run) => run?.value.state ?? "missing") });
  }
  return columns;
}
