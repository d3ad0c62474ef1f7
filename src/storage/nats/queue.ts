// A JetStream work queue, with one durable consumer for each pool. It is kept in memory, since lost offers are
// repeated. Each id has its own subject, so a repeated offer replaces the one that waits.

import { createHash } from "node:crypto";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import type { Queue } from "../contract/queue.js";
import type { NatsClient } from "./client.js";
import { QueuePuller } from "./queue-puller.js";
import { errorCodes, NatsStream, refusal } from "./stream.js";
import { offerStream, offerSubjects, writePrefix } from "./subjects.js";

const second = 1e9;
const checkEveryMs = 5000;

interface Pool {
  readonly consumer: string;
  /** The sequence of each id's message, once the server has replied. */
  readonly sent: Map<string, Promise<number | undefined>>;
  checkedAt: number;
  isChecking: boolean;
  /** A permanent error, such as a missing permission. The next offer throws it. */
  error?: unknown;
  puller?: QueuePuller;
}

const tokenOf = (text: string): string => createHash("sha1").update(text).digest("base64url");

export class NatsQueue implements Queue<string> {
  readonly stream: NatsStream;
  private readonly prefix: string;
  private readonly pools = new Map<string, Pool>();

  constructor(private readonly nats: NatsClient) {
    this.prefix = nats.fullName(offerSubjects);
    this.stream = new NatsStream(nats, nats.fullName(offerStream), () => ({
      subjects: [`${this.prefix}.>`],
      retention: "workqueue",
      storage: "memory",
      discard: "old",
      max_msgs_per_subject: 1,
      // An offer that nobody repeats is no longer needed.
      max_age: 60 * second,
    }));
  }

  get messageBytesMax(): number {
    return this.nats.dataBytesMax;
  }

  offer(name: string, id: string, message: string): void {
    const pool = this.poolOf(name);
    if (pool.error) throw pool.error;
    // A repeated offer may mean that the first found no consumer.
    if (pool.checkedAt === -Infinity || pool.sent.has(id)) this.check(pool);
    const sending = this.send(pool, id, message).catch((error) => {
      pool.error = error;
      return undefined;
    });
    pool.sent.set(id, sending);
  }

  withdraw(name: string, id: string): boolean {
    const { sent } = this.poolOf(name);
    const remove = (seq: number | undefined): unknown =>
      seq &&
      this.nats.request({
        subject: this.stream.subject("STREAM.MSG.DELETE"),
        data: JSON.stringify({ seq, no_erase: true }),
        deadline: Infinity,
      });
    sent
      .get(id)
      ?.then(remove)
      .catch(() => {});
    return sent.delete(id);
  }

  forget(name: string, id: string): void {
    this.poolOf(name).sent.delete(id);
  }

  take(name: string, signal: AbortSignal, room = 1): Promise<string | undefined> {
    const pool = this.poolOf(name);
    pool.puller ??= new QueuePuller(this.stream, pool.consumer);
    return pool.puller.take(signal, room);
  }

  private poolOf(name: string): Pool {
    return getOrCreate(this.pools, name, () => ({
      consumer: /^[\w-]{1,24}$/.test(name) ? name : tokenOf(name),
      sent: new Map(),
      checkedAt: -Infinity,
      isChecking: false,
    }));
  }

  private async send({ consumer }: Pool, id: string, data: string): Promise<number | undefined> {
    const subject = `${writePrefix(this.nats.remoteDomain)}${this.prefix}.${consumer}.${tokenOf(id)}`;
    const response = await this.nats.request({ subject, data, deadline: Infinity });
    return typeof response === "string" ? undefined : response.json<{ seq?: number }>().seq;
  }

  private check(pool: Pool): void {
    if (pool.isChecking || performance.now() - pool.checkedAt < checkEveryMs) return;
    pool.isChecking = true;
    this.ensureConsumer(pool.consumer)
      .catch((error) => {
        pool.error = error;
      })
      .finally(() => Object.assign(pool, { isChecking: false, checkedAt: performance.now() }));
  }

  /** Creates a missing consumer or stream. A single server forgets both when it restarts. */
  private async ensureConsumer(consumer: string): Promise<void> {
    const { stream } = this;
    const filter = `${this.prefix}.${consumer}.*`;
    const config = {
      durable_name: consumer,
      filter_subject: filter,
      ack_policy: "explicit",
      // A frozen worker's pull still gets offers, which others then get after this long.
      ack_wait: 2 * second,
      max_ack_pending: -1,
      max_waiting: 100_000,
    };
    for (const retry = stream.newBudget(); ; ) {
      let reply = await stream.request("CONSUMER.INFO", {}, retry, `.${consumer}`);
      if (reply?.error?.err_code === errorCodes.noConsumer) {
        const body = { stream_name: stream.name, config };
        reply = await stream.request("CONSUMER.CREATE", body, retry, `.${consumer}.${filter}`);
      }
      if (!reply) await stream.createIfMissing(retry);
      else if (!reply.error) return;
      else if (reply.error.code < 500) throw refusal(reply.error);
      else await retry.wait(reply.error.description);
    }
  }
}
