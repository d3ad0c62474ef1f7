// Applies ticks to runs. Each step can be repeated, since the run's record shows whether it was done before.

import { type RunRequest, submitRun } from "../control/prepare-run.js";
import { isPartial } from "../control/start.js";
import { formatDuration, formatTime } from "../model/duration.js";
import { type Demand, demandsOf, hasHad } from "../model/firing-work.js";
import { readsOwnPast } from "../model/graph.js";
import { withKey } from "../model/keyed.js";
import { keys, runLabel } from "../model/keys.js";
import type { RunName, RunRecord } from "../model/records.js";
import { plural } from "../model/text.js";
import type { Firing } from "../model/timeline.js";
import { sleep } from "../model/world.js";
import { keysAt, keysCovering, noteKeys } from "../records/key-sets.js";
import { ordered } from "../records/records.js";
import type { Context } from "./context.js";
import { endedEarlyRuns, remakeEarlyRuns } from "./early-runs.js";
import { todaysKeys } from "./todays-keys.js";

type Definition = RunRequest["definition"];

/** The runs of a batch share their commits, and other work gets a turn between batches. */
const runsAtOnce = 64;
const asker = { kind: "firing", by: "schedule" } as const;

/** Starts or reruns one run for a tick. Returns `busy` if a `current` run is still active, so the tick must wait. */
export async function applyDemand(
  context: Context,
  definition: Definition,
  { partition, atMs, kind }: Demand,
): Promise<"made" | "left" | "busy"> {
  if (kind === "start")
    return (await submitRun(context, { definition, partition }, asker, isPartial)) ? "made" : "left";
  let isBusy = false;
  const wants = (run: RunRecord): boolean => {
    const isDue = !hasHad(run, atMs, context.world.clock.now());
    isBusy = isDue && kind === "current" && run.state === "active";
    // A lookback skips a run that a person cancelled, and an expired run, which has forgotten its `once` nodes.
    return isDue && (kind === "current" ? !isBusy : run.state !== "cancelled" && run.state !== "expired");
  };
  return (await submitRun(context, { definition, partition, all: true, firedAtMs: atMs }, asker, wants))
    ? "made"
    : isBusy
      ? "busy"
      : "left";
}

/** Returns the partition keys to run for a time. A lookback does not add runs for keys that appeared later. */
async function keysFor(
  { records }: Context,
  graph: string,
  { partition, isOwn }: Demand,
  all: readonly string[],
): Promise<readonly string[]> {
  const before = isOwn ? undefined : await keysAt(records, graph, partition);
  const had = new Set(before?.keys);
  if (before?.whole) return all.filter((key) => had.has(key));
  await noteKeys(records, graph, partition, { keys: all, whole: true });
  // A roll-up waits for every key that its time has had. But `none` never ends, so a dropped key would run for ever.
  return partition === "none" ? all : keysCovering(records, graph, partition, all);
}

function tell(
  { log, world }: Context,
  name: RunName,
  { atMs, kind }: Demand,
  results: readonly string[],
  isKeyed: boolean,
): void {
  const lateMs = world.clock.now() - atMs;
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
export async function applyFirings(
  context: Context,
  definition: Definition,
  firings: readonly Firing[],
): Promise<RunName[]> {
  const { records, world, signal } = context;
  const { name: graph, keying } = definition.graph;
  const all = await todaysKeys(context, definition.graph);

  async function apply(demand: Demand): Promise<RunName[]> {
    const picked = keying ? await keysFor(context, graph, demand, all) : [undefined];
    const names = picked.map((key) => ({ graph, partition: withKey(demand.partition, key) }));
    const applyTo = async (name: RunName): Promise<string> => {
      const result = await applyDemand(context, definition, { ...demand, partition: name.partition });
      if (result === "busy") await records.waiting.put(keys.waiting(name), { at_ms: demand.atMs }, ordered);
      return result;
    };
    const results: string[] = [];
    for (let at = 0; at < names.length; at += runsAtOnce) {
      if (at > 0) await sleep(world.clock, 0);
      if (at > 0 && signal.aborted) return [];
      results.push(...(await Promise.all(names.slice(at, at + runsAtOnce).map(applyTo))));
    }
    const isTold = remade.has(demand.partition) && !results.includes("made");
    if (!isTold) tell(context, { graph, partition: demand.partition }, demand, results, keying !== undefined);
    return names;
  }

  const demands = demandsOf(definition.graph, firings);
  const atMs = firings.at(-1)?.atMs ?? -Infinity;
  const early = await endedEarlyRuns(context, graph, atMs);
  const lookedBack = new Set(demands.flatMap(({ kind, partition }) => (kind === "lookback" ? partition : [])));
  const remade = new Set<string>();
  const names: RunName[][] = [];
  const remakeEarly = async (areLookedBack: boolean): Promise<void> => {
    for (const [time, partitions] of early) {
      if (lookedBack.has(time) !== areLookedBack || signal.aborted) continue;
      const changed = await remakeEarlyRuns(context, definition, partitions, atMs);
      if (changed.length > 0) remade.add(time);
      names.push(changed);
    }
  };
  // These come first, or the rest of a partial run would be computed from its provisional results.
  await remakeEarly(false);
  // A graph that reads its own past goes in order, so that no partition reads a result that is being replaced.
  if (!keying && !(readsOwnPast(definition.graph) && demands.some(({ kind }) => kind !== "start")))
    names.push(...(await Promise.all(demands.map(apply))));
  else for (const demand of demands) names.push(await apply(demand));
  // These come last, so that none runs twice. A lookback leaves some of them out, such as cancelled runs.
  await remakeEarly(true);
  return names.flat();
}
