// A backfill is one record, whatever its range. A daemon starts its runs as room appears.

import { type BackfillAction, type BackfillAim, backfillAction, hasFailed, selectionOf } from "../model/backfill.js";
import { formatTime } from "../model/duration.js";
import { NotFoundError, UserError } from "../model/errors.js";
import { readsOwnPast } from "../model/graph.js";
import { randomId } from "../model/ids.js";
import { endOfTime, withKey } from "../model/keyed.js";
import { keys, lastName, patterns } from "../model/keys.js";
import { limits } from "../model/limits.js";
import { beganEarly } from "../model/provisional.js";
import type { BackfillRecord, RunName, RunRecord } from "../model/records.js";
import { checkSelection, movesRun } from "../model/remake.js";
import type { BackfillStatus } from "../model/statuses.js";
import { clauses, quote } from "../model/text.js";
import { endedRange, latestIn, listPartitions, type Range, rangeIn } from "../model/timeline.js";
import { checkVars } from "../model/vars.js";
import { currentKeys } from "../records/key-sets.js";
import { cancel } from "./cancel.js";
import type { Control } from "./control.js";
import { activeRuns } from "./find.js";
import { hasNoKeys, keysByTime, pickedKeys } from "./keyed.js";
import { ownAssets } from "./owners.js";
import { publishedPlaces } from "./places.js";
import { Planner } from "./plan.js";
import { isOutdated } from "./provisional.js";
import { publishedDefinition } from "./published.js";
import { urgently } from "./urgently.js";
import { leaveReceipt } from "./verb.js";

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
  for await (const page of runsIn(control, graph.name, {
    ...range,
    to: graph.keying ? endOfTime(range.to) : range.to,
  })) {
    for (const [partition, run] of page) {
      const isEarly = beganEarly(run) && (await isOutdated(control, { graph: graph.name, partition }, run));
      const action = backfillAction(asked, run) ?? (isEarly ? "update" : undefined);
      existing.set(partition, action ?? (hasFailed(run) ? "failed" : "fine"));
    }
  }
  const places = asked.stale ? await publishedPlaces(control, graph, hash) : undefined;
  // Those without a run matter only where a later partition may read them.
  const planned = readsOwnPast(graph) ? partitions : partitions.filter((key) => existing.get(key) === "update");
  for await (const [key, plan] of places
    ? new Planner(control, graph, places).planEach(planned, selectionOf(asked))
    : []) {
    if (plan.size === 0 && existing.get(key) === "update") existing.set(key, "fine");
  }
  let leftFailed = 0;
  const work = (newest_first ? keyed(times.toReversed()) : partitions).flatMap((partition) => {
    const action = existing.get(partition) ?? "start";
    if (action === "failed") leftFailed++;
    return action === "failed" || action === "fine" ? [] : { partition, action };
  });
  const left = partitions.length - work.length;
  return {
    request: { ...asked, ...range, newest_first, keys: picked },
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

/** The id of an active backfill that does what the request asks. One that remakes runs has passed some by, and does not. */
async function sameBackfill(control: Control, request: BackfillRequest): Promise<string | undefined> {
  const aimOf = (asked: BackfillRequest): string =>
    JSON.stringify([
      asked.from,
      asked.to,
      asked.only,
      asked.keys,
      asked.vars,
      asked.max_active,
      Boolean(asked.newest_first),
    ]);
  const isPlain = (asked: BackfillRequest): boolean => !movesRun(selectionOf(asked));
  const active = isPlain(request) ? await activeBackfills(control, request.graph) : [];
  return [...active].find(
    ([, record]) => isPlain(record) && record.error === undefined && aimOf(record) === aimOf(request),
  )?.[0];
}

/** Gives its id. */
export async function startBackfill(control: Control, { request, work }: BackfillPlan): Promise<string> {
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
  for (;;) {
    // Short, since people type it.
    const id = randomId(world.random).slice(0, 8);
    if ((await records.backfills.create(keys.backfill(id), record)) === "conflict") continue;
    await leaveReceipt(control, { kind: "backfill", graph: request.graph, backfill: id }, { kind: "applied" });
    return id;
  }
}

/** Starts it, unless the same one is under way. There is no `id` if there is nothing to make. */
export async function requestBackfill(
  control: Control,
  plan: BackfillPlan,
): Promise<{ readonly id?: string; readonly wasUnderWay?: true }> {
  const same = await sameBackfill(control, plan.request);
  if (same) return { id: same, wasUnderWay: true };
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

/** Cancels the active runs that a backfill started or changed, and gives their names. */
export async function cancelRunsOf(control: Control, id: string, graph: string): Promise<RunName[]> {
  const runs = (await activeRuns(control, graph)).filter(
    ({ run }) => run.backfill?.id === id && run.backfill.epoch === run.epoch,
  );
  await Promise.all(runs.map((name) => cancel(control, name)));
  return runs;
}

/** Ends the backfill, and cancels its active runs, whose names it gives. @throws UserError */
export async function cancelBackfill(asker: Control, id: string): Promise<RunName[]> {
  const control = urgently(asker);
  const { records, world } = control;
  for (;;) {
    const stored = /^\w{1,64}$/.test(id) ? await records.backfills.get(keys.backfill(id)) : undefined;
    if (!stored)
      throw new NotFoundError(clauses(`there is no backfill ${quote(id)}`, '"freshet backfill list" shows them'));
    const { graph, state, open, settled } = stored.value;
    // A cancel that was cut off may have left runs going.
    const left = state === "cancelled" ? await cancelRunsOf(control, id, graph) : [];
    if (left.length > 0) return left;
    if (state !== "active") throw new UserError(`the backfill ${id} is already ${state}`);
    const record = {
      ...stored.value,
      state: "cancelled",
      settled_at_ms: world.clock.now(),
      open: [],
      settled: { ...settled, cancelled: settled.cancelled + open.length },
    } as const;
    if ((await records.backfills.update(stored.key, record, stored.revision)) === "conflict") continue;
    await leaveReceipt(control, { kind: "cancel_backfill", graph, backfill: id }, { kind: "cancelled" });
    return cancelRunsOf(control, id, graph);
  }
}
