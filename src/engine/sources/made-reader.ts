// Reads the sources with `all` or `partial`, for a `SourceReader`.

import type { AssetSource, Graph } from "../../core/graph/graph.js";
import { forKey, shownPartition, timeOf, withKey } from "../../core/partitions/partition-keys.js";
import type { Records } from "../../storage/records/records.js";
import { mapConcurrently } from "../../util/async/map-concurrently.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import { someOf } from "../../util/text.js";
import { isCoveredByAll, lastMade, storedPartitions } from "./made-partitions.js";
import { type OnRead, reportRunsRead } from "./producers.js";
import { readyOf } from "./ready-source.js";
import type { SourceBlocker, SourcePartitionStatus, SourceResult } from "./source-partition.js";
import type { KeyedWindow, PlannedWork, SourceStatus } from "./source-reader.js";

/** How many partitions are read at once. Each read keeps a whole output in memory until it is trimmed. */
const readsAtOnce = 32;

const isBlocker = (part: SourcePartitionStatus | undefined): part is SourceBlocker => !!part && "problem" in part;

const periodsOf = (partitions: readonly string[]): string[] => [...new Set(partitions.map(timeOf))];

export const newestAtMs = (records: readonly SourceResult[]): number =>
  records.reduce((newest, { terminated_at_ms }) => Math.max(newest, terminated_at_ms), 0);

interface PartStore {
  readonly records: Records;
  readonly onRead: OnRead | undefined;
  readonly planned: PlannedWork | undefined;
  assetIdOf(asset: string): Promise<string>;
  part(producer: Graph, asset: string, partition: string): Promise<SourcePartitionStatus>;
}

export class MadeReader {
  /** The windows and statuses of sources with `all`, which are the same in every period. */
  private readonly wholeWindows = new Map<string, Promise<KeyedWindow>>();
  private readonly wholes = new Map<string, Promise<SourceStatus>>();

  constructor(private readonly store: PartStore) {}

  /** Returns the partitions that a source with `all` may read. */
  wholeWindow({ asset }: AssetSource, producer: Graph, key: string | undefined): Promise<KeyedWindow> {
    return getOrCreate(this.wholeWindows, withKey(asset, key), async () => {
      const assetId = await this.store.assetIdOf(asset);
      reportRunsRead(producer, this.store.onRead);
      const stored = await storedPartitions(this.store.records, producer, assetId, key);
      const known = [...new Set(stored.concat(this.store.planned?.partitions(assetId) ?? []))];
      const partitions = known.filter((partition) => isCoveredByAll(producer, partition, key)).sort();
      const times = producer.keying && key === undefined ? periodsOf(partitions) : undefined;
      return { partitions, isList: producer.partitioning.kind !== "none", times };
    });
  }

  status(source: AssetSource, producer: Graph, window: KeyedWindow, key: string | undefined): Promise<SourceStatus> {
    const read = () => this.madeIn(source, producer, window, key);
    return source.isAll ? getOrCreate(this.wholes, withKey(source.asset, key), read) : read();
  }

  /** Reads the partitions of a window that have been made. */
  private async madeIn(
    { asset, isAll }: AssetSource,
    producer: Graph,
    window: KeyedWindow,
    key: string | undefined,
  ): Promise<SourceStatus> {
    const assetId = await this.store.assetIdOf(asset);
    const read = async (partition: string): Promise<SourcePartitionStatus | undefined> => {
      const part = await this.store.part(producer, asset, partition);
      return "problem" in part ? lastMade(this.store.records, producer, assetId, partition, part) : part;
    };
    const parts = await mapConcurrently(window.partitions, read, readsAtOnce);
    const records = parts.filter((part): part is SourceResult => part !== undefined && !isBlocker(part));
    const where = (test: (part: SourcePartitionStatus | undefined) => boolean): string[] =>
      window.partitions.filter((_, position) => test(parts[position]));
    const blocking = where(isBlocker);
    const gone = where((part) => isBlocker(part) && part.isGone === true);
    if (gone.length > 0) {
      const problem = `retention has removed ${someOf(gone.map(shownPartition))} of ${producer.name}`;
      return { problem, isGone: true, position: 0, blocking, newestAtMs: newestAtMs(records) };
    }
    const unchecked = parts.find(isBlocker);
    if (unchecked) return { ...unchecked, position: 0, blocking };
    const [first, last] = [window.partitions[0], window.partitions.at(-1)];
    if (records.length > 0 || (!isAll && first === undefined)) {
      const [partitions, unmade] = [where(Boolean), where((part) => !part)];
      const made = { ...window, partitions, times: window.times && periodsOf(partitions) };
      return { ...readyOf(assetId, made, records), unmade };
    }
    const nearest = isAll ? last : first;
    const blocker = nearest === undefined ? undefined : await this.store.part(producer, asset, nearest);
    const problem = `no partition of ${asset}${isAll ? "" : " in its range"} has been made yet${forKey(key)}`;
    return { ...(isBlocker(blocker) && blocker), problem, position: 0 };
  }
}
