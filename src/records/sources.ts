// How a source stands: which partitions it is, and whether they are all ready.
import { TaskError } from "../model/errors.js";
import { digest, versionOf } from "../model/fingerprint.js";
import type { AssetSource, Graph } from "../model/graph.js";
import { type Json, jsonArray, jsonNull, jsonObject } from "../model/json.js";
import { forKey, keyOf, timeOf, withKey } from "../model/keyed.js";
import { keys } from "../model/keys.js";
import { formatBytes, limits } from "../model/limits.js";
import type { RunRef, Upstream } from "../model/task.js";
import { type Window, windowOf } from "../model/windows.js";
import { currentKeys, keysAt, NoKeysError } from "./key-sets.js";
import { newestSuccess } from "./newest.js";
import { noticeRunsOf, type OnRead, producerOf } from "./producers.js";
import type { Records } from "./records.js";
import { type Hindrance, type Made, readPart } from "./source-parts.js";
import { loadOutput, outputBytes, storeOutput } from "./values.js";

/** What keeps a source from being ready. */
export interface Obstacle extends Hindrance {
  /** Its place in the window. */
  readonly position: number;
}

export interface Ready extends Window {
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

export class SourceReader {
  private readonly producers = new Map<string, Promise<Graph | undefined>>();
  private readonly parts = new Map<string, Promise<Made | Hindrance>>();
  private readonly newest = new Map<string, ReturnType<typeof newestSuccess>>();

  /** It reads each thing once, so it serves one look at the store. */
  constructor(
    private readonly records: Records,
    private readonly consumer: Graph,
    private readonly notice?: OnRead,
  ) {}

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
      return await (source.isLatest ? this.latest(source, producer, run) : this.inWindow(source, producer, run, hint));
    } catch (error) {
      if (!(error instanceof NoKeysError)) throw error;
      return { problem: error.message, position: 0 };
    }
  }

  /** All that a source may read for a run. @throws TaskError, NoKeysError */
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
    return { ...read, records, version: digest(JSON.stringify([asset, read, records.map(versionOf)])) };
  }

  private async latest({ asset }: AssetSource, producer: Graph, run: Reading): Promise<Standing> {
    noticeRunsOf(producer, this.notice);
    const own = producer.keying && keyOf(run.partition);
    const isAll = producer.keying !== undefined && own === undefined;
    const [partitions, records] = [[] as string[], [] as Made[]];
    for (const key of isAll ? await currentKeys(this.records, producer, this.notice) : [own]) {
      const looking = this.newest.get(withKey(asset, key)) ?? newestSuccess(this.records, producer, asset, key);
      this.newest.set(withKey(asset, key), looking);
      const found = await looking;
      if (!found) return { problem: `${asset} has not succeeded yet${forKey(key)}`, position: 0 };
      partitions.push(found[0]);
      records.push(found[1]);
    }
    return { partitions, records, isList: false, version: latestVersion, times: isAll ? [latestVersion] : undefined };
  }

  private part(producer: Graph, asset: string, partition: string): Promise<Made | Hindrance> {
    const key = `${asset} ${partition}`;
    const part = this.parts.get(key) ?? readPart(this.records, producer, asset, partition, this.notice);
    this.parts.set(key, part);
    return part;
  }
}

function byKey({ partitions, isList }: Ready, times: readonly string[], outputs: readonly Json[]): Json[] {
  const members = partitions.map((partition, at) => [keyOf(partition) ?? "", outputs[at] ?? jsonNull] as const);
  return times.map((time) => jsonObject(members.filter((_, at) => !isList || timeOf(partitions[at] ?? "") === time)));
}

/** A source as its consumer's input. A large value is copied, so that it outlasts the producer's run. @throws TaskError */
export async function asUpstream({ blobs }: Records, runId: string, name: string, ready: Ready): Promise<Upstream> {
  const { records, isList, version, times } = ready;
  // Among several, one that was skipped is null.
  if (!isList && !times && records[0]?.skipped) return { node: name, status: "succeeded", version, skipped: true };
  const bytes = outputBytes(records);
  if (bytes > limits.inputsBytes) {
    const sizes = `${formatBytes(bytes)}, past the limit of ${formatBytes(limits.inputsBytes)}`;
    throw new TaskError(`its source ${name} is ${sizes}; let the producer write files and output their paths`);
  }
  const outputs: Json[] = [];
  for (const record of records) outputs.push(await loadOutput(blobs, record));
  const values = times ? byKey(ready, times, outputs) : outputs;
  const value = isList ? jsonArray(values) : (values[0] ?? jsonNull);
  return { node: name, status: "succeeded", version, ...(await storeOutput(blobs, runId, value)) };
}
