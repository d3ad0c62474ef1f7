// How a source stands: which partitions it is, and whether they are all ready.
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
  /** Of a graph's own past: the times that it looked at, with those that it passed over. */
  readonly span?: Range | undefined;
}

/** What keeps a source from being ready. */
export interface Obstacle extends Hindrance, Looked {
  /** Its place in the window. */
  readonly position: number;
}

export interface Ready extends Window, Traits, Looked {
  /** One for each partition. */
  readonly records: readonly Made[];
  readonly version: string;
  /** Where it is all keys of the producer: the times, each of which gives an object by key. */
  readonly times?: readonly string[] | undefined;
}

export type Standing = Ready | Obstacle;
type Reading = Pick<RunRef, "partition" | "bounds">;

/** A newer success does not make history stale. */
const latestVersion = "latest";
/** What it takes to name a partition of a window, against reading it. */
export const effortOfListing = 0.1;

function readyOf(asset: string, read: Window & Pick<Ready, "times">, records: readonly Made[]): Ready {
  const version = digest(JSON.stringify([asset, read, records.map(versionOf)]));
  return { ...read, ...traitsOf(records), records, version };
}

/** Stands in for the store, to tell how sources will stand once some work is done. */
export interface Supposition {
  part(producer: Graph, asset: string, partition: string): Promise<Made | Hindrance>;
  /** The newest partition that the work makes. */
  newest(asset: string, key: string | undefined): readonly [partition: string, made: Made] | undefined;
}

export class SourceReader {
  /** How much it has done, in reads of one partition. */
  effort = 0;
  private readonly producers = new Map<string, Promise<Graph | undefined>>();
  private readonly parts = new Map<string, Promise<Made | Hindrance>>();
  private readonly newest = new Map<string, ReturnType<typeof newestSuccess>>();
  private readonly records: Records;
  private readonly past: OwnPast;
  /** The same, as under a schedule that leaves out every partition without a run. */
  private readonly pastWithGaps: OwnPast;

  /** It reads each thing once, so it serves one look at the store. */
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

  /** `hint` is the place of an earlier obstacle: while one from there on stands, the rest is not read. @throws TaskError */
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

  /** Tells the results that are still right, though they name another version than `standing` has. @throws TaskError */
  async stillHolds(
    source: AssetSource,
    run: Reading,
    standing: Standing,
  ): Promise<((record: NodeRecord) => boolean) | undefined> {
    const names = (other: Standing | undefined, { fingerprint }: NodeRecord): boolean =>
      other !== undefined && "version" in other && fingerprint?.sources?.[source.name] === other.version;
    // The first release did not note which success was read, so the newest at the upgrade counts as that.
    if (source.isLatest && "version" in standing && !standing.isSinceUpgrade)
      return (record) => names({ ...standing, version: latestVersion }, record);
    if (!standing.span) return undefined;
    // The first release passed over nothing, and an earlier schedule may have left out what is missing under this one.
    const byCalendar = await this.inWindow(source, this.consumer, run, undefined);
    const isMissing = "problem" in standing && standing.hasNoRun;
    const withGaps = isMissing ? await this.inOwnPast(source, run, this.pastWithGaps) : undefined;
    return (record) => names(withGaps, record) || (!isSinceUpgrade(record) && names(byCalendar, record));
  }

  /** The consumer's times that may read a partition of the source, oldest first. Undefined for all of them. */
  async timesUsing(source: AssetSource, producer: Graph, partition: string): Promise<string[] | undefined> {
    const isOneRun = source.isOwn && (!producer.keying || keyOf(partition) !== undefined);
    return isOneRun
      ? this.past.timesUsing(source, partition)
      : partitionsUsing(source, this.consumer, producer, timeOf(partition));
  }

  /** All that a source may read for a run, but for where it passes over a graph's own past. @throws TaskError, NoKeysError */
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

  /** As with a graph's `start`: what lies before a key appeared is left out. */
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
    // Keys are made in their order, so the last is the likeliest to be missing.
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
    // Without its time, so that a newer partition with the same data under `cutoff` changes nothing.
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

/** A source as its consumer's input. A large value is copied, so that it outlasts the producer's run. @throws TaskError */
export async function asUpstream(store: Records, runId: string, name: string, ready: Ready): Promise<Upstream> {
  const { records, isList, version, times } = ready;
  // Among several, one that was skipped is null.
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
