// Lists the problems that need a person's attention, worst first.

import { gistOf } from "../model/cause.js";
import { formatTime } from "../model/duration.js";
import type { Graph } from "../model/graph.js";
import { forKey, keyOf, timeOf } from "../model/keyed.js";
import { patterns } from "../model/keys.js";
import { type RunName, slotsIn } from "../model/records.js";
import { plural } from "../model/text.js";
import { unlessUnreadable } from "../records/definitions.js";
import { isServed, workingDaemon } from "../records/holders.js";
import { approvalOf } from "./approvals.js";
import { assetStatus } from "./assets.js";
import { nodesAtWork } from "./at-work.js";
import { servingSlots } from "./capacity.js";
import type { Control } from "./control.js";
import { activeRuns, graphNames, type ListedRun, readRun } from "./find.js";
import { failedRunCount } from "./graph-status.js";
import { Health } from "./health.js";
import { graphRecord } from "./published.js";
import { countIfCut, type RecentRuns, type RecentTroubles, runsLookedAt } from "./recent-runs.js";
import type { RecentStaleness } from "./recent-staleness.js";
import { type Trouble, troublesIn } from "./run-troubles.js";
import { missingRuns } from "./schedules.js";

export const concernKinds = [
  "no_daemon",
  "failed",
  "stuck",
  "late",
  "missed",
  "cancelled",
  "check",
  "approval",
  "stale",
] as const;

export interface Concern extends Partial<RunName> {
  readonly kind: (typeof concernKinds)[number];
  readonly node?: string | undefined;
  readonly asset?: string | undefined;
  readonly message: string;
  /** How many partitions have this problem, if there are several. `partition` is the latest of them. */
  readonly partitions?: number | undefined;
  readonly since?: string | undefined;
}

/** A graph that has more runs than were examined, with the numbers that were. */
export interface PartlyExamined {
  readonly graph: string;
  readonly runs: number | undefined;
  readonly runs_for_staleness: number | undefined;
}

export interface Attention {
  readonly concerns: readonly Concern[];
  readonly partlyExamined: readonly PartlyExamined[];
}

/** How many problems of one kind are listed for each graph. The rest are only counted. */
const toldEach = 3;
const activeLookedAt = 200;

const rerunNotes = { open: " (it is being made again)", cancelled: " (its rerun was cancelled)" };
const wordsFor = (trouble: Trouble | undefined, otherwise: string): string =>
  gistOf(trouble?.error ?? otherwise) + (trouble?.rerun ? rerunNotes[trouble.rerun] : "");

async function failure({ records }: Control, listed: ListedRun): Promise<Concern> {
  const { graph, partition, run } = listed;
  const [[node, first] = [], ...others] = [...(await troublesIn(records, listed))].filter(
    ([, { state }]) => state === "failed",
  );
  const also = others.length > 0 ? ` (and ${plural(others.length, "other node")} failed)` : "";
  return {
    kind: "failed",
    graph,
    partition,
    node,
    message: wordsFor(first, "the run failed") + also,
    since: formatTime(run.settled_at_ms ?? first?.atMs ?? run.requested_at_ms),
  };
}

/** Lists a graph's failures, also those in active or cancelled runs. Older failed runs are counted from the index. */
async function failures(
  control: Control,
  graph: string,
  { runs }: RecentRuns,
  troubles: RecentTroubles | undefined,
): Promise<Concern[]> {
  const placed = [...(troubles?.byNode.values() ?? [])].flat();
  const failing = new Set(
    placed.flatMap(({ state, listed }) => (state === "failed" && listed.run.state !== "failed" ? listed : [])),
  );
  const told = runs.filter((listed) => listed.run.state === "failed" || failing.has(listed)).slice(0, toldEach);
  const concerns = await Promise.all(told.map((listed) => failure(control, listed)));
  const rest = (await failedRunCount(control, graph)) + failing.size - told.length;
  if (rest <= 0) return concerns;
  const noun = told.length > 0 && keyOf(runs[0]?.partition ?? "") !== undefined ? "other run" : "earlier run";
  return [
    ...concerns,
    { kind: "failed", graph, message: `${plural(rest, noun)} failed${told.length > 0 ? " too" : ""}` },
  ];
}

const countWith = (others: readonly unknown[]): number | undefined =>
  others.length > 0 ? others.length + 1 : undefined;

/** Returns one problem for each check that warned, or for each that was cancelled. */
function ofChecks(graph: Graph, { byNode }: RecentTroubles, trouble: "warned" | "unchecked"): Concern[] {
  return graph.nodes.flatMap(({ name, check }): Concern[] => {
    const [first, ...others] = byNode.get(name)?.filter(({ state }) => state === trouble) ?? [];
    if (!check || !first) return [];
    const message =
      trouble === "warned"
        ? wordsFor(first, "")
        : `the check was cancelled, so ${check.asset} is unchecked until you rerun it`;
    const since = first.atMs === undefined ? undefined : formatTime(first.atMs);
    return [
      {
        kind: trouble === "warned" ? "check" : "cancelled",
        graph: graph.name,
        partition: first.listed.partition,
        partitions: countWith(others),
        node: name,
        asset: check.asset,
        message,
        since,
      },
    ];
  });
}

/** Sums up a graph's staleness as one problem. A new node counts only in the latest complete run. */
function staleness(graph: string, { runs, byPartition }: RecentStaleness): Concern[] {
  const latest = runs.find(({ run }) => run.state === "complete" && !run.only)?.partition;
  const [[partition, first] = [], ...others] = [...byPartition].filter(
    ([each, { results }]) => results.size > 0 || each === latest,
  );
  if (!first) return [];
  const [[node, reason] = []] = first.results;
  const cause = node === undefined ? `${first.unmade[0]} is new` : `${node}: ${reason}`;
  const count = plural(first.results.size + (partition === latest ? first.unmade.length : 0), "node");
  return [
    { kind: "stale", graph, partition, partitions: countWith(others), message: `${count} not up to date; ${cause}` },
  ];
}

async function missedRuns(control: Control, graph: string, { runs, isCut }: RecentRuns): Promise<Concern[]> {
  const record = (await graphRecord(control, graph))?.value;
  const made = new Set(runs.map(({ partition }) => timeOf(partition)));
  const range = { made, from: isCut ? timeOf(runs.at(-1)?.partition ?? "") : "", limit: runsLookedAt };
  const missed = (record ? await missingRuns(control, graph, record, range) : []).filter(
    ({ state }) => state === "missed",
  );
  const [latest] = missed;
  if (!latest) return [];
  const count = `${missed.length < runsLookedAt ? "" : "at least "}${plural(missed.length, "partition")}`;
  const message = `its schedule left ${count} without a run, the latest ${latest.partition}`;
  return [{ kind: "missed", graph, message, since: latest.due_at }];
}

async function ofActiveRuns(control: Control): Promise<Concern[]> {
  const serving = await servingSlots(control);
  const concerns: Concern[] = [];
  const counts = new Map<string, number>();
  const looked = new Map<string, number>();
  for (const { run, ...name } of (await activeRuns(control)).reverse()) {
    looked.set(name.graph, (looked.get(name.graph) ?? 0) + 1);
    if ((looked.get(name.graph) ?? 0) > activeLookedAt) continue;
    const tell = (kind: Concern["kind"], message: string, node?: string): void => {
      const count = (counts.get(`${kind} ${name.graph}`) ?? 0) + 1;
      counts.set(`${kind} ${name.graph}`, count);
      if (count <= toldEach) concerns.push({ kind, ...name, node, message, since: formatTime(run.requested_at_ms) });
    };
    if (!(await isServed(control.records, control.world, name, run))) {
      tell("stuck", "no process is making this run");
      continue;
    }
    const { nodes = [] } = (await control.records.definitions.get(run.definition).catch(unlessUnreadable)) ?? {};
    const isUnserved = (pool: string): boolean => serving.every((slots) => slotsIn(slots, pool) === 0);
    const suspects = nodes.filter(({ pool, params }) => params.operator === "state_key" || isUnserved(pool));
    const view = suspects.length > 0 ? await readRun(control, name) : undefined;
    const atWork = view && (await nodesAtWork(control, view));
    for (const node of suspects.flatMap((suspect) => view?.graph.byName.get(suspect.name) ?? [])) {
      const approval = view && approvalOf(view, node);
      if (approval) tell("approval", `waits for ${approval.key} in ${approval.state}`, node.name);
      else if (view?.stateOf(node) === "ready" && !atWork?.has(node) && isUnserved(node.pool))
        tell("stuck", `no worker serves the pool ${node.pool}`, node.name);
    }
  }
  for (const [id, count] of counts) {
    const [kind, graph = ""] = id.split(" ") as [Concern["kind"], string];
    const least = (looked.get(graph) ?? 0) > activeLookedAt ? "at least " : "";
    const what = kind === "approval" ? "awaited" : "stuck";
    if (count > toldEach) concerns.push({ kind, graph, message: `${least}${count - toldEach} more ${what}` });
  }
  return concerns;
}

async function lateAssets({ control, catalogue }: Health): Promise<Concern[]> {
  const concerns: Concern[] = [];
  for (const [asset, [graph, node]] of catalogue.makers) {
    const status = node.freshWithinMs === undefined ? undefined : await assetStatus(control, graph, node, asset, []);
    if (status?.freshness !== "late") continue;
    const message = `${status.made_at ? "has had no new data" : "has not been made"}${forKey(status.worst_key)} within ${status.fresh_within}`;
    concerns.push({ kind: "late", graph: graph.name, asset, message, since: status.fresh_until });
  }
  return concerns;
}

async function ofDaemon({ records, world }: Control): Promise<Concern[]> {
  if (await workingDaemon(records, world)) return [];
  const published = await records.graphs.list({ pattern: patterns.graphs, limit: 1 });
  const message = "no daemon is at work on this store, so no schedule fires and no run is made";
  return published.length > 0 ? [{ kind: "no_daemon", message }] : [];
}

export async function attentionOf(control: Control): Promise<Attention> {
  const health = await Health.of(control);
  const graphs = new Map(health.catalogue.graphs.map((graph) => [graph.name, graph]));
  const concerns = [...(await ofDaemon(control)), ...(await ofActiveRuns(control)), ...(await lateAssets(health))];
  const partlyExamined: PartlyExamined[] = [];
  for (const name of await graphNames(control)) {
    const [graph, recent] = [graphs.get(name), await health.runsOf(name)];
    const [troubles, stale] = graph ? [await health.troublesOf(graph), await health.stalenessOf(graph)] : [];
    concerns.push(...(await failures(control, name, recent, troubles)), ...(await missedRuns(control, name, recent)));
    if (graph && troubles)
      concerns.push(...ofChecks(graph, troubles, "warned"), ...ofChecks(graph, troubles, "unchecked"));
    if (stale) concerns.push(...staleness(name, stale));
    const [runs, runs_for_staleness] = [troubles ? countIfCut(troubles) : 0, stale ? countIfCut(stale) : 0];
    if ((runs ?? runs_for_staleness) !== undefined) partlyExamined.push({ graph: name, runs, runs_for_staleness });
  }
  concerns.sort((a, b) => concernKinds.indexOf(a.kind) - concernKinds.indexOf(b.kind));
  return { concerns, partlyExamined };
}
