// The grid of a graph with partition keys: the state of the run of each key at each time.
import type { Graph } from "../model/graph.js";
import { withKey } from "../model/keyed.js";
import { keys, patterns } from "../model/keys.js";
import type { RunState } from "../model/statuses.js";
import { unlessUnreadable } from "../records/definitions.js";
import { currentKeys, NoKeysError } from "../records/key-sets.js";
import type { Control } from "./control.js";
import { stalenessOf } from "./recent-staleness.js";
import { warningsIn } from "./run-troubles.js";

export interface KnownKeys {
  /** The sorted keys, including removed keys that had a run recently. */
  readonly all: readonly string[];
  readonly current: ReadonlySet<string>;
  readonly warning: string | undefined;
}

export interface KeyColumn {
  readonly partition: string;
  /** One state for each requested key, in order. */
  readonly cells: readonly (RunState | "missing")[];
  /** The keys whose complete run has a failed `warn` check. `stale` lists those with a stale result. */
  readonly warned: readonly string[] | undefined;
  readonly stale?: readonly string[] | undefined;
  /** Staleness was not checked for this time, because there were too many results. */
  readonly unjudged?: true | undefined;
}

/** How many times are searched for removed keys. It is small, because each time's record may list every key. */
const timesLookedAt = 30;
const resultsJudged = 30_000;

export async function knownKeys({ records }: Control, graph: Graph, upTo = "~"): Promise<KnownKeys> {
  // The history is worth showing even if the current keys cannot be read.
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
  control: Control,
  { name: graph, nodes }: Graph,
  times: readonly string[],
  rows: readonly string[],
): Promise<KeyColumn[]> {
  const { records } = control;
  const columns = new Map<string, KeyColumn>();
  const judged = new Map<string, string[]>();
  let left = resultsJudged;
  for (const time of [...new Set(times)].sort().reverse()) {
    const cellOf = async (key: string) => {
      const name = { graph, partition: withKey(time, key) };
      const run = (await records.runs.get(keys.run(name)))?.value;
      const isWarned = run?.state === "complete" && (await warningsIn(records, { ...name, run })).length > 0;
      return { key, state: run?.state ?? ("missing" as const), isWarned };
    };
    const cells = await Promise.all(rows.map(cellOf));
    const warned = cells.flatMap(({ key, isWarned }) => (isWarned ? key : []));
    columns.set(time, {
      partition: time,
      cells: cells.map(({ state }) => state),
      warned: warned.length > 0 ? warned : undefined,
    });
    const complete = cells.flatMap(({ key, state }) => (state === "complete" ? key : []));
    left -= complete.length * nodes.length;
    if (left >= 0 || complete.length === 0) judged.set(time, complete);
  }
  const partitions = [...judged].flatMap(([time, complete]) => complete.map((key) => withKey(time, key)));
  const found = await stalenessOf(control, graph, partitions).catch(unlessUnreadable);
  return times.flatMap((time) => {
    const stale = found && judged.get(time)?.filter((key) => found.get(withKey(time, key))?.results.size);
    const column = columns.get(time);
    return column ? { ...column, stale: stale?.length ? stale : undefined, unjudged: stale ? undefined : true } : [];
  });
}
