// Splits a graph's runs into spans of neighbouring store keys. A span's totals are valid until one of its runs changes.
import { timeOf } from "../../core/partitions/partition-keys.js";
import type { RunRecord } from "../../core/records/records.js";
import { lastKeyPart, storeKeys } from "../../core/records/store-keys.js";
import type { GraphStatus, RunState } from "../../core/statuses.js";

/** The usual size of a span, which is split at twice this. The partition keys of one period stay together. */
const runsInSpan = 250;

export interface IndexedRun {
  readonly state: RunState;
  /** Whether the run's partition is a period. */
  readonly isDated: boolean;
}

interface SpanTotals {
  readonly counts: Readonly<Partial<Record<RunState, number>>>;
  readonly latest: GraphStatus["latest"];
  readonly isDated: boolean;
}

export interface RunSpan {
  /** The period at which the span begins. The first span has none. */
  readonly from?: string;
  /** Absent once a run has changed. */
  totals?: SpanTotals;
  /** The number of missed partitions, once all the span's ticks have passed, and a hash of their schedule. */
  missed?: readonly [count: number, schedule: string];
  /** The runs by store key. Kept only in memory. */
  runs?: Map<string, IndexedRun>;
}

export const toIndexedRun = ({ state, bounds }: RunRecord): IndexedRun => ({ state, isDated: bounds !== undefined });

export const startOfSpan = (graph: string, { from }: RunSpan): string | undefined =>
  from === undefined ? undefined : storeKeys.run({ graph, partition: from });

type Latest = NonNullable<GraphStatus["latest"]>;

const worstFirst: readonly RunState[] = ["failed", "cancelled", "active", "complete", "expired"];

/** Returns true if `run` is of the same period and in a worse state. The worst key stands for its period. */
const isWorse = (run: Latest | undefined, other: Latest): boolean =>
  run !== undefined &&
  timeOf(run.partition) === timeOf(other.partition) &&
  worstFirst.indexOf(run.state) < worstFirst.indexOf(other.state);

function totalsOf(runs: ReadonlyMap<string, IndexedRun>): SpanTotals {
  const counts: Partial<Record<RunState, number>> = {};
  let latest: Latest | undefined;
  let isDated = false;
  for (const [key, indexed] of runs) {
    counts[indexed.state] = (counts[indexed.state] ?? 0) + 1;
    const run = { partition: lastKeyPart(key), state: indexed.state };
    // A partition named by hand sorts after every period, and would otherwise stay the latest for ever.
    if ((indexed.isDated || !isDated) && !isWorse(latest, run)) latest = run;
    isDated ||= indexed.isDated;
  }
  return { counts, latest, isDated };
}

/** Returns the span with these runs and their totals, split if it is too large. */
export function splitSpan(graph: string, { from }: RunSpan, runs: ReadonlyMap<string, IndexedRun>): RunSpan[] {
  let last = { from, runs: new Map<string, IndexedRun>() };
  const spans = [last];
  let [left, before] = [runs.size, ""];
  for (const [key, indexed] of [...runs].sort(([a], [b]) => (a < b ? -1 : 1))) {
    const time = last.runs.size >= runsInSpan && left >= runsInSpan ? timeOf(lastKeyPart(key)) : undefined;
    if (time !== undefined && storeKeys.run({ graph, partition: time }) > before) {
      last = { from: time, runs: new Map() };
      spans.push(last);
    }
    last.runs.set(key, indexed);
    [left, before] = [left - 1, key];
  }
  return spans.map((span) => ({ ...span, totals: totalsOf(span.runs) }));
}

export function sumOfSpans(spans: readonly RunSpan[]): Record<RunState, number> & Pick<GraphStatus, "latest"> {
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
