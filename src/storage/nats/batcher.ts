// Group commit on NATS. A single server syncs for each write, but only a few times for an atomic batch.
import { randomUUID } from "node:crypto";
import type { MsgHdrs } from "@nats-io/transport-node";
import type { NatsClient, NatsRequest, NatsResponse } from "./client.js";
import { errorCodes, type missReasons, type Reply } from "./stream.js";

export type WriteReply = Reply<{ readonly seq: number; readonly duplicate?: true }> | keyof typeof missReasons;

export interface OutgoingWrite extends NatsRequest {
  readonly headers: MsgHdrs;
  /** True for a first try that is neither a delete marker nor an expiring value. */
  readonly isPlain: boolean;
}

interface QueuedWrite {
  readonly write: OutgoingWrite;
  readonly settle: (reply: WriteReply | Promise<WriteReply>) => void;
}

/** The fewest writes worth a batch, which costs the server as much as some twenty synced writes. */
const batchMin = 24;
/** The most writes in a batch, by the server's default. */
const batchMax = 1000;
const batchBytesMax = 1_000_000;
/** How many unanswered writes mean that the server is behind. Later writes queue until it has caught up. */
const behindAt = 8;
/** The errors of a batch past the server's limits. The server drops such a batch, and so may call it incomplete. */
const overLimits = new Set<unknown>([errorCodes.batchIncomplete, errorCodes.batchTooLarge, errorCodes.tooManyBatches]);
/** The errors that mean that none of a batch was stored. After any other, some of it may have been. */
const refusedWhole = new Set<unknown>([
  errorCodes.wrongRevision,
  errorCodes.sameKeyInFlight,
  errorCodes.noBatches,
  ...overLimits,
]);

const batchHeaders = { id: "Nats-Batch-Id", sequence: "Nats-Batch-Sequence", commit: "Nats-Batch-Commit" } as const;

const replyOf = (response: NatsResponse): WriteReply =>
  typeof response === "string" ? response : JSON.parse(response.string());

/** Returns true if batches save syncs. Older servers sync each write anyway, and a cluster already shares syncs. */
export const gainsFromBatches = (nats: NatsClient): boolean => nats.isStandalone && nats.isAtLeast(2, 15);

/** Sends the writes of one stream in the order of the calls. Each succeeds or fails as if it were sent alone. */
export class Batcher {
  private readonly queued: QueuedWrite[] = [];
  private unanswered = 0;
  private isSending = false;
  private lengthMax = batchMax;

  constructor(
    private readonly nats: NatsClient,
    /** Whether to batch. Turns false if the stream allows no batches, or the server takes none of a useful size. */
    private isEnabled: boolean,
  ) {}

  send(write: OutgoingWrite): Promise<WriteReply> {
    if (!this.isSending && !this.makesBatches) return this.sendAlone(write);
    if (!this.isSending) process.nextTick(() => void this.sendQueued());
    this.isSending = true;
    return new Promise((settle) => this.queued.push({ write, settle }));
  }

  /** Says how a commit of this many writes takes the fewest syncs. In the queue, it shares batches with others. */
  wayToSend(length: number): "alone" | "batch" | "queue" {
    if (!this.makesBatches) return "alone";
    if (length >= batchMin) return "batch";
    return this.unanswered >= behindAt || this.queued.length > 0 ? "queue" : "alone";
  }

  /** Sends writes as one batch, ahead of the queue. Returns undefined if none of them was stored. */
  async sendAtomically(writes: readonly OutgoingWrite[]): Promise<WriteReply[] | undefined> {
    const bytes = writes.reduce((sum, { data }) => sum + data.length, 0);
    return writes.length > this.lengthMax || bytes > batchBytesMax ? undefined : this.sendBatch(writes);
  }

  /** Sends a write at once, ahead of the queue. */
  async sendAlone(write: OutgoingWrite): Promise<WriteReply> {
    this.unanswered++;
    try {
      return replyOf(await this.nats.request(write));
    } finally {
      this.unanswered--;
    }
  }

  private get makesBatches(): boolean {
    return this.isEnabled && gainsFromBatches(this.nats);
  }

  private async sendQueued(): Promise<void> {
    while (this.queued.length > 0) {
      const round = this.queued.splice(0, this.roundLength());
      const writes = round.map(({ write }) => write);
      const isBatch = this.isEnabled && writes.length >= batchMin && writes.every(({ isPlain }) => isPlain);
      const replies =
        (isBatch && (await this.sendBatch(writes))) ||
        writes.map((write) => this.sendAlone(isBatch ? unbatched(write) : write));
      for (const [at, { settle }] of round.entries()) settle(replies[at] as WriteReply);
      if (isBatch || this.unanswered >= behindAt) await Promise.allSettled(replies).then(afterReplies);
    }
    this.isSending = false;
  }

  private roundLength(): number {
    let bytes = 0;
    const end = this.queued.findIndex(({ write }, at) => {
      bytes += write.data.length;
      return at === this.lengthMax || (at > 0 && bytes > batchBytesMax);
    });
    return end === -1 ? this.queued.length : end;
  }

  /** Sends an atomic batch. Returns undefined if none of it was stored. */
  private async sendBatch(writes: readonly OutgoingWrite[]): Promise<WriteReply[] | undefined> {
    const id = randomUUID();
    for (const [at, { headers }] of writes.entries()) {
      headers.append(batchHeaders.id, id);
      headers.append(batchHeaders.sequence, `${at + 1}`);
    }
    const [parts, last] = [writes.slice(0, -1), writes.at(-1) as OutgoingWrite];
    last.headers.append(batchHeaders.commit, "1");
    try {
      for (const { subject, data, headers } of parts) this.nats.publish(subject, data, headers);
    } catch {
      // Sent alone, each write gets its own error.
      return undefined;
    }
    const deadline = Math.min(...writes.map((write) => write.deadline));
    const reply = await this.nats.request({ ...last, deadline }).then(replyOf, () => "unsent" as const);
    if (reply === "unsent" || reply === "unheard") return undefined;
    if (reply !== "lost" && !reply.error) return writes.map((_, at) => ({ seq: reply.seq - parts.length + at }));
    const code = reply !== "lost" && reply.error?.err_code;
    if (overLimits.has(code)) this.lengthMax = writes.length >> 1;
    if (code === errorCodes.noBatches || this.lengthMax < batchMin) this.isEnabled = false;
    return refusedWhole.has(code) ? undefined : writes.map(() => "lost");
  }
}

function unbatched(write: OutgoingWrite): OutgoingWrite {
  for (const name of Object.values(batchHeaders)) write.headers.delete(name);
  return write;
}

/** Waits for the writes that a reply leads to, so that they join the queue. */
const afterReplies = (): Promise<void> => new Promise(setImmediate);
