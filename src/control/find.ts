// Finds runs by the names that a person typed, and explains why there is none.

import { isGraphFile } from "../definition/definition.js";
import { formatTime } from "../model/duration.js";
import { NotFoundError } from "../model/errors.js";
import { namePattern } from "../model/graph.js";
import { afterTimes, keyOf, shownPartition, timeOf, withKey } from "../model/keyed.js";
import { keys, lastName, parseKey, patterns, runLabel } from "../model/keys.js";
import { compactKey } from "../model/partition.js";
import type { RunName } from "../model/records.js";
import type { RunView } from "../model/run-view.js";
import { clauses, didYouMean, printedWord, quote, someOf } from "../model/text.js";
import { latestIn } from "../model/timeline.js";
import { keysAt } from "../records/key-sets.js";
import { loadRun } from "../records/load-run.js";
import { openRuns } from "../records/open-runs.js";
import { graphsWithRuns } from "../records/run-index.js";
import type { Control } from "./control.js";
import { keySpelled } from "./keyed.js";
import { graphRecord } from "./published.js";
import { nextFiring } from "./schedules.js";

/** Returns the sorted names of the graphs that are published or have a run. It reads one run of each. */
export async function graphNames({ records }: Control): Promise<string[]> {
  const names = new Set<string>();
  for (const { key } of await records.graphs.list({ pattern: patterns.graphs })) {
    const parsed = parseKey(key);
    if (parsed.kind === "graph") names.add(parsed.graph);
  }
  return [...new Set([...names, ...(await graphsWithRuns(records.runs))])].sort();
}

export interface ListedRun extends RunName {
  readonly run: RunView["run"];
}

/** Returns a graph's runs in descending order of partition, starting at `upTo`. */
export async function newestRuns({ records }: Control, graph: string, limit: number, upTo = "~"): Promise<ListedRun[]> {
  if (!namePattern.test(graph)) return [];
  const entries = await records.runs.list({
    pattern: patterns.runs(graph),
    from: keys.run({ graph, partition: upTo }),
    reverse: true,
    limit,
  });
  return entries.flatMap(({ key, value }) => {
    const parsed = parseKey(key);
    return parsed.kind === "run" ? { graph, partition: parsed.partition, run: value } : [];
  });
}

/** Returns the active runs of one graph or of all graphs, without reading finished runs. */
export async function activeRuns({ records }: Control, ofGraph?: string): Promise<ListedRun[]> {
  const found: ListedRun[] = [];
  for (const name of await openRuns(records, ofGraph)) {
    const run = (await records.runs.get(keys.run(name)))?.value;
    if (run?.state === "active") found.push({ ...name, run });
  }
  return found;
}

/** Returns the message for a graph that has no runs or does not exist. */
export async function noRunsOf(control: Control, graph: string): Promise<string> {
  const names = await graphNames(control);
  if (names.includes(graph)) {
    const record = (await graphRecord(control, graph))?.value;
    const next = record && !record.paused && nextFiring(record, control.world.clock.now());
    return clauses(`${graph} has no run yet`, next && `its schedule fires at ${formatTime(next.atMs)}`);
  }
  const others = names.length > 0 ? `it has ${someOf(names, 8)}` : "it is empty";
  const hint = isGraphFile(graph) ? `give the graph's name, not its file; ${others}` : didYouMean(graph, names);
  return clauses(`the store at ${control.records.location} has no graph ${quote(graph)}`, hint ?? others);
}

/** Returns the message for a run that does not exist. */
export async function noSuchRun(control: Control, name: RunName): Promise<string> {
  if (namePattern.test(name.graph) && (await control.records.runs.get(keys.run(name)))?.value.state === "expired") {
    return `${runLabel(name)} has expired, and its records are gone; "freshet start" or "freshet run" makes it anew`;
  }
  const [key] =
    namePattern.test(name.graph) && !keyOf(name.partition)
      ? ((await keysAt(control.records, name.graph, name.partition))?.keys ?? [])
      : [];
  if (key !== undefined)
    return `${runLabel(name)} has a run for each key; name one, as in ${printedWord(withKey(name.partition, key))}`;
  const newest = await newestRuns(control, name.graph, 3);
  if (newest.length === 0) return noRunsOf(control, name.graph);
  return `there is no run ${runLabel(name)}; its newest are ${newest.map(({ partition }) => shownPartition(partition)).join(", ")}`;
}

/** Resolves a typed partition to a run's name. A partition key may be typed as freshet shows it or as tasks see it. */
export async function nameRun(control: Control, graph: string, typed: string): Promise<RunName> {
  const name = await nameAsTyped(control, graph, typed);
  const [time, key] = [timeOf(name.partition), keyOf(name.partition)];
  if (key === undefined || (await control.records.runs.get(keys.run(name)))) return name;
  const had = new Set((await keysAt(control.records, graph, time))?.keys);
  return { graph, partition: withKey(time, keySpelled(key, had) ?? key) };
}

/** Resolves `latest` to the latest ended partition if it has a run, else to the newest run, preferring dated ones. */
async function nameAsTyped(control: Control, graph: string, typed: string): Promise<RunName> {
  const { records, world } = control;
  const partition = compactKey(typed);
  if (!namePattern.test(graph)) throw new NotFoundError(await noRunsOf(control, graph));
  const key = keyOf(partition);
  const [newest] = timeOf(partition) === "latest" ? await newestRuns(control, graph, 1) : [];
  if (!newest) return { graph, partition };
  const published = (await graphRecord(control, graph))?.value.definition;
  const timeline = await records.definitions.get(published ?? newest.run.definition);
  const time = latestIn(timeline, world.clock.now());
  const ended = { graph, partition: withKey(time, key) };
  if (await (timeline.keying ? records.keySets.get(keys.keysAt(graph, time)) : records.runs.get(keys.run(ended))))
    return ended;
  const dated = (await newestRuns(control, graph, 100, afterTimes)).find(({ run }) => run.bounds);
  return { graph, partition: withKey(timeOf((dated ?? newest).partition), key) };
}

/** Loads a view of a run, and loads it again if an operation changed the run meanwhile. */
export async function readRun({ records }: Control, name: RunName): Promise<RunView | undefined> {
  for (;;) {
    const view = await loadRun(records, name);
    if (!view?.behind) return view;
  }
}

export async function findRun(control: Control, graph: string, typed: string): Promise<RunView> {
  const name = await nameRun(control, graph, typed);
  const view = await readRun(control, name);
  if (!view) throw new NotFoundError(await noSuchRun(control, name));
  return view;
}

/** Returns the runs of a graph with partition keys: those of one time, or those of some keys, latest first. */
export async function keyedRuns(
  control: Control,
  graph: string,
  which: { time: string } | { keys: readonly string[]; limit: number },
): Promise<ListedRun[]> {
  const { records } = control;
  if (!namePattern.test(graph)) return [];
  const read = async (partition: string): Promise<ListedRun[]> => {
    const run = (await records.runs.get(keys.run({ graph, partition })))?.value;
    return run ? [{ graph, partition, run }] : [];
  };
  const at = async (time: string, some: readonly string[]): Promise<ListedRun[]> =>
    (await Promise.all(some.map((key) => read(withKey(time, key))))).flat();
  if ("time" in which) return at(which.time, (await keysAt(records, graph, which.time))?.keys ?? []);
  const found: ListedRun[] = [];
  for (const stored of (await records.keySets.keys(patterns.keysOf(graph))).reverse())
    if (found.push(...(await at(lastName(stored), which.keys.toSorted().reverse()))) >= which.limit) break;
  return found.slice(0, which.limit);
}
