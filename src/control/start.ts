import { backfillAction } from "../model/backfill.js";
import { UsageError, UserError } from "../model/errors.js";
import { ulid } from "../model/ids.js";
import type { RunRecord } from "../model/records.js";
import { partitionIn } from "../model/timeline.js";
import { workingDaemon } from "../records/holders.js";
import { StoreError } from "../store/store.js";
import type { Control } from "./control.js";
import { inTurns } from "./own-past.js";
import { ownAssets } from "./owners.js";
import { Planner, publishedPlaces } from "./plan.js";
import { submitRun } from "./prepare-run.js";
import { publishedDefinition } from "./published.js";
import { putReceipt, type Receipt, refuse } from "./verb.js";

/** A run that `--only` or `mark` began has more to make. */
export const isPartial = (run: RunRecord): boolean => backfillAction({}, run) === "finish";

export async function isDevUp({ records, world }: Control): Promise<boolean> {
  return (await workingDaemon(records, world))?.role === "dev";
}

/** Starts runs of the published definition. It also reopens partial runs, and replaces expired ones. With `stale`, it brings the others up to date. */
export async function start(
  control: Control,
  graph: string,
  typed: readonly string[],
  stale = false,
): Promise<Receipt> {
  const { clock, random, user } = control.world;
  try {
    const definition = await publishedDefinition(control, graph);
    const partitions = [...new Set(typed.map((key) => partitionIn(definition.graph, key, clock.now())))];
    await ownAssets(control, definition.graph, false);
    const asker = { kind: "start", request: ulid(clock.now(), random), by: user } as const;
    // Whoever has `dev` up is editing the graph, and wants to see the edit.
    const places =
      stale || (await isDevUp(control)) ? await publishedPlaces(control, definition.graph, definition.hash) : undefined;
    const wants = (run: RunRecord): boolean => places !== undefined || run.state === "expired" || isPartial(run);
    const submit = async (partition: string): Promise<string[]> => {
      const update = places && { stale: true, planner: new Planner(control, definition.graph, places) };
      return (await submitRun(control, { definition, partition, ...update }, asker, wants)) ? [partition] : [];
    };
    const started = new Set(await inTurns(definition.graph, partitions.toSorted(), submit));
    const outcome = { kind: "started", partitions: partitions.filter((partition) => started.has(partition)) } as const;
    return await putReceipt(control, asker.request, { kind: "start", graph, partitions }, outcome);
  } catch (error) {
    if (!(error instanceof UserError) || error instanceof UsageError || error instanceof StoreError) throw error;
    return refuse(control, { kind: "start", graph, partitions: typed }, error.message);
  }
}
