// A store on NATS JetStream, which any number of machines share.

import { setTimeout as sleep } from "node:timers/promises";
import { limits } from "../../core/limits.js";
import { Background } from "../../util/async/background.js";
import type {
  BucketSettings,
  DiagnoseOptions,
  DoctorCheck,
  DumpItem,
  DumpOptions,
} from "../contract/administration.js";
import { closedError, DamagedError, noStoreError } from "../contract/errors.js";
import { checkFormat } from "../format.js";
import type { OpenStoreOptions } from "../location.js";
import type { NatsAddress } from "../nats-address.js";
import type { BucketUse, Store } from "../store.js";
import { Watches } from "../watch.js";
import { NatsBucket, type StoreContext } from "./bucket.js";
import { letsKeysExpire } from "./bucket-setup.js";
import { NatsClient } from "./client.js";
import { diagnoseServers } from "./diagnose.js";
import { listBuckets } from "./list-streams.js";
import { type NatsLogs, natsLogs } from "./logs.js";
import { natsObjects, type Objects } from "./objects.js";
import { overflowPrefix } from "./overflow.js";
import { NatsQueue } from "./queue.js";
import { RetryBudget } from "./retry-budget.js";
import { formatKey, ignoreDenied, type NatsStream } from "./stream.js";

/** How long closing waits for the writes in flight, which then fail. */
const closeLimitMs = 5000;

class NatsStore implements Store, StoreContext {
  readonly location: string;
  readonly queue: NatsQueue;
  readonly watches = new Watches();
  readonly blobs: Objects;
  readonly logs: NatsLogs;
  /** The writes in flight. Failures are ignored here, since each write's caller receives them. */
  private readonly writes = new Background(() => {});
  private readonly recordBuckets = new Set<string>();
  private closing?: Promise<void>;

  constructor(
    readonly nats: NatsClient,
    private readonly keepsReserve: boolean,
  ) {
    this.location = nats.address.location;
    this.queue = new NatsQueue(nats);
    this.blobs = natsObjects(this);
    this.logs = natsLogs(this);
    if (keepsReserve) nats.reserve = this.blobs.reserve;
  }

  readonly track = <T>(begin: () => Promise<T>): Promise<T> => {
    if (this.closing) return Promise.reject(closedError());
    const write = begin();
    this.writes.run(write);
    return write;
  };

  readonly keepReserve = async (): Promise<void> => {
    if (!this.keepsReserve || (await this.blobs.reserve.ensure())) return;
    await new RetryBudget(this.nats).waitForSpace("what is left is reserved for deletes");
  };

  bucket(name: string, use: BucketUse): NatsBucket {
    if (use === "tidy") this.recordBuckets.add(name);
    return new NatsBucket(this, name, use);
  }

  async declare(name: string, { keyTtl }: BucketSettings): Promise<void> {
    const { stream, expiry } = this.bucket(name, keyTtl ? "expiring" : "plain");
    await (keyTtl ? expiry.enable() : stream.ensureExists());
  }

  async describe(name: string): Promise<BucketSettings | undefined> {
    const config = await this.streamOf(name).describe();
    return config && { keyTtl: letsKeysExpire(config) };
  }

  streamOf(bucket: string): NatsStream {
    return this.bucket(bucket, "foreign").stream;
  }

  /** Raises revisions by purging up to a sequence that a stream has not reached, from which it then continues. */
  async raiseRevisions(buckets: readonly string[], revision: number): Promise<void> {
    this.nats.leastRevision = revision;
    for (const name of buckets) {
      if (((await this.lastRevision(name)) ?? Infinity) >= revision) continue;
      await this.streamOf(name).purge({ seq: revision + 1 });
    }
  }

  private async lastRevision(bucket: string): Promise<number | undefined> {
    return (await this.streamOf(bucket).info())?.state.last_seq;
  }

  /** Sweeps overflow blobs, and enlarges streams for users who may not. The servers free space themselves. */
  async reclaim(): Promise<void> {
    const buckets = [...this.recordBuckets].map((name) => this.bucket(name, "tidy"));
    if (this.nats.dataBytesMax < limits.stateValueBytes) for (const { overflow } of buckets) await overflow.sweep();
    for (const { stream } of [...buckets, this.blobs, this.logs]) await stream.grow({});
    if (this.blobs.reserve.wasReleased) await this.blobs.reserve.restore();
  }

  diagnose(options: DiagnoseOptions): Promise<DoctorCheck[]> {
    return diagnoseServers(this.nats, options);
  }

  async provision(): Promise<void> {
    await Promise.all([this.blobs, this.logs, this.queue].map(({ stream }) => stream.ensureExists()));
  }

  /** Dumps the store. Reads blobs before the buckets, in case retention removes one, and then again for new ones. */
  async *dump({ first, except, skipsDenied }: DumpOptions): AsyncGenerator<DumpItem[]> {
    const copied = new Set<string>();
    yield* this.blobsBesides(copied);
    const { own, foreign } = await listBuckets(this.nats);
    yield foreign.map((name) => ({ kind: "left out", name, why: "foreign" }));
    own.sort((a, b) => Number(b.name === first) - Number(a.name === first));
    for (const { name, keyTtl } of own) {
      if (name === except) continue;
      if (skipsDenied && name !== first && !(await this.mayRead(name))) {
        yield [{ kind: "left out", name, why: "denied" }];
        continue;
      }
      yield [{ kind: "bucket", name, keyTtl, revision: await this.lastRevision(name) }];
      yield* this.bucket(name, "foreign").dump(name);
    }
    const damaged = yield* this.blobsBesides(copied);
    yield damaged.map((name) => ({ kind: "left out", name, why: "damaged" }));
    yield* this.logs.dump();
  }

  private async mayRead(bucket: string): Promise<boolean> {
    const reading = this.streamOf(bucket).last(">");
    return (await reading.then(() => true, ignoreDenied("STREAM.MSG.GET"))) ?? false;
  }

  /** Yields the blobs not in `copied`, and returns the damaged ones' names. */
  private async *blobsBesides(copied: Set<string>): AsyncGenerator<DumpItem[], string[]> {
    const damaged: string[] = [];
    for (const name of await this.blobs.names("")) {
      // An overflow blob is dumped as its record's value.
      if (copied.has(name) || name.startsWith(overflowPrefix)) continue;
      const bytes = await this.blobs.get(name).catch((error) => {
        if (!(error instanceof DamagedError)) throw error;
        damaged.push(name);
      });
      if (!bytes) continue;
      copied.add(name);
      yield [{ kind: "blob", name, bytes }];
    }
    return damaged;
  }

  close(): Promise<void> {
    this.watches.close();
    this.closing ??= Promise.race([this.writes.idle(), sleep(closeLimitMs, undefined, { ref: false })]).then(() =>
      this.nats.close(),
    );
    return this.closing;
  }
}

export async function openNatsStore(
  address: NatsAddress,
  { create, mainBucket, outageHandler, keepsReserve = false }: OpenStoreOptions,
): Promise<Store> {
  const store = new NatsStore(await NatsClient.open(address, outageHandler), keepsReserve);
  try {
    if (mainBucket === undefined) return store;
    const config = await store.streamOf(mainBucket).describe();
    if (!config && !create) throw noStoreError(store.location);
    checkFormat(store.location, Number(config?.metadata?.[formatKey]));
    return store;
  } catch (error) {
    await store.close();
    throw error;
  }
}
