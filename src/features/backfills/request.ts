// Plans and requests backfills. A backfill is one record, however long its range, and a daemon starts its runs.

import { type Graph, nodeNamed, readsOwnPast } from "../../core/graph/graph.js";
import { checkVars, groupByVars, refuseSecretsIn, type VarsGroup, varsFor } from "../../core/graph/vars.js";
import { limits } from "../../core/limits.js";
import { afterTime, withKey } from "../../core/partitions/partition-keys.js";
import type { BackfillRecord, RunRecord } from "../../core/records/records.js";
import { keyPatterns, lastKeyPart, storeKeys } from "../../core/records/store-keys.js";
import {
  type BackfillAction,
  type BackfillOptions,
  backfillAction,
  backfillSelection,
  backfillTerms,
  hasFailed,
} from "../../core/runs/backfill.js";
import { randomId } from "../../core/runs/ids.js";
import { isProvisionalRun } from "../../core/runs/provisional.js";
import { checkSelection, movesRun, targetIds } from "../../core/runs/selection.js";
import { endedRange, latestIn, listPartitions, type PartitionRange, rangeIn } from "../../core/schedules/timeline.js";
import { currentKeys } from "../../engine/sources/partition-keys.js";
import { ownAssets } from "../assets/owners.js";
import type { AppContext } from "../context.js";
import { keysByTime, noKeysMessage, pickedKeys } from "../partition-keys/expand.js";
import { changedSincePreview, type Previewed, previewOf } from "../previews/preview.js";
import { publishedDefinition } from "../publishing/published.js";
import { recordRequest, refusalError } from "../runs/operation.js";
import { planSubmission } from "../runs/submit.js";
import { needsFinalizing } from "../schedules/provisional.js";
import { publishedPlanners } from "../staleness/planner.js";
import { allBackfills, runsBegun } from "./status.js";

export type BackfillRequest = BackfillOptions &
  PartitionRange &
  Pick<BackfillRecord, "graph" | "newest_first" | "max_active" | "keys">;

export interface BackfillPlan {
  /** The request, with its range resolved to partitions. */
  readonly request: BackfillRequest;
  /** The partitions to run, in the order in which they would start. */
  readonly work: readonly { readonly partition: string; readonly action: BackfillAction }[];
  /** How many existing runs the backfill leaves alone, and how many of those failed. */
  readonly left: number;
  readonly leftFailed: number;
  /** The latest partition that has ended, if the range was cut off there. */
  readonly latest: string | undefined;
  /** How many partition keys the backfill covers, if the graph has keys. */
  readonly keys: number | undefined;
  readonly warning: string | undefined;
  /** The variables that the backfill's runs get. If it starts none, those of the runs in the range. */
  readonly vars: readonly VarsGroup[];
  /** The id of an identical active backfill, which the request would join. */
  readonly underWay: string | undefined;
  readonly preview: string;
}

/** Yields a graph's runs from the start of a range. The last page may reach past its end. */
async function* runsIn({ records }: AppContext, graph: Graph, { from, to }: PartitionRange) {
  const start = storeKeys.run({ graph: graph.name, partition: from });
  for await (const page of records.runs.scan(keyPatterns.runs(graph.name), start)) {
    const runs = page.map(({ key, value }) => [lastKeyPart(key), value] as const);
    yield runs;
    const last = runs.at(-1)?.[0];
    if (last === undefined || last >= (graph.keying ? afterTime(to) : to)) return;
  }
}

/** Works out what a backfill would do, without changing anything. @throws UserError */
export async function planBackfill(app: AppContext, asked: BackfillRequest): Promise<BackfillPlan> {
  const now = app.platform.clock.now();
  const definition = await publishedDefinition(app, asked.graph);
  const { graph, hash } = definition;
  const selection = backfillSelection(asked);
  checkSelection(graph, selection);
  const whole = rangeIn(graph, asked, now);
  const [range, latest] = [endedRange(graph, whole, now), latestIn(graph, now)];
  const newest_first = asked.newest_first && !readsOwnPast(graph);
  refuseSecretsIn(checkVars(graph, asked.vars), graph.secrets, app.platform.env);
  const times = listPartitions(graph, range, limits.partitionsInBackfill);
  const picked = asked.keys && (await pickedKeys(app, graph, asked.keys));
  const current = picked ? [] : await currentKeys(app.records, graph);
  const most = { runs: limits.partitionsInBackfill, wayOut: "split the range" };
  const covered = graph.keying && (await keysByTime(app, graph, times, { picked, current }, most));
  const keyed = (some: string[]): string[] =>
    covered ? some.flatMap((time) => covered.get(time)?.map((key) => withKey(time, key)) ?? []) : some;
  const partitions = keyed(times);

  const options = { ...asked, only: targetIds(graph, asked) };
  const existing = new Map<string, BackfillAction | "failed" | "fine">();
  const runs = new Map<string, Pick<RunRecord, "id" | "epoch" | "state" | "vars">>();
  const fresh = varsFor(graph, undefined, asked.vars).vars;
  for await (const page of runsIn(app, graph, range)) {
    for (const [partition, run] of page) {
      const isProvisional =
        isProvisionalRun(run) && (await needsFinalizing(app, { graph: graph.name, partition }, run));
      const action = backfillAction(options, run) ?? (isProvisional ? "update" : undefined);
      existing.set(partition, action ?? (hasFailed(run) ? "failed" : "fine"));
      const { id, epoch, state } = run;
      const vars = run.given_vars && state !== "expired" ? varsFor(graph, run, asked.vars).vars : fresh;
      runs.set(partition, { id, epoch, state, vars });
    }
  }
  const newPlanner = asked.stale ? await publishedPlanners(app, definition) : undefined;
  // A partition without a run needs a plan only if a later partition may read it.
  const planned = readsOwnPast(graph) ? partitions : partitions.filter((key) => existing.get(key) === "update");
  for await (const [key, plan] of newPlanner?.().planEach(planned, selection) ?? []) {
    if (existing.get(key) !== "update") continue;
    // An active run's plan also lists the nodes that it is going to run anyway.
    const isIdle = async (): Promise<boolean> => {
      const update = { ...selection, definition, partition: key, planner: newPlanner?.().upTo(range.to) };
      return !(await planSubmission(app, update, () => true));
    };
    if (plan.size === 0 || (runs.get(key)?.state === "active" && !readsOwnPast(graph) && (await isIdle())))
      existing.set(key, "fine");
  }
  let leftFailed = 0;
  const work = (newest_first ? keyed(times.toReversed()) : partitions).flatMap((partition) => {
    const action = existing.get(partition) ?? "start";
    if (action === "failed") leftFailed++;
    return action === "failed" || action === "fine" ? [] : { partition, action };
  });
  const left = partitions.length - work.length;
  const request = { ...asked, ...range, newest_first, keys: picked };
  const alike = await backfillsLike(app, request);
  const touched = work.map(({ partition, action }) => {
    const run = runs.get(partition);
    return [partition, action, run?.id, run?.epoch];
  });
  const shown = work.length > 0 ? work.map(({ partition }) => partition) : partitions;
  return {
    request,
    vars: groupByVars(shown.map((partition) => [partition, runs.get(partition)?.vars ?? fresh])),
    underWay: [...alike].find(([, record]) => mayJoin(record))?.[0],
    // The hash includes earlier identical backfills, so a deliberate repeat gets a new preview and a new id.
    preview: previewOf(identityOf(request), hash, touched, [...alike.keys()]),
    work,
    left,
    leftFailed,
    latest: whole.to > latest ? latest : undefined,
    keys: covered && new Set([...new Set(covered.values())].flat()).size,
    warning: partitions.length === 0 ? noKeysMessage(graph) : undefined,
  };
}

function identityOf(asked: BackfillRequest): string {
  const { graph, from, to, only, rerun, keys, vars, max_active } = asked;
  const flags = [asked.stale, asked.failed, asked.all, asked.newest_first].map(Boolean);
  return JSON.stringify([graph, from, to, only, rerun, keys, vars, max_active, flags]);
}

/** Returns the backfills whose request is the same as this one, by id. */
async function backfillsLike(app: AppContext, request: BackfillRequest): Promise<Map<string, BackfillRecord>> {
  const identity = identityOf(request);
  return new Map((await allBackfills(app)).filter(([, record]) => identityOf(record) === identity));
}

/** Checks whether a request may join a backfill. It may not once reruns have begun, as it would miss those runs. */
function mayJoin(record: BackfillRecord): boolean {
  const hasPassedRuns = runsBegun(record) > 0 && movesRun(backfillSelection(record));
  return record.state === "active" && record.error === undefined && !hasPassedRuns;
}

export const backfillRequestOf = <Kind extends string>(kind: Kind, asked: BackfillRequest, backfill?: string) => ({
  kind,
  backfill,
  graph: asked.graph,
  from: asked.from,
  to: asked.to,
  ...backfillTerms(asked),
});

/** Cuts a backfill's id short, since people type it. */
const idFrom = (text: string): string => text.slice(0, 8);

/** Creates a backfill and returns its id. The id comes from the preview, so two requests for one plan create one. */
export async function startBackfill(app: AppContext, { request, work, preview }: BackfillPlan): Promise<string> {
  const { records, platform } = app;
  const { graph } = await publishedDefinition(app, request.graph);
  await ownAssets(app, graph);
  const named = [...(request.only ?? []), ...(request.rerun ?? [])].map((name) => nodeNamed(graph, name));
  const ids = named.flatMap(({ name, id }) => (name === id ? [] : [[name, id] as const]));
  const record: BackfillRecord = {
    ...request,
    node_ids: ids.length > 0 ? ids : undefined,
    by: platform.user,
    requested_at_ms: platform.clock.now(),
    state: "active",
    planned: work.length,
    next: work[0]?.partition,
    open: [],
    settled: { complete: 0, failed: 0, cancelled: 0 },
  };
  for (let id = idFrom(preview); ; id = idFrom(randomId(platform.random))) {
    if ((await records.backfills.create(storeKeys.backfill(id), record)) !== "conflict") {
      await recordRequest(app, backfillRequestOf("backfill", request, id), { kind: "applied" });
      return id;
    }
    if ((await backfillsLike(app, request)).has(id)) return id;
  }
}

/**
 * Starts a backfill, unless an identical one is under way. Returns no `id` if there is nothing to run.
 * @throws UserError if the plan differs from the preview.
 */
export async function requestBackfill(
  app: AppContext,
  plan: BackfillPlan,
  asked: Previewed = {},
): Promise<{ readonly id?: string; readonly wasUnderWay?: true }> {
  if (asked.preview !== undefined && asked.preview !== plan.preview) {
    const id = idFrom(asked.preview);
    const created = (await backfillsLike(app, plan.request)).get(id);
    if (created && created.state !== "cancelled") return { id, wasUnderWay: true };
    throw await refusalError(app, backfillRequestOf("backfill", plan.request), changedSincePreview(plan.request.graph));
  }
  if (plan.underWay) return { id: plan.underWay, wasUnderWay: true };
  return plan.work.length > 0 ? { id: await startBackfill(app, plan) } : {};
}
