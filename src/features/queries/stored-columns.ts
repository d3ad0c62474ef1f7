// Reads the columns of the tables that a run's queries would get from results that are up to date.

import { type AssetSource, hasParts, type Node, nodeProducing } from "../../core/graph/graph.js";
import { type Vars, varsFor } from "../../core/graph/vars.js";
import { storeKeys } from "../../core/records/store-keys.js";
import { outputByName } from "../../core/renames/parts.js";
import type { Selection } from "../../core/runs/selection.js";
import { mergeColumns } from "../../core/tables/combine.js";
import { type Column, tablesOfAsset } from "../../core/tables/description.js";
import { isSharedInBatch, outputOfSource } from "../../engine/sources/source-values.js";
import { fullOutput } from "../../storage/records/trimmed-records.js";
import { ignoring, UserError } from "../../util/errors.js";
import { type Json, jsonChild } from "../../util/json/text.js";
import type { Plan, Planner } from "../staleness/planner.js";
import { sourceStatus } from "../triggers/source-status.js";

export interface StoredColumns {
  readonly vars: Vars | undefined;
  isUpToDate(node: Node): boolean;
  /** Returns the columns of an asset or a source, unless it is no table or has yet to be made. */
  columnsOf(name: string, isForBatch?: boolean): Promise<readonly Column[] | undefined>;
}

/** `known` is the plan of the partition for these variables alone, if there is one already. */
export async function storedColumns(
  planner: Planner,
  partition: string,
  { vars }: Selection,
  known?: Plan,
): Promise<StoredColumns> {
  const {
    graph,
    app: { records },
  } = planner;
  const [name, plan] = [{ graph: graph.name, partition }, known ?? (await planner.plan(partition, { vars }))];

  async function storedSource(source: AssetSource, isForBatch: boolean): Promise<Json | undefined> {
    const status = await sourceStatus(planner.sources, source, partition);
    const producer = await planner.sources.producerOf(source);
    // The run's own past may be about to be made again.
    if ("problem" in status || !producer || source.isOwn) return undefined;
    const isList = status.isList || (isForBatch && !isSharedInBatch(source, producer));
    return outputOfSource(records, source.name, { ...status, isList }, producer);
  }

  async function storedAsset(asset: string): Promise<Json | undefined> {
    const node = nodeProducing(graph, asset);
    const result = node && !plan.has(node) ? await records.outcomes.read(storeKeys.record(name, node)) : undefined;
    if (!node || result?.status !== "succeeded") return undefined;
    const output = outputByName(node, await fullOutput(records, result));
    return hasParts(node) ? jsonChild(output, asset) : output;
  }

  async function columnsOf(input: string, isForBatch = false): Promise<readonly Column[] | undefined> {
    const source = graph.sources.find((each) => each.name === input);
    const output = await (source ? storedSource(source, isForBatch) : storedAsset(input));
    const tables = output ? tablesOfAsset(output) : [];
    return tables.length > 0 ? mergeColumns(tables.map((table) => [input, table])) : undefined;
  }

  return {
    vars: varsFor(graph, await records.getRun(name), vars).vars,
    isUpToDate: (node) => !plan.has(node),
    // The task reports what is wrong with its input.
    columnsOf: (...input) => columnsOf(...input).catch(ignoring(UserError)),
  };
}
