// Plans and requests backfills. A backfill is one record, however long its range, and a daemon starts its runs.

import {
  type BackfillAction,
  type BackfillAim,
  backfillAction,
  hasFailed,
  selectionOf,
  termsOf,
} from "../model/backfill.js";
import { UserError } from "../model/errors.js";
import { readsOwnPast } from "../model/graph.js";
import { randomId } from "../model/ids.js";
import { endOfTime, withKey } from "../model/keyed.js";
import { keys, lastName, patterns } from "../model/keys.js";
import { limits } from "../model/limits.js";
import { beganEarly } from "../model/provisional.js";
import type { BackfillRecord, RunRecord } from "../model/records.js";
import { checkSelection, movesRun } from "../model/remake.js";
import { endedRange, latestIn, listPartitions, type Range, rangeIn } from "../model/timeline.js";
import { checkVars, groupByVars, refuseSecretsIn, type VarsGroup, varsFor } from "../model/vars.js";
import { currentKeys } from "../records/key-sets.js";
import type { Control } from "./control.js";
import { hasNoKeys, keysByTime, pickedKeys } from "./keyed.js";
import { ownAssets } from "./owners.js";
import { publishedPlaces } from "./places.js";
import { Planner } from "./plan.js";
import { planSubmission } from "./prepare-run.js";
import { changedSincePreview, differs, type Previewed, previewOf } from "./preview.js";
import { isOutdated } from "./provisional.js";
import { publishedDefinition } from "./published.js";
import { leaveReceipt, refuse } from "./verb.js";

export type BackfillRequest = BackfillAim &
  Range &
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

async function* runsIn(
  { records }: Control,
  graph: string,
  { from, to }: Range,
): AsyncGenerator<[string, RunRecord][]> {
  for await (const page of records.runs.scan(patterns.runs(graph), keys.run({ graph, partition: from }))) {
    const runs = page.map(({ key, value }): [string, RunRecord] => [lastName(key), value]);
    yield runs;
    if ((runs.at(-1)?.[0] ?? to) >= to) return;
  }
}

/** Works out what a backfill would do, without changing anything. @throws UserError */
export async function planBackfill(control: Control, asked: BackfillRequest): Promise<BackfillPlan> {
  const now = control.world.clock.now();
  const { graph, hash } = await publishedDefinition(control, asked.graph);
  checkSelection(graph, selectionOf(asked));
  const whole = rangeIn(graph, asked, now);
  const [range, latest] = [endedRange(graph, whole, now), latestIn(graph, now)];
  const newest_first = asked.newest_first && !readsOwnPast(graph);
  refuseSecretsIn(checkVars(graph, asked.vars), graph.secrets, control.world.env);
  const times = listPartitions(graph, range, limits.partitionsInBackfill);
  const picked = asked.keys && (await pickedKeys(control, graph, asked.keys));
  const today = picked ? [] : await currentKeys(control.records, graph);
  const most = { runs: limits.partitionsInBackfill, wayOut: "take it in parts" };
  const covered = graph.keying && (await keysByTime(control, graph, times, { picked, today }, most));
  const keyed = (some: string[]): string[] =>
    covered ? some.flatMap((time) => covered.get(time)?.map((key) => withKey(time, key)) ?? []) : some;
  const partitions = keyed(times);

  const existing = new Map<string, BackfillAction | "failed" | "fine">();
  const runs = new Map<string, Pick<RunRecord, "id" | "epoch" | "state" | "vars">>();
  const fresh = varsFor(graph, undefined, asked.vars).vars;
  for await (const page of runsIn(control, graph.name, {
    ...range,
    to: graph.keying ? endOfTime(range.to) : range.to,
  })) {
    for (const [partition, run] of page) {
      const isEarly = beganEarly(run) && (await isOutdated(control, { graph: graph.name, partition }, run));
      const action = backfillAction(asked, run) ?? (isEarly ? "update" : undefined);
      existing.set(partition, action ?? (hasFailed(run) ? "failed" : "fine"));
      const { id, epoch, state } = run;
      const vars = run.given_vars && state !== "expired" ? varsFor(graph, run, asked.vars).vars : fresh;
      runs.set(partition, { id, epoch, state, vars });
    }
  }
  const places = asked.stale ? await publishedPlaces(control, graph, hash) : undefined;
  // A partition without a run needs a plan only if a later partition may read it.
  const planned = readsOwnPast(graph) ? partitions : partitions.filter((key) => existing.get(key) === "update");
  for await (const [key, plan] of places
    ? new Planner(control, graph, places).planEach(planned, selectionOf(asked))
    : []) {
    if (existing.get(key) !== "update") continue;
    // An active run's plan also lists the nodes that it is going to run anyway.
    const isIdle = async (): Promise<boolean> => {
      const planner = places && new Planner(control, graph, places).upTo(range.to);
      const update = { ...selectionOf(asked), definition: { graph, hash }, partition: key, planner };
      return !(await planSubmission(control, update, () => true));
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
  const alike = await backfillsLike(control, request);
  const touched = work.map(({ partition, action }) => [
    partition,
    action,
    runs.get(partition)?.id,
    runs.get(partition)?.epoch,
  ]);
  return {
    request,
    vars: groupByVars(
      (work.length > 0 ? work.map(({ partition }) => partition) : partitions).map((partition) => [
        partition,
        runs.get(partition)?.vars ?? fresh,
      ]),
    ),
    underWay: [...alike].find(([, record]) => mayJoin(record))?.[0],
    // The hash includes earlier identical backfills, so a deliberate repeat gets a new preview and a new id.
    preview: previewOf(aimOf(request), hash, touched, [...alike.keys()]),
    work,
    left,
    leftFailed,
    latest: whole.to > latest ? latest : undefined,
    keys: covered && new Set([...new Set(covered.values())].flat()).size,
    warning: partitions.length === 0 ? hasNoKeys(graph) : undefined,
  };
}

function aimOf(asked: BackfillRequest): string {
  const { graph, from, to, only, rerun, keys, vars, max_active } = asked;
  const flags = [asked.stale, asked.failed, asked.all, asked.newest_first].map(Boolean);
  return JSON.stringify([graph, from, to, only, rerun, keys, vars, max_active, flags]);
}

/** Returns the backfills whose request is the same as this one, by id. */
async function backfillsLike({ records }: Control, request: BackfillRequest): Promise<Map<string, BackfillRecord>> {
  const [entries, aim] = [await records.backfills.list({ pattern: patterns.backfills }), aimOf(request)];
  return new Map(entries.flatMap(({ key, value }) => (aimOf(value) === aim ? [[lastName(key), value]] : [])));
}

/** Checks whether a request may join a backfill. One that has begun rerunning has already passed some runs by. */
function mayJoin(record: BackfillRecord): boolean {
  const { state, error, open, settled } = record;
  const hasBegun = open.length + settled.complete + settled.failed + settled.cancelled > 0;
  return state === "active" && error === undefined && !(hasBegun && movesRun(selectionOf(record)));
}

export const receiptOf = <Kind extends string>(kind: Kind, asked: BackfillRequest, backfill?: string) => ({
  kind,
  backfill,
  graph: asked.graph,
  from: asked.from,
  to: asked.to,
  ...termsOf(asked),
});

/** Cuts a backfill's id short, since people type it. */
const idFrom = (text: string): string => text.slice(0, 8);

/** Creates a backfill and returns its id. The id comes from the preview, so two requests for one plan create one. */
export async function startBackfill(control: Control, { request, work, preview }: BackfillPlan): Promise<string> {
  const { records, world } = control;
  await ownAssets(control, (await publishedDefinition(control, request.graph)).graph, false);
  const record: BackfillRecord = {
    ...request,
    by: world.user,
    requested_at_ms: world.clock.now(),
    state: "active",
    planned: work.length,
    next: work[0]?.partition,
    open: [],
    settled: { complete: 0, failed: 0, cancelled: 0 },
  };
  for (let id = idFrom(preview); ; id = idFrom(randomId(world.random))) {
    if ((await records.backfills.create(keys.backfill(id), record)) !== "conflict") {
      await leaveReceipt(control, receiptOf("backfill", request, id), { kind: "applied" });
      return id;
    }
    if ((await backfillsLike(control, request)).has(id)) return id;
  }
}

/**
 * Starts a backfill, unless an identical one is under way. Returns no `id` if there is nothing to run.
 * @throws UserError if the plan differs from the preview.
 */
export async function requestBackfill(
  control: Control,
  plan: BackfillPlan,
  asked: Previewed = {},
): Promise<{ readonly id?: string; readonly wasUnderWay?: true }> {
  if (asked.preview !== undefined && differs(asked, plan.preview)) {
    const id = idFrom(asked.preview);
    const made = (await backfillsLike(control, plan.request)).get(id);
    if (made && made.state !== "cancelled") return { id, wasUnderWay: true };
    const reason = changedSincePreview(plan.request.graph);
    await refuse(control, receiptOf("backfill", plan.request), reason);
    throw new UserError(reason);
  }
  if (plan.underWay) return { id: plan.underWay, wasUnderWay: true };
  return plan.work.length > 0 ? { id: await startBackfill(control, plan) } : {};
}
