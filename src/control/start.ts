import { backfillAction } from "../model/backfill.js";
import { UsageError, UserError } from "../model/errors.js";
import { ulid } from "../model/ids.js";
import type { RunRecord } from "../model/records.js";
import { clauses } from "../model/text.js";
import { partitionIn } from "../model/timeline.js";
import { checkVars, type Vars } from "../model/vars.js";
import { workingDaemon } from "../records/holders.js";
import { StoreError } from "../store/store.js";
import type { Control } from "./control.js";
import { withKeys } from "./keyed.js";
import { inTurns } from "./own-past.js";
import { ownAssets } from "./owners.js";
import { publishedPlaces } from "./places.js";
import { Planner } from "./plan.js";
import { submitRun } from "./prepare-run.js";
import { graphRecord, publishedDefinition } from "./published.js";
import { putReceipt, type Receipt, refuse } from "./verb.js";

/** A run that `--only` or `mark` began has more to make. */
export const isPartial = (run: RunRecord): boolean => backfillAction({}, run) === "finish";

/** Whether `dev` is up, and has published the graph. */
export async function isBeingEdited(control: Control, graph: string): Promise<boolean> {
  if ((await workingDaemon(control.records, control.world))?.role !== "dev") return false;
  const by = (await graphRecord(control, graph))?.value.published_by;
  return by === "dev" || by === "forced_dev";
}

const varsKept = "a run that exists keeps its variables; --stale changes them, and makes again what uses them";

export interface StartOptions {
  /** Bring the runs that exist up to date, too. */
  readonly stale?: boolean | undefined;
  readonly vars?: Vars | undefined;
  readonly keys?: readonly string[] | undefined;
}

/** Starts runs of the published definition. It also reopens partial runs, and replaces expired ones. */
export async function start(
  control: Control,
  graph: string,
  typed: readonly string[],
  { stale, vars, keys }: StartOptions = {},
): Promise<Receipt> {
  const { clock, random, user } = control.world;
  try {
    const definition = await publishedDefinition(control, graph);
    checkVars(definition.graph, vars);
    const asked = [...new Set(typed.map((key) => partitionIn(definition.graph, key, clock.now())))];
    const { partitions, note, warning } = await withKeys(control, definition.graph, asked, keys, { stale });
    await ownAssets(control, definition.graph, false);
    await note();
    const asker = { kind: "start", request: ulid(clock.now(), random), by: user } as const;
    // Whoever has `dev` up is editing the graph, and wants to see the edit.
    const places =
      stale || (await isBeingEdited(control, graph))
        ? await publishedPlaces(control, definition.graph, definition.hash)
        : undefined;
    const wants = (run: RunRecord): boolean => places !== undefined || run.state === "expired" || isPartial(run);
    const submit = async (partition: string): Promise<string[]> => {
      const update = places && { stale: true, planner: new Planner(control, definition.graph, places) };
      return (await submitRun(control, { definition, partition, vars, ...update }, asker, wants)) ? [partition] : [];
    };
    const started = new Set(await inTurns(definition.graph, partitions.toSorted(), submit));
    const outcome = { kind: "started", partitions: partitions.filter((partition) => started.has(partition)) } as const;
    const receipt = await putReceipt(control, asker.request, { kind: "start", graph, partitions }, outcome);
    const keepsVars = vars && !places && started.size < partitions.length;
    return { ...receipt, warning: clauses(warning, keepsVars && varsKept) || undefined };
  } catch (error) {
    if (!(error instanceof UserError) || error instanceof UsageError || error instanceof StoreError) throw error;
    return refuse(control, { kind: "start", graph, partitions: typed }, error.message);
  }
}
