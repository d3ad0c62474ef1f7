// Decides which partitions a source covers, and whether they are all ready.

import type { AssetSource, Graph } from "../../core/graph/graph.js";
import { readsWhatIsMade } from "../../core/graph/sources.js";
import { forKey, partitionKeyOf, timeOf, withKey } from "../../core/partitions/partition-keys.js";
import { followsLatest, partitionsUsing, type SourceWindow, windowOf } from "../../core/partitions/windows.js";
import type { NodeRecord } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import type { RunRef } from "../../core/runs/task.js";
import type { PartitionRange } from "../../core/schedules/timeline.js";
import { digest, versionOf } from "../../core/staleness/fingerprint.js";
import type { Records } from "../../storage/records/records.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import type { MadeReader } from "./made-reader.js";
import { newestSuccess } from "./newest-success.js";
import { OwnPast } from "./own-past.js";
import { currentKeys, keyListOf, keysAt, NoKeysError } from "./partition-keys.js";
import { assetIdFor, type OnRead, producerOf, reportRunsRead } from "./producers.js";
import { readyOf } from "./ready-source.js";
import {
  mergeFlags,
  type ResultFlags,
  readPartition,
  type SourceBlocker,
  type SourcePartitionStatus,
  type SourceResult,
  type StoreAndClock,
} from "./source-partition.js";

interface Examined {
  /** The periods of a graph's own past that were examined, including those passed over. */
  readonly span?: PartitionRange;
}

export interface BlockedSource extends SourceBlocker, Examined {
  /** The blocking partition's position in the window. */
  readonly position: number;
  /** With `all` or `partial`: the partitions that were made, but have expired or have not passed their checks. */
  readonly blocking?: readonly string[];
  /** If some of them have expired: when the newest of the others was made. */
  readonly newestAtMs?: number;
}

export interface KeyedWindow extends SourceWindow {
  /** The window's periods, if the source covers all keys of the producer. Each becomes an object by key. */
  readonly times?: readonly string[];
}

export interface ReadySource extends KeyedWindow, ResultFlags, Examined {
  /** One for each partition. */
  readonly records: readonly SourceResult[];
  readonly version: string;
  /** With `all` or `partial`: the partitions that are left out, since they have not been made. */
  readonly unmade?: readonly string[];
}

export type SourceStatus = ReadySource | BlockedSource;
type ConsumerRun = Pick<RunRef, "partition" | "bounds">;

/** Returns the version of a `latest` source in a graph with time partitions, where a newer success makes nothing stale. */
export const historyVersionOf = (assetId: string): string => `latest ${assetId}`;
/** The cost of listing one partition of a window, relative to reading it. */
export const effortOfListing = 0.1;
/** Stands in for the store, to predict the status of sources after some planned work. */
export interface PlannedWork {
  part(producer: Graph, assetId: string, partition: string): Promise<SourcePartitionStatus>;
  newest(assetId: string, key: string | undefined): readonly [partition: string, result: SourceResult] | undefined;
  partitions(assetId: string): readonly string[];
}

/** Reads the sources of one graph. It caches every read, so use a new instance for each check. */
export class SourceReader {
  /** The work done so far, in reads of one partition. */
  effort = 0;
  private readonly assetIds = new Map<string, Promise<string>>();
  private readonly producers = new Map<string, Promise<Graph | undefined>>();
  private readonly parts = new Map<string, Promise<SourcePartitionStatus>>();
  private readonly newest = new Map<string, ReturnType<typeof newestSuccess>>();
  private made: Promise<MadeReader> | undefined;
  private readonly records: Records;
  private readonly past: OwnPast;
  private readonly pastWithGaps: OwnPast;

  constructor(
    private readonly from: StoreAndClock,
    readonly consumer: Graph,
    private readonly onRead?: OnRead,
    private readonly planned?: PlannedWork,
  ) {
    this.records = from.records;
    const reader = {
      store: from,
      onRead,
      part: this.part.bind(this, consumer),
      isBeforeKey: this.isBeforeKey.bind(this, consumer),
    };
    this.past = new OwnPast(consumer, reader);
    this.pastWithGaps = new OwnPast(consumer, reader, true);
  }

  /** Returns the id of the asset that one of the consumer's sources names. */
  assetIdOf(asset: string): Promise<string> {
    return getOrCreate(this.assetIds, asset, () => assetIdFor(this.records, this.consumer, asset, this.onRead));
  }

  producerOf({ asset }: Pick<AssetSource, "asset">): Promise<Graph | undefined> {
    return getOrCreate(this.producers, asset, async () =>
      producerOf(this.records, this.consumer, await this.assetIdOf(asset), this.onRead),
    );
  }

  /** Returns a source's status. Reading starts at `hint`, the position of an earlier blocker. @throws TaskError */
  async status(source: AssetSource, run: ConsumerRun, hint?: number): Promise<SourceStatus> {
    const producer = await this.producerOf(source);
    if (!producer) return { problem: `no graph of this store produces ${source.asset} yet`, position: 0 };
    try {
      if (source.isLatest) return await this.latest(source, producer, run);
      if (readsWhatIsMade(source)) return await this.soFar(source, producer, run);
      return await (source.isOwn ? this.inOwnPast(source, run, this.past) : this.inWindow(source, producer, run, hint));
    } catch (error) {
      if (!(error instanceof NoKeysError)) throw error;
      return { problem: error.message, position: 0 };
    }
  }

  /** Returns a test for results that are valid though they name another version of the source. @throws TaskError */
  async validityTest(
    source: AssetSource,
    run: ConsumerRun,
    status: SourceStatus,
  ): Promise<((record: NodeRecord) => boolean) | undefined> {
    if (!("problem" in status)) return undefined;
    const { newestAtMs: atMs } = status;
    // Nothing is known of the expired partitions, but a later result among the others is a change.
    if (atMs !== undefined) return (record) => atMs <= (record.started_at_ms ?? record.terminated_at_ms);
    if (!status.span || !status.hasNoRun) return undefined;
    // An earlier schedule may have left out what is missing under this one.
    const withGaps = await this.inOwnPast(source, run, this.pastWithGaps);
    return ({ fingerprint }) => "version" in withGaps && fingerprint?.sources?.[source.id] === withGaps.version;
  }

  /** Returns the consumer's periods that may read a source partition, oldest first, or undefined for all. */
  async timesUsing(source: AssetSource, producer: Graph, partition: string): Promise<string[] | undefined> {
    const isOneRun = source.isOwn && (!producer.keying || partitionKeyOf(partition) !== undefined);
    return isOneRun
      ? this.past.timesUsing(source, partition)
      : partitionsUsing(source, this.consumer, producer, timeOf(partition));
  }

  /** Returns the partitions that a run may read, passing over none of its own past. @throws TaskError, NoKeysError */
  async windowOf(source: AssetSource, producer: Graph, run: ConsumerRun): Promise<KeyedWindow> {
    const key = partitionKeyOf(run.partition);
    if (source.isAll) return (await this.madeReader()).wholeWindow(source, producer, producer.keying && key);
    const window = windowOf(source, this.consumer, run, producer);
    if (!producer.keying) return window;
    if (key !== undefined) return { ...window, partitions: window.partitions.map((time) => withKey(time, key)) };
    const partitions: string[] = [];
    for (const time of window.partitions)
      for (const each of await this.keysFor(producer, time)) partitions.push(withKey(time, each));
    return { ...window, partitions, times: window.partitions };
  }

  /** Returns the partitions that decide a source's value, ready or not. Not for `latest`. @throws TaskError, NoKeysError */
  async partitionsBehind(source: AssetSource, producer: Graph, run: ConsumerRun): Promise<string[]> {
    const key = partitionKeyOf(run.partition);
    const window = await this.windowOf(source, producer, run);
    const newest = window.partitions.at(-1);
    if (source.isOwn && newest !== undefined && !window.times)
      return this.past.partitionsBehind(source, timeOf(newest), key);
    const partitions: string[] = [];
    for (const [position, partition] of window.partitions.entries())
      if (!(await this.isLeftOut(source, producer, window, position))) partitions.push(partition);
    return partitions;
  }

  /** Only graphs with `all` or `partial` need this code, so other commands do not load it. */
  private madeReader(): Promise<MadeReader> {
    const { records, onRead, planned } = this;
    const store = { records, onRead, planned, assetIdOf: this.assetIdOf.bind(this), part: this.part.bind(this) };
    this.made ??= import("./made-reader.js").then(({ MadeReader }) => new MadeReader(store));
    return this.made;
  }

  private async soFar(source: AssetSource, producer: Graph, run: ConsumerRun): Promise<SourceStatus> {
    const window = await this.windowOf(source, producer, run);
    // This counts even if the reads are cached, since whoever acts on the answer reads them all again.
    this.effort += window.partitions.length;
    return (await this.madeReader()).status(source, producer, window, producer.keying && partitionKeyOf(run.partition));
  }

  /** Returns true for an earlier partition of a window that has no run since its key had not appeared yet. */
  private async isLeftOut(
    source: AssetSource,
    producer: Graph,
    window: KeyedWindow,
    position: number,
  ): Promise<boolean> {
    const { partitions, times } = window;
    const isEarlier = source.offset < 0 || position < partitions.length - 1;
    if (!producer.keying || times || !isEarlier) return false;
    const partition = partitions[position] as string;
    const part = await this.part(producer, source.asset, partition);
    return "problem" in part && part.hasNoRun === true && this.isBeforeKey(producer, partition);
  }

  private async keysFor(producer: Graph, time: string): Promise<readonly string[]> {
    this.onRead?.(storeKeys.keysAt(producer.name, time));
    const { keys: started = [], whole } = (await keysAt(this.records, producer.name, time)) ?? {};
    return whole
      ? started
      : [...new Set([...started, ...(await currentKeys(this.records, producer, this.onRead))])].sort();
  }

  /** Returns true if the partition's key had not appeared yet. It is then left out, like one before `start`. */
  private async isBeforeKey(producer: Graph, partition: string): Promise<boolean> {
    this.onRead?.(storeKeys.keysAt(producer.name, timeOf(partition)));
    const known = await keysAt(this.records, producer.name, timeOf(partition));
    return known?.whole === true && !known.keys.includes(partitionKeyOf(partition) ?? "");
  }

  private async inWindow(source: AssetSource, producer: Graph, run: ConsumerRun, hint?: number): Promise<SourceStatus> {
    const { asset } = source;
    const window = await this.windowOf(source, producer, run);
    const { partitions, times } = window;
    this.effort += partitions.length * effortOfListing;
    // Partition keys run in order, so the last is the likeliest to be missing.
    const first = hint ?? (times ? partitions.length - 1 : 0);
    const found: (SourceResult | undefined)[] = [];
    for (let step = 0; step < partitions.length; step++) {
      const position = (step + first) % partitions.length;
      const partition = partitions[position] as string;
      const part = await this.part(producer, asset, partition);
      if (!("problem" in part)) {
        found[position] = part;
        continue;
      }
      if (await this.isLeftOut(source, producer, window, position)) continue;
      const suffix = partitions.length > 1 ? ` (${position + 1} of ${partitions.length})` : "";
      return { ...part, problem: part.problem + suffix, position };
    }
    const read = { ...window, partitions: partitions.filter((_, position) => found[position]) };
    const records = found.filter((record) => record !== undefined);
    return readyOf(await this.assetIdOf(asset), read, records);
  }

  private async inOwnPast(source: AssetSource, run: ConsumerRun, past: OwnPast): Promise<SourceStatus> {
    const { consumer } = this;
    const { partitions, isList } = windowOf(source, consumer, run, consumer);
    const [newest, key] = [partitions.at(-1), partitionKeyOf(run.partition)];
    if (newest === undefined || (consumer.keying && key === undefined)) return this.inWindow(source, consumer, run);
    const { parts, flags, span, blocker } = await past.read(source, newest, key);
    if (blocker) return { ...blocker, span, position: 0 };
    const ready = readyOf(await this.assetIdOf(source.asset), { partitions: [...parts.keys()], isList }, [
      ...parts.values(),
    ]);
    return { ...ready, ...mergeFlags([ready, flags]), span };
  }

  private async latest({ asset }: AssetSource, producer: Graph, run: ConsumerRun): Promise<SourceStatus> {
    reportRunsRead(producer, this.onRead);
    const assetId = await this.assetIdOf(asset);
    const own = producer.keying && partitionKeyOf(run.partition);
    const isAll = producer.keying !== undefined && own === undefined;
    const [partitions, records] = [[] as string[], [] as SourceResult[]];
    for (const key of isAll ? (await keyListOf(this.records, producer, this.onRead)).keys : [own]) {
      const lookup = getOrCreate(this.newest, withKey(asset, key), () => {
        this.effort++;
        return newestSuccess(this.records, producer, assetId, key);
      });
      const [stored, upcoming] = [await lookup, this.planned?.newest(assetId, key)];
      const found = upcoming && (!stored || upcoming[0] >= stored[0]) ? upcoming : stored;
      if (!found) return { problem: `${asset} has not succeeded yet${forKey(key)}`, position: 0 };
      partitions.push(found[0]);
      records.push(found[1]);
    }
    // The version leaves out the period, so that under `cutoff` a newer partition with the same data changes nothing.
    const version = followsLatest(this.consumer)
      ? digest(JSON.stringify([assetId, partitions.map(partitionKeyOf), records.map(versionOf)]))
      : historyVersionOf(assetId);
    const times = isAll ? ["latest"] : undefined;
    return { partitions, records, ...mergeFlags(records), isList: false, version, times };
  }

  private part(producer: Graph, asset: string, partition: string): Promise<SourcePartitionStatus> {
    return getOrCreate(this.parts, `${asset} ${partition}`, async () => {
      this.effort++;
      const assetId = await this.assetIdOf(asset);
      const planned = this.planned?.part(producer, assetId, partition);
      return planned ?? readPartition(this.from, producer, assetId, partition, this.onRead);
    });
  }
}
