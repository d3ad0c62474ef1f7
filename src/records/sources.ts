// Decides which partitions a source covers, and whether they are all ready.
import { TaskError } from "../model/errors.js";
import { digest, versionOf } from "../model/fingerprint.js";
import type { AssetSource, Graph } from "../model/graph.js";
import { type Json, jsonArray, jsonNull, jsonObject } from "../model/json.js";
import { forKey, keyOf, timeOf, withKey } from "../model/keyed.js";
import { keys } from "../model/keys.js";
import { formatBytes, limits } from "../model/limits.js";
import type { NodeRecord } from "../model/records.js";
import type { RunRef, Upstream } from "../model/task.js";
import type { Range } from "../model/timeline.js";
import { followsLatest, partitionsUsing, type Window, windowOf } from "../model/windows.js";
import { currentKeys, keysAt, NoKeysError } from "./key-sets.js";
import { newestSuccess } from "./newest.js";
import { assetOutput } from "./outputs.js";
import { isNeverMade, OwnPast } from "./own-past.js";
import { noticeRunsOf, type OnRead, producerOf } from "./producers.js";
import type { Records } from "./records.js";
import { skipRowUpTo } from "./skip-rows.js";
import {
  type Hindrance,
  isSinceUpgrade,
  type Made,
  madeOf,
  readPart,
  type StoreAndClock,
  type Traits,
  traitsOf,
} from "./source-parts.js";
import { failsTask, loadOutput, outputBytes, storeOutput } from "./values.js";

interface Looked {
  /** For a graph's own past: the times that were examined, including those passed over. */
  readonly span?: Range | undefined;
}

export interface Obstacle extends Hindrance, Looked {
  /** The position of the blocking partition in the window. */
  readonly position: number;
}

export interface Ready extends Window, Traits, Looked {
  /** One for each partition. */
  readonly records: readonly Made[];
  readonly version: string;
  /** Set if the source covers all keys of the producer: the times, each of which becomes an object by key. */
  readonly times?: readonly string[] | undefined;
}

export type Standing = Ready | Obstacle;
type Reading = Pick<RunRef, "partition" | "bounds">;

/** A newer success does not make history stale. */
const latestVersion = "latest";
/** The cost of listing one partition of a window, relative to reading it. */
export const effortOfListing = 0.1;

function readyOf(asset: string, read: Window & Pick<Ready, "times">, records: readonly Made[]): Ready {
  const version = digest(JSON.stringify([asset, read, records.map(versionOf)]));
  return { ...read, ...traitsOf(records), records, version };
}

/** Stands in for the store, to predict the status of sources after some planned work. */
export interface Supposition {
  part(producer: Graph, asset: string, partition: string): Promise<Made | Hindrance>;
  /** Returns the newest partition that the work materializes. */
  newest(asset: string, key: string | undefined): readonly [partition: string, made: Made] | undefined;
}

/** Reads the sources of one graph. It caches every read, so use a new instance for each check. */
export class SourceReader {
  /** The work done so far, in reads of one partition. */
  effort = 0;
  private readonly producers = new Map<string, Promise<Graph | undefined>>();
  private readonly parts = new Map<string, Promise<Made | Hindrance>>();
  private readonly newest = new Map<string, ReturnType<typeof newestSuccess>>();
  private readonly records: Records;
  private readonly past: OwnPast;
  /** Like `past`, but it passes over every partition without a run. */
  private readonly pastWithGaps: OwnPast;

  constructor(
    private readonly from: StoreAndClock,
    readonly consumer: Graph,
    private readonly notice?: OnRead,
    private readonly supposed?: Supposition,
  ) {
    this.records = from.records;
    const reader = {
      part: (asset: string, partition: string) => this.part(consumer, asset, partition),
      isNeverMade: (partition: string) => isNeverMade(from.records, consumer, partition, notice),
      isBeforeKey: async (partition: string) => consumer.keying !== undefined && this.isBeforeKey(consumer, partition),
      rowUpTo(asset: string, partition: string) {
        noticeRunsOf(consumer, notice);
        return skipRowUpTo(from, consumer, asset, partition);
      },
    };
    this.past = new OwnPast(consumer, reader);
    this.pastWithGaps = new OwnPast(consumer, { ...reader, isNeverMade: async () => true });
  }

  producerOf({ asset }: AssetSource): Promise<Graph | undefined> {
    const producer = this.producers.get(asset) ?? producerOf(this.records, this.consumer, asset, this.notice);
    this.producers.set(asset, producer);
    return producer;
  }

  /** Returns a source's status. Reading starts at `hint`, the position of an earlier blocker. @throws TaskError */
  async standing(source: AssetSource, run: Reading, hint?: number): Promise<Standing> {
    const producer = await this.producerOf(source);
    if (!producer) return { problem: `no graph of this store makes ${source.asset} yet`, position: 0 };
    try {
      if (source.isLatest) return await this.latest(source, producer, run);
      return await (source.isOwn ? this.inOwnPast(source, run, this.past) : this.inWindow(source, producer, run, hint));
    } catch (error) {
      if (!(error instanceof NoKeysError)) throw error;
      return { problem: error.message, position: 0 };
    }
  }

  /** Returns a test for results that are valid though they name another version of the source. @throws TaskError */
  async stillHolds(
    source: AssetSource,
    run: Reading,
    standing: Standing,
  ): Promise<((record: NodeRecord) => boolean) | undefined> {
    const names = (other: Standing | undefined, { fingerprint }: NodeRecord): boolean =>
      other !== undefined && "version" in other && fingerprint?.sources?.[source.name] === other.version;
    // The first release did not record which success was read, so assume the newest at the upgrade.
    if (source.isLatest && "version" in standing && !standing.isSinceUpgrade)
      return (record) => names({ ...standing, version: latestVersion }, record);
    if (!standing.span) return undefined;
    // The first release passed over nothing, and an earlier schedule may have left out what is missing under this one.
    const byCalendar = await this.inWindow(source, this.consumer, run, undefined);
    const isMissing = "problem" in standing && standing.hasNoRun;
    const withGaps = isMissing ? await this.inOwnPast(source, run, this.pastWithGaps) : undefined;
    return (record) => names(withGaps, record) || (!isSinceUpgrade(record) && names(byCalendar, record));
  }

  /** Returns the consumer's times that may read a source partition, oldest first, or undefined for all times. */
  async timesUsing(source: AssetSource, producer: Graph, partition: string): Promise<string[] | undefined> {
    const isOneRun = source.isOwn && (!producer.keying || keyOf(partition) !== undefined);
    return isOneRun
      ? this.past.timesUsing(source, partition)
      : partitionsUsing(source, this.consumer, producer, timeOf(partition));
  }

  /**
   * Returns the partitions that a run may read, before any of its own past is passed over. @throws TaskError,
   * NoKeysError
   */
  async windowOf(source: AssetSource, producer: Graph, run: Reading): Promise<Window & Pick<Ready, "times">> {
    const window = windowOf(source, this.consumer, run, producer);
    if (!producer.keying) return window;
    const key = keyOf(run.partition);
    if (key !== undefined) return { ...window, partitions: window.partitions.map((time) => withKey(time, key)) };
    const partitions: string[] = [];
    for (const time of window.partitions)
      for (const each of await this.keysFor(producer, time)) partitions.push(withKey(time, each));
    return { ...window, partitions, times: window.partitions };
  }

  private async keysFor(producer: Graph, time: string): Promise<readonly string[]> {
    this.notice?.(keys.keysAt(producer.name, time));
    const { keys: started = [], whole } = (await keysAt(this.records, producer.name, time)) ?? {};
    return whole
      ? started
      : [...new Set([...started, ...(await currentKeys(this.records, producer, this.notice))])].sort();
  }

  /** Returns true if the partition's key had not appeared yet. It is then left out, like one before `start`. */
  private async isBeforeKey(producer: Graph, partition: string): Promise<boolean> {
    this.notice?.(keys.keysAt(producer.name, timeOf(partition)));
    const known = await keysAt(this.records, producer.name, timeOf(partition));
    return known?.whole === true && !known.keys.includes(keyOf(partition) ?? "");
  }

  private async inWindow(
    source: AssetSource,
    producer: Graph,
    run: Reading,
    hint: number | undefined,
  ): Promise<Standing> {
    const { asset } = source;
    const window = await this.windowOf(source, producer, run);
    const { partitions, times } = window;
    this.effort += partitions.length * effortOfListing;
    // Partition keys run in order, so the last is the likeliest to be missing.
    const first = hint ?? (times ? partitions.length - 1 : 0);
    const found: (Made | undefined)[] = [];
    for (let step = 0; step < partitions.length; step++) {
      const position = (step + first) % partitions.length;
      const partition = partitions[position] as string;
      const part = await this.part(producer, asset, partition);
      if (!("problem" in part)) {
        found[position] = part;
        continue;
      }
      const isEarlier = source.offset < 0 || position < partitions.length - 1;
      if (part.hasNoRun && producer.keying && !times && isEarlier && (await this.isBeforeKey(producer, partition)))
        continue;
      const place = partitions.length > 1 ? ` (${position + 1} of ${partitions.length})` : "";
      return { ...part, problem: part.problem + place, position };
    }
    const read = { ...window, partitions: partitions.filter((_, position) => found[position]) };
    const records = found.filter((record) => record !== undefined);
    return readyOf(asset, read, records);
  }

  private async inOwnPast(source: AssetSource, run: Reading, past: OwnPast): Promise<Standing> {
    const { consumer } = this;
    const { partitions, isList } = windowOf(source, consumer, run, consumer);
    const [newest, key] = [partitions.at(-1), keyOf(run.partition)];
    if (newest === undefined || (consumer.keying && key === undefined))
      return this.inWindow(source, consumer, run, undefined);
    const { parts, traits, span, hindrance } = await past.read(source, newest, key);
    if (hindrance) return { ...hindrance, span, position: 0 };
    const read = { partitions: parts.map(([partition]) => partition), isList };
    const ready = readyOf(
      source.asset,
      read,
      parts.map(([, record]) => record),
    );
    return { ...ready, ...traitsOf([ready, traits]), span };
  }

  private async latest({ asset }: AssetSource, producer: Graph, run: Reading): Promise<Standing> {
    noticeRunsOf(producer, this.notice);
    const own = producer.keying && keyOf(run.partition);
    const isAll = producer.keying !== undefined && own === undefined;
    const [partitions, records] = [[] as string[], [] as Made[]];
    for (const key of isAll ? await currentKeys(this.records, producer, this.notice) : [own]) {
      if (!this.newest.has(withKey(asset, key))) this.effort++;
      const looking = this.newest.get(withKey(asset, key)) ?? newestSuccess(this.records, producer, asset, key);
      this.newest.set(withKey(asset, key), looking);
      const [stored, coming] = [await looking, this.supposed?.newest(asset, key)];
      const found =
        coming && (!stored || coming[0] >= stored[0]) ? coming : stored && ([stored[0], madeOf(stored[1])] as const);
      if (!found) return { problem: `${asset} has not succeeded yet${forKey(key)}`, position: 0 };
      partitions.push(found[0]);
      records.push(found[1]);
    }
    // The version leaves out the time, so that under `cutoff` a newer partition with the same data changes nothing.
    const version = followsLatest(this.consumer)
      ? digest(JSON.stringify([asset, partitions.map(keyOf), records.map(versionOf)]))
      : latestVersion;
    const times = isAll ? [latestVersion] : undefined;
    return { partitions, records, ...traitsOf(records), isList: false, version, times };
  }

  private part(producer: Graph, asset: string, partition: string): Promise<Made | Hindrance> {
    const key = `${asset} ${partition}`;
    if (!this.parts.has(key)) this.effort++;
    const part =
      this.parts.get(key) ??
      this.supposed?.part(producer, asset, partition) ??
      readPart(this.from, producer, asset, partition, this.notice);
    this.parts.set(key, part);
    return part;
  }
}

function byKey({ partitions, isList }: Ready, times: readonly string[], outputs: readonly Json[]): Json[] {
  const members = partitions.map((partition, at) => [keyOf(partition) ?? "", outputs[at] ?? jsonNull] as const);
  if (!isList) return times.map(() => jsonObject(members));
  const byTime = new Map(times.map((time): [string, typeof members] => [time, []]));
  for (const [at, member] of members.entries()) byTime.get(timeOf(partitions[at] ?? ""))?.push(member);
  return times.map((time) => jsonObject(byTime.get(time) ?? []));
}

/** Turns a source into a task's input. A large value is copied, to outlast the producer's run. @throws TaskError */
export async function asUpstream(store: Records, runId: string, name: string, ready: Ready): Promise<Upstream> {
  const { records, isList, version, times } = ready;
  // Among several partitions, a skipped one is null instead.
  if (!isList && !times && records[0]?.skipped) return { node: name, status: "succeeded", version, skipped: true };
  const bytes = outputBytes(records);
  if (bytes > limits.inputsBytes) {
    const sizes = `${formatBytes(bytes)}, past the limit of ${formatBytes(limits.inputsBytes)}`;
    throw new TaskError(`its source ${name} is ${sizes}; let the producer write files and output their paths`);
  }
  return store.largeValues.spend(bytes, async () => {
    const outputs: Json[] = [];
    for (const record of records)
      outputs.push(
        await (record.output_in
          ? assetOutput(store, record)
          : loadOutput(store.blobs, record).catch(failsTask(`its source ${name}`))),
      );
    const values = times ? byKey(ready, times, outputs) : outputs;
    const value = isList ? jsonArray(values) : (values[0] ?? jsonNull);
    return { node: name, status: "succeeded", version, ...(await storeOutput(store.blobs, runId, value)) };
  });
}
