// Computes a graph's line in `status`, and its metrics. The cost does not grow with the graph's history.
import { formatTime } from "../model/duration.js";
import { digest } from "../model/fingerprint.js";
import type { LabelFilter } from "../model/graph.js";
import { timeOf } from "../model/keyed.js";
import { keys, lastName, patterns } from "../model/keys.js";
import type { GraphRecord, ScheduleRecord } from "../model/records.js";
import type { GraphStatus } from "../model/statuses.js";
import { boundsIn, firingsAfter, firstOf } from "../model/timeline.js";
import { pastFirings, timelineOf } from "../model/timetable.js";
import type { IndexReader } from "../records/run-index.js";
import { type Span, sumOfSpans } from "../records/run-spans.js";
import type { Control } from "./control.js";
import { withWarning } from "./graph-warning.js";
import { withLabels } from "./outline.js";
import { graphRecord } from "./published.js";
import { nextFiring } from "./schedules.js";

/** Returns a time after which no tick starts a partition before `time`, or Infinity if that is not known. */
function lastFiringBefore(schedule: ScheduleRecord, time: string | undefined): number {
  const timeline = timelineOf(schedule);
  const startMs = time === undefined ? undefined : boundsIn(timeline, time)?.start_ms;
  const last = startMs === undefined ? undefined : firstOf(firingsAfter(timeline, startMs));
  return last?.atMs ?? Infinity;
}

/** Counts the partitions whose tick has passed, that have no run, and that no daemon would still start. */
async function countMissed(
  { records, world }: Control,
  index: IndexReader,
  graph: string,
  { record, schedule }: { readonly record: GraphRecord; readonly schedule: ScheduleRecord },
): Promise<number> {
  const firedAtMs = (await records.cursors.get(keys.cursor(graph)))?.value.fired_at_ms;
  const [nowMs, hash] = [world.clock.now(), digest(JSON.stringify([schedule, record.paused])).slice(0, 12)];
  const missedIn = async (span: Span, end: string | undefined): Promise<number> => {
    const upToMs = lastFiringBefore(schedule, end);
    let made: Set<string> | undefined;
    let [missed, isFinal] = [0, upToMs < nowMs];
    for (const { partition, isDue } of pastFirings(record, firedAtMs, nowMs, Math.min(upToMs, nowMs))) {
      if (partition < (span.from ?? "")) break;
      if (end !== undefined && partition >= end) continue;
      made ??= new Set(Array.from((await index.runsIn(graph, span)).keys(), (key) => timeOf(lastName(key))));
      if (made.has(partition)) continue;
      made.add(partition);
      if (isDue) isFinal = false;
      else missed++;
    }
    if (isFinal) span.missed = [missed, hash];
    return missed;
  };
  const spans = await index.spansOf(graph);
  let missed = 0;
  for (const [at, span] of spans.entries())
    missed += span.missed?.[1] === hash ? span.missed[0] : await missedIn(span, spans[at + 1]?.from);
  return missed;
}

async function statusFrom(control: Control, index: IndexReader, graph: string): Promise<GraphStatus> {
  const record = (await graphRecord(control, graph))?.value;
  const status = { graph, definition: record?.definition, ...sumOfSpans(await index.spansOf(graph)) };
  if (!record?.schedule) return status;
  const next = record.paused ? undefined : nextFiring(record, control.world.clock.now());
  const missed = await countMissed(control, index, graph, { record, schedule: record.schedule });
  return { ...status, missed, next_firing: next && formatTime(next.atMs), paused: record.paused && true };
}

const withIndex = <T>({ records, world }: Control, use: (index: IndexReader) => Promise<T>): Promise<T> =>
  records.runIndex.read(records, world.clock.now(), use);

async function namesFrom(control: Control, index: IndexReader, filter: LabelFilter): Promise<string[]> {
  const names = new Set((await control.records.graphs.keys(patterns.graphs)).map(lastName));
  for (const graph of index.graphs())
    if (!names.has(graph) && sumOfSpans(await index.spansOf(graph)).latest) names.add(graph);
  return withLabels(control, [...names].sort(), filter);
}

/** Returns the sorted names of the graphs that are published or have runs, filtered by their or their nodes' labels. */
export const listedGraphs = (control: Control, filter: LabelFilter): Promise<string[]> =>
  withIndex(control, (index) => namesFrom(control, index, filter));

export const graphStatuses = (control: Control, filter: LabelFilter = {}): Promise<GraphStatus[]> =>
  withIndex(control, async (index) => {
    const statuses: GraphStatus[] = [];
    for (const graph of await namesFrom(control, index, filter)) statuses.push(await statusFrom(control, index, graph));
    return statuses;
  });

export const failedRunCount = (control: Control, graph: string): Promise<number> =>
  withIndex(control, async (index) => sumOfSpans(await index.spansOf(graph)).failed);

export interface GraphOverview {
  readonly status: GraphStatus;
  /** The partitions of the graph's last runs, in order. */
  readonly recent: readonly string[];
}

export async function graphOverview(control: Control, graph: string, recentRuns: number): Promise<GraphOverview> {
  const overview = await withIndex(control, async (index) => {
    let recent: string[] = [];
    for (const span of (await index.spansOf(graph)).toReversed()) {
      if (recent.length >= recentRuns) break;
      recent = [...(await index.runsIn(graph, span)).keys(), ...recent];
    }
    return { status: await statusFrom(control, index, graph), recent: recent.sort().slice(-recentRuns).map(lastName) };
  });
  return { ...overview, status: await withWarning(control, overview.status) };
}
