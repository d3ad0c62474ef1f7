// An asset's durations and output numbers over a range of times, for one partition key or summed over all.
import { sumOfDecimals } from "../model/decimal.js";
import { UsageError } from "../model/errors.js";
import type { Graph } from "../model/graph.js";
import { isDone } from "../model/kept.js";
import { afterTimes, endOfTime, keyOf, timeOf, withKey } from "../model/keyed.js";
import { keys, lastName, patterns } from "../model/keys.js";
import { limits } from "../model/limits.js";
import { numbersIn } from "../model/output-numbers.js";
import { boundsOf, compactKey, edgeOf } from "../model/partition.js";
import type { NodeRecord } from "../model/records.js";
import { latestIn, partitionsIn } from "../model/timeline.js";
import { unlessUnreadable } from "../records/definitions.js";
import { keysAt } from "../records/key-sets.js";
import { latestFirst } from "../records/newest.js";
import { assetOutput, getAbridged, listAbridged } from "../records/outputs.js";
import { outputBytes } from "../records/values.js";
import type { Control } from "./control.js";
import { pickedKeys } from "./keyed.js";
import { durationOf } from "./status.js";

/** The states of a point, worst first. */
export const pointStates = ["failed", "cancelled", "missing", "skipped", "succeeded"] as const;
type PointState = (typeof pointStates)[number];

export interface HistoryPoint {
  /** The partition, or only its time if partition keys are summed. */
  readonly partition: string;
  /** For a sum, the worst state of any partition key. */
  readonly state: PointState;
  /** For a sum: how many partition keys the time has. `keys_made` counts those with data. */
  readonly keys: number | undefined;
  readonly keys_made: number | undefined;
  readonly duration_ms: number | undefined;
  readonly numbers: Readonly<Record<string, string>>;
}

export interface AssetHistory {
  /** One point for each time, oldest first. */
  readonly points: readonly HistoryPoint[];
  /** The time before the first point, if the range or the results go further back. */
  readonly earlier: string | undefined;
  readonly fields: readonly string[];
  readonly more_fields: number;
  readonly has_other_numbers: boolean;
  readonly unread_outputs: number;
  /** Partitions with custom names, which cannot be plotted by time. */
  readonly named: readonly string[];
  readonly has_more_named: boolean;
}

export interface HistoryQuery {
  readonly from?: string | undefined;
  readonly to?: string | undefined;
  readonly key?: string | undefined;
  /** Selects the numbers whose paths contain this text. */
  readonly field: string;
}

const most = {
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

/** Sums the numbers of each time, latest time first, and counts what the limits leave out. */
class Summing {
  readonly fields = new Set<string>();
  readonly leftOut = new Set<string>();
  hasOthers = false;
  unread = 0;
  private bytes = 0;
  private records = 0;

  constructor(
    private readonly control: Control,
    private readonly wanted: string,
  ) {}

  get isSpent(): boolean {
    return this.bytes > most.bytes || this.records > most.records;
  }

  async pointOf(
    partition: string,
    records: readonly (NodeRecord | undefined)[],
    isSum: boolean,
  ): Promise<HistoryPoint> {
    const made = records.flatMap((record) => (record && isDone(record) ? record : []));
    const terms = new Map<string, string[]>();
    for (const record of made)
      for (const [field, text] of await this.numbersOf(record))
        if (!terms.get(field)?.push(text)) terms.set(field, [text]);
    this.records += records.length;
    const durations = made.flatMap((record) => durationOf(record) ?? []);
    const states = new Set(records.map(stateOf));
    return {
      partition,
      state: pointStates.find((state) => states.has(state)) ?? "missing",
      keys: isSum ? records.length : undefined,
      keys_made: isSum ? made.length : undefined,
      duration_ms: durations.length > 0 ? durations.reduce((sum, each) => sum + each) : undefined,
      numbers: Object.fromEntries(Array.from(terms, ([field, texts]) => [field, sumOfDecimals(texts)])),
    };
  }

  private async numbersOf(record: NodeRecord): Promise<[string, string][]> {
    this.bytes += outputBytes([record]);
    const isAffordable = this.bytes <= 2 * most.bytes;
    const output = isAffordable ? await assetOutput(this.control.records, record).catch(unlessUnreadable) : undefined;
    if (output === undefined) {
      this.unread++;
      return [];
    }
    const { numbers, hasOthers } = numbersIn(output);
    this.hasOthers ||= hasOthers;
    return [...numbers].filter(([field]) => {
      if (!field.toLowerCase().includes(this.wanted)) return false;
      if (this.fields.size < most.fields) this.fields.add(field);
      if (!this.fields.has(field) && this.leftOut.size < most.names) this.leftOut.add(field);
      return this.fields.has(field);
    });
  }
}

/** Returns the earliest time that has a result, or the latest if `reverse` is set. */
async function edgeOfRecords({ records }: Control, graph: Graph, asset: string, reverse: boolean) {
  const from = reverse ? keys.asset(asset, afterTimes) : undefined;
  for (let start = from, before = ""; ; ) {
    const page = await listAbridged(records, {
      pattern: patterns.asset(asset),
      from: start,
      reverse,
      limit: start === from ? 1 : 500,
    });
    const times = page.map(({ key }) => timeOf(lastName(key)));
    const found = times.find((time) => boundsOf(time, graph.partitioning));
    start = page.at(-1)?.key;
    if (found !== undefined || start === undefined || start === before) return found;
    before = start;
  }
}

/** Lists the partitions of a graph without times: `none` first, then those with custom names. */
async function namesFor({ records }: Control, asset: string): Promise<string[]> {
  const names = new Set<string>();
  let read = 0;
  for await (const [partition] of latestFirst(records, asset, "~"))
    if (names.add(timeOf(partition)).size === most.usualTimes || ++read > most.records) break;
  const from = keys.asset(asset, "none");
  const [usual] = await listAbridged(records, { pattern: patterns.asset(asset), from, limit: 1 });
  return [...new Set([...(usual && timeOf(lastName(usual.key)) === "none" ? ["none"] : []), ...names])];
}

/** Lists the times to plot, latest first. `beyond` is the next earlier time, if the list was cut short. */
async function timesFor(control: Control, graph: Graph, asset: string, typed: HistoryQuery) {
  const { partitioning } = graph;
  if (partitioning.kind === "none") {
    if (typed.from ?? typed.to) throw new UsageError(`${graph.name} has no times, so leave out "from" and "to"`);
    return { times: await namesFor(control, asset), beyond: undefined };
  }
  const edge = (text: string | undefined, side: "first" | "last"): string | undefined =>
    text &&
    edgeOf(text === "latest" ? latestIn(graph, control.world.clock.now()) : compactKey(text), partitioning, side);
  const [asked, askedTo] = [edge(typed.from, "first"), edge(typed.to, "last")];
  if (asked && askedTo && asked > askedTo) throw new UsageError(`"from" is ${asked}, which is after "to", ${askedTo}`);
  const from = asked ?? (await edgeOfRecords(control, graph, asset, false));
  const to = askedTo ?? (await edgeOfRecords(control, graph, asset, true));
  const times: string[] = [];
  for (const time of from && to && from <= to ? partitionsIn(graph, { from, to }, true) : []) {
    if (times.length === (asked ? most.times : most.usualTimes)) return { times, beyond: time };
    times.push(time);
  }
  return { times, beyond: undefined };
}

/** Returns a result, or undefined, for each partition key that has a run or a result at this time. */
async function recordsOfKeys({ records }: Control, graph: Graph, asset: string, time: string) {
  const byKey = new Map<string | undefined, NodeRecord | undefined>();
  for (const key of (await keysAt(records, graph.name, time))?.keys ?? []) byKey.set(key, undefined);
  for await (const [partition, record] of latestFirst(records, asset, endOfTime(time))) {
    if (timeOf(partition) !== time) break;
    byKey.set(keyOf(partition), record);
  }
  return [...byKey.values()];
}

async function namedPartitions({ records }: Control, asset: string): Promise<string[]> {
  const named: string[] = [];
  for (const start of [afterTimes, endOfTime("none")]) {
    const from = keys.asset(asset, start);
    for (const { key } of await listAbridged(records, { pattern: patterns.asset(asset), from, limit: most.named + 1 }))
      if (timeOf(lastName(key)) !== "none") named.push(lastName(key));
  }
  return [...new Set(named)];
}

/** Returns the points to plot for an asset. @throws UsageError */
export async function assetHistory(
  control: Control,
  graph: Graph,
  asset: string,
  query: HistoryQuery,
): Promise<AssetHistory> {
  const [key, ...others] = query.key === undefined ? [] : await pickedKeys(control, graph, [query.key]);
  if (others.length > 0) throw new UsageError('"key" takes one key; leave it out for the sum of all');
  const isSum = graph.keying !== undefined && key === undefined;
  const { times, beyond } = await timesFor(control, graph, asset, query);
  const summing = new Summing(control, query.field.toLowerCase());
  const points: HistoryPoint[] = [];
  for (const time of times) {
    if (summing.isSpent) break;
    const partition = withKey(time, key);
    const records = isSum
      ? await recordsOfKeys(control, graph, asset, time)
      : [(await getAbridged(control.records, keys.asset(asset, partition)))?.value];
    points.push(await summing.pointOf(partition, records, isSum));
  }
  const plotted = new Set(points.map(({ partition }) => timeOf(partition)));
  const named = (await namedPartitions(control, asset)).filter((partition) => !plotted.has(timeOf(partition)));
  return {
    earlier: graph.partitioning.kind === "none" ? undefined : (times[points.length] ?? beyond),
    points: points.reverse(),
    fields: [...summing.fields],
    more_fields: summing.leftOut.size,
    has_other_numbers: summing.hasOthers,
    unread_outputs: summing.unread,
    named: named.slice(0, most.named),
    has_more_named: named.length > most.named,
  };
}
