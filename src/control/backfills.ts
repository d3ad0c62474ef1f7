// A backfill is one record, whatever its range. A daemon starts its runs as room appears.

import {
  type BackfillAction,
  type BackfillAim,
  backfillAction,
  hasFailed,
  selectionOf,
  termsOf,
} from "../model/backfill.js";
import { formatTime } from "../model/duration.js";
import { NotFoundError, UserError } from "../model/errors.js";
import { readsOwnPast } from "../model/graph.js";
import { randomId } from "../model/ids.js";
import { endOfTime, withKey } from "../model/keyed.js";
import { keys, lastName, patterns } from "../model/keys.js";
import { limits } from "../model/limits.js";
import { beganEarly } from "../model/provisional.js";
import type { BackfillRecord, RunName, RunRecord, Versioned } from "../model/records.js";
import { checkSelection, movesRun } from "../model/remake.js";
import type { BackfillStatus } from "../model/statuses.js";
import { clauses, quote } from "../model/text.js";
import { endedRange, latestIn, listPartitions, type Range, rangeIn } from "../model/timeline.js";
import { checkVars, groupByVars, type VarsGroup, varsFor } from "../model/vars.js";
import { currentKeys } from "../records/key-sets.js";
import { cancel } from "./cancel.js";
import type { Control } from "./control.js";
import { activeRuns } from "./find.js";
import { hasNoKeys, keysByTime, pickedKeys } from "./keyed.js";
import { ownAssets } from "./owners.js";
import { publishedPlaces } from "./places.js";
import { Planner } from "./plan.js";
import { planSubmission } from "./prepare-run.js";
import { type CancelPreviews, changedSincePreview, differs, type Previewed, previewOf } from "./preview.js";
import { isOutdated } from "./provisional.js";
import { publishedDefinition } from "./published.js";
import { urgently } from "./urgently.js";
import { leaveReceipt, refuse } from "./verb.js";

export type BackfillRequest = BackfillAim &
  Range &
  Pick<BackfillRecord, "graph" | "newest_first" | "max_active" | "keys">;

export interface BackfillPlan {
  /** With the range as keys. */
  readonly request: BackfillRequest;
  /** In the order in which they would run. */
  readonly work: readonly { readonly partition: string; readonly action: BackfillAction }[];
  /** How many partitions have a run that it leaves alone, and how many of those failed. */
  readonly left: number;
  readonly leftFailed: number;
  /** The range went on past this, the latest partition that has ended. */
  readonly latest: string | undefined;
  /** Of a graph with keys: how many it covers. */
  readonly keys: number | undefined;
  readonly warning: string | undefined;
  /** The values that its runs get; or if it makes none, those that the range has. */
  readonly vars: readonly VarsGroup[];
  /** The id of an active backfill that does the same, which the request would join. */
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

/** It changes nothing. @throws UserError */
export async function planBackfill(control: Control, asked: BackfillRequest): Promise<BackfillPlan> {
  const now = control.world.clock.now();
  const { graph, hash } = await publishedDefinition(control, asked.graph);
  checkSelection(graph, selectionOf(asked));
  const whole = rangeIn(graph, asked, now);
  const [range, latest] = [endedRange(graph, whole, now), latestIn(graph, now)];
  const newest_first = asked.newest_first && !readsOwnPast(graph);
  checkVars(graph, asked.vars);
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
  // Those without a run matter only where a later partition may read them.
  const planned = readsOwnPast(graph) ? partitions : partitions.filter((key) => existing.get(key) === "update");
  for await (const [key, plan] of places
    ? new Planner(control, graph, places).planEach(planned, selectionOf(asked))
    : []) {
    if (existing.get(key) !== "update") continue;
    // An active run's plan also holds what it is making anyway.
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
    // With the earlier ones in it, asking again on purpose has a preview of its own.
    preview: previewOf(aimOf(request), hash, touched, [...alike.keys()]),
    work,
    left,
    leftFailed,
    latest: whole.to > latest ? latest : undefined,
    keys: covered && new Set([...new Set(covered.values())].flat()).size,
    warning: partitions.length === 0 ? hasNoKeys(graph) : undefined,
  };
}

/** The active backfills of a graph, by id. */
export async function activeBackfills({ records }: Control, graph: string): Promise<Map<string, BackfillRecord>> {
  const entries = await records.backfills.list({ pattern: patterns.backfills });
  return new Map(
    entries.flatMap(({ key, value }) =>
      value.graph === graph && value.state === "active" ? [[lastName(key), value]] : [],
    ),
  );
}

function aimOf(asked: BackfillRequest): string {
  const { graph, from, to, only, rerun, keys, vars, max_active } = asked;
  const flags = [asked.stale, asked.failed, asked.all, asked.newest_first].map(Boolean);
  return JSON.stringify([graph, from, to, only, rerun, keys, vars, max_active, flags]);
}

/** Those that were asked for the same, by id. */
async function backfillsLike({ records }: Control, request: BackfillRequest): Promise<Map<string, BackfillRecord>> {
  const [entries, aim] = [await records.backfills.list({ pattern: patterns.backfills }), aimOf(request)];
  return new Map(entries.flatMap(({ key, value }) => (aimOf(value) === aim ? [[lastName(key), value]] : [])));
}

/** One that remakes runs has passed some by once it has begun, and no longer does all that a new one would. */
function mayJoin(record: BackfillRecord): boolean {
  const { state, error, open, settled } = record;
  const hasBegun = open.length + settled.complete + settled.failed + settled.cancelled > 0;
  return state === "active" && error === undefined && !(hasBegun && movesRun(selectionOf(record)));
}

const receiptOf = <Kind extends string>(kind: Kind, asked: BackfillRequest, backfill?: string) => ({
  kind,
  backfill,
  graph: asked.graph,
  from: asked.from,
  to: asked.to,
  ...termsOf(asked),
});

/** Short, since people type it. */
const idFrom = (text: string): string => text.slice(0, 8);

/** Gives its id. That comes from its preview, so two requests for one plan make one backfill, even at the same moment. */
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
 * Starts it, unless the same one is under way. There is no `id` if there is nothing to make.
 * @throws UserError if it is not what was previewed.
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

export function backfillStatus(id: string, record: BackfillRecord): BackfillStatus {
  const { graph, from, to, state, planned, open, settled, by, error, requested_at_ms, settled_at_ms } = record;
  const begun = open.length + settled.complete + settled.failed + settled.cancelled;
  return {
    backfill: id,
    graph,
    from,
    to,
    ...termsOf(record),
    state,
    // Another verb may have made some of them meanwhile.
    total: record.next === undefined ? begun : Math.max(planned, begun),
    active: open.length,
    ...settled,
    by,
    requested_at: formatTime(requested_at_ms),
    settled_at: settled_at_ms === undefined ? undefined : formatTime(settled_at_ms),
    error,
  };
}

/** Oldest first. */
export async function listBackfills({ records }: Control): Promise<BackfillStatus[]> {
  const entries = await records.backfills.list({ pattern: patterns.backfills });
  entries.sort((a, b) => a.value.requested_at_ms - b.value.requested_at_ms);
  return entries.map(({ key, value }) => backfillStatus(lastName(key), value));
}

/** The active runs that a backfill started or changed. */
async function runsOf(control: Control, id: string, graph: string): Promise<RunName[]> {
  return (await activeRuns(control, graph)).filter(
    ({ run }) => run.backfill?.id === id && run.backfill.epoch === run.epoch,
  );
}

/** Cancels those, and gives their names. */
export async function cancelRunsOf(control: Control, id: string, graph: string): Promise<RunName[]> {
  const runs = await runsOf(control, id, graph);
  await Promise.all(runs.map((name) => cancel(control, name)));
  return runs;
}

/** @throws NotFoundError */
async function findBackfill({ records }: Control, id: string): Promise<Versioned<BackfillRecord>> {
  const stored = /^\w{1,64}$/.test(id) ? await records.backfills.get(keys.backfill(id)) : undefined;
  if (stored) return stored;
  throw new NotFoundError(clauses(`there is no backfill ${quote(id)}`, '"freshet backfill list" shows them'));
}

export interface BackfillCancelEffect extends CancelPreviews {
  /** The partitions of its active runs. */
  readonly stopped: readonly string[];
  /** How many runs it would never start. */
  readonly unstarted: number;
}

/** @throws UserError for one that has ended. */
async function cancelEffectOn(control: Control, id: string, record: BackfillRecord): Promise<BackfillCancelEffect> {
  if (record.state !== "active") throw new UserError(`the backfill ${id} is already ${record.state}`);
  const stopped = (await runsOf(control, id, record.graph)).map(({ partition }) => partition).sort();
  const { total, active, complete, failed, cancelled } = backfillStatus(id, record);
  const unstarted = total - active - complete - failed - cancelled;
  return { stopped, unstarted, preview: previewOf(id, stopped, unstarted), preview_at_any_point: previewOf(id) };
}

/** What cancelling it would do. It changes nothing. @throws UserError */
export async function backfillCancelEffect(control: Control, id: string): Promise<BackfillCancelEffect> {
  return cancelEffectOn(control, id, (await findBackfill(control, id)).value);
}

/** Ends the backfill, and cancels its active runs, whose names it gives. @throws UserError */
export async function cancelBackfill(asker: Control, id: string, asked: Previewed = {}): Promise<RunName[]> {
  const control = urgently(asker);
  const { records, world } = control;
  for (;;) {
    const stored = await findBackfill(control, id);
    const { graph, state, open, settled } = stored.value;
    // A cancel that was cut off may have left runs going.
    const left = state === "cancelled" ? await cancelRunsOf(control, id, graph) : [];
    if (left.length > 0) return left;
    if (state !== "active") throw new UserError(`the backfill ${id} is already ${state}`);
    const request = receiptOf("cancel_backfill", stored.value, id);
    const now = asked.preview === undefined ? undefined : await cancelEffectOn(control, id, stored.value);
    if (now && differs(asked, now.preview, now.preview_at_any_point)) {
      const reason = changedSincePreview(`the backfill ${id}`);
      await refuse(control, request, reason);
      throw new UserError(reason);
    }
    const record = {
      ...stored.value,
      state: "cancelled",
      settled_at_ms: world.clock.now(),
      open: [],
      settled: { ...settled, cancelled: settled.cancelled + open.length },
    } as const;
    if ((await records.backfills.update(keys.backfill(id), record, stored.revision)) === "conflict") continue;
    await leaveReceipt(control, request, { kind: "cancelled" });
    return cancelRunsOf(control, id, graph);
  }
}
