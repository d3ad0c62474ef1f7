// Reads a source that is the graph's own past. It passes over partitions that were skipped or will never run.
import { TaskError } from "../model/errors.js";
import type { AssetSource, Graph } from "../model/graph.js";
import { keyOf, timeOf, withKey } from "../model/keyed.js";
import { keys } from "../model/keys.js";
import { limits } from "../model/limits.js";
import { boundsIn, isScheduled, partitionsBefore, partitionsIn, type Range } from "../model/timeline.js";
import { partitionsAfter, partitionsUsing, windowOf } from "../model/windows.js";
import { keysAt } from "./key-sets.js";
import { type OnRead, producerOf } from "./producers.js";
import type { Records } from "./records.js";
import type { skipRowUpTo } from "./skip-rows.js";
import { type Hindrance, type Made, noTraits, type Traits, traitsOf } from "./source-parts.js";

type Part = Made | Hindrance;

/** After passing over this many partitions, a walk asks where the skipped range begins. */
const longRow = 8;

async function hasRun(records: Records, graph: Graph, partition: string, notice?: OnRead): Promise<boolean> {
  const [time, key] = [timeOf(partition), keyOf(partition)];
  const isAll = graph.keying && key === undefined;
  const stored = keys.run({ graph: graph.name, partition: graph.keying ? partition : time });
  notice?.(isAll ? keys.keysAt(graph.name, time) : stored);
  return (await (isAll ? keysAt(records, graph.name, time) : records.runs.get(stored))) !== undefined;
}

/** Returns true if the schedule has no tick for the partition, or the trigger waits for a partition that never runs. */
export async function isNeverMade(
  records: Records,
  graph: Graph,
  partition: string,
  notice?: OnRead,
  consumers: readonly string[] = [],
): Promise<boolean> {
  if (graph.schedule) return !isScheduled(graph, timeOf(partition));
  if (!graph.trigger || consumers.includes(graph.name)) return false;
  const run = { partition, bounds: boundsIn(graph, partition) };
  for (const source of graph.sources.filter(({ isOwn, isLatest }) => !isOwn && !isLatest)) {
    const producer = await producerOf(records, graph, source.asset, notice);
    if (!producer || producer.partitioning.kind === "none") continue;
    try {
      for (const time of windowOf(source, graph, run, producer).partitions) {
        const theirs = withKey(time, keyOf(partition));
        const isLeftOut = await isNeverMade(records, producer, theirs, notice, [...consumers, graph.name]);
        if (isLeftOut && !(await hasRun(records, producer, theirs, notice))) return true;
      }
    } catch (error) {
      // That source's own consumers report it.
      if (!(error instanceof TaskError)) throw error;
    }
  }
  return false;
}

/** Where a walk back in time ended. */
interface Stop {
  /** Absent if the walk reached the graph's start. */
  readonly found?: { readonly time: string; readonly part: Part } | undefined;
  /** The flags of the partitions that it passed over. */
  readonly traits: Traits;
}

export interface Past {
  /** In time order. */
  readonly parts: readonly (readonly [partition: string, record: Made])[];
  readonly traits: Traits;
  /** The times that were examined. */
  readonly span: Range;
  readonly hindrance?: Hindrance | undefined;
}

export interface PastReader {
  part(asset: string, partition: string): Promise<Part>;
  /** This and `isBeforeKey` are called only for a partition without a run. */
  isNeverMade(partition: string): Promise<boolean>;
  isBeforeKey(partition: string): Promise<boolean>;
  /** Returns where the skipped range that ends at the partition begins. */
  rowUpTo(asset: string, partition: string): ReturnType<typeof skipRowUpTo>;
}

/** Walks back through a graph's partitions. It caches where each walk ended, so many skips in a row cost one walk. */
export class OwnPast {
  private readonly stops = new Map<string, Stop>();

  constructor(
    private readonly graph: Graph,
    private readonly reader: PastReader,
  ) {}

  /** Reads the source's `last` partitions that are not passed over, going back from `newest`. */
  async read({ asset, last = 1 }: AssetSource, newest: string, key: string | undefined): Promise<Past> {
    const { start = newest } = this.graph;
    const parts: [string, Made][] = [];
    let [traits, from] = [noTraits, newest];
    let times = this.backFrom(newest);
    for (let count = 0; count < last; count++) {
      const { stop, hasJumped } = await this.nextStop(asset, key, times);
      traits = traitsOf([traits, stop.traits]);
      from = stop.found?.time ?? start;
      if (!stop.found) break;
      const [partition, { part }] = [withKey(from, key), stop.found];
      if (!("problem" in part)) parts.push([partition, part]);
      else if (!part.hasNoRun || !(await this.reader.isBeforeKey(partition)))
        return { parts, traits, span: { from, to: newest }, hindrance: part };
      if (hasJumped) times = this.backFrom(partitionsBefore(this.graph, from, 1)[0]);
    }
    return { parts: parts.reverse(), traits, span: { from, to: newest } };
  }

  /** Returns the times whose window may reach back to a partition, oldest first. */
  async timesUsing(source: AssetSource, partition: string): Promise<string[]> {
    const { graph } = this;
    const [made, key] = [timeOf(partition), keyOf(partition)];
    const newest = [made];
    let left = source.last ?? 1;
    for (const time of partitionsAfter(graph, made)) {
      const later = withKey(time, key);
      if (!(await this.isPassedOver(later, await this.reader.part(source.asset, later)))) left--;
      if (left === 0 || newest.push(time) > limits.window) break;
    }
    return newest.flatMap((time) => partitionsUsing({ ...source, last: 1 }, graph, graph, time) ?? []);
  }

  private *backFrom(time: string | undefined): Generator<string> {
    if (time !== undefined) yield* partitionsIn(this.graph, { from: this.graph.start ?? time, to: time }, true);
  }

  private async isPassedOver(partition: string, part: Part): Promise<boolean> {
    return "problem" in part ? part.hasNoRun === true && this.reader.isNeverMade(partition) : part.skipped === true;
  }

  /** Walks to the next partition that counts. `hasJumped` means that a cache took the walk further than `times`. */
  private async nextStop(
    asset: string,
    key: string | undefined,
    times: Iterator<string>,
    mayJump = true,
  ): Promise<{ readonly stop: Stop; readonly hasJumped: boolean }> {
    const passed: [id: string, part: Part][] = [];
    let stop: Stop = { traits: noTraits };
    let known: Stop | undefined;
    for (let next = times.next(); !next.done; next = times.next()) {
      const partition = withKey(next.value, key);
      const id = `${asset} ${partition}`;
      known = this.stops.get(id);
      if (known) break;
      const row = mayJump && passed.length === longRow ? await this.reader.rowUpTo(asset, partition) : undefined;
      if (row) {
        const before = await this.nextStop(
          asset,
          key,
          this.backFrom(partitionsBefore(this.graph, row.from, 1)[0]),
          false,
        );
        known = { ...before.stop, traits: traitsOf([before.stop.traits, row.traits]) };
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
      if (!("problem" in part)) stop = { ...stop, traits: traitsOf([stop.traits, part]) };
      this.stops.set(id, stop);
    }
    return { stop, hasJumped: known !== undefined };
  }
}
