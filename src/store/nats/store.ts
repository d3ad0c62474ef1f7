// A store on NATS JetStream, which any number of machines share.
import { Background } from "../../model/background.js";
import type { NatsAddress } from "../nats-address.js";
import {
  type Blobs,
  type BucketTraits,
  type BucketUse,
  closedError,
  noStoreError,
  type Observation,
  type Store,
  StoreError,
} from "../store.js";
import { Watches } from "../watch.js";
import { natsBlobs } from "./blobs.js";
import { NatsBucket, type Shared } from "./bucket.js";
import { letsKeysExpire } from "./expiry.js";
import { Link } from "./link.js";
import { Patience } from "./patience.js";
import { formatKey, formatVersion, type StreamConfig } from "./stream.js";

/** Closing waits this long for the writes in flight. Those that are left then fail. */
const closeLimitMs = 5000;

class NatsStore implements Store, Shared {
  readonly location: string;
  readonly blobs: Blobs;
  readonly watches = new Watches();
  /** A write's failure is its caller's to hear. */
  private readonly writes = new Background(() => {});
  private closing: Promise<void> | undefined;

  constructor(readonly link: Link) {
    this.location = link.address.location;
    this.blobs = natsBlobs(this);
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
    else if (!(await stream.describe(patience))) await stream.make(patience);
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

  async examine(): Promise<Observation[]> {
    const message = "on NATS, a power cut can lose acknowledged writes unless the servers have sync_interval: always";
    return [{ check: "durability", level: "warning", message }];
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
  { create, mainBucket }: { readonly create: boolean; readonly mainBucket?: string },
): Promise<Store> {
  const store = new NatsStore(await Link.open(address));
  try {
    if (mainBucket !== undefined) await checkFormat(store, mainBucket, create);
    return store;
  } catch (error) {
    await store.close();
    throw error;
  }
}
