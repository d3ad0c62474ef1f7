// The API of one JetStream stream. Calls wait out outages, and create the stream if it is missing.
import { DeniedError, StoreError } from "../store.js";
import type { Answer, Link } from "./link.js";
import { firstMaxBytes, grow, growsKey, isTooMuch, leastBytes, needsMaxBytes } from "./max-bytes.js";
import type { Patience } from "./patience.js";
import { apiPrefix } from "./subjects.js";

export interface ApiFault {
  readonly code: number;
  readonly err_code?: number;
  readonly description: string;
}

/** JetStream's `err_code`s. */
export const faults = {
  accountFull: 10002,
  notAvailable: 10008,
  noConsumer: 10014,
  serverFull: 10023,
  tooManyConsumers: 10026,
  noMessage: 10037,
  notForAccount: 10039,
  tooLarge: 10054,
  nameInUse: 10058,
  noStream: 10059,
  wrongLastId: 10070,
  wrongRevision: 10071,
  notClustered: 10074,
  notEnabled: 10076,
  streamOffline: 10118,
  sameIdInFlight: 10158,
  sameKeyInFlight: 10164,
  noTtl: 10166,
  noBatches: 10174,
  batchIncomplete: 10176,
  batchTooLarge: 10199,
  tooManyBatches: 10210,
} as const;

export interface StreamConfig {
  readonly allow_msg_ttl?: boolean;
  readonly subject_delete_marker_ttl?: number;
  readonly max_msgs_per_subject?: number;
  readonly max_msg_size?: number;
  readonly max_age?: number;
  readonly first_seq?: number;
  readonly duplicate_window?: number;
  readonly metadata?: Readonly<Record<string, string>>;
  readonly [other: string]: unknown;
}

export interface StoredMessage {
  readonly subject: string;
  readonly seq: number;
  readonly time: string;
  /** Both in base64. */
  readonly data?: string;
  readonly hdrs?: string;
}

export type MessageQuery = { last_by_subj: string } | { seq: number; next_by_subj?: string };

export type Reply<T> = T & { readonly error?: ApiFault };

export const formatKey = "freshet.format";
export const formatVersion = 1;
export const namespaceKey = "freshet.namespace";

/** A stopping server denies that it has JetStream or a stream, so such an error must last this long to count. */
const doubtMs = 2000;
/** A cluster ignores requests for a stream that two clients have only just created, so those are soon sent again. */
const youngMs = 1000;
const youngLimitMs = 250;
const formingMs = 10_000;
/** This long after a follower showed a message, the leader has it too, or it has been removed. */
const leaderLagMs = 3000;

export const missReasons = {
  unsent: "no server could be reached",
  unheard: "JetStream is not running there, or is electing a leader",
  lost: "it did not answer",
} as const;

export const refusal = (fault: ApiFault): StoreError =>
  new StoreError(
    `NATS refused it: ${fault.description}${fault.err_code ? ` (JetStream error ${fault.err_code})` : ""}`,
  );

/** Returns true if the error denies this one API call. */
export const isDenied = (error: unknown, verb: "STREAM.MSG.GET" | "STREAM.INFO"): boolean =>
  error instanceof DeniedError && error.subject.includes(`.${verb}.`);

export function headerOf({ hdrs }: StoredMessage, name: string): string | undefined {
  if (hdrs === undefined) return undefined;
  const line = atob(hdrs)
    .split("\r\n")
    .find((each) => each.startsWith(`${name}:`));
  return line?.slice(name.length + 1).trim();
}

export const bytesOf = ({ data = "" }: StoredMessage): Buffer => Buffer.from(data, "base64");

export class Stream {
  /** The highest sequence that this connection has seen in the stream. */
  highest = 0;
  /** Rises when the stream's sequences turn out to have restarted. */
  generation = 0;
  isKnown = false;
  /** The highest sequence that the leader is known to have applied, and when a consumer last showed a higher one. */
  private confirmed = 0;
  private aheadAt = -Infinity;
  private confirming: Promise<void> | undefined;
  private madeAt = -Infinity;
  private making: Promise<void> | undefined;
  private growing: Promise<boolean> | undefined;

  constructor(
    readonly link: Link,
    /** Empty for account-wide calls. */
    readonly name: string,
    /** Returns the configuration to create the stream from. Absent if the stream is not ours to create. */
    private readonly config: (() => StreamConfig | Promise<StreamConfig>) | undefined,
    /** How much the stream is likely to hold, for an account that requires `max_bytes`. */
    private readonly size: "large" | "small" = "small",
  ) {}

  subject(verb: string, rest = ""): string {
    return `${apiPrefix(this.link.remoteDomain)}.${verb}${this.name && `.${this.name}`}${rest}`;
  }

  startOver(): void {
    this.generation += Math.sign(this.highest);
    this.highest = this.confirmed = 0;
  }

  saw(sequence: number, from: "leader" | "any replica"): void {
    if (sequence > this.highest) this.highest = sequence;
    if (sequence <= this.confirmed) return;
    if (from === "leader") this.confirmed = sequence;
    else this.aheadAt = performance.now();
  }

  /** Waits for the leader to apply what a follower has shown, or a read could lack what a watch has delivered. */
  async leaderCaughtUp(patience: Patience): Promise<void> {
    const [goal, untilMs] = [this.highest, this.aheadAt + leaderLagMs];
    for (
      let looks = 0;
      this.confirmed < Math.min(goal, this.highest) && !this.link.isAlone && performance.now() < untilMs;
      looks++
    ) {
      if (looks > 1) await this.link.pause(10);
      await patience.join(() => {
        this.confirming ??= this.confirm(patience).finally(() => {
          this.confirming = undefined;
        });
        return this.confirming;
      });
    }
  }

  private async confirm(patience: Patience): Promise<void> {
    const reply = await this.ask<{ message?: StoredMessage }>("STREAM.MSG.GET", { last_by_subj: ">" }, patience);
    if (reply?.message) this.saw(reply.message.seq, "leader");
  }

  /** Makes an API call that is safe to repeat, with retries. Returns undefined if the stream does not exist. */
  async ask<T>(verb: string, body: object, patience: Patience, rest?: string): Promise<Reply<T> | undefined> {
    for (;;) {
      const reply = await this.askOnce<T>(verb, body, patience, rest);
      if (reply !== "again") return reply;
    }
  }

  /** Makes an API call once. After a transient failure, backs off and returns "again". */
  async askOnce<T>(
    verb: string,
    body: object,
    patience: Patience,
    rest?: string,
  ): Promise<Reply<T> | undefined | "again"> {
    const answer = await this.link.request({
      subject: this.subject(verb, rest),
      data: JSON.stringify(body),
      deadline: patience.deadline,
      limitMs:
        this.isKnown && performance.now() - this.madeAt > youngMs ? undefined : youngLimitMs * (patience.pauses + 1),
    });
    const reply = typeof answer === "string" ? undefined : (JSON.parse(answer.string()) as Reply<T>);
    const why = this.reasonToWait(answer, reply?.error, patience);
    if (why !== undefined) return patience.wait(why).then(() => "again");
    this.link.served("read");
    this.isKnown = reply?.error?.err_code !== faults.noStream;
    if (!this.isKnown) this.startOver();
    return this.isKnown ? reply : undefined;
  }

  /** Like `request`, but creates the stream if it is missing and ours. */
  async askOrMake<T>(verb: string, body: object, patience: Patience): Promise<Reply<T> | undefined> {
    for (;;) {
      const reply = await this.ask<T>(verb, body, patience);
      if (reply || !this.config) return reply;
      await this.make(patience);
    }
  }

  /** Reads a message from the stream's leader, which has every acknowledged write. */
  async message(query: MessageQuery, patience: Patience): Promise<StoredMessage | undefined> {
    if (this.confirmed < this.highest) await this.leaderCaughtUp(patience);
    const reply = await this.askOrMake<{ message: StoredMessage }>("STREAM.MSG.GET", query, patience);
    if (!reply || reply.error?.err_code === faults.noMessage) return undefined;
    if (reply.error) throw refusal(reply.error);
    this.saw(reply.message.seq, "leader");
    return reply.message;
  }

  async info<T extends { readonly config: StreamConfig }>(patience: Patience): Promise<T | undefined> {
    const reply = await this.ask<T>("STREAM.INFO", {}, patience);
    if (reply?.error) throw refusal(reply.error);
    return reply;
  }

  async describe(patience: Patience): Promise<StreamConfig | undefined> {
    return (await this.info(patience))?.config;
  }

  /** Creates the stream if it is missing. Checks first, so that an existing stream needs no permission to create. */
  async provide(patience: Patience): Promise<void> {
    if (!(await this.describe(patience))) await this.make(patience);
  }

  get isOurs(): boolean {
    return this.config !== undefined;
  }

  /** Creates the stream. An existing one is left as it is. */
  make(patience: Patience): Promise<void> {
    return patience.join(() => {
      this.making ??= this.create(patience).finally(() => {
        this.making = undefined;
      });
      return this.making;
    });
  }

  /** Enlarges the stream. Concurrent ordinary writes that find it full share one attempt. */
  grow(wanted: { readonly bytes?: number; readonly isUrgent?: boolean }, patience: Patience): Promise<boolean> {
    if (wanted.isUrgent) return grow(this, wanted, patience);
    this.growing ??= grow(this, wanted, patience).finally(() => {
      this.growing = undefined;
    });
    return this.growing;
  }

  /** Sends the create call, and repeats it with ever smaller `max_bytes` if the account requires that setting. */
  private async createFrom(config: StreamConfig, patience: Patience): Promise<ApiFault | undefined> {
    let fault = (await this.ask("STREAM.CREATE", config, patience))?.error;
    if (!needsMaxBytes(fault)) return fault;
    const metadata = { ...config.metadata, [growsKey]: "true" };
    let max_bytes = await firstMaxBytes(new Stream(this.link, "", undefined), config, this.size, patience);
    do {
      fault = (await this.ask("STREAM.CREATE", { ...config, metadata, max_bytes }, patience))?.error;
      // Taking all that is left would leave nothing for the other streams.
      max_bytes = Math.floor(max_bytes / 16);
    } while (isTooMuch(fault) && max_bytes >= leastBytes);
    return fault;
  }

  private async create(patience: Patience, sinceMs = performance.now()): Promise<void> {
    const { replicas, namespace } = this.link.address.options;
    const config = {
      name: this.name,
      retention: "limits",
      storage: "file",
      discard: "new",
      metadata: { [formatKey]: String(formatVersion), ...(namespace !== undefined && { [namespaceKey]: namespace }) },
      ...(await this.config?.()),
    };
    const attempt = async (num_replicas: number, storage = config.storage): Promise<ApiFault | undefined> => {
      const error = await this.createFrom({ ...config, storage, num_replicas }, patience);
      // An account may have no share of the servers' memory.
      return error && storage === "memory" && error.err_code !== faults.nameInUse
        ? attempt(num_replicas, "file")
        : error;
    };
    let fault = await attempt(replicas ?? (this.link.isAlone ? 1 : 3));
    if (fault?.err_code === faults.notClustered && replicas === undefined) fault = await attempt(1);
    // A cluster that has only just formed may not have heard from all its servers.
    if (fault?.description.includes("no suitable peers") && performance.now() - sinceMs < formingMs) {
      await patience.wait(`too few servers are up to make the stream ${this.name}`);
      return this.create(patience, sinceMs);
    }
    this.madeAt = performance.now();
    if (!fault || fault.err_code === faults.nameInUse) return;
    this.isKnown = false;
    throw new StoreError(
      `NATS would not make the stream ${this.name}: ${fault.description}; ` +
        "check that its servers are up, the account's JetStream limits, and that the number of replicas suits the cluster",
    );
  }

  private reasonToWait(answer: Answer, fault: ApiFault | undefined, patience: Patience): string | undefined {
    const code = fault?.err_code;
    if (answer === "unheard" || code === faults.notForAccount || code === faults.notEnabled) {
      if (this.link.servedAt === undefined && patience.believes(doubtMs)) throw this.noJetStream();
      return missReasons.unheard;
    }
    if (code === faults.noStream && this.isKnown && !patience.believes(doubtMs)) return fault?.description;
    patience.forgetDoubt();
    if (typeof answer === "string") return missReasons[answer];
    const isPassing = code === faults.notAvailable || code === faults.streamOffline || fault?.code === 429;
    return isPassing ? fault?.description : undefined;
  }

  private noJetStream(): StoreError {
    const { location, options } = this.link.address;
    return new StoreError(
      options.domain === undefined
        ? `${location} has no JetStream for this account; start nats-server with -js, or enable it for the account`
        : `no JetStream answers in the domain ${options.domain} at ${location}; check the domain's name`,
    );
  }
}
