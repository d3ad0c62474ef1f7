// Applies each write once, even if responses are lost. A write carries an id that the server remembers, but a restart
// forgets the ids of overwritten messages. So an unconditional write is sent again only when it is known not to have
// landed, and a conflict after a lost response counts only when it is known to be with someone else.
import { randomBytes } from "node:crypto";
import { headers } from "@nats-io/transport-node";
import { messageOf } from "../../model/errors.js";
import { tooLarge } from "../names.js";
import { DeniedError, StoreError, UnsettledError } from "../store.js";
import { Turns } from "../turns.js";
import { Batcher } from "./batcher.js";
import { Patience } from "./patience.js";
import { awaitRoom, fullError, isAtMaxBytes, isFull } from "./room.js";
import { type ApiFault, faults, headerOf, isDenied, missReasons, refusal, type Stream } from "./stream.js";
import { writePrefix } from "./subjects.js";

export interface Write {
  readonly subject: string;
  readonly data: Uint8Array;
  /** The sequence of the subject's last message, or 0 for none. */
  readonly expect?: number | undefined;
  readonly headers?: Readonly<Record<string, string>> | undefined;
  /** By default, a write to full servers waits if there is an outage handler. */
  readonly whenFull?: "use reserve" | "fail" | undefined;
}

export const whenFull = (urgent: boolean | undefined): Write["whenFull"] => (urgent ? "use reserve" : undefined);

/** The stream does not accept a time to live. */
export class NoTtlError extends StoreError {}

type Attempt = number | ApiFault | keyof typeof missReasons;

/** What was known just before a write first had a chance to land. */
interface Past {
  readonly highest: number;
  readonly generation: number;
  readonly atMs: number;
  /** The id of the server process that would remember the write, if a single server holds the stream. */
  readonly loneServer: string | undefined;
}

interface Flight {
  readonly write: Write;
  readonly id: string;
  readonly patience: Patience;
  past: Past;
  /** How often the reserve has been released for this write. */
  releases?: number;
}

const idHeader = "Nats-Msg-Id";
const expectHeader = "Nats-Expected-Last-Subject-Sequence";

/** Another process may take the reserve back between its release and the write. */
const releasesMax = 8;

const idPrefix = randomBytes(9).toString("base64url");
let writes = 0;

const unsettled = (why: string, cause?: unknown): UnsettledError =>
  new UnsettledError(`the write may or may not have been applied: ${why}`, { cause });

/** Returns true if the write may have landed. A leader that fails midway cannot say whether its followers have it. */
function isLost(attempt: Attempt): boolean {
  if (typeof attempt !== "object") return attempt === "lost";
  const { err_code: code, description } = attempt;
  return code === faults.sameIdInFlight || /raft|not leader|closed|temporarily|offline/i.test(description);
}

const isRefused = (attempt: Attempt): attempt is ApiFault =>
  typeof attempt === "object" && attempt.err_code === faults.wrongRevision;

export class Publisher {
  /** The writes that are being retried, by subject, so that a later write does not overtake them. */
  private readonly troubled = new Turns();
  private readonly batcher: Batcher;

  constructor(
    private readonly stream: Stream,
    { batches = false } = {},
  ) {
    this.batcher = new Batcher(stream.link, batches);
  }

  /** Returns the message's sequence. @throws UncertainWriteError if the write may have landed, other errors if not. */
  async publish(write: Write, patience = new Patience(this.stream.link)): Promise<number | "conflict"> {
    const limit = this.stream.link.dataBytesMax;
    if (write.data.length > limit) throw tooLarge(write.data.length, limit, "this server's");
    // The writes ahead of an urgent one may be waiting for the space that it frees.
    const isUrgent = write.whenFull === "use reserve";
    const ahead = isUrgent ? undefined : this.troubled.ahead(write.subject);
    if (ahead) await ahead;

    const flight = { write, id: `${idPrefix}${(writes++).toString(36)}`, patience, past: this.now() };
    const first = await this.send(flight, !write.headers);
    if (typeof first === "number") return first;
    if (isRefused(first) && !this.mayBeOutdated(first, write)) return "conflict";
    if (isUrgent) return this.persist(flight, first);
    return this.troubled.take(write.subject, () => this.persist(flight, first));
  }

  private async persist(flight: Flight, first: Attempt): Promise<number | "conflict"> {
    const { write, patience } = flight;
    let mayHaveLanded = false;
    patience.isForWrite = true;
    try {
      for (let attempt = first; ; attempt = await this.send(flight)) {
        if (typeof attempt === "number") return attempt;
        mayHaveLanded ||= isLost(attempt);
        const isConflict = isRefused(attempt);
        if (isRefused(attempt) && this.mayBeOutdated(attempt, write)) {
          const last = await this.stream.message({ last_by_subj: write.subject }, patience);
          if (last && headerOf(last, idHeader) === flight.id) return last.seq;
          if (last && last.seq === write.expect) {
            // The true leader may have received the write too.
            mayHaveLanded = true;
            await patience.wait("a server that no longer leads is answering");
            continue;
          }
        }
        if (!isConflict) await patience.wait(await this.reasonToWait(attempt, flight));
        if (mayHaveLanded && (isConflict || write.expect === undefined)) {
          const landed = await this.findOut(flight).catch((error) => this.passOver(error));
          if (landed !== undefined) return landed;
        }
        if (isConflict) return "conflict";
        if (!mayHaveLanded) flight.past = this.now();
      }
    } catch (error) {
      throw mayHaveLanded && !(error instanceof UnsettledError) ? unsettled(messageOf(error), error) : error;
    }
  }

  /** A server that wakes from a freeze briefly acts as the leader, and refuses the revisions that it missed. */
  private mayBeOutdated({ description }: ApiFault, { expect }: Write): boolean {
    return !this.stream.link.isAlone && Number(/\d+$/.exec(description)?.[0]) < (expect ?? 0);
  }

  /**
   * With an outage handler, treats a write that has since been overwritten as one that did not land. Such a process's
   * unconditional writes are safe to repeat, and after a conflict it decides again from what it reads.
   */
  private passOver(error: unknown): undefined {
    if (!(error instanceof UnsettledError && this.stream.link.obstruction)) throw error;
  }

  /** Returns why a failed write is worth retrying. @throws StoreError if waiting would not help. */
  private async reasonToWait(attempt: Exclude<Attempt, number>, flight: Flight): Promise<string> {
    const { write, patience } = flight;
    if (attempt === "unheard" || attempt === "lost") await this.makeIfMissing(write.subject, patience);
    if (typeof attempt === "string") return missReasons[attempt];
    if (attempt.code === 429) this.stream.link.slowDown();
    if (isLost(attempt) || attempt.code === 429 || attempt.err_code === faults.sameKeyInFlight)
      return attempt.description;
    if (isFull(attempt)) return this.whenRoom(attempt, flight);
    if (attempt.err_code === faults.noTtl) throw new NoTtlError(attempt.description);
    if (attempt.err_code !== faults.tooLarge) throw refusal(attempt);
    const limit = (await this.stream.describe(patience).catch(() => undefined))?.max_msg_size;
    throw limit ? tooLarge(write.data.length, limit, "the bucket's", ", which counts headers too") : refusal(attempt);
  }

  /** Resolves once another try may succeed. @throws FullError */
  private async whenRoom({ description }: ApiFault, flight: Flight): Promise<string> {
    const { link } = this.stream;
    const { write, patience } = flight;
    const wanted = { bytes: write.data.length, isUrgent: write.whenFull === "use reserve" };
    if (isAtMaxBytes(description) && (await this.stream.grow(wanted, patience))) return "its stream is being enlarged";
    if (write.whenFull === undefined) await awaitRoom(link, description, patience);
    else {
      flight.releases = (flight.releases ?? 0) + 1;
      if (write.whenFull === "fail" || flight.releases > releasesMax) throw fullError(link, description);
      await link.reserve?.release();
    }
    return `it has no room: ${description}`;
  }

  /** Neither a missing stream nor a leaderless one answers a write. A read tells which, and creates the former. */
  private async makeIfMissing(subject: string, patience: Patience): Promise<void> {
    try {
      await this.stream.message({ last_by_subj: subject }, patience);
    } catch (error) {
      // A user who may only write has to wait and see.
      if (!isDenied(error, "STREAM.MSG.GET")) throw error;
    }
  }

  /** Returns the sequence at which the write landed, or undefined if it did not. */
  private async findOut(flight: Flight): Promise<number | undefined> {
    const { write, id, patience, past } = flight;
    const remembered = await this.askMemory(flight);
    if (remembered !== undefined) return remembered;
    const config = await this.stream.describe(patience).catch((error) => {
      if (!(error instanceof DeniedError)) throw error;
    });
    const lasts = (nanos: number | undefined): boolean => !nanos || nanos / 1e6 > performance.now() - past.atMs;
    const isSameServer = past.loneServer !== undefined && past.loneServer === this.now().loneServer;
    if (isSameServer && lasts(config?.duplicate_window)) return undefined;
    const last = await this.stream.message({ last_by_subj: write.subject }, patience);
    if (last && headerOf(last, idHeader) === id) return last.seq;
    if (!last) {
      if (lasts(config?.max_age) && lasts(config?.subject_delete_marker_ttl)) return undefined;
      throw unsettled("its answer was lost for longer than the bucket keeps a trace of it");
    }
    if (last.seq <= past.highest && past.generation === this.stream.generation) return undefined;
    // Only one write can follow a revision, and that was this other one.
    if (write.expect && (last.seq === write.expect + 1 || headerOf(last, expectHeader) === `${write.expect}`))
      return undefined;
    throw unsettled("its answer was lost, and the key has been written since; read it and decide again");
  }

  /**
   * Asks whether the server remembers the write's id, by sending it under an impossible condition: the reply is
   * "duplicate" or a refusal. A single server checks the revision before the id, and a cluster checks the last id too
   * late.
   */
  private async askMemory(flight: Flight): Promise<number | undefined> {
    const { subject } = flight.write;
    const data = new Uint8Array();
    for (;;) {
      const write = this.stream.link.isAlone
        ? { subject, data, headers: { "Nats-Expected-Last-Msg-Id": `not-${flight.id}` } }
        : { subject, data, expect: Number.MAX_SAFE_INTEGER };
      const attempt = await this.send({ ...flight, write });
      if (typeof attempt === "number") return attempt;
      const code = typeof attempt === "object" ? attempt.err_code : undefined;
      if (code === faults.wrongLastId || code === faults.wrongRevision || code === faults.sameKeyInFlight)
        return undefined;
      await flight.patience.wait(await this.reasonToWait(attempt, flight));
    }
  }

  private async send({ write, id, patience, past }: Flight, isPlain = false): Promise<Attempt> {
    const { link } = this.stream;
    const all = headers();
    all.append(idHeader, id);
    if (write.expect !== undefined) all.append(expectHeader, `${write.expect}`);
    for (const name in write.headers) all.append(name, write.headers[name] as string);
    const subject = writePrefix(link.remoteDomain) + write.subject;
    const { deadline } = patience;
    const receipt = await this.batcher.send({ subject, data: write.data, headers: all, deadline, isPlain });
    if (typeof receipt === "string") return receipt;
    const { seq, duplicate, error } = receipt;
    if (error) return error;
    link.served("write");
    if (!duplicate && seq <= past.highest && past.generation === this.stream.generation) this.stream.startOver();
    this.stream.isKnown = true;
    this.stream.saw(seq, "leader");
    return seq;
  }

  private now(): Past {
    const { link, highest, generation } = this.stream;
    return {
      highest,
      generation,
      atMs: performance.now(),
      loneServer: link.isAlone ? link.server.server_id : undefined,
    };
  }
}
