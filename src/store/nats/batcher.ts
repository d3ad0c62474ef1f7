// Group commit on NATS. A single server that syncs does so for each write, but only a few times for an atomic batch.
import { randomUUID } from "node:crypto";
import { type MsgHdrs, headers as newHeaders } from "@nats-io/transport-node";
import type { Answer, Link, Request } from "./link.js";
import { faults, type missReasons, type Reply } from "./stream.js";

/** The result of sending a write once. */
export type Receipt = Reply<{ readonly seq: number; readonly duplicate?: true }> | keyof typeof missReasons;

export interface Sending extends Request {
  readonly headers: MsgHdrs;
  /** True for a first try that is neither a delete marker nor an expiring value. */
  readonly isPlain: boolean;
}

interface Gathered {
  readonly write: Sending;
  readonly settle: (receipt: Receipt | Promise<Receipt>) => void;
}

/** A batch costs the server as much as some twenty synced writes. */
const batchMin = 24;
/** The server's default limit. */
const batchMax = 1000;
const batchBytesMax = 1_000_000;
/** With this many writes unanswered, the server is behind, and later writes queue until it has caught up. */
const behindAt = 8;
/** A server drops a batch that passes its limits, and so reports it as incomplete at the end. */
const overLimits = new Set<unknown>([faults.batchIncomplete, faults.batchTooLarge, faults.tooManyBatches]);
/** The server checks for these before it stores any of a batch. After another error, it may have stored some. */
const refusedWhole = new Set<unknown>([faults.wrongRevision, faults.sameKeyInFlight, faults.noBatches, ...overLimits]);

const receiptOf = (answer: Answer): Receipt => (typeof answer === "string" ? answer : JSON.parse(answer.string()));

/** Older servers sync each write of a batch too, and a cluster's log already shares its syncs. */
export const gainsFromBatches = (link: Link): boolean => link.isAlone && link.isAtLeast(2, 15);

/** Sends the writes of one stream in the order of the calls. Each succeeds or fails as if it were sent alone. */
export class Batcher {
  private readonly gathered: Gathered[] = [];
  private unanswered = 0;
  private isSending = false;
  private lengthMax = batchMax;

  constructor(
    private readonly link: Link,
    /** Turns false if the stream was created without batches, or the server takes none of a useful size. */
    private isWanted: boolean,
  ) {}

  send(write: Sending): Promise<Receipt> {
    if (!this.isSending && !(this.isWanted && gainsFromBatches(this.link))) return this.sendAlone(write);
    if (!this.isSending) process.nextTick(() => void this.sendGathered());
    this.isSending = true;
    return new Promise((settle) => this.gathered.push({ write, settle }));
  }

  private async sendGathered(): Promise<void> {
    while (this.gathered.length > 0) {
      const round = this.gathered.splice(0, this.roundLength());
      const writes = round.map(({ write }) => write);
      const isBatch = this.isWanted && writes.length >= batchMin && writes.every(({ isPlain }) => isPlain);
      const receipts = (isBatch && (await this.sendBatch(writes))) || writes.map((write) => this.sendAlone(write));
      for (const [at, { settle }] of round.entries()) settle(receipts[at] as Receipt);
      if (isBatch || this.unanswered >= behindAt) await Promise.allSettled(receipts).then(nextTurn);
    }
    this.isSending = false;
  }

  private roundLength(): number {
    let bytes = 0;
    const end = this.gathered.findIndex(({ write }, at) => {
      bytes += write.data.length;
      return at === this.lengthMax || (at > 0 && bytes > batchBytesMax);
    });
    return end === -1 ? this.gathered.length : end;
  }

  private async sendAlone(write: Sending): Promise<Receipt> {
    this.unanswered++;
    try {
      return receiptOf(await this.link.request(write));
    } finally {
      this.unanswered--;
    }
  }

  /** Sends an atomic batch. Returns undefined if none of its writes was stored. */
  private async sendBatch(writes: readonly Sending[]): Promise<Receipt[] | undefined> {
    const id = randomUUID();
    const parts = writes.map((write, at) => {
      const headers = newHeaders();
      for (const [name, [value = ""]] of write.headers) headers.append(name, value);
      headers.append("Nats-Batch-Id", id);
      headers.append("Nats-Batch-Sequence", `${at + 1}`);
      return { ...write, headers };
    });
    const last = parts.pop() as Sending;
    last.headers.append("Nats-Batch-Commit", "1");
    try {
      for (const { subject, data, headers } of parts) this.link.tell(subject, data, headers);
    } catch {
      // Sent alone, each write gets its own error.
      return undefined;
    }
    const deadline = Math.min(...writes.map((write) => write.deadline));
    const receipt = await this.link.request({ ...last, deadline }).then(receiptOf, () => "unsent" as const);
    if (receipt === "unsent" || receipt === "unheard") return undefined;
    if (receipt !== "lost" && !receipt.error) return writes.map((_, at) => ({ seq: receipt.seq - parts.length + at }));
    const code = receipt !== "lost" && receipt.error?.err_code;
    if (overLimits.has(code)) this.lengthMax = writes.length >> 1;
    if (code === faults.noBatches || this.lengthMax < batchMin) this.isWanted = false;
    return refusedWhole.has(code) ? undefined : writes.map(() => "lost");
  }
}

/** Waits for the writes that a reply leads to, so that they join the queue. */
const nextTurn = (): Promise<void> => new Promise(setImmediate);
