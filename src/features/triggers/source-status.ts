import type { AssetSource, Graph } from "../../core/graph/graph.js";
import { requiredOf } from "../../core/graph/sources.js";
import { followsLatest } from "../../core/partitions/windows.js";
import { boundsIn } from "../../core/schedules/timeline.js";
import { type BlockedSource, type ReadySource, SourceReader } from "../../engine/sources/source-reader.js";
import { TaskError } from "../../util/errors.js";
import type { AppContext } from "../context.js";

/** Returns a source's status for a partition. An error, as when a custom name matches nothing, is a blocker. */
export function sourceStatus(
  reader: SourceReader,
  source: AssetSource,
  partition: string,
  hint?: number,
): Promise<ReadySource | BlockedSource> {
  return reader.status(source, { partition, bounds: boundsIn(reader.consumer, partition) }, hint).catch((error) => {
    if (!(error instanceof TaskError)) throw error;
    return { problem: error.message, position: 0 };
  });
}

/** Returns a partition's ready sources by name. `hints` remembers where each window was blocked, to resume there. */
export async function readySources(
  reader: SourceReader,
  partition: string,
  hints?: Map<string, number>,
): Promise<Map<string, ReadySource>> {
  const ready = new Map<string, ReadySource>();
  for (const source of reader.consumer.sources) {
    const status = await sourceStatus(reader, source, partition, hints?.get(source.name));
    if (!("problem" in status)) ready.set(source.name, status);
    if ("problem" in status && status.position > 0) hints?.set(source.name, status.position);
    else hints?.delete(source.name);
  }
  return ready;
}

/** Returns the partitions of a ready source whose staleness would make the reading partition stale too. */
export async function partitionsRead(
  reader: SourceReader,
  source: AssetSource,
  partition: string,
): Promise<readonly string[]> {
  if (source.isLatest && !followsLatest(reader.consumer)) return [];
  const status = await sourceStatus(reader, source, partition);
  return "problem" in status ? [] : status.partitions;
}

/** Returns the first of these sources that is not ready, with the reason. Optional ones come last. */
export async function sourceBlocker(app: AppContext, graph: Graph, sources: Graph["sources"], partition: string) {
  const reader = new SourceReader(app, graph);
  for (const source of new Set([...requiredOf(sources), ...sources])) {
    const status = await sourceStatus(reader, source, partition);
    if ("problem" in status) return { ...status, source: source.name };
  }
  return undefined;
}

/** Returns a message if a partition waits for an earlier one of its graph that ended badly, which needs a person. */
export async function ownPastBlocker(app: AppContext, graph: Graph, partition: string): Promise<string | undefined> {
  const own = requiredOf(graph.sources).filter(({ isOwn }) => isOwn);
  const blocker = await sourceBlocker(app, graph, own, partition);
  return blocker?.hasFinished ? `${graph.name} cannot continue from ${partition}, since ${blocker.problem}` : undefined;
}
