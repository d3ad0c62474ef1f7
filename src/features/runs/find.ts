// Finds runs by the names that a person typed, and explains why there is none.

import { type Graph, namePattern } from "../../core/graph/graph.js";
import { normalizePartition } from "../../core/partitions/partition.js";
import {
  afterAllTimes,
  partitionKeyOf,
  shownPartition,
  timeOf,
  withKey,
} from "../../core/partitions/partition-keys.js";
import { isMistakenTime, mistakenTimeError } from "../../core/partitions/time-names.js";
import type { RunName } from "../../core/records/records.js";
import type { RunRecord } from "../../core/records/runs.js";
import { keyPatterns, lastKeyPart, runLabel, storeKeys } from "../../core/records/store-keys.js";
import type { RunView } from "../../core/runs/run-view.js";
import { latestIn } from "../../core/schedules/timeline.js";
import { isGraphFile } from "../../definition/definition.js";
import { keyedTimes } from "../../engine/sources/newest-success.js";
import { keysAt } from "../../engine/sources/partition-keys.js";
import { loadRun } from "../../storage/records/load-run.js";
import { withPresentNames } from "../../storage/records/names.js";
import { openRuns } from "../../storage/records/open-runs.js";
import { graphsWithRuns } from "../../storage/records/run-index.js";
import { NotFoundError } from "../../util/errors.js";
import { clauses, didYouMean, nearest, printedWord, quote, someOf } from "../../util/text.js";
import { formatTime } from "../../util/time/duration.js";
import type { AppContext } from "../context.js";
import { findTypedKey } from "../partition-keys/expand.js";
import { renamedMessage } from "../renames/renamed-message.js";
import { nextTick } from "../schedules/missing-runs.js";

/** Returns the sorted names of the graphs that are published or have a run. It reads one run of each. */
export async function graphNames({ records }: AppContext): Promise<string[]> {
  const published = (await records.listGraphs()).map(({ key }) => lastKeyPart(key));
  return [...new Set([...published, ...(await graphsWithRuns(records.runs))])].sort();
}

export interface ListedRun extends RunName {
  readonly run: RunRecord;
}

/** Returns a graph's runs in descending order of partition, starting at `upTo`. */
export async function newestRuns(
  { records }: AppContext,
  graph: string,
  limit: number,
  upTo = "~",
): Promise<ListedRun[]> {
  if (!namePattern.test(graph)) return [];
  const from = storeKeys.run({ graph, partition: upTo });
  const entries = await records.runs.list({ pattern: keyPatterns.runs(graph), from, reverse: true, limit });
  return entries.map(({ key, value }) => ({ graph, partition: lastKeyPart(key), run: value }));
}

/** Returns the active runs of one graph or of all graphs, without reading finished runs. */
export async function activeRuns({ records }: AppContext, ofGraph?: string): Promise<ListedRun[]> {
  const found: ListedRun[] = [];
  for (const name of await openRuns(records, ofGraph)) {
    const run = await records.getRun(name);
    if (run?.state === "active") found.push({ ...name, run });
  }
  return found;
}

/** Returns the message for a graph that has no runs or does not exist. */
export async function noRunsMessage(app: AppContext, graph: string): Promise<string> {
  const renamed = renamedMessage(app, graph);
  if (renamed) return renamed;
  const names = await graphNames(app);
  if (names.includes(graph)) {
    const record = await app.records.getGraph(graph);
    const next = record && !record.paused && nextTick(record, app.platform.clock.now());
    return clauses(`${graph} has no run yet`, next && `its schedule fires at ${formatTime(next.atMs)}`);
  }
  const others = names.length > 0 ? `it has ${someOf(names, 8)}` : "it is empty";
  const hint = isGraphFile(graph) ? `give the graph's name, not its file; ${others}` : didYouMean(graph, names);
  return clauses(`the store at ${app.records.location} has no graph ${quote(graph)}`, hint ?? others);
}

/** Suggests a run for a mistyped partition key, or for one that was typed without its period. */
async function similarKeyHint({ records }: AppContext, name: RunName, newestTime: string): Promise<string | undefined> {
  const own = partitionKeyOf(name.partition);
  const [time, typed] = own === undefined ? [newestTime, name.partition] : [timeOf(name.partition), own];
  const keys = (await keysAt(records, name.graph, time))?.keys ?? [];
  const key = own === undefined ? findTypedKey(typed, new Set(keys)) : nearest(typed, keys);
  const partition = withKey(time, key);
  const exists = key !== undefined && (await records.getRun({ ...name, partition }));
  return exists ? `did you mean ${printedWord(partition)}?` : undefined;
}

export async function noSuchRunMessage(app: AppContext, name: RunName): Promise<string> {
  if (namePattern.test(name.graph) && (await app.records.getRun(name))?.state === "expired") {
    return `${runLabel(name)} has expired, and its records are gone; "freshet start" or "freshet run" creates it again`;
  }
  const [key] =
    namePattern.test(name.graph) && !partitionKeyOf(name.partition)
      ? ((await keysAt(app.records, name.graph, name.partition))?.keys ?? [])
      : [];
  if (key !== undefined)
    return `${runLabel(name)} has a run for each key; name one, as in ${printedWord(withKey(name.partition, key))}`;
  const newest = await newestRuns(app, name.graph, 3);
  if (newest.length === 0) return noRunsMessage(app, name.graph);
  const hint = await similarKeyHint(app, name, timeOf(newest[0]?.partition ?? ""));
  if (hint) return `there is no run ${runLabel(name)}; ${hint}`;
  return `there is no run ${runLabel(name)}; its newest are ${newest.map(({ partition }) => shownPartition(partition)).join(", ")}`;
}

/** Resolves a typed partition to a run's name. A partition key may be typed as freshet shows it or as tasks see it. */
export async function resolveRunName(app: AppContext, graph: string, typed: string): Promise<RunName> {
  const name = await resolveLatest(app, graph, typed);
  const [time, key] = [timeOf(name.partition), partitionKeyOf(name.partition)];
  if (key === undefined || (await app.records.getRun(name))) return name;
  const had = new Set((await keysAt(app.records, graph, time))?.keys);
  return { graph, partition: withKey(time, findTypedKey(key, had) ?? key) };
}

/** Resolves `latest` to the latest ended partition if it has a run, else to the newest run, preferring dated ones. */
async function resolveLatest(app: AppContext, graph: string, typed: string): Promise<RunName> {
  const { records, platform } = app;
  const partition = normalizePartition(typed);
  if (!namePattern.test(graph)) throw new NotFoundError(await noRunsMessage(app, graph));
  const key = partitionKeyOf(partition);
  const [newest] = timeOf(partition) === "latest" ? await newestRuns(app, graph, 1) : [];
  if (!newest) return { graph, partition };
  const published = (await app.records.getGraph(graph))?.definition;
  const timeline = await records.definitions.get(published ?? newest.run.definition);
  const time = latestIn(timeline, platform.clock.now());
  const ended = { graph, partition: withKey(time, key) };
  if (await (timeline.keying ? keysAt(records, graph, time) : records.getRun(ended))) return ended;
  const dated = (await newestRuns(app, graph, 100, afterAllTimes)).find(({ run }) => run.bounds);
  return { graph, partition: withKey(timeOf((dated ?? newest).partition), key) };
}

/** Loads a view of a run under its present names, and again if an operation changed the run meanwhile. */
export async function readRun({ records }: AppContext, name: RunName): Promise<RunView | undefined> {
  for (;;) {
    const view = await loadRun(records, name, { relabel: withPresentNames });
    if (!view?.isBehind) return view;
  }
}

export async function findRun(app: AppContext, graph: string, typed: string): Promise<RunView> {
  const name = await resolveRunName(app, graph, typed);
  const view = await readRun(app, name);
  if (!view) throw new NotFoundError(await noSuchRunMessage(app, name));
  return view;
}

/** Returns the runs of a graph with partition keys: those of one period, or those of some keys, latest first. */
export async function keyedRuns(
  app: AppContext,
  graph: string,
  which: { time: string } | { keys: readonly string[]; limit: number },
): Promise<ListedRun[]> {
  const { records } = app;
  if (!namePattern.test(graph)) return [];
  const read = async (partition: string): Promise<ListedRun[]> => {
    const run = await records.getRun({ graph, partition });
    return run ? [{ graph, partition, run }] : [];
  };
  const at = async (time: string, some: readonly string[]): Promise<ListedRun[]> =>
    (await Promise.all(some.map((key) => read(withKey(time, key))))).flat();
  if ("time" in which) return at(which.time, (await keysAt(records, graph, which.time))?.keys ?? []);
  const found: ListedRun[] = [];
  for (const time of (await keyedTimes(records, graph)).reverse())
    if (found.push(...(await at(time, which.keys.toSorted().reverse()))) >= which.limit) break;
  return found.slice(0, which.limit);
}

/**
 * Refuses a name that looks like a period but is not one of the graph's. A name that has runs passes, since an earlier
 * release created runs under names such as `yesterday`.
 * @throws UsageError
 */
export async function checkTimeName({ records }: AppContext, graph: Graph, partition: string): Promise<void> {
  if (!isMistakenTime(partition, graph.partitioning)) return;
  if (await records.getRun({ graph: graph.name, partition })) return;
  if (!(await keysAt(records, graph.name, timeOf(partition)))) throw mistakenTimeError(partition, graph.partitioning);
}
