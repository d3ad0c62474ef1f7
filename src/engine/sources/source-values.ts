// Turns sources into the inputs of a task.

import { type AssetSource, type Graph, mentionedUpstreams, type Node } from "../../core/graph/graph.js";
import { readsWhatIsMade } from "../../core/graph/sources.js";
import { formatBytes, limits } from "../../core/limits.js";
import { skipsDays } from "../../core/partitions/calendar.js";
import { partitionKeyOf, timeOf } from "../../core/partitions/partition-keys.js";
import type { Upstream } from "../../core/runs/task.js";
import { mayHoldTables, tablesOfAsset } from "../../core/tables/description.js";
import { asTaskError, loadOutput, outputBytes, storeOutput } from "../../storage/records/blob-values.js";
import type { Records } from "../../storage/records/records.js";
import { fullOutput } from "../../storage/records/trimmed-records.js";
import { TaskError } from "../../util/errors.js";
import { type Json, jsonArray, jsonNull, jsonObject } from "../../util/json/text.js";
import type { ReadySource, SourceReader } from "./source-reader.js";

function byKey({ partitions, isList }: ReadySource, times: readonly string[], outputs: readonly Json[]): Json[] {
  const members = partitions.map(
    (partition, at) => [partitionKeyOf(partition) ?? "", outputs[at] ?? jsonNull] as const,
  );
  if (!isList) return times.map(() => jsonObject(members));
  const byTime = new Map(times.map((time): [string, typeof members] => [time, []]));
  for (const [at, member] of members.entries()) byTime.get(timeOf(partitions[at] ?? ""))?.push(member);
  return times.map((time) => jsonObject(byTime.get(time) ?? []));
}

async function outputsOf(store: Records, name: string, { records }: ReadySource): Promise<Json[]> {
  const outputs: Json[] = [];
  for (const record of records) {
    if (record.output_in) outputs.push(await fullOutput(store, record));
    else outputs.push(await loadOutput(store.blobs, record).catch(asTaskError(`its source ${name}`)));
  }
  return outputs;
}

/**
 * Returns the outputs of a source's partitions as its consumers get them. For a query, `asRows` joins objects and lists
 * of them as tables would be. @throws TaskError
 */
export async function outputOfSource(
  store: Records,
  name: string,
  ready: ReadySource,
  producer: Graph,
  asRows = false,
): Promise<Json> {
  const { isList, times } = ready;
  const outputs = await outputsOf(store, name, ready);
  const span = { partitioning: producer.partitioning, hasTimes: isList, hasKeys: times !== undefined };
  const table =
    (isList || times) && outputs.some(mayHoldTables)
      ? (await import("../../core/tables/combine.js")).combineOutputs(name, ready.partitions, outputs, span)
      : undefined;
  if (!table && asRows && (isList || times)) {
    const pieces = ready.partitions.map((partition, at) => [partition, outputs[at] ?? jsonNull] as const);
    return (await import("../../core/batches/inputs.js")).labelledRows(pieces, span);
  }
  const values = times ? byKey(ready, times, outputs) : outputs;
  return table ?? (isList ? jsonArray(values) : (values[0] ?? jsonNull));
}

/** Checks whether every partition of a consumer reads the same of a source. */
export const isSharedInBatch = ({ isLatest, isAll }: AssetSource, producer: Graph | undefined): boolean =>
  isLatest || isAll || producer?.partitioning.kind === "none";

/** Returns a source's value for a node. For a batch, rows stay apart by partition, so that it can take each once. */
export async function valueFor(
  store: Records,
  node: Node,
  source: AssetSource,
  ready: ReadySource,
  producer: Graph,
): Promise<{ readonly value: Json; readonly inBatch?: Upstream["inBatch"] }> {
  const { batch, params } = node;
  const isShared = batch !== undefined && isSharedInBatch(source, producer);
  const outputs = batch && !isShared ? await outputsOf(store, source.name, ready) : [];
  const isQueried = params.operator === "sql" && params.inputs.includes(source.name);
  if (!outputs.some((output) => isQueried || tablesOfAsset(output).length > 0))
    return {
      value: await outputOfSource(store, source.name, ready, producer, readsAsTable(node, source)),
      inBatch: isShared ? "shared" : undefined,
    };
  return {
    value: jsonObject(ready.partitions.map((partition, at) => [partition, outputs[at] ?? jsonNull])),
    inBatch: { partitioning: producer.partitioning, hasKeys: ready.times !== undefined },
  };
}

/** Checks whether a source as a whole was skipped. Among several partitions, a skipped one is null instead. */
export const isSkipped = (source: AssetSource, { records, isList, times }: ReadySource): boolean =>
  (readsWhatIsMade(source) || (!isList && !times)) && records.length > 0 && records.every(({ skipped }) => skipped);

/** Turns a source into a task's input. A large value is copied, to outlast the producer's run. @throws TaskError */
export async function asUpstream(
  store: Records,
  runId: string,
  node: Node,
  source: AssetSource,
  ready: ReadySource,
  producer: Graph,
): Promise<Upstream> {
  const { name, id } = source;
  const { records, version } = ready;
  if (isSkipped(source, ready)) return { node: id, status: "succeeded", version, skipped: true };
  const bytes = outputBytes(records);
  if (bytes > limits.inputsBytes) {
    const sizes = `${formatBytes(bytes)}, past the limit of ${formatBytes(limits.inputsBytes)}`;
    throw new TaskError(`its source ${name} is ${sizes}; let the producer write files and output their paths`);
  }
  return store.largeValues.spend(bytes, async () => {
    const { value, inBatch } = await valueFor(store, node, source, ready, producer);
    return { node: id, status: "succeeded", version, inBatch, ...(await storeOutput(store.blobs, runId, value)) };
  });
}

export const readsAsTable = (node: Node, { name }: AssetSource): boolean =>
  node.params.operator === "sql" && node.params.inputs.includes(name) && !mentionedUpstreams(node).has(name);

/** Checks whether a query reads a source as a table, while the producer's calendar leaves its window empty. */
export async function isTableOfDaysOff(
  reader: SourceReader,
  node: Node,
  source: AssetSource,
  { partitions }: ReadySource,
): Promise<boolean> {
  const producer = partitions.length === 0 && !source.isOwn && (await reader.producerOf(source));
  return Boolean(producer && skipsDays(producer.partitioning) && readsAsTable(node, source));
}
