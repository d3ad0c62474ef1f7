import type { AssetSource, Graph } from "../../core/graph/graph.js";
import { nearestPartition, partitionAt } from "../../core/partitions/partition.js";
import { afterAllTimes, partitionKeyOf, timeOf, withKey } from "../../core/partitions/partition-keys.js";
import type { GraphRecord } from "../../core/records/records.js";
import { keyPatterns, storeKeys } from "../../core/records/store-keys.js";
import type { RunRef } from "../../core/runs/task.js";
import { boundsIn, latestIn, partitionsIn } from "../../core/schedules/timeline.js";
import { isCoveredByAll, storedPartitions } from "../../engine/sources/made-partitions.js";
import { newestSuccess } from "../../engine/sources/newest-success.js";
import { NoKeysError } from "../../engine/sources/partition-keys.js";
import { assetIdFor, producerOf } from "../../engine/sources/producers.js";
import { SourceReader } from "../../engine/sources/source-reader.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import { TaskError } from "../../util/errors.js";
import type { JobContext } from "../job-context.js";
import { activeRuns, newestRuns } from "../runs/find.js";
import { nextTick } from "../schedules/missing-runs.js";

/** Returns the likely next partitions: the next tick's, the latest ended, the open, and the one after the last run. */
async function nextPartitions(context: JobContext, graph: Graph, record: GraphRecord): Promise<string[]> {
  const { kind, timezone, weekStart } = graph.partitioning;
  if (kind === "none") return ["none"];
  const now = context.platform.clock.now();
  const [last] = await newestRuns(context, graph.name, 1, afterAllTimes);
  const instants = [now, last?.run.bounds?.end_ms ?? now];
  return [
    nextTick(record, now)?.partition ?? [],
    latestIn(graph, now),
    instants.map((ms) => nearestPartition(partitionAt(ms, kind, timezone, weekStart), graph.partitioning, 1)),
  ].flat();
}

/** Extends a window over a graph's own past, which reaches further back where it passes over partitions. */
async function ownPastOf(
  reader: SourceReader,
  source: AssetSource,
  { partition, bounds }: Pick<RunRef, "partition" | "bounds">,
  window: readonly string[],
): Promise<string[]> {
  const needed = [...window];
  for (const key of new Set(window.map(partitionKeyOf))) {
    const { span } = await reader.status(source, { partition: withKey(timeOf(partition), key), bounds });
    for (const time of span ? partitionsIn(reader.consumer, span) : []) needed.push(withKey(time, key));
  }
  return needed;
}

/** Returns the store keys of the runs that a source with `all` reads, with those of the asset's former graphs. */
async function runsBehindAll({ records }: JobContext, producer: Graph, assetId: string): Promise<string[]> {
  const own = new Set(await records.runs.keys(keyPatterns.runs(producer.name)));
  const keys: string[] = [];
  for (const partition of new Set(await storedPartitions(records, producer, assetId, undefined))) {
    if (!isCoveredByAll(producer, partition, undefined)) continue;
    const key = storeKeys.run({ graph: producer.name, partition });
    const head = own.has(key) ? undefined : await records.outcomes.read(storeKeys.asset(assetId, partition));
    const former = head && (await records.definitions.tryGet(head.definition));
    keys.push(former ? storeKeys.run({ graph: former.name, partition }) : key);
  }
  return keys;
}

/** Returns the store keys of the runs to keep because an active run, or a graph's next run, reads them. */
export async function protectedRuns(context: JobContext): Promise<Set<string>> {
  const { records } = context;
  const protectedKeys = new Set<string>();
  const readers = new Map<Graph, SourceReader>();
  /** The producers of the assets that a source with `all` reads, by the asset's id. */
  const wholes = new Map<string, Graph>();
  const protect = async (graph: Graph, partitions: readonly string[]): Promise<void> => {
    const reader = getOrCreate(readers, graph, () => new SourceReader(context, graph));
    for (const source of graph.sources) {
      const producer = await reader.producerOf(source);
      if (source.isAll && producer) {
        wholes.set(await reader.assetIdOf(source.asset), producer);
        continue;
      }
      for (const partition of partitions) {
        try {
          const run = { partition, bounds: boundsIn(graph, partition) };
          // For a period without a partition key, the window covers every key.
          const window =
            producer && (await (source.isLatest ? reader.status(source, run) : reader.windowOf(source, producer, run)));
          const needed = window && "partitions" in window ? window.partitions : [];
          for (const key of source.isOwn ? await ownPastOf(reader, source, run, needed) : needed)
            protectedKeys.add(storeKeys.run({ graph: producer?.name ?? "", partition: key }));
        } catch (error) {
          // A consumer with such a source fails, and so needs no run.
          if (!(error instanceof TaskError || error instanceof NoKeysError)) throw error;
        }
      }
    }
  };
  for (const { partition, run } of await activeRuns(context)) {
    const graph = await records.definitions.tryGet(run.definition);
    if (graph) await protect(graph, [partition]);
  }
  for (const { value } of await records.listGraphs()) {
    const graph = value.sources && (await records.definitions.tryGet(value.definition));
    if (!graph) continue;
    await protect(graph, await nextPartitions(context, graph, value));
    const from = graph.keying && "from" in graph.keying && (await assetIdFor(records, graph, graph.keying.from));
    const lister = from && (await producerOf(records, graph, from));
    const [partition] = (lister && (await newestSuccess(records, lister, from))) || [];
    if (lister && partition) protectedKeys.add(storeKeys.run({ graph: lister.name, partition }));
  }
  for (const [assetId, producer] of wholes)
    for (const key of await runsBehindAll(context, producer, assetId)) protectedKeys.add(key);
  return protectedKeys;
}
