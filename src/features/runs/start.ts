import type { Graph } from "../../core/graph/graph.js";
import { checkVars, groupByVars, refuseSecretsIn, type Vars, type VarsGroup } from "../../core/graph/vars.js";
import { limits } from "../../core/limits.js";
import type { RunRecord } from "../../core/records/records.js";
import { runLabel } from "../../core/records/store-keys.js";
import { ulid } from "../../core/runs/ids.js";
import { partitionIn } from "../../core/schedules/timeline.js";
import { workingDaemon } from "../../engine/coordination/lease-holders.js";
import { StoreError } from "../../storage/contract/errors.js";
import { mapConcurrently } from "../../util/async/map-concurrently.js";
import { UsageError, UserError } from "../../util/errors.js";
import { clauses, plural } from "../../util/text.js";
import { ownAssets, ownershipRefusal } from "../assets/owners.js";
import type { AppContext } from "../context.js";
import { expandKeys } from "../partition-keys/expand.js";
import { combineEffects, type Effect, effectOf, effectOfNew, type RunEffect } from "../previews/effect.js";
import { changedSincePreview, type Previewed } from "../previews/preview.js";
import { publishedDefinition } from "../publishing/published.js";
import { publishedPlanners } from "../staleness/planner.js";
import { putRequestRecord, type Receipt, refuse } from "./operation.js";
import { isPartial, planSubmission, type RunSubmission, submitInOrder, submitRun } from "./submit.js";

/** Checks whether `freshet dev` is running and has published the graph. */
export async function isBeingEdited(app: AppContext, graph: string): Promise<boolean> {
  if ((await workingDaemon(app.records, app.platform))?.role !== "dev") return false;
  const by = (await app.records.getGraph(graph))?.published_by;
  return by === "dev" || by === "forced_dev";
}

const varsKept = "a run that exists keeps its variables; --stale changes them, and reruns the nodes that use them";

export interface StartOptions extends Previewed {
  /** Also brings existing runs up to date. */
  readonly stale?: boolean;
  readonly vars?: Vars;
  readonly keys?: readonly string[];
}

export interface StartEffect extends Effect {
  /** How many runs the request starts or changes. */
  readonly total: number;
  /** The first page of those runs. */
  readonly partitions: readonly string[];
  /** The number of tasks in all those runs, including tasks that first wait for an approval. */
  readonly task_count: number;
  /** Why each node runs, taken from the first run in which it does. */
  readonly reasons: readonly { readonly node: string; readonly reason: string }[];
  /** The variables that those runs get. If there are no such runs, the variables of the existing ones. */
  readonly var_groups: readonly VarsGroup[];
  readonly warning: string | undefined;
}

/** Resolves a request into its partitions and what is asked of each, without changing anything. @throws UserError */
async function resolveRequest(
  app: AppContext,
  graph: string,
  typed: readonly string[],
  { stale, vars, keys: picked }: StartOptions,
) {
  const definition = await publishedDefinition(app, graph);
  refuseSecretsIn(checkVars(definition.graph, vars), definition.graph.secrets, app.platform.env);
  const asked = [...new Set(typed.map((key) => partitionIn(definition.graph, key, app.platform.clock.now())))];
  const keyed = await expandKeys(app, definition.graph, asked, picked, { stale });
  // Under `dev` the user is editing the graph, and wants to see the edit.
  const updates = stale || (await isBeingEdited(app, graph));
  const newPlanner = updates ? await publishedPlanners(app, definition) : undefined;
  return {
    ...keyed,
    definition,
    updates: newPlanner !== undefined,
    wants: (run: RunRecord): boolean => newPlanner !== undefined || run.state === "expired" || isPartial(run),
    requestFor: (partition: string) => ({
      definition,
      partition,
      vars,
      ...(newPlanner && { stale: true, planner: newPlanner() }),
    }),
  };
}

function effectIn(app: AppContext, graph: Graph, submission: RunSubmission): Promise<RunEffect> {
  return submission.view
    ? effectOf(app, submission.view, { graph, ...submission.update })
    : effectOfNew(app, submission.name, graph, submission.run);
}

/** Returns the effect on each partition whose run would be started or changed. */
async function effectsOf(app: AppContext, resolved: Awaited<ReturnType<typeof resolveRequest>>) {
  const found = await mapConcurrently(resolved.partitions.toSorted(), async (partition) => {
    const submission = await planSubmission(app, resolved.requestFor(partition), resolved.wants);
    if (!submission) return [];
    const effect = await effectIn(app, resolved.definition.graph, submission);
    const reasons = submission.view
      ? Array.from(submission.update.plan ?? [], ([{ name }, { reason }]) => ({ node: name, reason }))
      : effect.unblocked.map((node) => ({ node, reason: "the partition has no run" }));
    return [[partition, { ...effect, reasons }] as const];
  });
  return new Map(found.flat());
}

/** Returns what a start would do, or why it would be refused, without changing anything. @throws UserError */
export async function startEffect(
  app: AppContext,
  graph: string,
  typed: readonly string[],
  options: StartOptions,
): Promise<StartEffect | string> {
  const resolved = await resolveRequest(app, graph, typed, options);
  const refusal = await ownershipRefusal(app, resolved.definition.graph);
  if (refusal) return refusal;
  const byPartition = await effectsOf(app, resolved);
  const effects = [...byPartition.values()];
  const taskCount = ({ remade, unblocked, waiting }: RunEffect): number =>
    remade.length + unblocked.length + waiting.filter(({ blocked }) => !blocked).length;
  const presentVars = async (partition: string) =>
    [partition, (await app.records.getRun({ graph, partition }))?.vars] as const;
  const reasons = new Map(effects.toReversed().flatMap((effect) => effect.reasons.map((each) => [each.node, each])));
  return {
    ...(await combineEffects(app, effects)),
    total: effects.length,
    partitions: [...byPartition.keys()].slice(0, limits.pageItems),
    task_count: effects.reduce((sum, effect) => sum + taskCount(effect), 0),
    reasons: [...reasons.values()],
    var_groups: groupByVars(
      effects.length > 0
        ? Array.from(byPartition, ([partition, { vars }]) => [partition, vars])
        : await mapConcurrently(resolved.partitions, presentVars),
    ),
    warning: resolved.warning,
  };
}

/** Starts runs of the published definition. It also reopens partial runs, and replaces expired ones. */
export async function start(
  app: AppContext,
  graph: string,
  typed: readonly string[],
  options: StartOptions = {},
): Promise<Receipt> {
  const { clock, random, user } = app.platform;
  const { stale, vars } = options;
  const request = { kind: "start", graph, partitions: typed, stale } as const;
  try {
    const resolved = await resolveRequest(app, graph, typed, options);
    const { definition, partitions, warning } = resolved;
    const previewed = options.preview === undefined ? undefined : await effectsOf(app, resolved);
    const subject = runLabel({ graph, partition: typed[0] ?? "none" });
    if (previewed && options.preview !== (await combineEffects(app, [...previewed.values()])).preview)
      return await refuse(app, request, changedSincePreview(subject));
    await ownAssets(app, definition.graph);
    await resolved.storeKeys();
    const requester = { kind: "start", request: ulid(clock.now(), random), by: user } as const;
    const submit = async (partition: string): Promise<string[]> => {
      // Each run is written separately and may change until then, so its own preview is compared again.
      const allows = async (submission: RunSubmission): Promise<boolean> =>
        !previewed || (await effectIn(app, definition.graph, submission)).preview === previewed.get(partition)?.preview;
      const run = await submitRun(app, resolved.requestFor(partition), requester, resolved.wants, allows);
      return run ? [partition] : [];
    };
    const started = new Set(
      await submitInOrder(definition.graph, [...(previewed?.keys() ?? partitions.toSorted())], submit),
    );
    const missed = (previewed?.size ?? 0) - started.size;
    const partly = `${plural(missed, "run")} of ${graph} changed since the preview and stayed as it was; ${started.size} started`;
    const outcome =
      missed > 0
        ? ({ kind: "refused", reason: started.size > 0 ? partly : changedSincePreview(subject) } as const)
        : ({ kind: "started", partitions: partitions.filter((partition) => started.has(partition)) } as const);
    const receipt = await putRequestRecord(app, requester.request, { ...request, partitions, vars }, outcome);
    const keepsVars = vars && !resolved.updates && started.size < partitions.length;
    return { ...receipt, warning: clauses(warning, keepsVars && varsKept) || undefined };
  } catch (error) {
    if (!(error instanceof UserError) || error instanceof UsageError || error instanceof StoreError) throw error;
    return refuse(app, request, error.message);
  }
}
