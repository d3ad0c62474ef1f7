// Finds the sources that the first release read or followed by other rules than today's.

import type { AssetSource, Graph } from "../../core/graph/graph.js";
import { followsLatest } from "../../core/partitions/windows.js";
import type { RunRecord } from "../../core/records/records.js";
import { boundsIn } from "../../core/schedules/timeline.js";
import { notReadyVersion } from "../../core/staleness/staleness.js";
import { historyVersionOf, type SourceReader } from "../../engine/sources/source-reader.js";
import type { AppContext } from "../../features/context.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import { TaskError } from "../../util/errors.js";
import { dayMs } from "../../util/time/zones.js";
import { sourceKey } from "./baseline.js";

/** The version of every `latest` source in format 1. */
const latestVersion = "latest";
/** How far back the first release followed corrections in a graph without `catchup`. */
const catchupMs = 30 * dayMs;

/** Returns a source's version, or undefined if it is not ready or cannot be read. */
async function versionIn(reader: SourceReader, source: AssetSource, partition: string): Promise<string | undefined> {
  const status = await reader
    .status(source, { partition, bounds: boundsIn(reader.consumer, partition) })
    .catch((error) => (error instanceof TaskError ? undefined : ignoreUnreadable(error)));
  return status && "version" in status ? status.version : undefined;
}

/** Returns the version that the first release gives a source, if its rule was another. */
async function oldVersionOf(reader: SourceReader, source: AssetSource, partition: string): Promise<string | undefined> {
  // It did not record which success was read, so the newest at the migration stands for that.
  if (source.isLatest) return latestVersion;
  // It read a graph's own past by the calendar, and passed over no skipped partition.
  return source.isOwn ? versionIn(reader, { ...source, isOwn: false }, partition) : undefined;
}

/** Returns, by `sourceKey`, today's version for each version of the partition's sources that has changed its form. */
export async function convertedVersions(reader: SourceReader, partition: string): Promise<[string, string][]> {
  const pairs: [string, string][] = [];
  for (const source of reader.consumer.sources) {
    const old = await oldVersionOf(reader, source, partition);
    if (old === undefined) continue;
    // A result whose source is not ready by today's rule stays up to date until it is, as a marked one does.
    const now =
      source.isLatest && !followsLatest(reader.consumer)
        ? historyVersionOf(source.asset)
        : ((await versionIn(reader, source, partition)) ?? notReadyVersion);
    if (now !== old) pairs.push([sourceKey(partition, source.name, old), now]);
  }
  return pairs;
}

const ignoresCorrections = ({ refresh, catchupMs: own }: Graph, run: RunRecord, nowMs: number): boolean =>
  Boolean(refresh) && own === undefined && (run.bounds?.end_ms ?? Infinity) < nowMs - catchupMs;

/** Returns the `sourceKey` of each correction that `refresh` left alone. Following them now would replay history. */
export async function ignoredCorrections(
  { records, platform }: AppContext,
  reader: SourceReader,
  partition: string,
  run: RunRecord,
): Promise<string[]> {
  const graph = reader.consumer;
  if (!ignoresCorrections(graph, run, platform.clock.now())) return [];
  const keys = new Set<string>();
  for (const node of graph.nodes.filter(({ sources }) => sources.length > 0)) {
    const record = await records.getResult({ graph: graph.name, partition }, node);
    for (const source of record?.run === run.id ? node.sources : []) {
      const now = await versionIn(reader, source, partition);
      if (now !== undefined && now !== record?.fingerprint?.sources?.[source.name])
        keys.add(sourceKey(partition, source.name, now));
    }
  }
  return [...keys];
}
