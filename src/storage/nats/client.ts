// Sends requests over one connection. The NATS library's own `request` cannot say whether a failed request was
// received, does not fail those in flight when the connection breaks, and sends any number at once.
import {
  createInbox,
  errors,
  type Msg,
  type MsgHdrs,
  type NatsConnection,
  type ServerInfo,
} from "@nats-io/transport-node";
import { closedError, DeniedError, type OutageHandler, type StoreError } from "../contract/errors.js";
import type { NatsAddress } from "../nats-address.js";
import { connectionError, connectToNats } from "./connect.js";
import type { NatsReserve } from "./reserve.js";
import { withNamespace } from "./subjects.js";

/** A response, or why none came. With `unsent` and `unheard` nothing received the request; with `lost` it may have. */
export type NatsResponse = Msg | "unsent" | "unheard" | "lost";

export interface NatsRequest {
  readonly subject: string;
  readonly data: Uint8Array | string;
  readonly headers?: MsgHdrs;
  /** The last moment to send the request, by `NatsClient.now`. */
  readonly deadline: number;
  readonly limitMs?: number;
}

/** Receives messages at its own inbox, and asks for them by publishing to `subject`. */
export interface InboxListener {
  readonly subject: string;
  message(message: Msg): void;
  /** Called without an error when the connection broke and may come back. */
  interrupted(error?: Error): void;
}

export interface Channel {
  /** Publishes to the listener's subject. Statuses come back to an inbox that ends in `token`. */
  ask(data: string, token: number): void;
  close(): void;
}

interface Pending {
  readonly request: NatsRequest;
  readonly resolve: (response: NatsResponse) => void;
  readonly reject: (error: Error) => void;
  dueTick: number;
}

/** The room left for headers, which is more than freshet's ever take. */
const headerBytes = 256;

export const responseLimitMs = 2500;
/** The unit of timeouts. Counting ticks lets a busy or frozen process read its responses before it gives up. */
const tickMs = 250;
const pausedMinMs = 8 * tickMs;
/** The slowest network speed that is waited for, which gives large requests more time. */
const bytesPerTick = 250_000;
/** The most requests in flight. A server drops those of a client far ahead, and drops a client that reads slowly. */
const inFlightMax = 1024;
const inFlightMin = 8;
/** How long without a response from JetStream suggests that the server is cut off from its cluster. */
const isolatedMs = 12_000;
/** The same for writes. Such a server still answers reads for a while, and heartbeats must not expire meanwhile. */
const unwrittenMs = 5000;
/** How long without a report ends an outage. A blocked call reports more often than this. */
const outageReportMs = 4000;

export class NatsClient {
  succeededAt?: number;
  private outageReportedAt?: number;
  /** The store's reserve, for writes that find the servers full. */
  reserve?: Pick<NatsReserve, "restore" | "release">;
  /** The revision above which new buckets begin during a restore. */
  leastRevision = 0;
  private lastInfo: ServerInfo;
  private writtenAt = 0;
  private readonly inbox: string;
  private readonly inFlight = new Map<number, Pending>();
  private readonly waiting = new Set<Pending>();
  private readonly listeners = new Set<InboxListener>();
  private readonly sleepers = new Set<() => void>();
  private readonly ticker = setInterval(() => this.expire(), tickMs).unref();
  private window = inFlightMax;
  private bytesInFlight = 0;
  private tokens = 0;
  private tick = 0;
  private isUp = true;
  private clockReadAt = performance.now();
  private pausedMs = 0;
  private reconnectedAt = this.now();
  private failure?: Error;

  private constructor(
    private readonly connection: NatsConnection,
    readonly address: NatsAddress,
    /** Lets calls outlast any outage. */
    readonly outageHandler: OutageHandler | undefined,
  ) {
    this.lastInfo = connection.info as ServerInfo;
    this.inbox = `${createInbox(address.options.inboxPrefix)}.`;
    connection.subscribe(`${this.inbox}*`, {
      callback: (error, message) => (error ? this.fail(toDeniedError(error)) : this.onResponse(message)),
    });
    void this.followStatus();
    void connection
      .closed()
      .then((error) => this.fail(error ? connectionError(address.location, error) : closedError()));
  }

  static async open(address: NatsAddress, outageHandler?: OutageHandler): Promise<NatsClient> {
    const nats = new NatsClient(await connectToNats(address), address, outageHandler);
    // A user who may not subscribe could still write, and would never learn the outcome.
    await nats.connection.flush().catch(() => {});
    return nats;
  }

  /** The server's latest description of itself. An account's own limits arrive only after the connection is open. */
  get server(): ServerInfo {
    this.lastInfo = this.connection.info ?? this.lastInfo;
    return this.lastInfo;
  }

  get dataBytesMax(): number {
    return this.server.max_payload - headerBytes;
  }

  fullName(name: string): string {
    return withNamespace(this.address.options.namespace, name);
  }

  /** Reports an outage to the handler. Returns true if the call is to wait. */
  reportOutage(cause: StoreError): boolean {
    this.outageReportedAt = this.now();
    return this.outageHandler?.shouldWait(cause) ?? false;
  }

  /** Records a successful request, which may end an outage. */
  recordSuccess(call: "read" | "write"): void {
    const now = this.now();
    this.succeededAt = now;
    if (call === "write") this.writtenAt = now;
    if (this.outageReportedAt === undefined || now - this.outageReportedAt < outageReportMs) return;
    this.outageReportedAt = undefined;
    this.outageHandler?.onRecovered();
  }

  publish(subject: string, data: NatsRequest["data"] = "", headers?: MsgHdrs): void {
    if (this.isUp && !this.failure) this.connection.publish(subject, data, { headers });
  }

  /**
   * The domain, unless it is the server's own. A server maps its own domain's subjects to the plain ones, and reports
   * refusals under those.
   */
  get remoteDomain(): string | undefined {
    const { domain } = this.address.options;
    return domain === (this.server as { domain?: string }).domain ? undefined : domain;
  }

  /** True if this one server has the streams, and so knows of every write. */
  get isStandalone(): boolean {
    return this.server.jetstream === true && !this.server.cluster && this.remoteDomain === undefined;
  }

  isAtLeast(major: number, minor: number): boolean {
    const [ownMajor = 0, ownMinor = 0] = this.server.version.split(".").map(Number);
    return ownMajor > major || (ownMajor === major && ownMinor >= minor);
  }

  /** Returns a time in milliseconds that leaves out this process's own freezes, which say nothing about the server. */
  now(): number {
    const now = performance.now();
    if (now - this.clockReadAt > pausedMinMs) this.pausedMs += now - this.clockReadAt;
    this.clockReadAt = now;
    return now - this.pausedMs;
  }

  /** Sends a request once. @throws DeniedError, or why the connection ended. Either way nothing was received. */
  request(request: NatsRequest): Promise<NatsResponse> {
    return new Promise((resolve, reject) => {
      if (this.failure) return reject(this.failure);
      if (!this.isUp || request.deadline < this.now()) return resolve("unsent");
      const pending = { request, resolve, reject, dueTick: 0 };
      if (this.inFlight.size < this.window && this.waiting.size === 0) this.send(pending);
      else this.waiting.add(pending);
    });
  }

  listen(listener: InboxListener): Channel {
    if (this.failure) throw this.failure;
    const inbox = createInbox(this.address.options.inboxPrefix);
    const subscription = this.connection.subscribe(`${inbox}.*`, {
      callback: (error, message) => (error ? listener.interrupted(toDeniedError(error)) : listener.message(message)),
    });
    this.listeners.add(listener);
    return {
      ask: (data, token) => {
        if (this.isUp && !this.failure) this.connection.publish(listener.subject, data, { reply: `${inbox}.${token}` });
        else listener.interrupted(this.failure);
      },
      close: () => {
        this.listeners.delete(listener);
        subscription.unsubscribe();
      },
    };
  }

  /** Waits for `ms`, or until the connection comes back or ends. */
  pause(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const wake = (): void => {
        clearTimeout(timer);
        this.sleepers.delete(wake);
        resolve();
      };
      const timer = setTimeout(wake, this.failure ? 0 : ms);
      this.sleepers.add(wake);
    });
  }

  /** Moves to another server if a call that began at `since` suggests that this one is cut off from its cluster. */
  reconnectIfIsolated(since: number, isWrite: boolean): void {
    const now = this.now();
    // A move during an election may have led to the very server that is cut off. A heartbeat cannot wait twice.
    const writeLimitMs = this.reconnectedAt > Math.max(since, this.writtenAt) ? responseLimitMs : unwrittenMs;
    const [lastMs, limitMs] = isWrite ? [this.writtenAt, writeLimitMs] : [this.succeededAt ?? 0, isolatedMs];
    if (!this.server.cluster || now - Math.max(since, lastMs, this.reconnectedAt) < limitMs) return;
    this.reconnectedAt = now;
    this.connection.reconnect().catch(() => {});
  }

  slowDown(): void {
    this.window = Math.max(inFlightMin, this.window >> 1);
  }

  async close(): Promise<void> {
    // Lets the last requests leave, unless the server is gone.
    if (this.isUp && !this.failure) await Promise.race([this.connection.flush().catch(() => {}), this.pause(1000)]);
    this.fail(closedError());
    await this.connection.close();
  }

  private send(pending: Pending): void {
    const { subject, data, headers, limitMs = responseLimitMs } = pending.request;
    const token = ++this.tokens;
    try {
      this.connection.publish(subject, data, { reply: `${this.inbox}${token}`, headers });
    } catch (error) {
      pending.reject(error instanceof errors.ClosedConnectionError ? closedError() : (error as Error));
      return;
    }
    this.bytesInFlight += data.length;
    pending.dueTick = this.tick + Math.min(limitMs, responseLimitMs) / tickMs + this.bytesInFlight / bytesPerTick;
    this.inFlight.set(token, pending);
  }

  private settle(token: number, outcome: NatsResponse | Error): void {
    const pending = this.inFlight.get(token);
    if (!pending) return;
    this.inFlight.delete(token);
    this.bytesInFlight -= pending.request.data.length;
    if (outcome instanceof Error) pending.reject(outcome);
    else pending.resolve(outcome);
    if (this.waiting.size === 0) return;
    for (const next of this.waiting) {
      if (this.inFlight.size >= this.window) break;
      this.waiting.delete(next);
      this.send(next);
    }
  }

  private onResponse(message: Msg): void {
    if (this.window < inFlightMax) this.window++;
    const isUnheard = message.data.length === 0 && message.headers?.code === 503;
    this.settle(Number(message.subject.slice(this.inbox.length)), isUnheard ? "unheard" : message);
  }

  private expire(): void {
    this.tick++;
    const now = this.now();
    for (const pending of this.waiting) {
      if (pending.request.deadline < now && this.waiting.delete(pending)) pending.resolve("unsent");
    }
    const overdue = [...this.inFlight].filter(([, { dueTick }]) => dueTick < this.tick);
    if (overdue.length > 0) this.slowDown();
    for (const [token] of overdue) this.settle(token, "lost");
  }

  private async followStatus(): Promise<void> {
    for await (const status of this.connection.status()) {
      if (status.type === "disconnect") {
        this.slowDown();
        this.interrupt();
      } else if (status.type === "reconnect") {
        this.isUp = true;
        for (const wake of this.sleepers) wake();
      } else if (status.type === "error" && status.error instanceof errors.PermissionViolationError) {
        this.refuse(status.error.subject, toDeniedError(status.error));
      }
    }
  }

  /** Fails the oldest request to a refused subject, since a server handles a connection's messages in order. */
  private refuse(subject: string, error: Error): void {
    for (const listener of this.listeners) if (listener.subject === subject) listener.interrupted(error);
    for (const [token, { request }] of this.inFlight) {
      if (request.subject !== subject) continue;
      this.settle(token, error);
      break;
    }
  }

  private interrupt(error?: Error): void {
    this.isUp = false;
    for (const pending of this.waiting) pending.resolve("unsent");
    this.waiting.clear();
    for (const token of this.inFlight.keys()) this.settle(token, "lost");
    for (const listener of this.listeners) listener.interrupted(error);
  }

  private fail(error: Error): void {
    if (this.failure) return;
    this.failure = error;
    clearInterval(this.ticker);
    this.interrupt(error);
    for (const wake of this.sleepers) wake();
  }
}

function toDeniedError(error: Error): Error {
  if (!(error instanceof errors.PermissionViolationError)) return error;
  const verb = error.operation === "publish" ? "publish" : "subscribe";
  return new DeniedError(
    `the NATS user may not ${verb} to ${error.subject}; "freshet state grants" prints the permissions that a module or a role needs`,
    error.subject,
  );
}
