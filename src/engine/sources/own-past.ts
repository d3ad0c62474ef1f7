// Reads a source that is the graph's own past. It passes over partitions that were skipped or will never run.

import type { AssetSource, Graph } from "../../core/graph/graph.js";
import { assetIdOf } from "../../core/graph/graph.js";
import { awaitedByTrigger, triggeringSources } from "../../core/graph/sources.js";
import { limits } from "../../core/limits.js";
import { partitionKeyOf, timeOf, withKey } from "../../core/partitions/partition-keys.js";
import { partitionsAfter, partitionsUsing, windowOf } from "../../core/partitions/windows.js";
import { keyPatterns, lastKeyPart, storeKeys } from "../../core/records/store-keys.js";
import {
  boundsIn,
  isScheduled,
  type PartitionRange,
  partitionsBefore,
  partitionsIn,
} from "../../core/schedules/timeline.js";
import type { Records } from "../../storage/records/records.js";
import { lastRemoval } from "../../storage/records/run-index.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import { LruCache } from "../../util/collections/lru-cache.js";
import { TaskError } from "../../util/errors.js";
import { keysAt } from "./partition-keys.js";
import { assetIdFor, type OnRead, producerOf, reportRunsRead } from "./producers.js";
import {
  mergeFlags,
  noFlags,
  type ResultFlags,
  readPartition,
  type SourceBlocker,
  type SourcePartitionStatus,
  type SourceResult,
  type StoreAndClock,
} from "./source-partition.js";

/** After passing over this many partitions, a walk asks where the skipped range begins. */
const longRange = 8;

async function hasRun(records: Records, graph: Graph, partition: string, onRead?: OnRead): Promise<boolean> {
  const [time, key] = [timeOf(partition), partitionKeyOf(partition)];
  const isAll = graph.keying && key === undefined;
  const stored = storeKeys.run({ graph: graph.name, partition: graph.keying ? partition : time });
  onRead?.(isAll ? storeKeys.keysAt(graph.name, time) : stored);
  return (await (isAll ? keysAt(records, graph.name, time) : records.runs.get(stored))) !== undefined;
}

/** Returns true if the schedule has no tick for the partition, or the trigger waits for a partition that never runs. */
async function neverRuns(
  records: Records,
  graph: Graph,
  partition: string,
  onRead?: OnRead,
  consumers: readonly string[] = [],
): Promise<boolean> {
  if (graph.schedule) return !isScheduled(graph, timeOf(partition));
  if (consumers.includes(graph.name)) return false;
  const run = { partition, bounds: boundsIn(graph, partition) };
  const neverComes = async (source: AssetSource): Promise<boolean> => {
    const producer = await producerOf(records, graph, await assetIdFor(records, graph, source.asset, onRead), onRead);
    if (!producer || producer.partitioning.kind === "none") return false;
    try {
      for (const time of windowOf(source, graph, run, producer).partitions) {
        const theirs = withKey(time, partitionKeyOf(partition));
        const isLeftOut = await neverRuns(records, producer, theirs, onRead, [...consumers, graph.name]);
        const isLacking = isLeftOut && !(await hasRun(records, producer, theirs, onRead));
        // One partition decides: for `partial` any that comes, and otherwise any that does not.
        if (isLacking !== source.isPartial) return isLacking;
      }
      return source.isPartial;
    } catch (error) {
      // That source's own consumers report it.
      if (!(error instanceof TaskError)) throw error;
      return false;
    }
  };
  const [triggering, lacking] = [triggeringSources(graph), [] as AssetSource[]];
  for (const source of triggering) {
    if (!(await neverComes(source))) continue;
    if (awaitedByTrigger(graph).includes(source)) return true;
    lacking.push(source);
  }
  return lacking.length > 0 && lacking.length === triggering.length;
}

interface SkippedRange {
  readonly from: string;
  readonly to: string;
  /** The whole range was read at this revision or later. */
  readonly revision: number;
  readonly removals: number;
}

const rangesPerGraph = 10_000;
/**
 * Long ranges of skips, which every later run would otherwise walk over: by the graph object of one connection, and
 * then by asset and partition key. A skip is valid until its run's record changes.
 */
const ranges = new WeakMap<Graph, LruCache<string, SkippedRange>>();

/** Returns where the range of passed-over partitions that ends at `newest` begins, if there is such a range. */
async function skippedRangeUpTo(
  store: StoreAndClock,
  graph: Graph,
  asset: string,
  newest: string,
): Promise<string | undefined> {
  const [to, key] = [timeOf(newest), partitionKeyOf(newest)];
  const ofGraph = getOrCreate(ranges, graph, () => new LruCache(rangesPerGraph));
  const [cached, removals] = [ofGraph.get(withKey(asset, key)), await lastRemoval(store.records)];
  const known = cached?.removals === removals ? cached : undefined;
  const { keys, revision } = await store.records.runs.changedSince(keyPatterns.runs(graph.name), known?.revision);
  const changed = keys.map(lastKeyPart).flatMap((each) => (partitionKeyOf(each) === key ? timeOf(each) : []));
  const [firstChanged] = changed.filter((time) => known && time >= known.from).sort();

  let from: string | undefined;
  for (const time of partitionsIn(graph, { from: graph.start ?? to, to }, true)) {
    if (known && time >= known.from && time <= known.to && (firstChanged === undefined || time < firstChanged)) {
      from = known.from;
      break;
    }
    const part = await readPartition(store, graph, assetIdOf(graph, asset), withKey(time, key));
    // A partition that is provisional, or left out by a trigger, can change without a write to this graph's runs.
    const isPassedOver =
      "problem" in part
        ? part.hasNoRun && graph.schedule && !isScheduled(graph, time)
        : part.skipped && !part.isProvisional;
    if (!isPassedOver) break;
    from = time;
  }
  if (from === undefined) return undefined;
  ofGraph.set(withKey(asset, key), { from, to, revision, removals });
  return from;
}

interface WalkEnd {
  /** The partition where the walk stopped. Absent if it reached the graph's start. */
  readonly found?: { readonly time: string; readonly part: SourcePartitionStatus } | undefined;
  /** The flags of the partitions that it passed over. */
  readonly flags: ResultFlags;
}

interface PastWindow {
  /** By partition, in time order. */
  readonly parts: ReadonlyMap<string, SourceResult>;
  readonly flags: ResultFlags;
  readonly span: PartitionRange;
  readonly blocker?: SourceBlocker;
}

/** What a walk forwards needs of one period. */
interface Period {
  /** Absent until a walk reaches the period. */
  isPassedOver?: boolean;
  readonly next: string | undefined;
  /** The periods whose window begins at this one. */
  readonly users: readonly string[];
}

interface PastReader {
  readonly store: StoreAndClock;
  readonly onRead?: OnRead;
  part(asset: string, partition: string): Promise<SourcePartitionStatus>;
  isBeforeKey(partition: string): Promise<boolean>;
}

/** Walks back through a graph's partitions. It caches where each walk ended, so many skips in a row cost one walk. */
export class OwnPast {
  private readonly stops = new Map<string, WalkEnd>();
  /** By source, partition key and period. Each of many skips in a row leads over all the later ones. */
  private readonly periods = new Map<AssetSource, Map<string | undefined, Map<string, Period>>>();

  constructor(
    private readonly graph: Graph,
    private readonly reader: PastReader,
    /** Whether to pass over every partition without a run, and not only those that will never run. */
    private readonly passesGaps = false,
  ) {}

  /** Reads the source's `last` partitions that are not passed over, going back from `newest`. */
  async read({ asset, last = 1 }: AssetSource, newest: string, key: string | undefined): Promise<PastWindow> {
    const { start = newest } = this.graph;
    const parts: [string, SourceResult][] = [];
    let [flags, from] = [noFlags, newest];
    let times = this.backFrom(newest);
    for (let count = 0; count < last; count++) {
      const { stop, hasJumped } = await this.nextStop(asset, key, times);
      flags = mergeFlags([flags, stop.flags]);
      from = stop.found?.time ?? start;
      if (!stop.found) break;
      const [partition, { part }] = [withKey(from, key), stop.found];
      if (!("problem" in part)) parts.push([partition, part]);
      else if (!part.hasNoRun || !this.graph.keying || !(await this.reader.isBeforeKey(partition)))
        return { parts: new Map(), flags, span: { from, to: newest }, blocker: part };
      if (hasJumped) times = this.before(from);
    }
    return { parts: new Map(parts.reverse()), flags, span: { from, to: newest } };
  }

  /** Returns the partitions that `read` would examine if none blocked it, without those that never run. */
  async partitionsBehind({ asset, last = 1 }: AssetSource, newest: string, key: string | undefined): Promise<string[]> {
    const partitions: string[] = [];
    let left = last;
    for (const time of this.backFrom(newest)) {
      const partition = withKey(time, key);
      const part = await this.reader.part(asset, partition);
      const isPassedOver = await this.isPassedOver(partition, part);
      const hasNoRun = "problem" in part && part.hasNoRun;
      if (!hasNoRun || !(isPassedOver || (this.graph.keying && (await this.reader.isBeforeKey(partition)))))
        partitions.push(partition);
      if (!isPassedOver && --left === 0) break;
    }
    return partitions.reverse();
  }

  /** Returns the periods whose window may reach back to a partition, oldest first. */
  async timesUsing(source: AssetSource, partition: string): Promise<string[]> {
    const { graph } = this;
    const key = partitionKeyOf(partition);
    const known = getOrCreate(
      getOrCreate(this.periods, source, () => new Map()),
      key,
      () => new Map<string, Period>(),
    );
    const periodAt = (time: string): Period =>
      getOrCreate(known, time, () => {
        const [next] = partitionsAfter(graph, time);
        return { next, users: partitionsUsing({ ...source, last: 1 }, graph, graph, time) ?? [] };
      });
    let period = periodAt(timeOf(partition));
    const times = [...period.users];
    let left = source.last ?? 1;
    for (let count = 0; count < limits.window && period.next !== undefined; count++) {
      const later = withKey(period.next, key);
      period = periodAt(period.next);
      period.isPassedOver ??= await this.isPassedOver(later, await this.reader.part(source.asset, later));
      if (!period.isPassedOver && --left === 0) break;
      times.push(...period.users);
    }
    return times;
  }

  private *backFrom(time: string | undefined): Generator<string> {
    if (time !== undefined) yield* partitionsIn(this.graph, { from: this.graph.start ?? time, to: time }, true);
  }

  private before(time: string): Generator<string> {
    return this.backFrom(partitionsBefore(this.graph, time, 1)[0]);
  }

  private async isPassedOver(partition: string, part: SourcePartitionStatus): Promise<boolean> {
    if (!("problem" in part)) return part.skipped === true;
    const { store, onRead } = this.reader;
    return part.hasNoRun === true && (this.passesGaps || neverRuns(store.records, this.graph, partition, onRead));
  }

  /** Walks to the next partition that counts. `hasJumped` means that a cache took the walk further than `times`. */
  private async nextStop(
    asset: string,
    key: string | undefined,
    times: Iterator<string>,
    mayJump = true,
  ): Promise<{ readonly stop: WalkEnd; readonly hasJumped: boolean }> {
    const passed: [id: string, part: SourcePartitionStatus][] = [];
    let stop: WalkEnd = { flags: noFlags };
    let known: WalkEnd | undefined;
    for (let next = times.next(); !next.done; next = times.next()) {
      const partition = withKey(next.value, key);
      const id = `${asset} ${partition}`;
      known = this.stops.get(id);
      if (known) break;
      const isLong = mayJump && passed.length === longRange;
      if (isLong) reportRunsRead(this.graph, this.reader.onRead);
      const from = isLong && (await skippedRangeUpTo(this.reader.store, this.graph, asset, partition));
      if (from) {
        known = (await this.nextStop(asset, key, this.before(from), false)).stop;
        break;
      }
      const part = await this.reader.part(asset, partition);
      if (!(await this.isPassedOver(partition, part))) {
        stop = { ...stop, found: { time: next.value, part } };
        break;
      }
      passed.push([id, part]);
    }
    stop = known ?? stop;
    for (const [id, part] of passed.reverse()) {
      if (!("problem" in part)) stop = { ...stop, flags: mergeFlags([stop.flags, part]) };
      this.stops.set(id, stop);
    }
    return { stop, hasJumped: known !== undefined };
  }
}
