import { backfillAction } from "../model/backfill.js";
import { UsageError, UserError } from "../model/errors.js";
import { ulid } from "../model/ids.js";
import type { RunRecord } from "../model/records.js";
import { partitionIn } from "../model/timeline.js";
import { StoreError } from "../store/store.js";
import type { Control } from "./control.js";
import { ownAssets } from "./owners.js";
import { submitRun } from "./prepare-run.js";
import { publishedDefinition } from "./published.js";
import { putReceipt, type Receipt, refuse } from "./verb.js";

/** A run that `--only` or `mark` began has more to make. */
export const isPartial = (run: RunRecord): boolean => backfillAction({}, run) === "finish";

/** Starts runs of the published definition. It also reopens partial runs, and replaces expired ones. */
export async function start(control: Control, graph: string, typed: readonly string[]): Promise<Receipt> {
  const { clock, random, user } = control.world;
  try {
    const definition = await publishedDefinition(control, graph);
    const partitions = [...new Set(typed.map((key) => partitionIn(definition.graph, key, clock.now())))];
    await ownAssets(control, definition.graph, false);
    const asker = { kind: "start", request: ulid(clock.now(), random), by: user } as const;
    const wants = (run: RunRecord): boolean => run.state === "expired" || isPartial(run);
    const runs = await Promise.all(
      partitions.map((partition) => submitRun(control, { definition, partition }, asker, wants)),
    );
    const outcome = { kind: "started", partitions: partitions.filter((_, position) => runs[position]) } as const;
    return await putReceipt(control, asker.request, { kind: "start", graph, partitions }, outcome);
  } catch (error) {
    if (!(error instanceof UserError) || error instanceof UsageError || error instanceof StoreError) throw error;
    return refuse(control, { kind: "start", graph, partitions: typed }, error.message);
  }
}
