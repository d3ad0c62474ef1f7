// Applies ticks to runs. Each step can be repeated, since the run's record shows whether it was done before.

import { readsOwnPast } from "../../core/graph/graph.js";
import { timeOf, withKey } from "../../core/partitions/partition-keys.js";
import type { RunName, RunRecord } from "../../core/records/records.js";
import { keyPatterns, lastKeyPart, runLabel, storeKeys } from "../../core/records/store-keys.js";
import { finalRerunTime } from "../../core/runs/provisional.js";
import type { Tick } from "../../core/schedules/timeline.js";
import { keysAt, keysCovering, recordKeys } from "../../engine/sources/partition-keys.js";
import { noSync } from "../../storage/records/records.js";
import { pushTo } from "../../util/collections/get-or-create.js";
import { plural } from "../../util/text.js";
import { formatDuration, formatTime } from "../../util/time/duration.js";
import type { HashedGraph } from "../context.js";
import { type JobContext, mapRuns } from "../job-context.js";
import { currentKeysOrAlert } from "../partition-keys/alerting-keys.js";
import { isPartial, submitRun } from "../runs/submit.js";
import { finalizeProvisionalRun } from "./provisional.js";
import { hasAppliedTick, type TickWork, workForTicks } from "./tick-work.js";

const requester = { kind: "firing", by: "schedule" } as const;

/** Starts or reruns one run for a tick. Returns `busy` if a `current` run is still active, so the tick must wait. */
export async function applyTickWork(
  context: JobContext,
  definition: HashedGraph,
  { partition, atMs, kind }: TickWork,
): Promise<"submitted" | "left" | "busy"> {
  if (kind === "start")
    return (await submitRun(context, { definition, partition }, requester, isPartial)) ? "submitted" : "left";
  let isBusy = false;
  const wants = (run: RunRecord): boolean => {
    const isDue = !hasAppliedTick(run, atMs, context.platform.clock.now());
    isBusy = isDue && kind === "current" && run.state === "active";
    // A lookback skips a run that a person cancelled, and an expired run, which has forgotten its `once` nodes.
    return isDue && (kind === "current" ? !isBusy : run.state !== "cancelled" && run.state !== "expired");
  };
  if (await submitRun(context, { definition, partition, all: true, firedAtMs: atMs }, requester, wants))
    return "submitted";
  return isBusy ? "busy" : "left";
}

/** Returns the partition keys to run for a period. A lookback does not add runs for keys that appeared later. */
async function keysFor(
  { records }: JobContext,
  graph: string,
  { partition, isOwn }: TickWork,
  all: readonly string[],
): Promise<readonly string[]> {
  const before = isOwn ? undefined : await keysAt(records, graph, partition);
  const had = new Set(before?.keys);
  if (before?.whole) return all.filter((key) => had.has(key));
  await recordKeys(records, graph, partition, { keys: all, whole: true });
  // A roll-up waits for every key that its period has had. But `none` never ends, so a dropped key would run for ever.
  return partition === "none" ? all : keysCovering(records, graph, partition, all);
}

function logTick(
  { log, platform }: JobContext,
  name: RunName,
  { atMs, kind }: TickWork,
  results: readonly string[],
  isKeyed: boolean,
): void {
  const lateMs = platform.clock.now() - atMs;
  const [label, at] = [runLabel(name), formatTime(atMs)];
  const [submitted, busy] = ["submitted", "busy"].map((result) => results.filter((each) => each === result).length);
  const fields = { ...name, at, late_ms: lateMs };
  const of = (count = 0): string => (isKeyed ? `${label} for ${plural(count, "key")}` : label);
  const late = lateMs >= 5000 ? `, ${formatDuration(lateMs)} late` : "";
  if (submitted && kind === "lookback")
    log("info", "looked_back", `rerunning ${of(submitted)} for the lookback of the tick at ${at}`, fields);
  else if (submitted) log("info", "fired", `fired ${of(submitted)}${isKeyed ? " at" : " for"} ${at}${late}`, fields);
  if (busy) log("info", "firing_waits", `${of(busy)} is still active, so its tick at ${at} waits`, fields);
  if (submitted || busy || kind === "lookback") return;
  const has = results.length > 0 ? "a run already" : "no keys";
  log("info", "firing_skipped", `${label} has ${has}, so its tick at ${at} starts none`, fields);
}

/** Applies ticks, and returns the runs that they concern. Stops early if leadership ends. @throws UserError */
export async function applyTicks(
  context: JobContext,
  definition: HashedGraph,
  ticks: readonly Tick[],
): Promise<RunName[]> {
  const { records, signal } = context;
  const { name: graph, keying } = definition.graph;
  const all = await currentKeysOrAlert(context, definition.graph);

  async function apply(work: TickWork): Promise<RunName[]> {
    const picked = keying ? await keysFor(context, graph, work, all) : [undefined];
    const names = picked.map((key) => ({ graph, partition: withKey(work.partition, key) }));
    const applyTo = async (name: RunName): Promise<string> => {
      const result = await applyTickWork(context, definition, { ...work, partition: name.partition });
      if (result === "busy") await records.waiting.put(storeKeys.waiting(name), { at_ms: work.atMs }, noSync);
      return result;
    };
    const results = await mapRuns(context, names, applyTo);
    if (results.length < names.length) return [];
    const isLogged = finalized.has(work.partition) && !results.includes("submitted");
    if (!isLogged) logTick(context, { graph, partition: work.partition }, work, results, keying !== undefined);
    return names;
  }

  const works = workForTicks(definition.graph, ticks);
  const atMs = ticks.at(-1)?.atMs ?? -Infinity;
  const provisional = await endedProvisionalRuns(context, graph, atMs);
  const lookedBack = new Set(works.flatMap(({ kind, partition }) => (kind === "lookback" ? partition : [])));
  const finalized = new Set<string>();
  const names: RunName[][] = [];
  const finalizeEnded = async (areLookedBack: boolean): Promise<void> => {
    for (const [time, partitions] of provisional) {
      if (lookedBack.has(time) !== areLookedBack || signal.aborted) continue;
      const changed = await finalizeProvisionalRuns(context, definition, partitions, atMs);
      if (changed.length > 0) finalized.add(time);
      names.push(changed);
    }
  };
  // Provisional runs come first, or the rest of a partial run would be computed from provisional results.
  await finalizeEnded(false);
  // A graph that reads its own past goes in order, so that no partition reads a result that is being replaced.
  if (!keying && !(readsOwnPast(definition.graph) && works.some(({ kind }) => kind !== "start")))
    names.push(...(await Promise.all(works.map(apply))));
  else for (const work of works) names.push(await apply(work));
  // Those in a lookback come last, so that none runs twice. A lookback skips some, such as cancelled runs.
  await finalizeEnded(true);
  return names.flat();
}

/** Returns the partitions of the provisional runs that had ended by `byMs`, grouped by period, oldest first. */
async function endedProvisionalRuns(
  { records }: JobContext,
  graph: string,
  byMs: number,
): Promise<Map<string, string[]>> {
  const byTime = new Map<string, string[]>();
  for await (const page of records.provisional.scan(keyPatterns.provisional(graph)))
    for (const partition of page.flatMap(({ key, value }) => (value.end_ms <= byMs ? lastKeyPart(key) : [])))
      pushTo(byTime, timeOf(partition), partition);
  return byTime;
}

/**
 * Finalizes the provisional runs of one period, and returns those that changed. That covers a trial run of the open
 * partition, the last data of a `current` schedule, and a provisional run whose own tick was missed.
 */
async function finalizeProvisionalRuns(
  context: JobContext,
  definition: HashedGraph,
  partitions: readonly string[],
  atMs: number,
): Promise<RunName[]> {
  const { records, log } = context;
  const { name: graph, keying } = definition.graph;
  const published = await context.records.getGraph(graph);
  const finalize = async (partition: string): Promise<RunName[]> => {
    const name = { graph, partition };
    const run = await records.getRun(name);
    const isChanged =
      run &&
      finalRerunTime(published, definition.graph, run) !== undefined &&
      (await finalizeProvisionalRun(context, definition, { ...name, run }, atMs, requester));
    await records.provisional.delete(storeKeys.provisional(name), noSync);
    return isChanged ? [name] : [];
  };
  const names = (await mapRuns(context, partitions, finalize)).flat();
  if (!names[0]) return names;
  const [name, at] = [{ graph, partition: timeOf(names[0].partition) }, formatTime(atMs)];
  const label = keying ? `${runLabel(name)} for ${plural(names.length, "key")}` : runLabel(name);
  log("info", "finalizing", `rerunning ${label} at ${at}, now that its partition has ended`, { ...name, at });
  return names;
}
