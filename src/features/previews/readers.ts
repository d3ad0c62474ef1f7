// Finds the runs that may read a partition of an asset: active runs, and those that `trigger` or `refresh` covers.

import type { AssetSource, Graph } from "../../core/graph/graph.js";
import { triggeringSources } from "../../core/graph/sources.js";
import { partitionKeyOf, timeOf, withKey } from "../../core/partitions/partition-keys.js";
import { followsLatest, partitionsUsing } from "../../core/partitions/windows.js";
import type { RunName } from "../../core/records/records.js";
import { keyPatterns, lastKeyPart } from "../../core/records/store-keys.js";
import { keysCovering } from "../../engine/sources/partition-keys.js";
import { SourceReader } from "../../engine/sources/source-reader.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import { getOrCreate, pushTo } from "../../util/collections/get-or-create.js";
import type { AppContext, HashedGraph } from "../context.js";
import { currentKeysIfAny } from "../partition-keys/expand.js";
import { activeRuns } from "../runs/find.js";
import { isFollowed } from "../triggers/refresh.js";

/** A definition that has sources. */
interface Consumer {
  readonly reader: SourceReader;
  isFollowed: boolean;
  /** The partitions of the definition's active runs, by period. */
  readonly active: Map<string, string[]>;
}

export class AssetReaders {
  /** The published graphs whose sources a daemon follows, by name. */
  readonly followed = new Map<string, HashedGraph>();
  private readonly consumers = new Map<string, Consumer>();
  private readonly keys = new Map<string, Promise<ReadonlySet<string>>>();

  private readonly times = new Map<SourceReader, Promise<Set<string>>>();

  constructor(
    private readonly app: AppContext,
    /** Whether the runs of a graph without `refresh` count too. */
    private readonly coversAllRuns = false,
  ) {}

  static async of(app: AppContext): Promise<AssetReaders> {
    const readers = new AssetReaders(app);
    for (const { value } of await app.records.listGraphs()) {
      const consumer = isFollowed(value) && (await readers.consumer(value.definition));
      if (!consumer) continue;
      const graph = consumer.reader.consumer;
      consumer.isFollowed = true;
      readers.followed.set(graph.name, { graph, hash: value.definition });
    }
    for (const { partition, run } of await activeRuns(app)) {
      const consumer = await readers.consumer(run.definition);
      if (consumer) pushTo(consumer.active, timeOf(partition), partition);
    }
    return readers;
  }

  /** Yields the runs that would read one partition of an asset, whether or not they exist yet. */
  async *reading(assetId: string, produced: string): AsyncGenerator<RunName> {
    for (const { reader, isFollowed, active } of this.consumers.values()) {
      const graph = reader.consumer;
      for (const source of graph.sources) {
        if ((await reader.assetIdOf(source.asset)) !== assetId) continue;
        const times = await this.timesUsing(reader, source, produced);
        for (const time of times ?? active.keys())
          for (const partition of active.get(time) ?? []) yield { graph: graph.name, partition };
        for (const partition of isFollowed ? await this.partitionsAt(reader, times, produced) : [])
          yield { graph: graph.name, partition };
      }
    }
  }

  /** Returns one graph's partitions that would read a partition of a source, whether or not they have runs. */
  async partitionsReading(reader: SourceReader, source: AssetSource, produced: string): Promise<string[]> {
    return this.partitionsAt(reader, await this.timesUsing(reader, source, produced), produced);
  }

  /** Returns a graph's current partition keys, and those stored for the period. */
  keysOf(graph: Graph, time: string): Promise<ReadonlySet<string>> {
    return getOrCreate(this.keys, `${graph.name} ${time}`, async () => {
      const current = (await currentKeysIfAny(this.app, graph)) ?? [];
      return new Set(await keysCovering(this.app.records, graph.name, time, current));
    });
  }

  private async consumer(hash: string): Promise<Consumer | undefined> {
    const graph = await this.app.records.definitions.tryGet(hash);
    if (graph?.sources.length && !this.consumers.has(hash))
      this.consumers.set(hash, { reader: new SourceReader(this.app, graph), isFollowed: false, active: new Map() });
    return this.consumers.get(hash);
  }

  /** Returns the consumer's periods that read a partition, or undefined if all of them do. */
  private async timesUsing(reader: SourceReader, source: AssetSource, produced: string): Promise<string[] | undefined> {
    const producer = await reader.producerOf(source).catch(ignoreUnreadable);
    if (!producer) return [];
    return source.isLatest && !followsLatest(reader.consumer)
      ? undefined
      : reader.timesUsing(source, producer, produced);
  }

  /** Returns the periods that have runs, and those that a trigger's sources have reached. */
  private async allTimes(reader: SourceReader): Promise<Set<string>> {
    const graph = reader.consumer;
    const timesOf = async ({ name }: Graph): Promise<Set<string>> =>
      new Set((await this.app.records.runs.keys(keyPatterns.runs(name))).map((key) => timeOf(lastKeyPart(key))));
    const times = graph.refresh || this.coversAllRuns ? await timesOf(graph) : new Set<string>();
    for (const source of triggeringSources(graph)) {
      const producer = await reader.producerOf(source).catch(ignoreUnreadable);
      for (const produced of producer ? await timesOf(producer) : [])
        for (const time of (producer && partitionsUsing(source, graph, producer, produced)) ?? []) times.add(time);
    }
    return times;
  }

  private async partitionsAt(reader: SourceReader, times: string[] | undefined, produced: string): Promise<string[]> {
    const partitions: string[] = [];
    for (const time of times ?? (await getOrCreate(this.times, reader, () => this.allTimes(reader))))
      partitions.push(...(await this.keyed(reader.consumer, time, partitionKeyOf(produced))));
    return partitions;
  }

  private async keyed(graph: Graph, time: string, key: string | undefined): Promise<string[]> {
    if (!graph.keying) return [time];
    return (key === undefined ? [...(await this.keysOf(graph, time))] : [key]).map((each) => withKey(time, each));
  }
}
