// Prepares a run for a scheduler: creates it, or changes it as far as the selection asks.

import type { Definition } from "../definition/definition.js";
import { hasFailed, wasCancelled } from "../model/backfill.js";
import { type Node, nodeNamed } from "../model/graph.js";
import { keys } from "../model/keys.js";
import { provisionalNodes } from "../model/provisional.js";
import type { RunName, RunRecord } from "../model/records.js";
import { movesRun, nodesToRemake, type Selection, widenedOnly, widensRun } from "../model/remake.js";
import { namedIn } from "../model/reruns.js";
import type { RunView } from "../model/run-view.js";
import { hasEnded } from "../model/staleness.js";
import { boundsIn } from "../model/timeline.js";
import { areSameVars, varsFor } from "../model/vars.js";
import { putValue } from "../records/values.js";
import type { Control } from "./control.js";
import { readRun } from "./find.js";
import { ownAssets } from "./owners.js";
import type { Plan, Planner } from "./plan.js";
import { type Applied, type Asker, changeRun, leaveReceipt, newRun, noteEpoch, writeRun } from "./verb.js";

export interface RunRequest extends Selection {
  /** The definition, which must already be stored and own its assets. */
  readonly definition: Pick<Definition, "graph" | "hash">;
  readonly partition: string;
  /** The file that `freshet run` was given, and the directory in which the command was typed. */
  readonly file?: string | undefined;
  readonly work?: string | undefined;
  /** The time of the tick behind the request, for `current` and `lookback`. */
  readonly firedAtMs?: number | undefined;
  /** Required for `stale`. */
  readonly planner?: Planner | undefined;
  readonly backfill?: Omit<NonNullable<RunRecord["backfill"]>, "epoch"> | undefined;
}

export interface Prepared {
  readonly did: "started" | "changed" | "nothing";
  readonly run: RunRecord;
  /** How many nodes will be rerun. */
  readonly raised: number;
}

/** How many earlier definitions a run remembers. Retention may miss the result of an asset that only older ones had. */
const earlierMax = 16;

const nameOf = ({ definition, partition }: RunRequest): RunName => ({ graph: definition.graph.name, partition });

function runFor(control: Control, request: RunRequest): RunRecord {
  const { definition, partition, only, file, work, backfill } = request;
  return {
    ...newRun(control, definition, partition, request.vars),
    backfilled: request.isBackfill || undefined,
    fired_at_ms: request.firedAtMs,
    only,
    file,
    work,
    backfill: backfill && { ...backfill, epoch: 0 },
  };
}

/** Writes a new run. `revision` is that of an expired run to replace, or 0. Returns undefined on a conflict. */
async function createRun(
  control: Control,
  name: RunName,
  run: RunRecord,
  revision: number,
): Promise<Applied | undefined> {
  return (await writeRun(control, name, run, revision)) ? { run, raised: new Map() } : undefined;
}

interface Remake {
  readonly fields: Partial<RunRecord>;
  readonly raise: readonly string[];
  /** Why each node runs, with `stale`. */
  readonly plan?: Plan | undefined;
}

/** Stores which nodes may reuse their old outcomes, including those left over from an interrupted `--stale`. */
async function storeReusable(
  { records }: Control,
  view: RunView,
  request: RunRequest,
  plan: Plan,
  raised: ReadonlySet<string>,
): Promise<string | undefined> {
  const { graph } = request.definition;
  const isExplicit = request.all || request.rerun?.length;
  if (isExplicit || (graph.sources.length === 0 && !graph.nodes.some(({ cutoff }) => cutoff))) return undefined;
  const counts = new Map<string, number>();
  for (const [{ name }, { kind }] of plan) {
    const own = view.graph.byName.get(name);
    const isPassive = kind === "upstream" || kind === "input" || kind === "source";
    if (own && (view.currentRecordOf(own) ? isPassive : view.reusableRecordOf(own)))
      counts.set(name, view.countOf(own) + Number(raised.has(name)));
  }
  return counts.size === 0
    ? undefined
    : (await putValue(records.blobs, view.run.id, JSON.stringify(Object.fromEntries(counts)))).name;
}

/** Returns the update that moves a run to the request's definition and selection, or undefined if none is needed. */
export async function planMove(control: Control, view: RunView, request: RunRequest): Promise<Remake | undefined> {
  const { definition, partition, file, work, backfill, planner } = request;
  const { only, isBackfill } = request;
  const changesDefinition = definition.hash !== view.run.definition;
  const vars = varsFor(definition.graph, view.run, request.vars);
  const changesTerms = changesDefinition || !areSameVars(vars.vars, view.run.vars);
  const plan =
    request.stale && planner ? await planner.plan(partition, { only, vars: request.vars, isBackfill }) : undefined;
  // A backfill leaves an up-to-date run alone.
  const retryFailed = request.retryFailed && (hasFailed(view.run) || wasCancelled(view.run));
  if (plan?.size === 0 && backfill && !movesRun({ ...request, stale: false, retryFailed })) return undefined;
  const hasRecord = ({ name }: Node): boolean =>
    view.graph.byName.has(name) && view.currentRecordOf(nodeNamed(view.graph, name)) !== undefined;
  // A plan sees only results, and an attempt that began before the partition ended may not have one yet.
  const early = plan && hasEnded(view.run.bounds, control.world.clock.now()) ? provisionalNodes(view) : [];
  const earlyNames = new Set(early.map(({ name }) => name));
  const stale = [...(plan?.keys() ?? [])].filter((node) => hasRecord(node) || earlyNames.has(node.name));
  const raise = nodesToRemake(view, definition.graph, changesTerms, request, stale);
  const isNeeded = raise.length > 0 || changesTerms || view.run.state === "cancelled" || widensRun(view, request);
  if (!isNeeded) return undefined;
  const epoch = view.run.epoch + 1;
  // An active run keeps its nodes, and only `--all` or a tick clears the flag that a backfill set.
  const backfilled =
    isBackfill && view.run.state !== "active" ? true : request.all && !isBackfill ? undefined : view.run.backfilled;
  const fields = {
    ...vars,
    backfilled,
    named: namedIn(
      view,
      (request.rerun ?? []).flatMap((name) => (raise.includes(name) ? nodeNamed(definition.graph, name) : [])),
    ),
    fired_at_ms: request.firedAtMs ?? view.run.fired_at_ms,
    state: "active",
    definition: definition.hash,
    bounds: boundsIn(definition.graph, partition),
    only: widenedOnly(view, request),
    file,
    work,
    earlier: changesDefinition
      ? [...new Set([...(view.run.earlier ?? []), view.run.definition])].slice(-earlierMax)
      : view.run.earlier,
    reusable: plan ? await storeReusable(control, view, request, plan, new Set(raise)) : view.run.reusable,
    remade_at_epoch: request.all ? epoch : view.run.remade_at_epoch,
    backfill: backfill ? { ...backfill, epoch } : view.run.backfill,
  } as const;
  return { fields, raise, plan };
}

/** A run to create, or an update of the existing run. */
export type Submission =
  | { readonly view?: undefined; readonly name: RunName; readonly run: RunRecord; readonly revision: number }
  | { readonly view: RunView; readonly remake: Remake };

/** Returns what `submitRun` would write, if anything, without changing a run. */
export async function planSubmission(
  control: Control,
  request: RunRequest,
  wants: (run: RunRecord) => boolean,
): Promise<Submission | undefined> {
  const name = nameOf(request);
  for (;;) {
    const stored = await control.records.runs.get(keys.run(name));
    if (stored && !wants(stored.value)) return undefined;
    if (!stored || stored.value.state === "expired")
      return { name, run: runFor(control, request), revision: stored?.revision ?? 0 };
    const view = await readRun(control, name);
    if (view?.revision !== stored.revision) continue;
    const remake = await planMove(control, view, request);
    return remake && { view, remake };
  }
}

/**
 * Starts a partition's run for a daemon to execute, or updates the existing run if `wants` accepts it. Returns
 * undefined if nothing changed. It stores the requester with the epoch, but writes no request record.
 */
export async function submitRun(
  control: Control,
  request: RunRequest,
  asker: Asker,
  wants: (run: RunRecord) => boolean,
  allows?: (submission: Submission) => Promise<boolean>,
): Promise<RunRecord | undefined> {
  for (;;) {
    const next = await planSubmission(control, request, wants);
    if (!next || (allows && !(await allows(next)))) return undefined;
    const applied = await (next.view
      ? changeRun(control, next.view, next.remake.fields, next.remake.raise)
      : createRun(control, next.name, next.run, next.revision));
    if (!applied) continue;
    await noteEpoch(control, asker, applied);
    return applied.run;
  }
}

async function start(control: Control, request: RunRequest): Promise<Prepared | undefined> {
  const { graph, partition } = nameOf(request);
  const stored = await control.records.runs.get(keys.run({ graph, partition }));
  const isFree = !stored || stored.value.state === "expired";
  const applied =
    isFree && (await createRun(control, { graph, partition }, runFor(control, request), stored?.revision ?? 0));
  if (!applied) return undefined;
  const partitions = [partition];
  await leaveReceipt(
    control,
    { kind: "start", graph, partitions, vars: request.vars },
    { kind: "started", partitions },
    applied,
  );
  return { did: "started", run: applied.run, raised: 0 };
}

async function change(control: Control, view: RunView, request: RunRequest): Promise<Prepared | undefined> {
  const moves = movesRun(request);
  const widening = { fields: { state: "active", only: widenedOnly(view, request) }, raise: [] } as const;
  const remake = moves ? await planMove(control, view, request) : widensRun(view, request) ? widening : undefined;
  const keepsOtherDefinition = !moves && view.run.definition !== request.definition.hash;
  if (keepsOtherDefinition && (remake || view.run.state === "active")) await ownAssets(control, view.graph, false);
  if (!remake) return { did: "nothing", run: view.run, raised: 0 };

  const applied = await changeRun(control, view, remake.fields, remake.raise);
  if (!applied) return undefined;
  const { graph, partition } = view.ref;
  const raised = remake.raise.filter((name) => request.definition.graph.byName.has(name)).length;
  await leaveReceipt(
    control,
    { kind: "remake", graph, partition, vars: moves ? request.vars : undefined },
    { kind: "remade", nodes: raised },
    applied,
  );
  return { did: "changed", run: applied.run, raised };
}

/** Creates or updates a run for `freshet run`, which executes it in its own process. */
export async function prepareRun(control: Control, request: RunRequest): Promise<Prepared> {
  for (;;) {
    const view = await readRun(control, nameOf(request));
    const prepared = await (view ? change(control, view, request) : start(control, request));
    if (prepared) return prepared;
  }
}
