// Configures a bucket so that its revisions rise and its keys expire as the store's contract says.

import { DeniedError, StoreError } from "../contract/errors.js";
import { revisionAt } from "../revisions.js";
import type { BucketUse } from "../store.js";
import { gainsFromBatches } from "./batcher.js";
import type { NatsClient } from "./client.js";
import type { Delivery } from "./consumer.js";
import { Publisher } from "./publisher.js";
import type { RetryBudget } from "./retry-budget.js";
import { ignoreDenied, NatsStream, type StreamConfig } from "./stream.js";
import { isRegistered, nameStream, nameSubjects } from "./subjects.js";

/** How long a delete marker stays. A watcher that is away for longer works out which keys went. */
export const markerSeconds = 600;

const expirySettings = { allow_msg_ttl: true, subject_delete_marker_ttl: markerSeconds * 1e9 };
const namesBytes = 2 ** 18;

/** Throws if the server is too old for expiry. It would accept a time to live, and keep the key for ever. */
function checkVersion(nats: NatsClient): void {
  if (nats.isAtLeast(2, 11)) return;
  const { server, address } = nats;
  throw new StoreError(
    `keys that expire need nats-server 2.11 or later, and ${address.location} runs ${server.version}; upgrade it`,
  );
}

/**
 * Registers a bucket's name in a stream. Returns true if the name is known to be new, which it cannot be without
 * permission or space. A new state can begin at revision 1, but a recreated one must continue above its old revisions.
 */
async function registerBucket(nats: NatsClient, name: string): Promise<boolean> {
  // Only keys and objects can be written across a domain's border.
  if (!isRegistered(name) || nats.remoteDomain !== undefined) return false;
  const subjects = nats.fullName(nameSubjects);
  const config = { subjects: [`${subjects}.>`], max_bytes: namesBytes };
  const stream = new NatsStream(nats, nats.fullName(nameStream), () => config);
  try {
    await stream.createIfMissing();
    const write = { subject: `${subjects}.${name}`, data: new Uint8Array(), expect: 0, failsWhenFull: true };
    return (await new Publisher(stream).publish(write)) !== "conflict";
  } catch (error) {
    if (!(error instanceof StoreError)) throw error;
    return false;
  }
}

export async function bucketConfig(nats: NatsClient, name: string, use: BucketUse): Promise<StreamConfig> {
  const isNew = use === "tidy" || (await registerBucket(nats, name));
  if (use === "expiring") checkVersion(nats);
  return {
    first_seq: Math.max(nats.leastRevision, isNew ? 0 : revisionAt(Date.now())) + 1,
    subjects: [`$KV.${nats.fullName(name)}.>`],
    max_msgs_per_subject: 1,
    allow_rollup_hdrs: true,
    allow_direct: true,
    deny_delete: true,
    ...(use === "expiring" && expirySettings),
    // Only delete markers expire here. The server writes none of its own, so it cannot erase a write.
    ...(use === "tidy" && { allow_msg_ttl: true }),
    ...(use === "tidy" && gainsFromBatches(nats) && { allow_atomic: true }),
  };
}

export const letsKeysExpire = (config: StreamConfig): boolean =>
  config.allow_msg_ttl === true && Boolean(config.subject_delete_marker_ttl);

const unitMs: Readonly<Record<string, number>> = { h: 3_600_000, m: 60_000, s: 1000, "": 1000, ms: 1 };

/** Returns when a message expires. Its time to live is in seconds, or in Go's format: `1m30s`. */
export function expiryOf({ message, writtenAtMs }: Delivery): number | undefined {
  const parts = [...(message.headers?.get("Nats-TTL") ?? "").matchAll(/([\d.]+)([a-z]*)/g)];
  const ttlMs = parts.reduce((sum, [, count, unit = ""]) => sum + Number(count) * (unitMs[unit] ?? 0), 0);
  return ttlMs > 0 ? Math.round(writtenAtMs + ttlMs) : undefined;
}

export class Expiry {
  private prepared?: Promise<void>;
  private maxAgeMs = 0;

  constructor(
    private readonly stream: NatsStream,
    private readonly bucket: string,
  ) {}

  /** Prepares the bucket for a write with a time to live. A user who may not inspect it has to trust its creator. */
  async prepare(ttlMs: number, retry: RetryBudget): Promise<void> {
    checkVersion(this.stream.nats);
    await retry.join(() => {
      this.prepared ??= this.enable(retry)
        .catch(ignoreDenied("STREAM.INFO"))
        .catch((error) => {
          this.prepared = undefined;
          throw error;
        });
      return this.prepared;
    });
    if (this.maxAgeMs === 0 || ttlMs <= this.maxAgeMs) return;
    this.prepared = undefined;
    throw new StoreError(
      `its bucket removes every key after ${this.maxAgeMs} ms, which is less than ${ttlMs} ms; raise its max_age, or clear it`,
    );
  }

  /** Creates the bucket, or turns on expiry in it. */
  async enable(retry = this.stream.newBudget()): Promise<void> {
    const { stream } = this;
    checkVersion(stream.nats);
    let config = await stream.describe(retry);
    while (!config) {
      await stream.createIfMissing(retry);
      config = await stream.describe(retry);
    }
    if (config.max_msgs_per_subject !== 1) {
      throw new StoreError(
        `its bucket keeps ${config.max_msgs_per_subject} values for each key, and an older one would come back ` +
          "when the latest expires; set its history to 1",
      );
    }
    // Whoever created this bucket did not register it.
    if (!config.first_seq) await registerBucket(stream.nats, this.bucket);
    this.maxAgeMs = (config.max_age ?? 0) / 1e6;
    if (letsKeysExpire(config)) return;
    await stream.call("STREAM.UPDATE", { ...config, ...expirySettings }, retry).catch((error) => {
      throw error instanceof DeniedError
        ? new DeniedError(`${this.refused().message} (${error.subject})`, error.subject)
        : error;
    });
  }

  refused(): StoreError {
    this.prepared = undefined;
    const advice = 'run "freshet state declare MODULE.STATE --key-ttl" as a user who may update it';
    return new StoreError(`its bucket was created without expiry for keys; ${advice}`);
  }
}
