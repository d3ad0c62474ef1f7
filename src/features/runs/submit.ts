// Prepares a run for a scheduler: creates it, or changes it as far as the selection asks.

import { runsOnBranch } from "../../core/branches/roles.js";
import { type Graph, type Node, nodeNamed, readsOwnPast } from "../../core/graph/graph.js";
import { areSameVars, varsFor } from "../../core/graph/vars.js";
import type { RunName, RunRecord } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import { backfillAction, hasFailed, wasCancelled } from "../../core/runs/backfill.js";
import { earlierAfterMove } from "../../core/runs/definitions.js";
import { provisionalNodes } from "../../core/runs/provisional.js";
import { namedAfterRerun } from "../../core/runs/reruns.js";
import type { RunView } from "../../core/runs/run-view.js";
import {
  movesRun,
  nodesToRerun,
  type Selection,
  targetIds,
  widenedOnly,
  widensRun,
} from "../../core/runs/selection.js";
import { boundsIn } from "../../core/schedules/timeline.js";
import { hasCutoff } from "../../core/staleness/fingerprint.js";
import { hasEnded } from "../../core/staleness/staleness.js";
import { itemFor, listedItems } from "../../engine/sources/key-items.js";
import { putValue } from "../../storage/records/blob-values.js";
import type { Json } from "../../util/json/text.js";
import { ownAssets } from "../assets/owners.js";
import type { AppContext, HashedGraph } from "../context.js";
import type { Plan, Planner } from "../staleness/planner.js";
import { readRun } from "./find.js";
import { changeRun, newRun, type Requester, recordEpoch, recordRequest, writeRun } from "./operation.js";

export interface RunRequest extends Selection {
  /** The definition, which must already be stored and own its assets. */
  readonly definition: HashedGraph;
  readonly partition: string;
  /** The file that `freshet run` was given, and the directory in which the command was typed. */
  readonly file?: string;
  readonly work?: string;
  /** The time of the tick behind the request, for `current` and `lookback`. */
  readonly firedAtMs?: number;
  /** The item for the partition's key, in case the present list does not have the key. */
  readonly item?: Json;
  /** The planner, which `stale` requires. */
  readonly planner?: Planner;
  readonly backfill?: Omit<NonNullable<RunRecord["backfill"]>, "epoch">;
}

export interface PreparedRun {
  readonly did: "started" | "changed" | "nothing";
  readonly run: RunRecord;
  /** How many nodes will be rerun. */
  readonly raised: number;
}

const nameOf = ({ definition, partition }: RunRequest): RunName => ({ graph: definition.graph.name, partition });

/** Returns the item that a request gives to a run, which has `kept` one or is new. */
async function itemOf({ records }: AppContext, request: RunRequest, kept: Json | undefined): Promise<Json | undefined> {
  const { definition, partition, planner, item = kept } = request;
  return itemFor(await (planner?.items() ?? listedItems(records, definition.graph)), partition, item);
}

async function runFor(app: AppContext, request: RunRequest, expired: RunRecord | undefined): Promise<RunRecord> {
  const { definition, partition, file, work, backfill } = request;
  return {
    ...newRun(app, definition, partition, request.vars),
    item: definition.graph.keying && (await itemOf(app, request, expired?.item)),
    backfilled: request.isBackfill || undefined,
    fired_at_ms: request.firedAtMs,
    only: targetIds(definition.graph, request),
    file,
    work,
    backfill: backfill && { ...backfill, epoch: 0 },
  };
}

interface RunUpdate {
  readonly fields: Partial<RunRecord>;
  readonly raise: readonly string[];
  /** Why each node runs, with `stale`. */
  readonly plan?: Plan;
}

/** Stores which nodes may reuse their old outcomes, including those left over from an interrupted `--stale`. */
async function storeReusable(
  { records }: AppContext,
  view: RunView,
  request: RunRequest,
  plan: Plan,
  raised: ReadonlySet<string>,
): Promise<string | undefined> {
  const { graph } = request.definition;
  const isExplicit = request.all || request.rerun?.length;
  const mayCut = (node: Node): boolean => {
    const own = view.graph.byId.get(node.id);
    return hasCutoff(node, own && view.recordOf(own));
  };
  if (isExplicit || (graph.sources.length === 0 && !view.reusable && !graph.nodes.some(mayCut))) return undefined;
  const counts = new Map<string, number>();
  for (const [{ id }, { kind }] of plan) {
    const own = view.graph.byId.get(id);
    const isPassive = kind === "upstream" || kind === "input" || kind === "source";
    if (own && (view.currentRecordOf(own) ? isPassive : view.reusableRecordOf(own)))
      counts.set(id, view.rerunCountOf(own) + Number(raised.has(id)));
  }
  return counts.size === 0
    ? undefined
    : (await putValue(records.blobs, view.run.id, JSON.stringify(Object.fromEntries(counts)))).name;
}

/** Returns the nodes to raise on a branch. Those without a result are among them, since the count 0 is production's. */
function raisedOnBranch(view: RunView, graph: Graph, asked: readonly string[], plan: Plan | undefined): string[] {
  const missing = [...(plan?.keys() ?? [])].filter((node) => view.rerunCountOf(node) === 0).map(({ id }) => id);
  return [...new Set([...asked, ...missing])].filter((id) => {
    const node = graph.byId.get(id);
    return node !== undefined && runsOnBranch(graph, node);
  });
}

/** Returns the update that moves a run to the request's definition and selection, or undefined if none is needed. */
export async function planUpdate(app: AppContext, view: RunView, request: RunRequest): Promise<RunUpdate | undefined> {
  const { definition, partition, file, work, backfill, planner, only, isBackfill } = request;
  const changesDefinition = definition.hash !== view.run.definition;
  const vars = varsFor(definition.graph, view.run, request.vars);
  const item = definition.graph.keying && (await itemOf(app, request, view.run.item));
  const changesTerms = changesDefinition || item !== view.run.item || !areSameVars(vars.vars, view.run.vars);
  const plan =
    request.stale && planner ? await planner.plan(partition, { only, vars: request.vars, isBackfill }) : undefined;
  // A backfill leaves an up-to-date run alone.
  const retryFailed = request.retryFailed && (hasFailed(view.run) || wasCancelled(view.run));
  if (plan?.size === 0 && backfill && !movesRun({ ...request, stale: false, retryFailed })) return undefined;
  const hasRecord = ({ id }: Node): boolean => {
    const own = view.graph.byId.get(id);
    return own !== undefined && view.currentRecordOf(own) !== undefined;
  };
  // A plan sees only results, and an attempt that began before the partition ended may not have one yet.
  const provisional = plan && hasEnded(view.run.bounds, app.platform.clock.now()) ? provisionalNodes(view) : [];
  const provisionalIds = new Set(provisional.map(({ id }) => id));
  const stale = [...(plan?.keys() ?? [])].filter((node) => hasRecord(node) || provisionalIds.has(node.id));
  const asked = nodesToRerun(view, definition.graph, changesTerms, request, stale);
  const raise = app.records.branch ? raisedOnBranch(view, definition.graph, asked, plan) : asked;
  const isNeeded =
    // A run that production has under way must become the branch's own before the branch can finish it.
    (view.run.branch !== undefined && view.run.state === "active" && view.run.epoch === 0) ||
    raise.length > 0 ||
    changesTerms ||
    view.run.state === "cancelled" ||
    widensRun(view, request.definition.graph, request);
  if (!isNeeded) return undefined;
  const epoch = view.run.epoch + 1;
  // An active run keeps its nodes, and only `--all` or a tick clears the flag that a backfill set.
  const backfilled =
    isBackfill && view.run.state !== "active" ? true : request.all && !isBackfill ? undefined : view.run.backfilled;
  const named = (request.rerun ?? [])
    .map((name) => nodeNamed(definition.graph, name))
    .filter(({ id }) => raise.includes(id));
  const fields = {
    ...vars,
    item,
    backfilled,
    named: namedAfterRerun(view, named),
    fired_at_ms: request.firedAtMs ?? view.run.fired_at_ms,
    state: "active",
    definition: definition.hash,
    bounds: boundsIn(definition.graph, partition),
    // What production has left undone is no reason for a branch to run more than it was asked to.
    only:
      view.run.branch !== undefined && view.run.epoch === 0
        ? targetIds(definition.graph, request)
        : widenedOnly(view, request.definition.graph, request),
    file,
    work,
    earlier: changesDefinition ? earlierAfterMove(view.run) : view.run.earlier,
    reusable: plan ? await storeReusable(app, view, request, plan, new Set(raise)) : view.run.reusable,
    remade_at_epoch: request.all ? epoch : view.run.remade_at_epoch,
    backfill: backfill ? { ...backfill, epoch } : view.run.backfill,
  } as const;
  return { fields, raise, plan };
}

/** A run to create, or an update of the existing run. */
export type RunSubmission =
  | { readonly view?: undefined; readonly name: RunName; readonly run: RunRecord; readonly revision: number }
  | { readonly view: RunView; readonly update: RunUpdate };

/** Returns what `submitRun` would write, if anything, without changing a run. */
export async function planSubmission(
  app: AppContext,
  request: RunRequest,
  wants: (run: RunRecord) => boolean,
): Promise<RunSubmission | undefined> {
  const name = nameOf(request);
  for (;;) {
    const stored = await app.records.runs.get(storeKeys.run(name));
    if (stored && !wants(stored.value)) return undefined;
    if (!stored || stored.value.state === "expired")
      return { name, run: await runFor(app, request, stored?.value), revision: stored?.revision ?? 0 };
    const view = await readRun(app, name);
    if (view?.revision !== stored.revision) continue;
    const update = await planUpdate(app, view, request);
    return update && { view, update };
  }
}

/** Keeps a cancel from putting back a run that a source reopened, since the daemon would reopen it again at once. */
const staysCancelled = ({ kind }: Requester): Partial<RunRecord> =>
  kind === "refresh" || kind === "trigger" ? { before: undefined } : {};

/**
 * Starts a partition's run for a daemon to execute, or updates the existing run if `wants` accepts it. Returns
 * undefined if nothing changed. It stores the requester with the epoch, but writes no request record.
 */
export async function submitRun(
  app: AppContext,
  request: RunRequest,
  requester: Requester,
  wants: (run: RunRecord) => boolean,
  allows?: (submission: RunSubmission) => Promise<boolean>,
): Promise<RunRecord | undefined> {
  for (;;) {
    const next = await planSubmission(app, request, wants);
    if (!next || (allows && !(await allows(next)))) return undefined;
    const written = await (next.view
      ? changeRun(app, next.view, { ...next.update.fields, ...staysCancelled(requester) }, next.update.raise)
      : writeRun(app, next.name, next.run, next.revision));
    if (!written) continue;
    await recordEpoch(app, requester, written);
    return written.run;
  }
}

async function start(app: AppContext, request: RunRequest): Promise<PreparedRun | undefined> {
  const next = await planSubmission(app, request, ({ state }) => state === "expired");
  const written = next && !next.view && (await writeRun(app, next.name, next.run, next.revision));
  if (!written) return undefined;
  const partitions = [request.partition];
  const recorded = { kind: "start", graph: next.name.graph, partitions, vars: request.vars } as const;
  await recordRequest(app, recorded, { kind: "started", partitions }, written);
  return { did: "started", run: written.run, raised: 0 };
}

async function change(app: AppContext, view: RunView, request: RunRequest): Promise<PreparedRun | undefined> {
  const moves = movesRun(request);
  const widening = {
    fields: { state: "active", only: widenedOnly(view, request.definition.graph, request) },
    raise: [],
  } as const;
  const update = moves
    ? await planUpdate(app, view, request)
    : widensRun(view, request.definition.graph, request)
      ? widening
      : undefined;
  const keepsOtherDefinition = !moves && view.run.definition !== request.definition.hash;
  if (keepsOtherDefinition && (update || view.run.state === "active")) await ownAssets(app, view.graph);
  if (!update) return { did: "nothing", run: view.run, raised: 0 };

  const written = await changeRun(app, view, update.fields, update.raise);
  if (!written) return undefined;
  const { graph, partition } = view.ref;
  const raised = update.raise.filter((id) => request.definition.graph.byId.has(id)).length;
  const recorded = { kind: "remake", graph, partition, vars: moves ? request.vars : undefined } as const;
  await recordRequest(app, recorded, { kind: "remade", nodes: raised }, written);
  return { did: "changed", run: written.run, raised };
}

/** Creates or updates a run for `freshet run`, which executes it in its own process. */
export async function prepareRun(app: AppContext, request: RunRequest): Promise<PreparedRun> {
  for (;;) {
    const view = await readRun(app, nameOf(request));
    const prepared = await (view ? change(app, view, request) : start(app, request));
    if (prepared) return prepared;
  }
}

/** Submits runs in parallel, or in order if they read their own past, so that none reads a result being replaced. */
export async function submitInOrder<T>(
  graph: Graph,
  oldestFirst: readonly T[],
  submit: (each: T) => Promise<string[]>,
): Promise<string[]> {
  if (!readsOwnPast(graph)) return (await Promise.all(oldestFirst.map(submit))).flat();
  const started: string[] = [];
  for (const each of oldestFirst) started.push(...(await submit(each)));
  return started;
}

/** Checks whether a run that `--only` or `mark` created has nodes left to run. */
export const isPartial = (run: RunRecord): boolean => backfillAction({}, run) === "finish";
