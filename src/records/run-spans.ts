// Splits a graph's runs into spans of neighbouring store keys. A span's totals hold until one of its runs changes.
import { timeOf } from "../model/keyed.js";
import { keys, lastName } from "../model/keys.js";
import type { RunRecord } from "../model/records.js";
import type { GraphStatus, RunState } from "../model/statuses.js";

/** A span is split once it has twice this many runs. The partition keys of one time stay together. */
const runsInSpan = 250;

export interface RunGist {
  readonly state: RunState;
  /** True if the run's partition is a time. */
  readonly isDated: boolean;
}

export interface SpanTotals {
  readonly counts: Readonly<Partial<Record<RunState, number>>>;
  readonly latest: GraphStatus["latest"];
  readonly isDated: boolean;
}

export interface Span {
  /** The time at which the span begins. The first span has none. */
  readonly from?: string | undefined;
  /** Absent once a run has changed. */
  totals?: SpanTotals | undefined;
  /** The number of missed partitions, once all the span's ticks have passed, and a hash of their schedule. */
  missed?: readonly [count: number, schedule: string] | undefined;
  /** The runs by store key. Kept only in memory. */
  runs?: Map<string, RunGist> | undefined;
}

export const gistOfRun = ({ state, bounds }: RunRecord): RunGist => ({ state, isDated: bounds !== undefined });

export const startOfSpan = (graph: string, { from }: Span): string | undefined =>
  from === undefined ? undefined : keys.run({ graph, partition: from });

type Latest = NonNullable<GraphStatus["latest"]>;

const worstFirst: readonly RunState[] = ["failed", "cancelled", "active", "complete", "expired"];

/** Returns true if `run` is of the same time and in a worse state. The worst partition key stands for its time. */
const standsFor = (run: Latest | undefined, other: Latest): boolean =>
  run !== undefined &&
  timeOf(run.partition) === timeOf(other.partition) &&
  worstFirst.indexOf(run.state) < worstFirst.indexOf(other.state);

function totalsOf(runs: ReadonlyMap<string, RunGist>): SpanTotals {
  const counts: Partial<Record<RunState, number>> = {};
  let latest: Latest | undefined;
  let isDated = false;
  for (const [key, gist] of runs) {
    counts[gist.state] = (counts[gist.state] ?? 0) + 1;
    const run = { partition: lastName(key), state: gist.state };
    // A partition named by hand sorts after every time, and would otherwise stay the latest for ever.
    if ((gist.isDated || !isDated) && !standsFor(latest, run)) latest = run;
    isDated ||= gist.isDated;
  }
  return { counts, latest, isDated };
}

/** Returns the span with these runs and their totals, split into several if it is too large. */
export function spansOf(graph: string, { from }: Span, runs: ReadonlyMap<string, RunGist>): Span[] {
  let last = { from, runs: new Map<string, RunGist>() };
  const spans = [last];
  let [left, before] = [runs.size, ""];
  for (const [key, gist] of [...runs].sort(([a], [b]) => (a < b ? -1 : 1))) {
    const time = last.runs.size >= runsInSpan && left >= runsInSpan ? timeOf(lastName(key)) : undefined;
    if (time !== undefined && keys.run({ graph, partition: time }) > before) {
      last = { from: time, runs: new Map() };
      spans.push(last);
    }
    last.runs.set(key, gist);
    [left, before] = [left - 1, key];
  }
  return spans.map((span) => ({ ...span, totals: totalsOf(span.runs) }));
}

export function sumOfSpans(spans: readonly Span[]): Record<RunState, number> & Pick<GraphStatus, "latest"> {
  const all = spans.flatMap(({ totals }) => totals ?? []);
  const sum = (state: RunState): number => all.reduce((total, { counts }) => total + (counts[state] ?? 0), 0);
  return {
    active: sum("active"),
    complete: sum("complete"),
    failed: sum("failed"),
    cancelled: sum("cancelled"),
    expired: sum("expired"),
    latest: (all.findLast(({ isDated }) => isDated) ?? all.findLast(({ latest }) => latest))?.latest,
  };
}
