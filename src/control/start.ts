import { UserError } from "../model/errors.js";
import { namePattern } from "../model/graph.js";
import { keys } from "../model/keys.js";
import { resolveKey } from "../model/partition.js";
import type { Control } from "./control.js";
import { ownAssets } from "./owners.js";
import { createRun } from "./prepare-run.js";
import { leaveReceipt, noteEpoch, type Receipt } from "./verb.js";

/** Starts runs of the published definition. A partition that has a run is left as it is. */
export async function start(control: Control, graph: string, typed: readonly string[]): Promise<Receipt> {
  const { records, world } = control;
  const published = namePattern.test(graph) && (await records.graphs.get(keys.graph(graph)))?.value;
  if (!published)
    throw new UserError(`the graph ${JSON.stringify(graph)} is not published; run "freshet publish FILE" first`);
  const definition = { hash: published.definition, graph: await records.definitions.get(published.definition) };
  const partitions = [
    ...new Set(typed.map((key) => resolveKey(key, definition.graph.partitioning, world.clock.now()))),
  ];
  await ownAssets(control, definition.graph, false);
  const runs = await Promise.all(
    partitions.map(async (partition) =>
      (await records.runs.get(keys.run({ graph, partition })))
        ? undefined
        : createRun(control, { definition, partition }),
    ),
  );
  const started = partitions.filter((_, position) => runs[position]);
  const receipt = await leaveReceipt(
    control,
    { kind: "start", graph, partitions },
    { kind: "started", partitions: started },
  );
  await Promise.all(runs.map((run) => run && noteEpoch(control, receipt.id, "start", { run, raised: new Map() })));
  return receipt;
}
