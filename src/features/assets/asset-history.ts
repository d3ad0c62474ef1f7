// An asset's durations and output numbers over a range of periods, for one partition key or summed over all.

import type { Graph } from "../../core/graph/graph.js";
import { limits } from "../../core/limits.js";
import { boundsOf, edgePartition, normalizePartition } from "../../core/partitions/partition.js";
import { afterAllTimes, afterTime, partitionKeyOf, timeOf, withKey } from "../../core/partitions/partition-keys.js";
import type { NodeRecord } from "../../core/records/records.js";
import { keyPatterns, lastKeyPart, storeKeys } from "../../core/records/store-keys.js";
import { latestIn, partitionsIn } from "../../core/schedules/timeline.js";
import { latestFirst } from "../../engine/sources/newest-success.js";
import { keysAt } from "../../engine/sources/partition-keys.js";
import { outputBytes } from "../../storage/records/blob-values.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import { lastGoodOf } from "../../storage/records/heads.js";
import { fullOutput, getTrimmed, listTrimmed } from "../../storage/records/trimmed-records.js";
import { UsageError } from "../../util/errors.js";
import type { AppContext } from "../context.js";
import { pickedKeys } from "../partition-keys/expand.js";
import { durationOf } from "../runs/status.js";
import { sumOfDecimals } from "./decimal-sum.js";
import { numbersIn } from "./output-numbers.js";

/** The states of a point, worst first. */
const pointStates = ["failed", "cancelled", "missing", "skipped", "succeeded"] as const;
type PointState = (typeof pointStates)[number];

export interface HistoryPoint {
  /** The partition, or only its period if partition keys are summed. */
  readonly partition: string;
  /** For a sum, the worst state of any partition key. */
  readonly state: PointState;
  /** For a sum: how many partition keys the period has. */
  readonly keys: number | undefined;
  /** For a sum: how many of the keys have data. */
  readonly keys_made: number | undefined;
  readonly duration_ms: number | undefined;
  /** The numbers by their paths in the output, as exact decimal text. After a failure, the last good ones. */
  readonly numbers: Readonly<Record<string, string>>;
}

export interface AssetHistory {
  /** One point for each period, oldest first. */
  readonly points: readonly HistoryPoint[];
  /** If there are earlier periods: the value of `to` that returns them. */
  readonly earlier: string | undefined;
  /** The paths of the numbers. */
  readonly fields: readonly string[];
  /** How many paths were left out. The `field` parameter finds them. */
  readonly more_fields: number;
  /** Some numbers were left out because they are in lists, nested too deeply or too large. */
  readonly has_other_numbers: boolean;
  /** How many outputs were missing from the store, or too large to read along with the rest. */
  readonly unread_outputs: number;
  /** Partitions with custom names, which cannot be plotted by time. */
  readonly named: readonly string[];
  readonly has_more_named: boolean;
}

export interface HistoryQuery {
  readonly from?: string;
  readonly to?: string;
  readonly key?: string;
  /** Selects the numbers whose paths contain this text. */
  readonly field: string;
}

const maximums = {
  usualTimes: 120,
  times: 4000,
  records: 50_000,
  bytes: limits.outputBytes,
  fields: 24,
  names: 10_000,
  named: 20,
};

const stateOf = (record: NodeRecord | undefined): PointState =>
  record === undefined ? "missing" : record.skipped ? "skipped" : record.status;

/** Sums the numbers of each period, latest period first, and counts what the limits leave out. */
class PointBuilder {
  readonly fields = new Set<string>();
  readonly leftOut = new Set<string>();
  hasOthers = false;
  unread = 0;
  private bytes = 0;
  private records = 0;

  constructor(
    private readonly app: AppContext,
    private readonly wanted: string,
  ) {}

  get isOverLimit(): boolean {
    return this.bytes > maximums.bytes || this.records > maximums.records;
  }

  async pointOf(
    partition: string,
    records: readonly (NodeRecord | undefined)[],
    isSum: boolean,
  ): Promise<HistoryPoint> {
    const done: NodeRecord[] = [];
    for (const head of records) {
      const good = head && !head.skipped && (await lastGoodOf(this.app.records, head));
      if (good) done.push(good);
    }
    const addends = new Map<string, string[]>();
    for (const record of done)
      for (const [field, text] of await this.numbersOf(record))
        if (!addends.get(field)?.push(text)) addends.set(field, [text]);
    this.records += records.length;
    const durations = done.flatMap((record) => durationOf(record) ?? []);
    const states = new Set(records.map(stateOf));
    return {
      partition,
      state: pointStates.find((state) => states.has(state)) ?? "missing",
      keys: isSum ? records.length : undefined,
      keys_made: isSum ? done.length : undefined,
      duration_ms: durations.length > 0 ? durations.reduce((sum, each) => sum + each) : undefined,
      numbers: Object.fromEntries(Array.from(addends, ([field, texts]) => [field, sumOfDecimals(texts)])),
    };
  }

  private async numbersOf(record: NodeRecord): Promise<[string, string][]> {
    this.bytes += outputBytes([record]);
    const isAffordable = this.bytes <= 2 * maximums.bytes;
    const output = isAffordable ? await fullOutput(this.app.records, record).catch(ignoreUnreadable) : undefined;
    if (output === undefined) {
      this.unread++;
      return [];
    }
    const { numbers, hasOthers } = numbersIn(output);
    this.hasOthers ||= hasOthers;
    return [...numbers].filter(([field]) => {
      if (!field.toLowerCase().includes(this.wanted)) return false;
      if (this.fields.size < maximums.fields) this.fields.add(field);
      if (!this.fields.has(field) && this.leftOut.size < maximums.names) this.leftOut.add(field);
      return this.fields.has(field);
    });
  }
}

/** Returns the earliest period that has a result, or the latest if `reverse` is set. */
async function firstTimeWithResult({ records }: AppContext, graph: Graph, assetId: string, reverse: boolean) {
  const from = reverse ? storeKeys.asset(assetId, afterAllTimes) : undefined;
  for (let start = from, before = ""; ; ) {
    const page = await listTrimmed(records, {
      pattern: keyPatterns.asset(assetId),
      from: start,
      reverse,
      limit: start === from ? 1 : 500,
    });
    const times = page.map(({ key }) => timeOf(lastKeyPart(key)));
    const found = times.find((time) => boundsOf(time, graph.partitioning));
    start = page.at(-1)?.key;
    if (found !== undefined || start === undefined || start === before) return found;
    before = start;
  }
}

/** Lists the partitions of a graph without periods: `none` first, then those with custom names. */
async function untimedPartitions({ records }: AppContext, assetId: string): Promise<string[]> {
  const names = new Set<string>();
  let read = 0;
  for await (const [partition] of latestFirst(records, assetId, "~"))
    if (names.add(timeOf(partition)).size === maximums.usualTimes || ++read > maximums.records) break;
  const from = storeKeys.asset(assetId, "none");
  const [usual] = await listTrimmed(records, { pattern: keyPatterns.asset(assetId), from, limit: 1 });
  return [...new Set([...(usual && timeOf(lastKeyPart(usual.key)) === "none" ? ["none"] : []), ...names])];
}

/** Lists the periods to plot, latest first. `beyond` is the next earlier period, if the list was cut short. */
async function timesToPlot(app: AppContext, graph: Graph, assetId: string, typed: HistoryQuery) {
  const { partitioning } = graph;
  if (partitioning.kind === "none") {
    if (typed.from ?? typed.to) throw new UsageError(`${graph.name} has no times, so leave out "from" and "to"`);
    return { times: await untimedPartitions(app, assetId), beyond: undefined };
  }
  const edge = (text: string | undefined, side: "first" | "last"): string | undefined =>
    text &&
    edgePartition(
      text === "latest" ? latestIn(graph, app.platform.clock.now()) : normalizePartition(text),
      partitioning,
      side,
    );
  const [askedFrom, askedTo] = [edge(typed.from, "first"), edge(typed.to, "last")];
  if (askedFrom && askedTo && askedFrom > askedTo)
    throw new UsageError(`"from" is ${askedFrom}, which is after "to", ${askedTo}`);
  const from = askedFrom ?? (await firstTimeWithResult(app, graph, assetId, false));
  const to = askedTo ?? (await firstTimeWithResult(app, graph, assetId, true));
  const times: string[] = [];
  for (const time of from && to && from <= to ? partitionsIn(graph, { from, to }, true) : []) {
    if (times.length === (askedFrom ? maximums.times : maximums.usualTimes)) return { times, beyond: time };
    times.push(time);
  }
  return { times, beyond: undefined };
}

/** Returns a result, or undefined, for each partition key that has a run or a result in this period. */
async function recordsOfKeys({ records }: AppContext, graph: Graph, assetId: string, time: string) {
  const byKey = new Map<string | undefined, NodeRecord | undefined>();
  for (const key of (await keysAt(records, graph.name, time))?.keys ?? []) byKey.set(key, undefined);
  for await (const [partition, record] of latestFirst(records, assetId, afterTime(time))) {
    if (timeOf(partition) !== time) break;
    byKey.set(partitionKeyOf(partition), record);
  }
  return [...byKey.values()];
}

async function namedPartitions({ records }: AppContext, assetId: string): Promise<string[]> {
  const named: string[] = [];
  for (const start of [afterAllTimes, afterTime("none")]) {
    const from = storeKeys.asset(assetId, start);
    for (const { key } of await listTrimmed(records, {
      pattern: keyPatterns.asset(assetId),
      from,
      limit: maximums.named + 1,
    }))
      if (timeOf(lastKeyPart(key)) !== "none") named.push(lastKeyPart(key));
  }
  return [...new Set(named)];
}

/** Returns the points to plot for an asset. @throws UsageError */
export async function assetHistory(
  app: AppContext,
  graph: Graph,
  assetId: string,
  query: HistoryQuery,
): Promise<AssetHistory> {
  const [key, ...others] = query.key === undefined ? [] : await pickedKeys(app, graph, [query.key]);
  if (others.length > 0) throw new UsageError('"key" takes one key; leave it out for the sum of all');
  const isSum = graph.keying !== undefined && key === undefined;
  const { times, beyond } = await timesToPlot(app, graph, assetId, query);
  const builder = new PointBuilder(app, query.field.toLowerCase());
  const points: HistoryPoint[] = [];
  for (const time of times) {
    if (builder.isOverLimit) break;
    const partition = withKey(time, key);
    const records = isSum
      ? await recordsOfKeys(app, graph, assetId, time)
      : [(await getTrimmed(app.records, storeKeys.asset(assetId, partition)))?.value];
    points.push(await builder.pointOf(partition, records, isSum));
  }
  const plotted = new Set(points.map(({ partition }) => timeOf(partition)));
  const named = (await namedPartitions(app, assetId)).filter((partition) => !plotted.has(timeOf(partition)));
  return {
    earlier: graph.partitioning.kind === "none" ? undefined : (times[points.length] ?? beyond),
    points: points.reverse(),
    fields: [...builder.fields],
    more_fields: builder.leftOut.size,
    has_other_numbers: builder.hasOthers,
    unread_outputs: builder.unread,
    named: named.slice(0, maximums.named),
    has_more_named: named.length > maximums.named,
  };
}
