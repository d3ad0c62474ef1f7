// Stands in for a source that a node goes without.

import type { AssetSource, Graph, Node } from "../../core/graph/graph.js";
import { partitionKeyOf, timeOf } from "../../core/partitions/partition-keys.js";
import { windowOf } from "../../core/partitions/windows.js";
import type { RunRef, Upstream } from "../../core/runs/task.js";
import { tablesOfAsset, textOfTable } from "../../core/tables/description.js";
import { storeOutput } from "../../storage/records/blob-values.js";
import { lastGoodOf } from "../../storage/records/heads.js";
import type { Records } from "../../storage/records/records.js";
import { TaskError } from "../../util/errors.js";
import { jsonNull } from "../../util/json/text.js";
import { latestFirst } from "./newest-success.js";
import { readyOf } from "./ready-source.js";
import type { ReadySource, SourceReader } from "./source-reader.js";
import { isSharedInBatch, readsAsTable, valueFor } from "./source-values.js";

/** Returns the asset's newest success, for any partition key, in the form that the source has for a run. */
async function sampleOf(
  store: Records,
  reader: SourceReader,
  run: RunRef,
  source: AssetSource,
  producer: Graph,
): Promise<ReadySource | undefined> {
  const assetId = await reader.assetIdOf(source.asset);
  const isList = source.isAll
    ? producer.partitioning.kind !== "none"
    : !source.isLatest && windowOf(source, reader.consumer, run, producer).isList;
  const hasKeys = producer.keying && partitionKeyOf(run.partition) === undefined;
  for await (const [partition, head] of latestFirst(store, assetId, "~")) {
    const record = await lastGoodOf(store, head);
    const times = hasKeys ? [timeOf(partition)] : undefined;
    if (record) return readyOf(assetId, { partitions: [partition], isList, times }, [record]);
  }
  return undefined;
}

/**
 * Returns the input for a source that a node goes without, which is null. A query that reads it as a table
 * needs columns, so it gets those of the asset's newest success, and none of its rows. @throws TaskError
 */
export async function asAbsent(
  store: Records,
  reader: SourceReader,
  run: RunRef,
  node: Node,
  source: AssetSource,
  version: string,
): Promise<Upstream> {
  const producer = await reader.producerOf(source);
  const shared = node.batch && isSharedInBatch(source, producer) ? "shared" : undefined;
  const absent = { node: source.id, status: "succeeded", version, inBatch: shared } as const;
  if (!readsAsTable(node, source)) return { ...absent, output: jsonNull };
  const sample = producer && (await sampleOf(store, reader, run, source, producer));
  if (!producer || !sample) {
    const unknown = `${source.asset} has never been made, so the query cannot know its columns`;
    throw new TaskError(`its source ${source.name} has not come, and ${unknown}; make any partition of it first`);
  }
  const { value, inBatch } = await valueFor(store, node, source, sample, producer);
  const [table] = tablesOfAsset(value);
  // The query's operator empties a list of objects, once it has the types of their columns.
  const empty = table && textOfTable({ $table: table.$table, columns: table.columns, rows: 0, bytes: 0, parts: [] });
  return { ...absent, inBatch, isSample: true, ...(await storeOutput(store.blobs, run.id, empty ?? value)) };
}
