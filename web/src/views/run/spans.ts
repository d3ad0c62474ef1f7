// The timeline's data: how each node spent its time, and a scale that shortens the idle time between reruns.
import type { Api } from "../../api/types.js";

export interface Span {
  /** `mixed` covers earlier attempts and waits whose bounds are unknown, as when a worker was lost. */
  readonly kind: "attempt" | "earlier" | "wait" | "mixed";
  readonly from: number;
  readonly to: number;
}

export type Range = Pick<Span, "from" | "to">;

export interface Bar extends Range {
  readonly node: Api["RunNode"];
  readonly spans: readonly Span[];
  /** The duration of the last attempt, or of the running attempt so far, as in `status`. */
  readonly tookMs: number | undefined;
}

export function barOf(node: Api["RunNode"], nowMs: number): Bar | undefined {
  const { started_at_ms: last, first_started_at_ms: from = last, terminated_at_ms, attempts = 1 } = node;
  if (from === undefined || last === undefined) return undefined;
  const to = Math.max(last, terminated_at_ms ?? nowMs);
  const isRunning = terminated_at_ms === undefined && node.duration_ms !== undefined;
  const hasAttempt = isRunning || terminated_at_ms !== undefined || (node.mapped && node.instance !== undefined);
  const earlier = (node.retried ?? []).filter(({ started_at_ms }) => !hasAttempt || started_at_ms < last);
  const isKnown = earlier.length >= attempts - (hasAttempt || node.error === undefined ? 1 : 0);
  const spans: Span[] = [];
  const reach = (kind: Span["kind"], end: number): void => {
    const start = spans.at(-1)?.to ?? from;
    if (end > start || kind === "attempt" || kind === "earlier") spans.push({ kind, from: start, to: end });
  };
  for (const attempt of isKnown ? earlier : []) {
    reach("wait", attempt.started_at_ms);
    reach("earlier", attempt.terminated_at_ms);
  }
  reach(isKnown ? "wait" : "mixed", hasAttempt ? last : to);
  if (hasAttempt) reach("attempt", to);
  return { node, from, to, spans, tookMs: isRunning ? to - last : node.duration_ms };
}

export const lengthOf = (ranges: readonly Range[]): number => ranges.reduce((sum, { from, to }) => sum + to - from, 0);

export interface Scale {
  readonly folds: readonly Range[];
  /** The total time outside the folds. */
  readonly lengthMs: number;
  /** Returns a time's position, from 0 to 1. */
  placeOf(timeMs: number): number;
}

const leastFoldMs = 1000;
/** A gap is folded if it is longer than this share of the busy time. */
const leastFoldShare = 0.1;
const foldShare = 0.04;
const foldsShare = 0.3;

export function scaleOf(bars: readonly Range[]): Scale {
  const sorted = bars.toSorted((a, b) => a.from - b.from);
  const start = sorted[0]?.from ?? 0;
  const gaps: Range[] = [];
  let end = start;
  for (const { from, to } of sorted) {
    if (from > end) gaps.push({ from: end, to: from });
    end = Math.max(end, to);
  }
  const leastMs = Math.max(leastFoldMs, leastFoldShare * (end - start - lengthOf(gaps)));
  const folds = gaps.filter(({ from, to }) => to - from > leastMs);
  const lengthMs = Math.max(1, end - start - lengthOf(folds));
  const share = Math.min(foldShare, foldsShare / folds.length);
  function placeOf(timeMs: number): number {
    const passed = folds.filter(({ to }) => to <= timeMs);
    return ((timeMs - start - lengthOf(passed)) / lengthMs) * (1 - folds.length * share) + passed.length * share;
  }
  return { folds, lengthMs, placeOf };
}
