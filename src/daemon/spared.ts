// Finds the runs that retention must keep, because an active run or a graph's next run reads them as a source.

import { activeRuns, newestRuns } from "../control/find.js";
import { nextFiring } from "../control/schedules.js";
import { TaskError } from "../model/errors.js";
import type { AssetSource, Graph } from "../model/graph.js";
import { afterTimes, keyOf, timeOf, withKey } from "../model/keyed.js";
import { keys, patterns } from "../model/keys.js";
import { partitionAt } from "../model/partition.js";
import type { GraphRecord } from "../model/records.js";
import type { RunRef } from "../model/task.js";
import { boundsIn, latestIn, partitionsIn } from "../model/timeline.js";
import { unlessUnreadable } from "../records/definitions.js";
import { NoKeysError } from "../records/key-sets.js";
import { newestSuccess } from "../records/newest.js";
import { producerOf } from "../records/producers.js";
import { SourceReader } from "../records/sources.js";
import type { Context } from "./context.js";

/**
 * Returns the partitions that may run next: the next tick's, the latest ended, the open, and the one after the last
 * run.
 */
async function nextPartitions(context: Context, graph: Graph, record: GraphRecord): Promise<string[]> {
  const { kind, timezone } = graph.partitioning;
  if (kind === "none") return ["none"];
  const now = context.world.clock.now();
  const [last] = await newestRuns(context, graph.name, 1, afterTimes);
  const instants = [now, last?.run.bounds?.end_ms ?? now];
  return [
    nextFiring(record, now)?.partition ?? [],
    latestIn(graph, now),
    instants.map((ms) => partitionAt(ms, kind, timezone)),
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
  for (const key of new Set(window.map(keyOf))) {
    const { span } = await reader.standing(source, { partition: withKey(timeOf(partition), key), bounds });
    for (const time of span ? partitionsIn(reader.consumer, span) : []) needed.push(withKey(time, key));
  }
  return needed;
}

/** Returns the store keys of the protected runs. */
export async function sparedRuns(context: Context): Promise<Set<string>> {
  const { records } = context;
  const spared = new Set<string>();
  const spare = async (graph: Graph, partitions: readonly string[]): Promise<void> => {
    const reader = new SourceReader(context, graph);
    for (const source of graph.sources) {
      const producer = await reader.producerOf(source);
      for (const partition of partitions) {
        try {
          const run = { partition, bounds: boundsIn(graph, partition) };
          // For a time without a partition key, the window covers every key.
          const window =
            producer &&
            (await (source.isLatest ? reader.standing(source, run) : reader.windowOf(source, producer, run)));
          const needed = window && "partitions" in window ? window.partitions : [];
          for (const key of source.isOwn ? await ownPastOf(reader, source, run, needed) : needed)
            spared.add(keys.run({ graph: producer?.name ?? "", partition: key }));
        } catch (error) {
          // A consumer with such a source fails, and so needs no run.
          if (!(error instanceof TaskError || error instanceof NoKeysError)) throw error;
        }
      }
    }
  };
  for (const { partition, run } of await activeRuns(context)) {
    const graph = await records.definitions.get(run.definition).catch(unlessUnreadable);
    if (graph) await spare(graph, [partition]);
  }
  for (const { value } of await records.graphs.list({ pattern: patterns.graphs })) {
    const graph = value.sources && (await records.definitions.get(value.definition).catch(unlessUnreadable));
    if (!graph) continue;
    await spare(graph, await nextPartitions(context, graph, value));
    const from = graph.keying && "from" in graph.keying ? graph.keying.from : undefined;
    const lister = from && (await producerOf(records, graph, from));
    const [partition] = (lister && (await newestSuccess(records, lister, from))) || [];
    if (lister && partition) spared.add(keys.run({ graph: lister.name, partition }));
  }
  return spared;
}
