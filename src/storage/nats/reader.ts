// Reads a stream's messages in order and once each, through any number of consumers. A consumer may be on a replica
// that is behind or cut off, so the reader asks the stream's leader whether it has everything.

import { DeniedError, StoreError } from "../contract/errors.js";
import type { FeedBatch } from "../watch.js";
import { Consumer, type ConsumerSpec, type Delivery } from "./consumer.js";
import type { RetryBudget } from "./retry-budget.js";
import { errorCodes, ignoreDenied, type MessageQuery, type NatsStream, refusal } from "./stream.js";

interface ReadBatch extends Omit<FeedBatch, "changes"> {
  readonly deliveries: readonly Delivery[];
}

/** The shortest life of a delete marker. */
const markerMinMs = 1000;
const missReportMs = 10_000;
const missingPollMs = 250;
/** How long a replica may lag before its stream counts as replaced. */
const replacedMs = 5000;

const replaced = (): StoreError =>
  new StoreError("its bucket was deleted, or recreated, or has lost writes; start the watch again");

export class StreamReader {
  /** The last sequence delivered. */
  private cursor?: number;
  private cursorWrittenAtMs = Infinity;
  /** The leader's last matching sequence when the reading began. */
  private goal?: number;
  private consumer?: Consumer;
  private hasExisted = false;
  private hasCaughtUp = false;
  private mayAskLeader = true;
  private inSyncAt = performance.now();
  private missReportedAt = performance.now();
  private hasLagged = false;
  private wasBroken = false;
  /** A sequence that the leader had when the consumer last reported no messages. */
  private awaited = 0;
  private isClosed = false;

  constructor(
    private readonly stream: NatsStream,
    private readonly spec: ConsumerSpec,
  ) {
    if (typeof spec.from === "number") this.cursor = spec.from;
  }

  static async *each(stream: NatsStream, spec: ConsumerSpec): AsyncGenerator<ReadBatch> {
    const reader = new StreamReader(stream, spec);
    try {
      if (await reader.findsNothing()) yield reader.toBatch([], true);
      for (;;) yield await reader.next();
    } finally {
      reader.close();
    }
  }

  /** Calls `take` with the headers of each existing message, and perhaps of some newer ones. */
  static async all(stream: NatsStream, spec: ConsumerSpec, take: (delivery: Delivery) => void): Promise<void> {
    for await (const { deliveries, isCaughtUp } of StreamReader.each(stream, { ...spec, headersOnly: true })) {
      deliveries.forEach(take);
      if (isCaughtUp) return;
    }
  }

  /** Waits for messages. Also returns on first catching up, and on catching up after it may have missed some. */
  async next(): Promise<ReadBatch> {
    for (let retry = this.newBudget(); ; ) {
      if (this.isClosed) throw new StoreError("the reading was stopped");
      const isNew = !this.consumer;
      const consumer = this.consumer ?? (await this.open(retry));
      if (!consumer) {
        if (!this.hasCaughtUp) return this.toBatch([], true);
        await this.stream.nats.pause(missingPollMs);
        retry = this.newBudget();
        continue;
      }
      if (consumer.isBetweenPulls && performance.now() - this.inSyncAt > markerMinMs) this.hasLagged = true;
      // The server may have reported the end while the caller was busy.
      const mayBeThrough = isNew || (!this.hasCaughtUp && consumer.hasReachedEnd && !this.lacksAwaited);
      const arrived = mayBeThrough && consumer.isDrained ? [] : await consumer.next(!this.hasCaughtUp);
      this.inSyncAt = Math.max(this.inSyncAt, consumer.inSyncAt);

      const deliveries = arrived === "broken" ? [] : this.advance(arrived);
      if (deliveries.length > 0) return this.toBatch(deliveries, consumer.isDrained && (await this.hasAll(consumer)));
      const mustReport = !this.hasCaughtUp || this.wasBroken || this.hasLagged;
      const state = arrived === "broken" ? arrived : await this.checkIdle(consumer, mustReport, retry);
      if (state === "broken") {
        this.dropConsumer();
        await retry.wait("its consumer does not answer");
      } else if (state === "in sync") {
        if (mustReport) return this.toBatch([], true);
        retry = this.newBudget();
      }
    }
  }

  /** Returns the stream's last sequence, unless some messages up to it have not been delivered. */
  async sequenceReached(): Promise<number | undefined> {
    const retry = this.newBudget();
    const last = await this.lastSequence(retry);
    return (await this.nextAtLeader(retry)) === 0 ? last : undefined;
  }

  /** Returns the last sequence that the stream has used, whether or not its message still exists. */
  private async lastSequence(retry: RetryBudget): Promise<number> {
    const consumer = await Consumer.open(this.stream, { ...this.spec, from: "now" }, retry);
    if (!consumer) throw replaced();
    consumer.close();
    return consumer.start;
  }

  /** @throws StoreError for a message that is before the cursor but was written later, which means a new stream. */
  checkContinuity({ sequence, writtenAtMs }: Delivery): void {
    if (sequence <= (this.cursor ?? 0) && writtenAtMs > this.cursorWrittenAtMs) throw replaced();
  }

  close(): void {
    this.isClosed = true;
    this.dropConsumer();
  }

  private get lacksAwaited(): boolean {
    return this.awaited > (this.cursor ?? 0);
  }

  private newBudget(): RetryBudget {
    return this.stream.newBudget(() => this.isClosed);
  }

  /** Returns true if nothing matches. That saves creating a consumer, which a whole cluster has to agree on. */
  private async findsNothing(): Promise<boolean> {
    this.goal = await this.askLeader({ last_by_subj: this.spec.filter }, this.newBudget());
    return this.goal === 0 && this.mayAskLeader;
  }

  private async open(retry: RetryBudget): Promise<Consumer | undefined> {
    const { stream, spec } = this;
    if (this.hasExisted) await this.checkNotReplaced(retry);
    this.goal ??= await this.askLeader({ last_by_subj: spec.filter }, retry);
    if (spec.from === "now" && this.mayAskLeader) this.cursor ??= this.goal;
    const consumer = await Consumer.open(stream, { ...spec, from: this.cursor ?? spec.from }, retry);
    if (!consumer) {
      if (this.hasExisted) throw replaced();
      if (!stream.isOurs) return undefined;
      await stream.createIfMissing(retry);
      return this.open(retry);
    }
    if (spec.from === "now") this.cursor ??= consumer.start;
    this.hasExisted = true;
    this.consumer = consumer;
    if (this.isClosed) this.dropConsumer();
    return consumer;
  }

  private async checkNotReplaced(retry: RetryBudget): Promise<void> {
    for (let behindSince: number | undefined; (await this.lastSequence(retry)) < (this.cursor ?? 0); ) {
      behindSince ??= performance.now();
      if (performance.now() - behindSince > replacedMs) throw replaced();
      await retry.wait("its replica is behind");
    }
    // A bucket that freshet recreated begins above the old one. A user who may not inspect it just sees keys change.
    const config = await this.stream.describe(retry).catch(ignoreDenied("STREAM.INFO"));
    if (this.cursor && (config?.first_seq ?? 0) > this.cursor + 1) throw replaced();
  }

  private dropConsumer(): void {
    this.consumer?.close();
    this.consumer = undefined;
    this.wasBroken = true;
    this.awaited = 0;
  }

  private advance(arrived: readonly Delivery[]): readonly Delivery[] {
    const last = arrived.at(-1);
    if (!last) return arrived;
    this.cursor = last.sequence;
    this.cursorWrittenAtMs = last.writtenAtMs;
    this.stream.saw(last.sequence, "any replica");
    return arrived;
  }

  /** Returns true once the goal is read. The first read must also reach the end, as overwritten keys move past it. */
  private isThrough(consumer: Consumer): boolean {
    return (this.cursor ?? 0) >= (this.goal ?? 0) && (this.hasCaughtUp || consumer.hasReachedEnd);
  }

  private async hasAll(consumer: Consumer): Promise<boolean> {
    return this.isThrough(consumer) || (await this.nextAtLeader(this.newBudget())) === 0;
  }

  /** Checks an idle consumer with the leader, when a pull has run out or a caller waits for the end. */
  private async checkIdle(
    consumer: Consumer,
    mustReport: boolean,
    retry: RetryBudget,
  ): Promise<"in sync" | "behind" | "broken"> {
    if (!consumer.isDrained) return "behind";
    if (this.lacksAwaited) return "broken";
    if (mustReport ? !this.wasBroken && this.isThrough(consumer) : !consumer.isBetweenPulls) return "in sync";
    this.awaited = await this.nextAtLeader(retry);
    return this.awaited === 0 ? "in sync" : "behind";
  }

  private nextAtLeader(retry: RetryBudget): Promise<number> {
    return this.askLeader({ seq: (this.cursor ?? 0) + 1, next_by_subj: this.spec.filter }, retry);
  }

  /** Returns a message's sequence at the leader, or 0. A user who may watch but not get has to trust the consumer. */
  private async askLeader(query: MessageQuery, retry: RetryBudget): Promise<number> {
    if (!this.mayAskLeader) return 0;
    try {
      if ("last_by_subj" in query) await this.stream.leaderCaughtUp(retry);
      const reply = await this.stream.request<{ message?: { seq: number } }>("STREAM.MSG.GET", query, retry);
      if (!reply && this.hasExisted) throw replaced();
      if (reply?.error && reply.error.err_code !== errorCodes.noMessage) throw refusal(reply.error);
      return reply?.message?.seq ?? 0;
    } catch (error) {
      if (!(error instanceof DeniedError)) throw error;
      this.mayAskLeader = false;
      return 0;
    }
  }

  private toBatch(deliveries: readonly Delivery[], isCaughtUp: boolean): ReadBatch {
    const now = performance.now();
    const mayHaveMissed =
      this.wasBroken || (this.hasLagged && (isCaughtUp || now - this.missReportedAt > missReportMs));
    if (mayHaveMissed) {
      this.missReportedAt = now;
      this.wasBroken = this.hasLagged = false;
    }
    this.hasCaughtUp ||= isCaughtUp;
    return { deliveries, isCaughtUp, isPastStart: (this.cursor ?? 0) >= (this.goal ?? 0), mayHaveMissed };
  }
}
