// A store on NATS JetStream, which any number of machines share.
import { Background } from "../../model/background.js";
import type { NatsAddress } from "../nats-address.js";
import {
  type Blobs,
  type BucketTraits,
  type BucketUse,
  closedError,
  type DumpOptions,
  type ExamineOptions,
  noStoreError,
  type Observation,
  type Obstruction,
  type Piece,
  type Store,
  StoreError,
} from "../store.js";
import { Watches } from "../watch.js";
import { NatsBucket, type Shared } from "./bucket.js";
import { listStreams, ownBuckets } from "./catalogue.js";
import { examineServers } from "./examine.js";
import { letsKeysExpire } from "./expiry.js";
import { Link } from "./link.js";
import { type Logs, natsLogs } from "./logs.js";
import { natsObjects, type Objects } from "./objects.js";
import { Patience } from "./patience.js";
import { NatsQueue } from "./queue.js";
import { formatKey, formatVersion, type StreamConfig } from "./stream.js";

/** Closing waits this long for the writes in flight. Those that are left then fail. */
const closeLimitMs = 5000;

class NatsStore implements Store, Shared {
  readonly location: string;
  readonly blobs: Blobs;
  readonly queue: NatsQueue;
  readonly watches = new Watches();
  private readonly objects: Objects;
  private readonly logs: Logs;
  /** A write's failure is its caller's to hear. */
  private readonly writes = new Background(() => {});
  private closing: Promise<void> | undefined;

  constructor(readonly link: Link) {
    this.location = link.address.location;
    this.queue = new NatsQueue(link);
    const [objects, logs] = [natsObjects(this), natsLogs(this)];
    this.objects = objects;
    this.logs = logs;
    this.blobs = {
      ...objects,
      ...logs,
      removeUnder: (prefixes) => logs.removeUnder(prefixes).then(() => objects.removeUnder(prefixes)),
    };
  }

  readonly track = <T>(begin: () => Promise<T>): Promise<T> => {
    if (this.closing) return Promise.reject(closedError());
    const write = begin();
    this.writes.run(write);
    return write;
  };

  bucket(name: string, use: BucketUse): NatsBucket {
    return new NatsBucket(this, name, use);
  }

  async declare(name: string, { keyTtl }: BucketTraits): Promise<void> {
    const { stream, expiry } = this.bucket(name, keyTtl ? "expiring" : "plain");
    const patience = new Patience(this.link);
    if (keyTtl) await expiry.enable(patience);
    else await stream.provide(patience);
  }

  async describe(name: string): Promise<BucketTraits | undefined> {
    const config = await this.configOf(name);
    return config && { keyTtl: letsKeysExpire(config) };
  }

  configOf(name: string): Promise<StreamConfig | undefined> {
    return this.bucket(name, "foreign").stream.describe(new Patience(this.link));
  }

  /** The servers give room back by themselves. */
  async reclaim(): Promise<void> {}

  examine(options: ExamineOptions): Promise<Observation[]> {
    return examineServers(this.link, options);
  }

  async provision(): Promise<void> {
    const patience = new Patience(this.link);
    await Promise.all([this.objects, this.logs, this.queue].map(({ stream }) => stream.provide(patience)));
  }

  /** Blobs are read before the buckets, in case retention removes one, and after them, for those that are new. */
  async *dump({ first, except }: DumpOptions): AsyncGenerator<Piece[]> {
    const copied = new Set<string>();
    yield* this.blobsBesides(copied);
    const { own, foreign } = ownBuckets(this.link, await listStreams(this.link));
    yield foreign.map((name) => ({ kind: "left out", name, why: "foreign" }));
    own.sort((a, b) => Number(b.name === first) - Number(a.name === first));
    for (const { name, keyTtl } of own) {
      if (name === except) continue;
      yield [{ kind: "bucket", name, keyTtl }];
      yield* this.bucket(name, "foreign").dump(name);
    }
    const unread = yield* this.blobsBesides(copied);
    // One that is still there was not just being removed.
    const damaged = unread.size > 0 ? (await this.objects.names("")).filter((name) => unread.has(name)) : [];
    yield damaged.map((name) => ({ kind: "left out", name, why: "damaged" }));
    yield* this.logs.dump();
  }

  /** Gives the names of those that it could not read. */
  private async *blobsBesides(copied: Set<string>): AsyncGenerator<Piece[], Set<string>> {
    const unread = new Set<string>();
    for (const name of await this.objects.names("")) {
      if (copied.has(name)) continue;
      const bytes = await this.objects.get(name);
      (bytes ? copied : unread).add(name);
      if (bytes) yield [{ kind: "blob", name, bytes }];
    }
    return unread;
  }

  close(): Promise<void> {
    this.watches.close();
    this.closing ??= this.writesEnded().then(() => this.link.close());
    return this.closing;
  }

  private async writesEnded(): Promise<void> {
    let timer: NodeJS.Timeout | undefined;
    await new Promise<void>((resolve) => {
      timer = setTimeout(resolve, closeLimitMs);
      void this.writes.idle().then(resolve);
    });
    clearTimeout(timer);
  }
}

async function checkFormat(store: NatsStore, bucket: string, create: boolean): Promise<void> {
  const config = await store.configOf(bucket);
  if (!config && !create) throw noStoreError(store.location);
  const version = Number(config?.metadata?.[formatKey]);
  if (!(version > formatVersion)) return;
  throw new StoreError(
    `the store at ${store.location} has format ${version}, and this freshet reads up to format ${formatVersion}; upgrade freshet`,
  );
}

export async function openNatsStore(
  address: NatsAddress,
  {
    create,
    mainBucket,
    obstruction,
  }: { readonly create: boolean; readonly mainBucket?: string; readonly obstruction?: Obstruction | undefined },
): Promise<Store> {
  const store = new NatsStore(await Link.open(address, obstruction));
  try {
    if (mainBucket !== undefined) await checkFormat(store, mainBucket, create);
    return store;
  } catch (error) {
    await store.close();
    throw error;
  }
}
