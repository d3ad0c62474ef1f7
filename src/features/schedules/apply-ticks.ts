// Applies ticks to runs. Each step can be repeated, since the run's record shows whether it was done before.

import { readsOwnPast } from "../../core/graph/graph.js";
import { withKey } from "../../core/partitions/partition-keys.js";
import { sleep } from "../../core/platform.js";
import type { RunName, RunRecord } from "../../core/records/records.js";
import { runLabel, storeKeys } from "../../core/records/store-keys.js";
import { hasAppliedTick, type TickWork, workForTicks } from "../../core/schedules/tick-work.js";
import type { Tick } from "../../core/schedules/timeline.js";
import { keysAt, keysCovering, recordKeys } from "../../engine/sources/partition-keys.js";
import { noSync } from "../../storage/records/records.js";
import { plural } from "../../util/text.js";
import { formatDuration, formatTime } from "../../util/time/duration.js";
import type { JobContext } from "../job-context.js";
import { currentKeysOrAlert } from "../partition-keys/alerting-keys.js";
import { isPartial } from "../runs/start.js";
import { type RunRequest, submitRun } from "../runs/submit.js";
import { endedProvisionalRuns, finalizeProvisionalRuns } from "./provisional-ticks.js";

type Definition = RunRequest["definition"];

/** The runs of a batch share their commits, and other work gets a turn between batches. */
const runsAtOnce = 64;
const requester = { kind: "firing", by: "schedule" } as const;

/** Starts or reruns one run for a tick. Returns `busy` if a `current` run is still active, so the tick must wait. */
export async function applyDemand(
  context: JobContext,
  definition: Definition,
  { partition, atMs, kind }: TickWork,
): Promise<"made" | "left" | "busy"> {
  if (kind === "start")
    return (await submitRun(context, { definition, partition }, requester, isPartial)) ? "made" : "left";
  let isBusy = false;
  const wants = (run: RunRecord): boolean => {
    const isDue = !hasAppliedTick(run, atMs, context.platform.clock.now());
    isBusy = isDue && kind === "current" && run.state === "active";
    // A lookback skips a run that a person cancelled, and an expired run, which has forgotten its `once` nodes.
    return isDue && (kind === "current" ? !isBusy : run.state !== "cancelled" && run.state !== "expired");
  };
  return (await submitRun(context, { definition, partition, all: true, firedAtMs: atMs }, requester, wants))
    ? "made"
    : isBusy
      ? "busy"
      : "left";
}

/** Returns the partition keys to run for a time. A lookback does not add runs for keys that appeared later. */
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
  // A roll-up waits for every key that its time has had. But `none` never ends, so a dropped key would run for ever.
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
  const [made, busy] = ["made", "busy"].map((result) => results.filter((each) => each === result).length);
  const fields = { ...name, at, late_ms: lateMs };
  const of = (count = 0): string => (isKeyed ? `${label} for ${plural(count, "key")}` : label);
  const late = lateMs >= 5000 ? `, ${formatDuration(lateMs)} late` : "";
  if (made && kind === "lookback")
    log("info", "looked_back", `making ${of(made)} again, as the firing at ${at} looks back`, fields);
  else if (made) log("info", "fired", `fired ${of(made)}${isKeyed ? " at" : " for"} ${at}${late}`, fields);
  if (busy) log("info", "firing_waits", `${of(busy)} is still active, so its firing at ${at} waits`, fields);
  if (made || busy || kind === "lookback") return;
  log(
    "info",
    "firing_skipped",
    `${label} has ${results.length > 0 ? "a run already" : "no keys"}, so its firing at ${at} starts none`,
    fields,
  );
}

/** Applies ticks, and returns the runs that they concern. Stops early if leadership ends. @throws UserError */
export async function applyTicks(
  context: JobContext,
  definition: Definition,
  ticks: readonly Tick[],
): Promise<RunName[]> {
  const { records, platform, signal } = context;
  const { name: graph, keying } = definition.graph;
  const all = await currentKeysOrAlert(context, definition.graph);

  async function apply(demand: TickWork): Promise<RunName[]> {
    const picked = keying ? await keysFor(context, graph, demand, all) : [undefined];
    const names = picked.map((key) => ({ graph, partition: withKey(demand.partition, key) }));
    const applyTo = async (name: RunName): Promise<string> => {
      const result = await applyDemand(context, definition, { ...demand, partition: name.partition });
      if (result === "busy") await records.waiting.put(storeKeys.waiting(name), { at_ms: demand.atMs }, noSync);
      return result;
    };
    const results: string[] = [];
    for (let at = 0; at < names.length; at += runsAtOnce) {
      if (at > 0) await sleep(platform.clock, 0);
      if (at > 0 && signal.aborted) return [];
      results.push(...(await Promise.all(names.slice(at, at + runsAtOnce).map(applyTo))));
    }
    const isLogged = finalized.has(demand.partition) && !results.includes("made");
    if (!isLogged) logTick(context, { graph, partition: demand.partition }, demand, results, keying !== undefined);
    return names;
  }

  const demands = workForTicks(definition.graph, ticks);
  const atMs = ticks.at(-1)?.atMs ?? -Infinity;
  const provisional = await endedProvisionalRuns(context, graph, atMs);
  const lookedBack = new Set(demands.flatMap(({ kind, partition }) => (kind === "lookback" ? partition : [])));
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
  // These come first, or the rest of a partial run would be computed from its provisional results.
  await finalizeEnded(false);
  // A graph that reads its own past goes in order, so that no partition reads a result that is being replaced.
  if (!keying && !(readsOwnPast(definition.graph) && demands.some(({ kind }) => kind !== "start")))
    names.push(...(await Promise.all(demands.map(apply))));
  else for (const demand of demands) names.push(await apply(demand));
  // These come last, so that none runs twice. A lookback leaves some of them out, such as cancelled runs.
  await finalizeEnded(true);
  return names.flat();
}
