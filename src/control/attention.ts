// What needs a person, worst first.

import { gistOf } from "../model/cause.js";
import { formatTime } from "../model/duration.js";
import { forKey, keyOf, timeOf } from "../model/keyed.js";
import { patterns } from "../model/keys.js";
import { type RunName, slotsIn } from "../model/records.js";
import { plural } from "../model/text.js";
import { unlessUnreadable } from "../records/definitions.js";
import { isServed, workingDaemon } from "../records/holders.js";
import { keysAt } from "../records/key-sets.js";
import { approvalOf } from "./approvals.js";
import { assetStatuses } from "./assets.js";
import { servingSlots } from "./capacity.js";
import type { Control } from "./control.js";
import { activeRuns, graphNames, type ListedRun, newestRuns, readRun } from "./find.js";
import { graphRecord } from "./published.js";
import { staleIn } from "./run-detail.js";
import { missingRuns } from "./schedules.js";

export const concernKinds = ["no_daemon", "failed", "stuck", "late", "missed", "check", "approval", "stale"] as const;

export interface Concern extends Partial<RunName> {
  readonly kind: (typeof concernKinds)[number];
  readonly node?: string | undefined;
  readonly asset?: string | undefined;
  readonly message: string;
  readonly since?: string | undefined;
}

/** Of each graph, so many of the latest runs are looked at, and so many of one kind of concern are told one by one. */
const runsLookedAt = 400;
const toldEach = 3;
const activeLookedAt = 200;

async function failure(control: Control, { graph, partition, run }: ListedRun): Promise<Concern> {
  const view = await readRun(control, { graph, partition }).catch(unlessUnreadable);
  const [node, ...others] = view?.graph.nodes.filter((each) => view.hasFailed(each)) ?? [];
  const error = node && view?.currentRecordOf(node)?.error;
  const also = others.length > 0 ? ` (and ${plural(others.length, "other node")} failed)` : "";
  return {
    kind: "failed",
    graph,
    partition,
    node: node?.name,
    message: gistOf(error ?? "the run failed") + also,
    since: formatTime(run.settled_at_ms ?? run.requested_at_ms),
  };
}

/** Of the latest run that is complete. The grid shows the rest. */
async function staleness(control: Control, runs: readonly ListedRun[]): Promise<Concern[]> {
  const complete = runs.filter(({ run }) => run.state === "complete" && !run.only);
  const latest = complete.find(({ run }) => run.bounds) ?? complete[0];
  const plan = latest && (await staleIn(control, latest).catch(unlessUnreadable));
  const [first] = plan ?? [];
  if (!latest || !plan || !first) return [];
  const [{ graph, partition }, [node, { reason, kind }]] = [latest, first];
  const cause = kind === "missing" ? `${node} is new` : `${node}: ${reason}`;
  return [{ kind: "stale", graph, partition, message: `${plural(plan.size, "node")} not up to date; ${cause}` }];
}

/** With keys, enough for every run of the last two times, so that no key's failure goes unseen. */
async function reachOf(control: Control, graph: string): Promise<number> {
  const [newest] = await newestRuns(control, graph, 1);
  const set = newest && keyOf(newest.partition) && (await keysAt(control.records, graph, timeOf(newest.partition)));
  return runsLookedAt + (set ? 2 * set.keys.length : 0);
}

async function ofGraph(control: Control, graph: string): Promise<Concern[]> {
  const reach = await reachOf(control, graph);
  const runs = await newestRuns(control, graph, reach);
  const failed = runs.filter(({ run }) => run.state === "failed");
  const concerns = await Promise.all(failed.slice(0, toldEach).map((run) => failure(control, run)));
  if (failed.length > toldEach)
    concerns.push({
      kind: "failed",
      graph,
      message: `${plural(failed.length - toldEach, reach > runsLookedAt ? "other run" : "earlier run")} failed too`,
    });
  concerns.push(...(await staleness(control, runs)));
  const record = (await graphRecord(control, graph))?.value;
  const made = new Set(runs.map(({ partition }) => timeOf(partition)));
  const range = { made, from: timeOf(runs[reach - 1]?.partition ?? ""), limit: runsLookedAt };
  const missed = (record ? await missingRuns(control, graph, record, range) : []).filter(
    ({ state }) => state === "missed",
  );
  const [latest] = missed;
  if (!latest) return concerns;
  const count = `${missed.length < runsLookedAt ? "" : "at least "}${plural(missed.length, "partition")}`;
  const message = `its schedule left ${count} without a run, the latest ${latest.partition}`;
  return [...concerns, { kind: "missed", graph, message, since: latest.due_at }];
}

async function ofActiveRuns(control: Control): Promise<Concern[]> {
  const serving = await servingSlots(control);
  const concerns: Concern[] = [];
  const counts = new Map<string, number>();
  for (const { run, ...name } of (await activeRuns(control)).slice(-activeLookedAt).reverse()) {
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
    for (const node of suspects.flatMap((suspect) => view?.graph.byName.get(suspect.name) ?? [])) {
      const approval = view && approvalOf(view, node);
      if (approval) tell("approval", `waits for ${approval.key} in ${approval.state}`, node.name);
      else if (view?.stateOf(node) === "ready" && !view.running.has(node) && isUnserved(node.pool))
        tell("stuck", `no worker serves the pool ${node.pool}`, node.name);
    }
  }
  return concerns;
}

async function ofAssets(control: Control): Promise<Concern[]> {
  const watched = await assetStatuses(control, (node) => node.freshWithinMs !== undefined || node.checks.length > 0);
  return watched.flatMap(({ asset, graph, made_at, freshness, checks, ...status }): Concern[] => {
    const message = `${made_at ? "has had no new data" : "has not been made"}${forKey(status.worst_key)} within ${status.fresh_within}`;
    return [
      ...(freshness === "late" ? [{ kind: "late", graph, asset, message, since: status.fresh_until } as const] : []),
      // One that is an error has failed its run.
      ...checks
        .filter(({ state, severity }) => state === "failed" && severity === "warn")
        .map(
          ({ check, error = "", partition = status.partition }) =>
            ({
              kind: "check",
              graph,
              partition,
              node: check,
              asset,
              message: gistOf(error),
              since: made_at,
            }) as const,
        ),
    ];
  });
}

async function ofDaemon({ records, world }: Control): Promise<Concern[]> {
  if (await workingDaemon(records, world)) return [];
  const published = await records.graphs.list({ pattern: patterns.graphs, limit: 1 });
  const message = "no daemon is at work on this store, so no schedule fires and no run is made";
  return published.length > 0 ? [{ kind: "no_daemon", message }] : [];
}

export async function concernsOf(control: Control): Promise<Concern[]> {
  const concerns = [...(await ofDaemon(control)), ...(await ofActiveRuns(control)), ...(await ofAssets(control))];
  for (const graph of await graphNames(control)) concerns.push(...(await ofGraph(control, graph)));
  return concerns.sort((a, b) => concernKinds.indexOf(a.kind) - concernKinds.indexOf(b.kind));
}
