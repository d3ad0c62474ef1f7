// Works out which partitions of an asset a source reads: its window.

import { TaskError } from "../../util/errors.js";
import { quote } from "../../util/text.js";
import { offsetMs } from "../../util/time/zones.js";
import type { AssetSource } from "../graph/graph.js";
import { limits } from "../limits.js";
import type { RunRef } from "../runs/task.js";
import { boundsIn, partitionsIn, type Timeline } from "../schedules/timeline.js";
import { haveSameDays, isDayOff, skipsDays } from "./calendar.js";
import { type Bounds, boundsOf, type Partitioning, partitionAt, type TimeKind } from "./partition.js";
import { timeOf } from "./partition-keys.js";

const [earliestMs, latestMs] = [Date.UTC(1000, 0, 10), Date.UTC(9999, 0, 1)];
const ranks = { minutely: 0, hourly: 1, daily: 2, weekly: 3, monthly: 3 } as const;

type Timed = Timeline & { readonly partitioning: Partitioning & { readonly kind: TimeKind } };

const isTimed = (timeline: Timeline): timeline is Timed => timeline.partitioning.kind !== "none";
const timeAt = ({ partitioning: { kind, timezone, weekStart } }: Timed, ms: number): string =>
  partitionAt(ms, kind, timezone, weekStart);

function haveSameBounds(a: Partitioning, b: Partitioning): boolean {
  const isSameZone = a.timezone === b.timezone || ["none", "minutely", "hourly"].includes(a.kind);
  return a.kind === b.kind && isSameZone && a.weekStart === b.weekStart;
}

export const isSamePartitioning = (a: Partitioning, b: Partitioning): boolean =>
  haveSameBounds(a, b) && haveSameDays(a, b);

/** Checks whether each partition of one graph lies within a single partition of another. */
function liesWithin(inner: Timed, outer: Timed): boolean {
  const [own, other] = [inner.partitioning, outer.partitioning];
  if (own.kind === "minutely")
    return !inner.schedule || (other.kind === "minutely" && inner.schedule.text === outer.schedule?.text);
  if (ranks[own.kind] >= ranks[other.kind]) return haveSameBounds(own, other);
  if (own.kind !== "hourly") return own.timezone === other.timezone;
  return [0, 6].every((month) => offsetMs(Date.UTC(2020, month), other.timezone) % 3_600_000 === 0);
}

/** Checks whether a source reads only earlier periods, as when a day reads the month before its own. */
export const readsEarlierOnly = ({ offset }: AssetSource, consumer: Timeline, producer: Timeline): boolean =>
  offset < 0 && isTimed(consumer) && isTimed(producer) && liesWithin(consumer, producer);

/** Yields the last partition that has begun at an instant, and then each one before or after it. */
function* walk(timeline: Timed, ms: number, step: 1 | -1): Generator<string> {
  const here = timeAt(timeline, ms);
  const back = partitionsIn(timeline, { from: timeAt(timeline, earliestMs), to: here }, true);
  if (step === -1) return yield* back;
  // On a minutely graph with a schedule, the partition may have begun some minutes earlier.
  yield* partitionsIn(timeline, { from: back.next().value ?? here, to: timeAt(timeline, latestMs) });
}

/** Yields the later partitions, oldest first, without end. */
export function* partitionsAfter(timeline: Timeline, time: string): Generator<string> {
  const ms = boundsOf(time, timeline.partitioning)?.start_ms;
  if (ms !== undefined && isTimed(timeline)) for (const later of walk(timeline, ms, 1)) if (later > time) yield later;
}

/** Checks whether a newer `latest` makes a graph stale. It does if the graph has no periods, and so means now. */
export const followsLatest = (consumer: Timeline): boolean => !isTimed(consumer);

/** Returns the partition `by` steps after the last one that has begun at an instant. */
function shifted(timeline: Timed, ms: number, by: number): string {
  let [time, left] = [timeAt(timeline, ms), Math.abs(by)];
  for (time of walk(timeline, ms, by > 0 ? 1 : -1)) if (left-- === 0) break;
  return time;
}

/** Returns the first and last partition of a window. The first is the later one if the window has only days off. */
function endsOf({ offset, last }: AssetSource, { start_ms, end_ms }: Bounds, producer: Timed): [string, string] {
  const startsOff = isDayOff(producer.partitioning, timeAt(producer, start_ms));
  const isAllOff = startsOff && shifted(producer, end_ms - 1, 0) < timeAt(producer, start_ms);
  // From a Saturday, Friday is one step back and Monday is one step on.
  const steps = isAllOff && offset < 0 ? offset + 1 : offset;
  const to = shifted(producer, end_ms - 1, steps);
  if (last !== undefined) return [shifted(producer, end_ms - 1, steps - last + 1), to];
  return [isAllOff && offset !== 0 ? to : shifted(producer, start_ms, offset + Number(startsOff)), to];
}

export const wholeOrLatest = 'give the source "all" to read every partition, or "latest" to read the newest';

export interface SourceWindow {
  /** The partitions in time order, from the producer's start on. */
  readonly partitions: readonly string[];
  /** True if the source's value is an array, since the window can span several partitions. */
  readonly isList: boolean;
}

/** Returns a source's window, without partition keys. @throws TaskError if the run's partition cannot pick one. */
export function windowOf(
  source: AssetSource,
  consumer: Timeline,
  run: Pick<RunRef, "partition" | "bounds">,
  producer: Timeline,
): SourceWindow {
  const { asset, last, offset } = source;
  const [partition, bounds] = [timeOf(run.partition), run.bounds];
  const hasSteps = last !== undefined || offset !== 0;
  if (!isTimed(producer) && !hasSteps) return { partitions: ["none"], isList: false };
  if (!isTimed(producer))
    throw new TaskError(`${asset} has no partitions, so its source cannot have "last" or "offset"`);
  if (!bounds || !isTimed(consumer)) {
    if (partition !== "none" && !hasSteps) return { partitions: [partition], isList: false };
    throw new TaskError(
      `the partition ${quote(partition)} is not a time, so it matches none of ${asset}'s ${producer.partitioning.kind} partitions; ${wholeOrLatest}`,
    );
  }
  const [from, to] = endsOf(source, bounds, producer);
  const partitions: string[] = [];
  for (const time of partitionsIn(producer, { from: [from, producer.start ?? ""].sort()[1] ?? from, to })) {
    if (partitions.push(time) > limits.window)
      throw new TaskError(`the source ${source.name} spans more than ${limits.window} partitions`);
  }
  return { partitions, isList: last === undefined ? !liesWithin(consumer, producer) || from < to : last > 1 };
}

/** Returns the consumer's partitions whose window may include `produced`, oldest first, or undefined for all. */
export function partitionsUsing(
  source: AssetSource,
  consumer: Timeline,
  producer: Timeline,
  produced: string,
): string[] | undefined {
  if (!isTimed(consumer)) return ["none"];
  if (!isTimed(producer) || source.isAll) return undefined;
  const atMs = boundsOf(produced, producer.partitioning)?.start_ms;
  if (atMs === undefined) return [];
  const { last = 1, offset } = source;
  const boundsAt = (by: number): Bounds | undefined => boundsIn(producer, shifted(producer, atMs, by));
  const [first, final] = [boundsAt(-offset), boundsAt(last - 1 - offset)];
  if (!first || !final) return [];
  let [fromMs, toMs] = [first.start_ms, final.end_ms];
  // The consumer may have partitions on the producer's days off. Those that read nothing count with the next day.
  if (skipsDays(producer.partitioning)) {
    if (offset > 0 || (offset === 0 && source.last !== undefined)) toMs = boundsAt(last - offset)?.start_ms ?? toMs;
    else if (offset < 0 || shifted(producer, atMs, -1) >= (producer.start ?? ""))
      fromMs = boundsAt(-offset - 1)?.end_ms ?? fromMs;
  }
  // On a minutely graph with a schedule, the partition may have begun some minutes earlier.
  const from = skipsDays(consumer.partitioning) ? timeAt(consumer, fromMs) : shifted(consumer, fromMs, 0);
  const range = { from, to: timeAt(consumer, toMs - 1) };
  return [...partitionsIn(consumer, range)].filter((time) => time >= (consumer.start ?? ""));
}
