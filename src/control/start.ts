import { backfillAction } from "../model/backfill.js";
import { inBatches } from "../model/batched-reads.js";
import { UsageError, UserError } from "../model/errors.js";
import { ulid } from "../model/ids.js";
import { keys, runLabel } from "../model/keys.js";
import { limits } from "../model/limits.js";
import type { RunRecord } from "../model/records.js";
import { clauses, plural } from "../model/text.js";
import { partitionIn } from "../model/timeline.js";
import { checkVars, groupByVars, refuseSecretsIn, type Vars, type VarsGroup } from "../model/vars.js";
import { workingDaemon } from "../records/holders.js";
import { StoreError } from "../store/store.js";
import type { Control } from "./control.js";
import { combined, type Effect, effectOf, effectOfNew, type RunEffect } from "./effect.js";
import { withKeys } from "./keyed.js";
import { inTurns } from "./own-past.js";
import { ownAssets, ownershipRefusal } from "./owners.js";
import { publishedPlaces } from "./places.js";
import { Planner } from "./plan.js";
import { planSubmission, type Submission, submitRun } from "./prepare-run.js";
import { changedSincePreview, differs, type Previewed } from "./preview.js";
import { graphRecord, publishedDefinition } from "./published.js";
import { putReceipt, type Receipt, refuse } from "./verb.js";

/** Checks whether a run that `--only` or `mark` created has nodes left to run. */
export const isPartial = (run: RunRecord): boolean => backfillAction({}, run) === "finish";

/** Checks whether `freshet dev` is running and has published the graph. */
export async function isBeingEdited(control: Control, graph: string): Promise<boolean> {
  if ((await workingDaemon(control.records, control.world))?.role !== "dev") return false;
  const by = (await graphRecord(control, graph))?.value.published_by;
  return by === "dev" || by === "forced_dev";
}

const varsKept = "a run that exists keeps its variables; --stale changes them, and makes again what uses them";

export interface StartOptions extends Previewed {
  /** Also brings existing runs up to date. */
  readonly stale?: boolean | undefined;
  readonly vars?: Vars | undefined;
  readonly keys?: readonly string[] | undefined;
}

export interface StartEffect extends Effect {
  /** How many runs it starts or changes. `partitions` lists the first page of them. */
  readonly total: number;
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
async function aimOf(
  control: Control,
  graph: string,
  typed: readonly string[],
  { stale, vars, keys: picked }: StartOptions,
) {
  const definition = await publishedDefinition(control, graph);
  refuseSecretsIn(checkVars(definition.graph, vars), definition.graph.secrets, control.world.env);
  const asked = [...new Set(typed.map((key) => partitionIn(definition.graph, key, control.world.clock.now())))];
  const keyed = await withKeys(control, definition.graph, asked, picked, { stale });
  // Under `dev` the user is editing the graph, and wants to see the edit.
  const places =
    stale || (await isBeingEdited(control, graph))
      ? await publishedPlaces(control, definition.graph, definition.hash)
      : undefined;
  return {
    ...keyed,
    definition,
    updates: places !== undefined,
    wants: (run: RunRecord): boolean => places !== undefined || run.state === "expired" || isPartial(run),
    requestFor(partition: string) {
      const update = places && { stale: true, planner: new Planner(control, definition.graph, places) };
      return { definition, partition, vars, ...update };
    },
  };
}

type Aim = Awaited<ReturnType<typeof aimOf>>;

function effectIn(control: Control, { definition: { graph } }: Aim, submission: Submission): Promise<RunEffect> {
  return submission.view
    ? effectOf(control, submission.view, { graph, ...submission.remake })
    : effectOfNew(control, submission.name, graph, submission.run);
}

/** Returns the effect on each partition whose run would be started or changed. */
async function effectsOf(control: Control, aim: Aim): Promise<Map<string, RunEffect & Pick<StartEffect, "reasons">>> {
  const found = await inBatches(aim.partitions.toSorted(), async (partition) => {
    const submission = await planSubmission(control, aim.requestFor(partition), aim.wants);
    if (!submission) return [];
    const effect = await effectIn(control, aim, submission);
    const reasons = submission.view
      ? Array.from(submission.remake.plan ?? [], ([{ name }, { reason }]) => ({ node: name, reason }))
      : effect.unblocked.map((node) => ({ node, reason: "the partition has no run" }));
    return [[partition, { ...effect, reasons }] as const];
  });
  return new Map(found.flat());
}

/** Returns what a start would do, or why it would be refused, without changing anything. @throws UserError */
export async function startEffect(
  control: Control,
  graph: string,
  typed: readonly string[],
  options: StartOptions,
): Promise<StartEffect | string> {
  const aim = await aimOf(control, graph, typed, options);
  const refusal = await ownershipRefusal(control, aim.definition.graph);
  if (refusal) return refusal;
  const byPartition = await effectsOf(control, aim);
  const effects = [...byPartition.values()];
  const presentVars = async (partition: string) =>
    [partition, (await control.records.runs.get(keys.run({ graph, partition })))?.value.vars] as const;
  const reasons = new Map(effects.toReversed().flatMap((effect) => effect.reasons.map((each) => [each.node, each])));
  return {
    ...(await combined(control, effects)),
    total: effects.length,
    partitions: [...byPartition.keys()].slice(0, limits.pageItems),
    task_count: effects.reduce(
      (sum, { remade, unblocked, waiting }) =>
        sum + remade.length + unblocked.length + waiting.filter(({ blocked }) => !blocked).length,
      0,
    ),
    reasons: [...reasons.values()],
    var_groups: groupByVars(
      effects.length > 0
        ? Array.from(byPartition, ([partition, { vars }]) => [partition, vars])
        : await inBatches(aim.partitions, presentVars),
    ),
    warning: aim.warning,
  };
}

/** Starts runs of the published definition. It also reopens partial runs, and replaces expired ones. */
export async function start(
  control: Control,
  graph: string,
  typed: readonly string[],
  options: StartOptions = {},
): Promise<Receipt> {
  const { clock, random, user } = control.world;
  const { stale, vars } = options;
  const request = { kind: "start", graph, partitions: typed, stale } as const;
  try {
    const aim = await aimOf(control, graph, typed, options);
    const { definition, partitions, warning } = aim;
    const previewed = options.preview === undefined ? undefined : await effectsOf(control, aim);
    const subject = runLabel({ graph, partition: typed[0] ?? "none" });
    if (previewed && differs(options, (await combined(control, [...previewed.values()])).preview))
      return await refuse(control, request, changedSincePreview(subject));
    await ownAssets(control, definition.graph, false);
    await aim.note();
    const asker = { kind: "start", request: ulid(clock.now(), random), by: user } as const;
    const submit = async (partition: string): Promise<string[]> => {
      // Each run is written separately and may change until then, so its own preview is compared again.
      const allows = async (submission: Submission): Promise<boolean> =>
        !previewed || (await effectIn(control, aim, submission)).preview === previewed.get(partition)?.preview;
      return (await submitRun(control, aim.requestFor(partition), asker, aim.wants, allows)) ? [partition] : [];
    };
    const started = new Set(await inTurns(definition.graph, [...(previewed?.keys() ?? partitions.toSorted())], submit));
    const missed = (previewed?.size ?? 0) - started.size;
    const partly = `${plural(missed, "run")} of ${graph} changed since the preview and stayed as it was; ${started.size} started`;
    const outcome =
      missed > 0
        ? ({ kind: "refused", reason: started.size > 0 ? partly : changedSincePreview(subject) } as const)
        : ({ kind: "started", partitions: partitions.filter((partition) => started.has(partition)) } as const);
    const receipt = await putReceipt(control, asker.request, { ...request, partitions, vars }, outcome);
    const keepsVars = vars && !aim.updates && started.size < partitions.length;
    return { ...receipt, warning: clauses(warning, keepsVars && varsKept) || undefined };
  } catch (error) {
    if (!(error instanceof UserError) || error instanceof UsageError || error instanceof StoreError) throw error;
    return refuse(control, request, error.message);
  }
}
