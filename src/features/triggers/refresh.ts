// The rules of `trigger` and `refresh`, which the daemon and the previews share, and the refresh of one run.

import type { AssetSource, Graph, Node } from "../../core/graph/graph.js";
import { awaitedByTrigger, startsOnSources, triggeringSources } from "../../core/graph/sources.js";
import { isDayOff } from "../../core/partitions/calendar.js";
import { timeOf } from "../../core/partitions/partition-keys.js";
import type { GraphRecord } from "../../core/records/graphs.js";
import type { NodeRecord, RunName, RunRecord } from "../../core/records/records.js";
import { runLabel } from "../../core/records/store-keys.js";
import { isCurrentRecord } from "../../core/runs/reruns.js";
import { targetNames } from "../../core/runs/selection.js";
import { boundsIn } from "../../core/schedules/timeline.js";
import { completerOf } from "../../engine/migrated-results.js";
import type { ReadySource, SourceReader } from "../../engine/sources/source-reader.js";
import { loadCounts } from "../../storage/records/blob-values.js";
import { ownAssets } from "../assets/owners.js";
import type { AppContext, HashedGraph } from "../context.js";
import type { JobContext } from "../job-context.js";
import type { ListedRun } from "../runs/find.js";
import { isPartial, submitRun } from "../runs/submit.js";
import { publishedPlanners } from "../staleness/planner.js";

/** Checks whether `catchup` lets a trigger or a refresh go back as far as this partition. A day off never counts. */
export function isWithinCatchup(graph: Graph, partition: string, nowMs: number): boolean {
  if (isDayOff(graph.partitioning, timeOf(partition))) return false;
  if (graph.catchupMs === undefined) return true;
  return (boundsIn(graph, partition)?.end_ms ?? Infinity) >= nowMs - graph.catchupMs;
}

/** Checks whether a daemon follows a graph's sources. */
export const isFollowed = (record: GraphRecord): boolean => record.sources === "followed" && !record.paused;

/** Checks whether enough of a partition's sources are ready for its trigger to start it. */
export function isTriggeredBy(graph: Graph, ready: ReadonlyMap<string, ReadySource>): boolean {
  if (ready.size === graph.sources.length && graph.trigger === "sources") return true;
  // A source without partitions is ready for every period, and so has not come for any one of them.
  const hasCome = ({ name }: AssetSource): boolean =>
    ready.get(name)?.partitions.some((each) => graph.partitioning.kind === "none" || timeOf(each) !== "none") === true;
  return awaitedByTrigger(graph).every(({ name }) => ready.has(name)) && triggeringSources(graph).some(hasCome);
}

/** Checks whether a node or a graph has all the sources that it cannot go without. */
export const hasRequired = ({ sources }: Graph | Node, ready: ReadonlyMap<string, ReadySource>): boolean =>
  sources.every(({ name, isOptional }) => isOptional || ready.has(name));

export const mayTrigger = (graph: Graph, run: RunRecord | undefined): boolean =>
  startsOnSources(graph) && (!run || isPartial(run));

export const mayRefresh = (graph: Graph, run: RunRecord | undefined): boolean =>
  Boolean(graph.refresh) && run !== undefined && run.state !== "expired" && run.state !== "cancelled";

/** Returns the name of a source that has changed since a node of the run read it. */
export async function changedSource(
  app: AppContext,
  reader: SourceReader,
  name: RunName,
  run: RunRecord,
  ready: ReadonlyMap<string, ReadySource>,
): Promise<string | undefined> {
  const { records } = app;
  const counts = await loadCounts(records.blobs, run);
  const hasChanged = async (node: Node, stored: NodeRecord, source: string, now: ReadySource): Promise<boolean> => {
    if (stored.fingerprint?.sources?.[source] === now.version) return false;
    const completer = await completerOf(app, reader.consumer);
    if (await completer?.isIgnored(name.partition, source, now.version)) return false;
    const record = (await completer?.comparable(name.partition, node, stored)) ?? stored;
    const read = record.fingerprint?.sources?.[source];
    // A task that failed before it read anything is retried only once a source is newer than the failure.
    if (read === undefined) return now.records.some((each) => each.terminated_at_ms > record.terminated_at_ms);
    return read !== now.version;
  };
  for (const node of reader.consumer.nodes.filter(({ sources }) => sources.length > 0)) {
    if (!hasRequired(node, ready)) continue;
    const record = await records.getResult(name, node);
    if (!isCurrentRecord(record, run.id, node, counts)) continue;
    for (const source of node.sources) {
      const now = ready.get(source.name);
      if (now && (await hasChanged(node, record, source.id, now))) return source.name;
    }
  }
  return undefined;
}

/** Brings a run up to date after a source or else its item changed, as `backfill --stale` would. Returns whether it did. */
export async function refreshRun(
  context: JobContext,
  definition: HashedGraph,
  { run, ...name }: ListedRun,
  source: string | undefined,
): Promise<boolean> {
  await ownAssets(context, definition.graph);
  const planner = (await publishedPlanners(context, definition))?.();
  const update = planner && { stale: true, only: targetNames(definition.graph, run), planner };
  const request = { definition, partition: name.partition, backfill: { id: "refresh" }, ...update };
  const wants = (now: RunRecord): boolean => now.id === run.id && now.state !== "cancelled";
  if (!(await submitRun(context, request, { kind: "refresh", by: "daemon" }, wants))) return false;
  const cause = source === undefined ? "its item changed" : `its source ${source} ran again`;
  context.log("info", "refreshed", `refreshing ${runLabel(name)}: ${cause}`, name);
  return true;
}
