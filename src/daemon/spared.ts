// The runs that retention must leave, because a source of an active run or of a graph's next one needs them.
import { activeRuns, newestRuns } from "../control/find.js";
import { nextFiring } from "../control/schedules.js";
import { TaskError } from "../model/errors.js";
import type { Graph } from "../model/graph.js";
import { keys, patterns } from "../model/keys.js";
import { partitionAt } from "../model/partition.js";
import type { GraphRecord } from "../model/records.js";
import { boundsIn, latestIn } from "../model/timeline.js";
import { windowOf } from "../model/windows.js";
import { unlessUnreadable } from "../records/definitions.js";
import { SourceReader } from "../records/sources.js";
import type { Context } from "./context.js";

/** That of its next firing, the latest that has ended, the open one, and the one after its last run. */
async function nextPartitions(context: Context, graph: Graph, record: GraphRecord): Promise<string[]> {
  const { kind, timezone } = graph.partitioning;
  if (kind === "none") return ["none"];
  const now = context.world.clock.now();
  const [last] = await newestRuns(context, graph.name, 1, "9~");
  const instants = [now, last?.run.bounds?.end_ms ?? now];
  return [
    nextFiring(record, now)?.partition ?? [],
    latestIn(graph, now),
    instants.map((ms) => partitionAt(ms, kind, timezone)),
  ].flat();
}

/** Their keys. */
export async function sparedRuns(context: Context): Promise<Set<string>> {
  const { records } = context;
  const spared = new Set<string>();
  const spare = async (graph: Graph, partitions: readonly string[]): Promise<void> => {
    const reader = new SourceReader(records, graph);
    for (const source of graph.sources) {
      const producer = await reader.producerOf(source);
      for (const partition of partitions) {
        try {
          const window = producer
            ? windowOf(source, graph, { partition, bounds: boundsIn(graph, partition) }, producer).partitions
            : [];
          for (const key of window) spared.add(keys.run({ graph: producer?.name ?? "", partition: key }));
        } catch (error) {
          // Its consumers fail, and need nothing.
          if (!(error instanceof TaskError)) throw error;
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
    if (graph) await spare(graph, await nextPartitions(context, graph, value));
  }
  return spared;
}
