// The grid of a graph with partition keys: the state of the run of each key in each period.
import type { Graph } from "../../core/graph/graph.js";
import { withKey } from "../../core/partitions/partition-keys.js";
import { keyPatterns, storeKeys } from "../../core/records/store-keys.js";
import type { RunState } from "../../core/statuses.js";
import { keyListOf, NoKeysError } from "../../engine/sources/partition-keys.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import type { AppContext } from "../context.js";
import { stalenessOf } from "../health/recent-staleness.js";
import { warningsIn } from "../health/run-problems.js";

interface KnownKeys {
  /** The sorted keys, including removed keys that had a run recently. */
  readonly all: readonly string[];
  readonly current: ReadonlySet<string>;
  readonly warning: string | undefined;
}

export interface KeyColumn {
  readonly partition: string;
  /** One state for each requested key, in order. */
  readonly cells: readonly (RunState | "missing")[];
  /** The keys whose complete run has a failed `warn` check. */
  readonly warned: readonly string[] | undefined;
  /** The keys whose complete run has a stale result. */
  readonly stale?: readonly string[];
  /** Staleness was not checked for this period, because there were too many results. */
  readonly unjudged?: true;
}

/** How many periods are searched for removed keys. It is small, because each period's record may list every key. */
const timesSearched = 30;
const resultsCheckedMax = 30_000;

export async function knownKeys({ records }: AppContext, graph: Graph, upTo = "~"): Promise<KnownKeys> {
  // The history is worth showing even if the current keys cannot be read.
  let warning: string | undefined;
  const { keys: current } = await keyListOf(records, graph).catch((error) => {
    if (!(error instanceof NoKeysError)) throw error;
    warning = error.message;
    return { keys: [] };
  });
  const sets = await records.keySets.list({
    pattern: keyPatterns.keysOf(graph.name),
    from: storeKeys.keysAt(graph.name, upTo),
    reverse: true,
    limit: timesSearched,
  });
  const all = new Set(current);
  for (const { value } of sets) for (const key of value.keys) all.add(key);
  return { all: [...all].sort(), current: new Set(current), warning };
}

export async function keyColumns(
  app: AppContext,
  { name: graph, nodes }: Graph,
  times: readonly string[],
  rows: readonly string[],
): Promise<KeyColumn[]> {
  const { records } = app;
  const columns = new Map<string, KeyColumn>();
  const keysToCheck = new Map<string, string[]>();
  let left = resultsCheckedMax;
  for (const time of [...new Set(times)].sort().reverse()) {
    const cellOf = async (key: string) => {
      const name = { graph, partition: withKey(time, key) };
      const run = await records.getRun(name);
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
    if (left >= 0 || complete.length === 0) keysToCheck.set(time, complete);
  }
  const partitions = [...keysToCheck].flatMap(([time, complete]) => complete.map((key) => withKey(time, key)));
  const found = await stalenessOf(app, graph, partitions).catch(ignoreUnreadable);
  return times.flatMap((time) => {
    const stale = found && keysToCheck.get(time)?.filter((key) => found.get(withKey(time, key))?.results.size);
    const column = columns.get(time);
    return column ? { ...column, stale: stale?.length ? stale : undefined, unjudged: stale ? undefined : true } : [];
  });
}
