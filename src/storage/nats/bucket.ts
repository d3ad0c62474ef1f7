// A JetStream key-value bucket, in the layout that every NATS client shares.

import { KeyedQueue } from "../../util/async/keyed-queue.js";
import { checkCommit } from "../commit.js";
import type { DumpItem } from "../contract/administration.js";
import type { Blobs } from "../contract/blobs.js";
import { DamagedError, UncertainWriteError } from "../contract/errors.js";
import type { ExpiringBucket, ExpiringOptions } from "../contract/leases.js";
import {
  absent,
  type CallOptions,
  type ChangedKeys,
  type CommitOptions,
  type Entry,
  type Handler,
  type KeyChange,
  type ListOptions,
  type Watch,
  type WatchOptions,
  type Write,
  type WriteOptions,
  type WriteResult,
} from "../contract/records.js";
import { charactersIn, inRange, pageCharacters, pageSize, trimEntry } from "../paging.js";
import type { BucketUse } from "../store.js";
import { checkKey, checkWrite, parsePattern } from "../validate.js";
import { type ChangeFeed, type FeedChange, type KnownKeys, knownChange, type Watches } from "../watch.js";
import { bucketConfig, Expiry, expiryOf, markerSeconds } from "./bucket-setup.js";
import type { NatsClient } from "./client.js";
import { commitMessages } from "./commit.js";
import type { Delivery } from "./consumer.js";
import type { FirstTry } from "./first-tries.js";
import { KnownWrites } from "./known-writes.js";
import { Overflow, overflowHeader } from "./overflow.js";
import { type Message, NoTtlError, Publisher } from "./publisher.js";
import { StreamReader } from "./reader.js";
import type { RetryBudget } from "./retry-budget.js";
import { bytesOf, headerOf, ignoreDenied, NatsStream, type StoredMessage } from "./stream.js";
import { streamOfBucket } from "./subjects.js";

export interface StoreContext {
  readonly nats: NatsClient;
  readonly watches: Watches;
  readonly blobs: Blobs;
  /** Runs a write. Closing waits for the writes that have begun, and refuses later ones. */
  track<T>(write: () => Promise<T>): Promise<T>;
  /** Ensures that the reserve is complete, before an ordinary write of a blob or a log. @throws FullError */
  keepReserve(): Promise<void>;
}

/** How many values a listing reads at once. This bounds its memory, since their sizes are unknown beforehand. */
const readsAtOnce = 100;

const noData = new Uint8Array();
const permanentMarker = { "KV-Operation": "DEL" };
/** The delete marker for buckets whose keys come and go. Only a purge marker may have a time to live. */
const expiringMarker = { "KV-Operation": "PURGE", "Nats-Rollup": "sub", "Nats-TTL": `${markerSeconds}` };

/** Returns true for the marker of a client's delete (the first header) or of an expiry (the second). */
const isMarker = (header: (name: string) => string | undefined): boolean =>
  Boolean(header("KV-Operation")?.match(/^(DEL|PURGE)$/) || header("Nats-Marker-Reason"));
const holdsValue = (stored: StoredMessage): boolean => !isMarker((name) => headerOf(stored, name));
const deliversValue = ({ message: { headers } }: Delivery): boolean =>
  !headers || !isMarker((name) => headers.get(name));

const overflowOf = ({ message }: Delivery): string | undefined => message.headers?.get(overflowHeader);

export class NatsBucket implements ExpiringBucket {
  readonly stream: NatsStream;
  readonly expiry: Expiry;
  readonly overflow: Overflow;
  private readonly prefix: string;
  private readonly publisher: Publisher;
  /** Queues writes of several steps by key, so that a later write does not come between the steps. */
  private readonly writeQueue = new KeyedQueue();
  /** Counts the unqueued writes in flight. */
  private readonly unanswered = new Map<string, number>();
  private readonly knownWrites = new WeakMap<Watch, KnownWrites>();
  private marker: Readonly<Record<string, string>>;
  private mayRead = true;

  constructor(
    private readonly shared: StoreContext,
    ownName: string,
    private readonly use: BucketUse,
  ) {
    const { nats } = shared;
    const name = nats.fullName(ownName);
    const config = use === "foreign" ? undefined : () => bucketConfig(nats, ownName, use);
    this.stream = new NatsStream(nats, streamOfBucket(name), config, use === "tidy" ? "large" : "small");
    this.expiry = new Expiry(this.stream, ownName);
    this.prefix = `$KV.${name}.`;
    this.publisher = new Publisher(this.stream, { batches: use === "tidy" });
    const currentId = async (key: string): Promise<string | undefined> => {
      const last = await this.last(key);
      return last && headerOf(last, overflowHeader);
    };
    this.overflow = new Overflow(() => shared.blobs, ownName, currentId);
    this.marker = use === "expiring" || use === "tidy" ? expiringMarker : permanentMarker;
  }

  async get(key: string, options?: CallOptions): Promise<Entry | undefined> {
    checkKey(key);
    return this.entry(key, options);
  }

  async put(key: string, value: string, options: ExpiringOptions = {}): Promise<number | "conflict"> {
    checkWrite(key, value);
    const retry = this.stream.newBudget(options.isAbandoned);
    const data = Buffer.from(value);
    const write = (): Promise<number | "conflict"> => this.writeValue(key, data, options, retry);
    if (options.urgent) return this.shared.track(write);
    if (this.overflows(data) || options.expect === absent || options.ttlMs !== undefined)
      return this.shared.track(() => this.writeQueue.run(key, write));
    // Writes of one step need no queue: the connection keeps them in order.
    this.unanswered.set(key, (this.unanswered.get(key) ?? 0) + 1);
    try {
      return await this.shared.track(() => this.writeQueue.pending(key)?.then(write) ?? write());
    } finally {
      const left = (this.unanswered.get(key) ?? 0) - 1;
      if (left > 0) this.unanswered.set(key, left);
      else this.unanswered.delete(key);
    }
  }

  async commit(writes: readonly Write[], { urgent, knownTo }: CommitOptions = {}): Promise<WriteResult[]> {
    checkCommit(writes);
    const messages = writes.map(({ key, value, expect, needs }) => {
      return { key, subject: this.prefix + key, data: Buffer.from(value), expect, needs, urgent };
    });
    return this.shared.track(() =>
      commitMessages(this.publisher, messages, knownTo && this.knownWrites.get(knownTo), (message, first) =>
        first
          ? this.write(message.key, message, message, first.pending.retry, first)
          : this.writeValue(message.key, message.data, message, this.stream.newBudget()),
      ),
    );
  }

  async delete(key: string, { expect, isAbandoned, urgent }: WriteOptions = {}): Promise<"deleted" | "conflict"> {
    checkKey(key);
    const retry = this.stream.newBudget(isAbandoned);
    // A read would overtake the writes in flight.
    const readsFirst = expect === undefined && !this.unanswered.has(key);
    const remove = async (): Promise<"deleted" | "conflict"> =>
      // A marker for a key without a value would stay for ever, and watchers would receive it.
      readsFirst && (await this.isKnownAbsent(key, retry)) ? "deleted" : this.remove(key, { expect, urgent }, retry);
    return this.shared.track(() => (urgent ? remove() : this.writeQueue.run(key, remove)));
  }

  async keys(pattern?: string): Promise<string[]> {
    const known = await this.knownKeys(this.filterOf(pattern));
    return [...known].flatMap(([key, hasValue]) => (hasValue ? key : [])).sort();
  }

  async list(options: ListOptions = {}): Promise<Entry[]> {
    const keys = inRange(await this.keys(options.pattern), options);
    const limit = options.limit ?? Infinity;
    const found: Entry[] = [];
    while (keys.length > 0 && found.length < limit) {
      const some = await this.entries(keys.splice(0, Math.min(readsAtOnce, limit - found.length)));
      found.push(...some.map((entry) => trimEntry(entry, options)));
    }
    return found;
  }

  async *scan(pattern: string, from?: string): AsyncGenerator<Entry[]> {
    const keys = inRange(await this.keys(pattern), { from });
    let page: Entry[] = [];
    for (let at = 0; at < keys.length; at += readsAtOnce) {
      page.push(...(await this.entries(keys.slice(at, at + readsAtOnce))));
      if (page.length < pageSize && charactersIn(page) < pageCharacters && at + readsAtOnce < keys.length) continue;
      yield page;
      page = [];
    }
  }

  async changedSince(pattern: string, after: number | undefined): Promise<ChangedKeys> {
    const filter = this.filterOf(pattern);
    const last = (await this.stream.last(filter))?.seq ?? 0;
    const changed = new Set<string>();
    if (after !== undefined && last > after)
      await StreamReader.all(this.stream, { filter, from: after }, (each) => changed.add(this.keyOf(each)));
    return { keys: [...changed], revision: last };
  }

  async watch(options: WatchOptions, handler: Handler<KeyChange>): Promise<Watch> {
    const known = new KnownWrites();
    const watch = await this.shared.watches.start(() => this.feed(options, known), options, handler);
    this.knownWrites.set(watch, known);
    return watch;
  }

  /** Dumps the bucket. It follows concurrent writes until it has caught up, so it ends with one moment's values. */
  async *dump(bucket: string): AsyncGenerator<DumpItem[]> {
    for await (const { deliveries, isCaughtUp } of StreamReader.each(this.stream, {
      filter: this.filterOf(),
      from: 0,
    })) {
      const items: DumpItem[] = [];
      for (const delivery of deliveries) {
        const key = this.keyOf(delivery);
        try {
          const change = await this.changeOf(delivery);
          if (change) items.push({ kind: "entry", bucket, key, value: change.value, expiresAtMs: expiryOf(delivery) });
        } catch (error) {
          if (!(error instanceof DamagedError)) throw error;
          const name = this.overflow.nameOf(key, overflowOf(delivery) ?? "");
          items.push({ kind: "left out", name, why: "damaged" });
        }
      }
      yield items;
      if (isCaughtUp && items.length === deliveries.length) return;
    }
  }

  private feed({ pattern, from }: WatchOptions, known: KnownWrites): ChangeFeed {
    const filter = this.filterOf(pattern);
    const reader = new StreamReader(this.stream, { filter, from });
    return {
      next: async () => {
        const { deliveries, ...progress } = await reader.next();
        await known.untilTold();
        const changes: FeedChange[] = [];
        for (const delivery of deliveries) {
          const key = known.take(delivery.sequence);
          const reading = key === undefined ? this.changeOf(delivery) : knownChange(key, delivery.sequence);
          const change = reading instanceof Promise ? await reading : reading;
          if (change) changes.push(change);
        }
        return { changes, ...progress, isCaughtUp: progress.isCaughtUp && changes.length === deliveries.length };
      },
      knownKeys: () => this.knownKeys(filter, (delivery) => reader.checkContinuity(delivery)),
      revisionReached: () => reader.sequenceReached(),
      close: () => reader.close(),
    };
  }

  /** Returns a message's change, unless a later message has replaced it and its blob is gone. */
  private changeOf(delivery: Delivery): FeedChange | Promise<FeedChange | undefined> {
    const [key, revision, id] = [this.keyOf(delivery), delivery.sequence, overflowOf(delivery)];
    if (!id) return { key, value: deliversValue(delivery) ? delivery.message.string() : undefined, revision };
    return this.overflow.read(key, id).then((value) => (value === undefined ? undefined : { key, value, revision }));
  }

  private async knownKeys(filter: string, check?: (delivery: Delivery) => void): Promise<KnownKeys> {
    const known = new Map<string, boolean>();
    await StreamReader.all(this.stream, { filter, from: "current" }, (delivery) => {
      check?.(delivery);
      known.set(this.keyOf(delivery), deliversValue(delivery));
    });
    return known;
  }

  private filterOf(pattern = ""): string {
    parsePattern(pattern);
    return this.prefix + (pattern || "**").replace("**", ">");
  }

  private keyOf({ message }: Delivery): string {
    return message.subject.slice(this.prefix.length);
  }

  private last(key: string, retry?: RetryBudget): Promise<StoredMessage | undefined> {
    return this.stream.last(this.prefix + key, retry);
  }

  private async entry(key: string, options?: CallOptions): Promise<Entry | undefined> {
    const last = await this.last(key, this.stream.newBudget(options?.isAbandoned));
    if (!last || !holdsValue(last)) return undefined;
    const id = last.data ? undefined : headerOf(last, overflowHeader);
    const value = id ? await this.overflow.read(key, id) : bytesOf(last).toString();
    return value === undefined ? this.entry(key, options) : { key, value, revision: last.seq };
  }

  private async entries(keys: readonly string[]): Promise<Entry[]> {
    return (await Promise.all(keys.map((key) => this.entry(key)))).filter((entry) => entry !== undefined);
  }

  /** Only freshet's own records overflow. Other NATS clients share State, and could not read such a value. */
  private overflows(data: Uint8Array): boolean {
    return this.use === "tidy" && data.length > this.stream.nats.dataBytesMax;
  }

  private writeValue(
    key: string,
    data: Buffer,
    options: ExpiringOptions,
    retry: RetryBudget,
  ): Promise<number | "conflict"> {
    if (!this.overflows(data)) return this.write(key, { data }, options, retry);
    return this.overflow.write(key, data, options.urgent, (id) =>
      this.write(key, { data: noData, headers: { [overflowHeader]: id } }, options, retry),
    );
  }

  private async write(
    key: string,
    content: Pick<Message, "data" | "headers">,
    { expect, ttlMs, urgent }: ExpiringOptions,
    retry: RetryBudget,
    firstTry?: FirstTry,
  ): Promise<number | "conflict"> {
    const headers = ttlMs === undefined ? content.headers : { "Nats-TTL": `${Math.ceil(ttlMs / 1000)}` };
    if (ttlMs !== undefined) await this.expiry.prepare(ttlMs, retry);
    const write = { subject: this.prefix + key, data: content.data, headers, expect, urgent };
    try {
      for (let first = firstTry; ; first = undefined) {
        if (first?.result instanceof Error) throw first.result;
        const written = await (first
          ? this.publisher.finish(first.pending, first.result)
          : this.publisher.publish(write, retry));
        if (written !== "conflict" || expect !== absent) return written;
        // A key without a value may still have a marker, whose sequence is then the one to expect.
        const last = await this.last(key, retry);
        if (last && holdsValue(last)) return "conflict";
        if ((last?.seq ?? absent) === write.expect) await retry.wait("its reads and writes disagree");
        write.expect = last?.seq ?? absent;
      }
    } catch (error) {
      throw error instanceof NoTtlError ? this.expiry.refused() : error;
    }
  }

  private async remove(
    key: string,
    { expect, urgent }: WriteOptions,
    retry: RetryBudget,
  ): Promise<"deleted" | "conflict"> {
    if (expect === absent) return (await this.entry(key)) ? "conflict" : "deleted";
    try {
      const write = { subject: this.prefix + key, data: noData, headers: this.marker, expect, urgent };
      return (await this.publisher.publish(write, retry)) === "conflict" ? "conflict" : "deleted";
    } catch (error) {
      if (error instanceof NoTtlError) {
        this.marker = permanentMarker;
        return this.remove(key, { expect, urgent }, retry);
      }
      // If the key is gone, it does not matter whose delete removed it.
      const isMoot = error instanceof UncertainWriteError && expect === undefined && !retry.hasRunOut;
      if (isMoot && (await this.isKnownAbsent(key, retry).catch(() => false))) return "deleted";
      throw error;
    }
  }

  private async isKnownAbsent(key: string, retry: RetryBudget): Promise<boolean> {
    if (!this.mayRead) return false;
    try {
      const last = await this.last(key, retry);
      return !last || !holdsValue(last);
    } catch (error) {
      ignoreDenied("STREAM.MSG.GET")(error);
      this.mayRead = false;
      return false;
    }
  }
}
