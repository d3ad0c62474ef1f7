// Applies each write once, even if responses are lost. A write carries an id that the server remembers, but a restart
// forgets the ids of overwritten messages. So an unconditional write is sent again only when it is known not to have
// landed, and a conflict after a lost response counts only when it is known to be with someone else.
import { randomBytes } from "node:crypto";
import { headers } from "@nats-io/transport-node";
import { KeyedQueue } from "../../util/async/keyed-queue.js";
import { ignoring, messageOf } from "../../util/errors.js";
import { DeniedError, StoreError, UncertainWriteError } from "../contract/errors.js";
import { valueTooLarge } from "../validate.js";
import { Batcher, type OutgoingWrite, type WriteReply } from "./batcher.js";
import { fullError, type RetryBudget } from "./retry-budget.js";
import { type ApiError, errorCodes, headerOf, ignoreDenied, missReasons, type NatsStream, refusal } from "./stream.js";
import { writePrefix } from "./subjects.js";

export interface Message {
  readonly subject: string;
  readonly data: Uint8Array;
  /** The sequence of the subject's last message, or 0 for none. */
  readonly expect?: number;
  readonly headers?: Readonly<Record<string, string>>;
  readonly urgent?: boolean;
  /** Makes a write to full servers fail, even if there is an outage handler. */
  readonly failsWhenFull?: boolean;
}

export class NoTtlError extends StoreError {}

export type SendResult = number | ApiError | keyof typeof missReasons;

/** What was known just before a write first had a chance to land. */
interface BeforeWrite {
  readonly highest: number;
  readonly generation: number;
  readonly atMs: number;
  /** The server process that would remember the write, if it is standalone. */
  readonly serverId: string | undefined;
}

export interface PendingWrite {
  readonly write: Message;
  readonly id: string;
  readonly retry: RetryBudget;
  before: BeforeWrite;
  releases?: number;
}

const idHeader = "Nats-Msg-Id";
const lastIdHeader = "Nats-Expected-Last-Msg-Id";
const expectHeader = "Nats-Expected-Last-Subject-Sequence";

/** How often an urgent write may release the reserve, which another process may refill before the write. */
const releasesMax = 8;

const idPrefix = randomBytes(9).toString("base64url");
let writes = 0;

const uncertain = (why: string, cause?: unknown): UncertainWriteError =>
  new UncertainWriteError(`the write may or may not have been applied: ${why}`, { cause });

/** Returns true if the write may have landed. A leader that fails midway cannot say whether its followers have it. */
export function isUnconfirmed(result: SendResult): boolean {
  if (typeof result !== "object") return result === "lost";
  const { err_code: code, description } = result;
  return code === errorCodes.sameIdInFlight || /raft|not leader|closed|temporarily|offline/i.test(description);
}

const isWrongRevision = (result: SendResult): result is ApiError =>
  typeof result === "object" && result.err_code === errorCodes.wrongRevision;

const isAtMaxBytes = (description: string): boolean => /maximum bytes exceeded/.test(description);

const isFull = ({ err_code, description }: ApiError): boolean =>
  err_code === errorCodes.accountFull || err_code === errorCodes.serverFull || isAtMaxBytes(description);

export class Publisher {
  /** The writes that are being retried, by subject, so that a later write does not overtake them. */
  private readonly retrying = new KeyedQueue();
  readonly batcher: Batcher;

  constructor(
    readonly stream: NatsStream,
    { batches = false } = {},
  ) {
    this.batcher = new Batcher(stream.nats, batches);
  }

  /** Returns the message's sequence. @throws UncertainWriteError if the write may have landed, other errors if not. */
  async publish(write: Message, retry = this.stream.newBudget()): Promise<number | "conflict"> {
    const limit = this.stream.nats.dataBytesMax;
    if (write.data.length > limit) throw valueTooLarge(write.data.length, limit, "this server's");
    // The writes ahead of an urgent one may be waiting for the space that it frees.
    const ahead = write.urgent ? undefined : this.retrying.pending(write.subject);
    if (ahead) await ahead;

    const pending = this.prepare(write, retry);
    const first = await this.send(pending, !write.headers);
    return typeof first === "number" ? first : this.finish(pending, first);
  }

  /** Gives a write its id, just before its first try. */
  prepare(write: Message, retry: RetryBudget): PendingWrite {
    return { write, id: `${idPrefix}${(writes++).toString(36)}`, retry, before: this.snapshot() };
  }

  /** Makes a first try, which a standalone server stores only if `previous` is the stream's last message. */
  async sendAfter(pending: PendingWrite, previous: PendingWrite | undefined): Promise<SendResult> {
    const outgoing = this.outgoing(pending, true);
    if (previous) outgoing.headers.append(lastIdHeader, previous.id);
    return this.resultOf(pending, await this.batcher.sendAlone(outgoing));
  }

  /** Makes the first tries of writes in one batch. Returns undefined if none of them was stored. */
  async sendAtomically(all: readonly PendingWrite[]): Promise<SendResult[] | undefined> {
    const replies = await this.batcher.sendAtomically(all.map((pending) => this.outgoing(pending, true)));
    return replies?.map((reply, at) => this.resultOf(all[at] as PendingWrite, reply));
  }

  /** Like `publish`, for a write that has had its first try. */
  async finish(pending: PendingWrite, first: SendResult): Promise<number | "conflict"> {
    const { write } = pending;
    if (typeof first === "number") return first;
    if (isWrongRevision(first) && !this.mayBeOutdated(first, write)) return "conflict";
    if (write.urgent) return this.retryWrite(pending, first);
    return this.retrying.run(write.subject, () => this.retryWrite(pending, first));
  }

  /** Resends a write until it succeeds or conflicts. If a try may have landed, it first finds out whether it did. */
  private async retryWrite(pending: PendingWrite, first: SendResult): Promise<number | "conflict"> {
    const { write, retry } = pending;
    let mayHaveLanded = false;
    retry.isForWrite = true;
    try {
      for (let result = first; ; result = await this.send(pending)) {
        if (typeof result === "number") return result;
        mayHaveLanded ||= isUnconfirmed(result);
        const isConflict = isWrongRevision(result);
        if (isWrongRevision(result) && this.mayBeOutdated(result, write)) {
          const last = await this.stream.last(write.subject, retry);
          if (last && headerOf(last, idHeader) === pending.id) return last.seq;
          if (last && last.seq === write.expect) {
            // The true leader may have received the write too.
            mayHaveLanded = true;
            await retry.wait("a server that no longer leads is answering");
            continue;
          }
        }
        if (!isConflict) await retry.wait(await this.reasonToWait(result, pending));
        if (mayHaveLanded && (isConflict || write.expect === undefined)) {
          const landed = await this.findLanded(pending).catch((error) => this.ignoreUncertain(error));
          if (landed !== undefined) return landed;
        }
        if (isConflict) return "conflict";
        if (!mayHaveLanded) pending.before = this.snapshot();
      }
    } catch (error) {
      throw mayHaveLanded && !(error instanceof UncertainWriteError) ? uncertain(messageOf(error), error) : error;
    }
  }

  /** Checks whether a conflict may come from a former leader, which refuses the revisions that it missed. */
  private mayBeOutdated({ description }: ApiError, { expect }: Message): boolean {
    return !this.stream.nats.isStandalone && Number(/\d+$/.exec(description)?.[0]) < (expect ?? 0);
  }

  /**
   * With an outage handler, treats a write that has since been overwritten as one that did not land. Such a process's
   * unconditional writes are safe to repeat, and after a conflict it decides again from what it reads.
   */
  private ignoreUncertain(error: unknown): undefined {
    if (!(error instanceof UncertainWriteError && this.stream.nats.outageHandler)) throw error;
  }

  /** Returns why a failed write is worth retrying. @throws StoreError if waiting would not help. */
  private async reasonToWait(result: Exclude<SendResult, number>, pending: PendingWrite): Promise<string> {
    const { write, retry } = pending;
    // Neither a missing stream nor a leaderless one answers a write. A read tells which, and creates the former.
    // A user who may only write has to wait and see.
    if (result === "unheard" || result === "lost")
      await this.stream.last(write.subject, retry).catch(ignoreDenied("STREAM.MSG.GET"));
    if (typeof result === "string") return missReasons[result];
    if (result.code === 429) this.stream.nats.slowDown();
    if (isUnconfirmed(result) || result.code === 429 || result.err_code === errorCodes.sameKeyInFlight)
      return result.description;
    if (isFull(result)) return this.onFull(result, pending);
    if (result.err_code === errorCodes.noTtl) throw new NoTtlError(result.description);
    if (result.err_code !== errorCodes.tooLarge) throw refusal(result);
    const limit = (await this.stream.describe(retry).catch(() => undefined))?.max_msg_size;
    throw limit
      ? valueTooLarge(write.data.length, limit, "the bucket's", ", which counts headers too")
      : refusal(result);
  }

  /** Waits until another try may succeed. @throws FullError */
  private async onFull({ description }: ApiError, pending: PendingWrite): Promise<string> {
    const { nats } = this.stream;
    const { write, retry } = pending;
    const wanted = { bytes: write.data.length, isUrgent: write.urgent };
    if (isAtMaxBytes(description) && (await this.stream.grow(wanted, retry))) return "its stream is being enlarged";
    if (!write.urgent && !write.failsWhenFull) await retry.waitForSpace(description);
    else {
      pending.releases = (pending.releases ?? 0) + 1;
      if (write.failsWhenFull || pending.releases > releasesMax) throw fullError(nats, description);
      await nats.reserve?.release();
    }
    return `it has no room: ${description}`;
  }

  /** Returns the sequence at which the write landed, if it did. @throws UncertainWriteError */
  async findLanded(pending: PendingWrite): Promise<number | undefined> {
    const { write, id, retry, before } = pending;
    const remembered = await this.probeId(pending);
    if (remembered !== undefined) return remembered;
    const config = await this.stream.describe(retry).catch(ignoring(DeniedError));
    const lasts = (nanos: number | undefined): boolean => !nanos || nanos / 1e6 > performance.now() - before.atMs;
    const isSameServer = before.serverId !== undefined && before.serverId === this.snapshot().serverId;
    if (isSameServer && lasts(config?.duplicate_window)) return undefined;
    const last = await this.stream.last(write.subject, retry);
    if (last && headerOf(last, idHeader) === id) return last.seq;
    if (!last) {
      if (lasts(config?.max_age) && lasts(config?.subject_delete_marker_ttl)) return undefined;
      throw uncertain("its answer was lost for longer than the bucket keeps a trace of it");
    }
    if (last.seq <= before.highest && before.generation === this.stream.generation) return undefined;
    // Only one write can follow a revision, and that was this other one.
    if (write.expect && (last.seq === write.expect + 1 || headerOf(last, expectHeader) === `${write.expect}`))
      return undefined;
    throw uncertain("its answer was lost, and the key has been written since; read it and decide again");
  }

  /**
   * Asks whether the server remembers the write's id, by sending it under an impossible condition: the reply is
   * "duplicate" or a refusal. A single server checks the revision before the id, and a cluster checks the last id too
   * late.
   */
  private async probeId(pending: PendingWrite): Promise<number | undefined> {
    const { subject } = pending.write;
    const data = new Uint8Array();
    for (;;) {
      const write = this.stream.nats.isStandalone
        ? { subject, data, headers: { [lastIdHeader]: `not-${pending.id}` } }
        : { subject, data, expect: Number.MAX_SAFE_INTEGER };
      const result = await this.send({ ...pending, write });
      if (typeof result === "number") return result;
      const code = typeof result === "object" ? result.err_code : undefined;
      if (code === errorCodes.wrongLastId || code === errorCodes.wrongRevision || code === errorCodes.sameKeyInFlight)
        return undefined;
      await pending.retry.wait(await this.reasonToWait(result, pending));
    }
  }

  private async send(pending: PendingWrite, isPlain = false): Promise<SendResult> {
    return this.resultOf(pending, await this.batcher.send(this.outgoing(pending, isPlain)));
  }

  private outgoing({ write, id, retry }: PendingWrite, isPlain: boolean): OutgoingWrite {
    const all = headers();
    all.append(idHeader, id);
    if (write.expect !== undefined) all.append(expectHeader, `${write.expect}`);
    for (const name in write.headers) all.append(name, write.headers[name] as string);
    const subject = writePrefix(this.stream.nats.remoteDomain) + write.subject;
    return { subject, data: write.data, headers: all, deadline: retry.deadline, isPlain };
  }

  private resultOf({ before }: PendingWrite, reply: WriteReply): SendResult {
    if (typeof reply === "string") return reply;
    const { seq, duplicate, error } = reply;
    if (error) return error;
    this.stream.nats.recordSuccess("write");
    if (!duplicate && seq <= before.highest && before.generation === this.stream.generation)
      this.stream.resetSequences();
    this.stream.isKnown = true;
    this.stream.saw(seq, "leader");
    return seq;
  }

  private snapshot(): BeforeWrite {
    const { nats, highest, generation } = this.stream;
    const serverId = nats.isStandalone ? nats.server.server_id : undefined;
    return { highest, generation, atMs: performance.now(), serverId };
  }
}
