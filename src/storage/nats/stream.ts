// The API of one JetStream stream. Calls wait out outages, and create the stream if it is missing.
import { singleFlight } from "../../util/async/single-flight.js";
import { DeniedError, StoreError } from "../contract/errors.js";
import type { LogPart } from "../contract/logs.js";
import { storeFormat } from "../format.js";
import type { NatsClient, NatsResponse } from "./client.js";
import { firstMaxBytes, grow, growsKey, isTooMuch, leastBytes, needsMaxBytes } from "./max-bytes.js";
import { RetryBudget } from "./retry-budget.js";
import { apiPrefix } from "./subjects.js";

export interface ApiError {
  readonly code: number;
  readonly err_code?: number;
  readonly description: string;
}

export const errorCodes = {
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

interface Replica {
  readonly name: string;
  readonly offline?: boolean;
  readonly active: number;
  /** How many of the leader's entries it lacks. */
  readonly lag?: number;
}

export interface StreamInfo {
  readonly config: StreamConfig & { readonly name: string; readonly num_replicas: number };
  readonly state: { readonly bytes: number; readonly first_seq: number; readonly last_seq: number };
  readonly cluster?: {
    readonly leader?: string;
    /** The replicas besides the leader. */
    readonly replicas?: readonly Replica[];
  };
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

export type Reply<T> = T & { readonly error?: ApiError };

export const formatKey = "freshet.format";
export const namespaceKey = "freshet.namespace";

/** How long an error must last to count, since a stopping server denies that it has JetStream or a stream. */
const confirmErrorMs = 2000;
/** How long a new stream's requests time out early. A cluster ignores those for one that two clients just created. */
const youngMs = 1000;
const youngLimitMs = 250;
const formingMs = 10_000;
/** How long the leader may lack a message that a follower showed. After that, the message has been removed. */
const leaderLagMs = 3000;

export const missReasons = {
  unsent: "no server could be reached",
  unheard: "JetStream is not running there, or is electing a leader",
  lost: "it did not answer",
} as const;

export const refusal = ({ description, err_code }: ApiError): StoreError =>
  new StoreError(`NATS refused it: ${description}${err_code ? ` (JetStream error ${err_code})` : ""}`);

/** Returns a `catch` handler that ignores the denial of one API call. */
export const ignoreDenied =
  (call: "STREAM.MSG.GET" | "STREAM.INFO") =>
  (error: unknown): undefined => {
    if (!(error instanceof DeniedError && error.subject.includes(`.${call}.`))) throw error;
  };

export function headerOf({ hdrs }: StoredMessage, name: string): string | undefined {
  if (hdrs === undefined) return undefined;
  const lines = atob(hdrs).split("\r\n");
  const line = lines.find((each) => each.startsWith(`${name}:`));
  return line?.slice(name.length + 1).trim();
}

export const bytesOf = ({ data = "" }: StoredMessage): Buffer => Buffer.from(data, "base64");

export class NatsStream {
  /** The highest sequence that this connection has seen. */
  highest = 0;
  /** Rises when the stream's sequences turn out to have restarted. */
  generation = 0;
  isKnown = false;
  /** The highest sequence that the leader is known to have applied, and when a consumer last showed a higher one. */
  private confirmed = 0;
  private aheadAt = -Infinity;
  private createdAt = -Infinity;
  private readonly createOnce = singleFlight((retry: RetryBudget) => this.create(retry));
  private readonly growOnce = singleFlight(grow);
  private readonly confirm = singleFlight(async (retry: RetryBudget) => {
    const reply = await this.request<{ message?: StoredMessage }>("STREAM.MSG.GET", { last_by_subj: ">" }, retry);
    if (reply?.message) this.saw(reply.message.seq, "leader");
  });

  constructor(
    readonly nats: NatsClient,
    /** The stream's name, or empty for account-wide calls. */
    readonly name = "",
    /** The configuration to create the stream from, if it is ours to create. */
    private readonly config?: () => StreamConfig | Promise<StreamConfig>,
    /** How much the stream is likely to hold, for an account that requires `max_bytes`. */
    private readonly size: "large" | "small" = "small",
  ) {}

  subject(call: string, rest = ""): string {
    return `${apiPrefix(this.nats.remoteDomain)}.${call}${this.name && `.${this.name}`}${rest}`;
  }

  resetSequences(): void {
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
  async leaderCaughtUp(retry: RetryBudget): Promise<void> {
    const [goal, untilMs] = [this.highest, this.aheadAt + leaderLagMs];
    const isBehind = (): boolean => this.confirmed < Math.min(goal, this.highest) && !this.nats.isStandalone;
    for (let polls = 0; isBehind() && performance.now() < untilMs; polls++) {
      if (polls > 1) await this.nats.pause(10);
      await retry.join(this.confirm);
    }
  }

  /** Makes an API call that is safe to repeat, with retries. Returns undefined if the stream does not exist. */
  async request<T>(call: string, body: object, retry: RetryBudget, rest?: string): Promise<Reply<T> | undefined> {
    for (;;) {
      const reply = await this.requestOnce<T>(call, body, retry, rest);
      if (reply !== "again") return reply;
    }
  }

  /** Makes an API call once. After a transient failure, backs off and returns "again". */
  async requestOnce<T>(
    call: string,
    body: object,
    retry: RetryBudget,
    rest?: string,
  ): Promise<Reply<T> | undefined | "again"> {
    const response = await this.nats.request({
      subject: this.subject(call, rest),
      data: JSON.stringify(body),
      deadline: retry.deadline,
      limitMs:
        this.isKnown && performance.now() - this.createdAt > youngMs ? undefined : youngLimitMs * (retry.pauses + 1),
    });
    const reply = typeof response === "string" ? undefined : (JSON.parse(response.string()) as Reply<T>);
    const why = this.reasonToWait(response, reply?.error, retry);
    if (why !== undefined) return retry.wait(why).then(() => "again");
    this.nats.recordSuccess("read");
    this.isKnown = reply?.error?.err_code !== errorCodes.noStream;
    if (!this.isKnown) this.resetSequences();
    return this.isKnown ? reply : undefined;
  }

  /** Like `request`, but throws the server's error. */
  async call<T>(call: string, body: object, retry = this.newBudget()): Promise<T | undefined> {
    const reply = await this.request<T>(call, body, retry);
    if (reply?.error) throw refusal(reply.error);
    return reply;
  }

  /** Reads a message from the leader, which has every acknowledged write. Creates a missing stream of ours. */
  async message(query: MessageQuery, retry = this.newBudget()): Promise<StoredMessage | undefined> {
    if (this.confirmed < this.highest) await this.leaderCaughtUp(retry);
    const reply = await this.request<{ message: StoredMessage }>("STREAM.MSG.GET", query, retry);
    if (!reply && this.config) return this.createIfMissing(retry).then(() => this.message(query, retry));
    if (!reply || reply.error?.err_code === errorCodes.noMessage) return undefined;
    if (reply.error) throw refusal(reply.error);
    this.saw(reply.message.seq, "leader");
    return reply.message;
  }

  last(subject: string, retry?: RetryBudget): Promise<StoredMessage | undefined> {
    return this.message({ last_by_subj: subject }, retry);
  }

  async partsAfter(subject: string, after: number, count: number): Promise<LogPart[]> {
    const parts: LogPart[] = [];
    while (parts.length < count) {
      const next = await this.message({ seq: (parts.at(-1)?.position ?? after) + 1, next_by_subj: subject });
      if (!next) break;
      parts.push({ bytes: bytesOf(next), position: next.seq });
    }
    return parts;
  }

  async purge(request: { readonly filter?: string; readonly seq?: number }): Promise<void> {
    await this.call("STREAM.PURGE", request);
  }

  info(retry?: RetryBudget): Promise<StreamInfo | undefined> {
    return this.call("STREAM.INFO", {}, retry);
  }

  async describe(retry?: RetryBudget): Promise<StreamConfig | undefined> {
    return (await this.info(retry))?.config;
  }

  /** Creates a missing stream. An existing one needs no permission to create. */
  async ensureExists(retry = this.newBudget()): Promise<void> {
    if (!(await this.describe(retry))) await this.createIfMissing(retry);
  }

  newBudget(isAbandoned?: () => boolean): RetryBudget {
    return new RetryBudget(this.nats, isAbandoned);
  }

  get isOurs(): boolean {
    return this.config !== undefined;
  }

  createIfMissing(retry = this.newBudget()): Promise<void> {
    return retry.join(this.createOnce);
  }

  /** Enlarges the stream, once for all concurrent ordinary writes. */
  grow(wanted: { readonly bytes?: number; readonly isUrgent?: boolean }, retry = this.newBudget()): Promise<boolean> {
    return (wanted.isUrgent ? grow : this.growOnce)(this, wanted, retry);
  }

  /** Creates the stream, with ever smaller `max_bytes` if the account requires that setting. */
  private async createFrom(config: StreamConfig, retry: RetryBudget): Promise<ApiError | undefined> {
    let error = (await this.request("STREAM.CREATE", config, retry))?.error;
    if (!needsMaxBytes(error)) return error;
    const metadata = { ...config.metadata, [growsKey]: "true" };
    let max_bytes = await firstMaxBytes(new NatsStream(this.nats), config, this.size, retry);
    do {
      error = (await this.request("STREAM.CREATE", { ...config, metadata, max_bytes }, retry))?.error;
      // Taking all that is left would leave nothing for the other streams.
      max_bytes = Math.floor(max_bytes / 16);
    } while (isTooMuch(error) && max_bytes >= leastBytes);
    return error;
  }

  private async create(retry: RetryBudget, sinceMs = performance.now()): Promise<void> {
    const { replicas, namespace } = this.nats.address.options;
    const config = {
      name: this.name,
      retention: "limits",
      storage: "file",
      discard: "new",
      metadata: { [formatKey]: String(storeFormat), ...(namespace !== undefined && { [namespaceKey]: namespace }) },
      ...(await this.config?.()),
    };
    const attempt = async (num_replicas: number, storage = config.storage): Promise<ApiError | undefined> => {
      const refused = await this.createFrom({ ...config, storage, num_replicas }, retry);
      // An account may have no share of the servers' memory.
      const mayFitOnDisk = refused && storage === "memory" && refused.err_code !== errorCodes.nameInUse;
      return mayFitOnDisk ? attempt(num_replicas, "file") : refused;
    };
    let error = await attempt(replicas ?? (this.nats.isStandalone ? 1 : 3));
    if (error?.err_code === errorCodes.notClustered && replicas === undefined) error = await attempt(1);
    // A cluster that has only just formed may not have heard from all its servers.
    if (error?.description.includes("no suitable peers") && performance.now() - sinceMs < formingMs) {
      await retry.wait(`too few servers are up to create the stream ${this.name}`);
      return this.create(retry, sinceMs);
    }
    this.createdAt = performance.now();
    if (!error || error.err_code === errorCodes.nameInUse) return;
    this.isKnown = false;
    throw new StoreError(
      `NATS would not create the stream ${this.name}: ${error.description}; ` +
        "check that its servers are up, the account's JetStream limits, and that the number of replicas suits the cluster",
    );
  }

  private reasonToWait(response: NatsResponse, error: ApiError | undefined, retry: RetryBudget): string | undefined {
    const code = error?.err_code;
    if (response === "unheard" || code === errorCodes.notForAccount || code === errorCodes.notEnabled) {
      if (this.nats.succeededAt === undefined && retry.hasLasted(confirmErrorMs)) throw this.noJetStream();
      return missReasons.unheard;
    }
    if (code === errorCodes.noStream && this.isKnown && !retry.hasLasted(confirmErrorMs)) return error?.description;
    retry.resetError();
    if (typeof response === "string") return missReasons[response];
    const isTransient = code === errorCodes.notAvailable || code === errorCodes.streamOffline || error?.code === 429;
    return isTransient ? error?.description : undefined;
  }

  private noJetStream(): StoreError {
    const { location, options } = this.nats.address;
    return new StoreError(
      options.domain === undefined
        ? `${location} has no JetStream for this account; start nats-server with -js, or enable it for the account`
        : `no JetStream answers in the domain ${options.domain} at ${location}; check the domain's name`,
    );
  }
}
