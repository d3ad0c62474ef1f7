// A short-lived consumer that pulls bounded batches, and reports at once when it can no longer be trusted.
import { randomBytes } from "node:crypto";
import type { Msg } from "@nats-io/transport-node";
import type { Channel, InboxListener } from "./client.js";
import type { RetryBudget } from "./retry-budget.js";
import { errorCodes, type NatsStream, refusal } from "./stream.js";

export interface ConsumerSpec {
  readonly filter: string;
  /** Begins with each subject's last message, with the next new message, or after a sequence. */
  readonly from: "current" | "now" | number;
  readonly headersOnly?: boolean;
}

export interface Delivery {
  readonly message: Msg;
  readonly sequence: number;
  /** By the server's clock. */
  readonly writtenAtMs: number;
}

interface ConsumerInfo {
  readonly name: string;
  /** The consumer's settings, in which the server may cap the messages of a pull. */
  readonly config: { readonly max_batch?: number };
  readonly num_pending: number;
  readonly delivered: { readonly stream_seq: number };
}

const second = 1e9;
const pullMessages = 1024;
const pullBytes = 2 * 1024 * 1024;
const pullMs = 5000;
/** How long a silent consumer is trusted: three of the server's idle heartbeats. */
const silenceMs = 3000;

function deliverPolicy(from: ConsumerSpec["from"]): object {
  if (typeof from === "number") return { deliver_policy: "by_start_sequence", opt_start_seq: from + 1 };
  return { deliver_policy: from === "now" ? "new" : "last_per_subject" };
}

export class Consumer implements InboxListener {
  readonly subject: string;
  readonly start: number;
  /** The latest moment at which the consumer was known to have every message. */
  inSyncAt = 0;
  /** True if, since the last delivery, the server has looked for another message and found none. */
  hasReachedEnd = true;
  /** The messages that the server last reported as left. A key that is being overwritten may not be counted. */
  private pending: number;
  private readonly channel: Channel;
  private arrived: Delivery[] = [];
  private delivered = 0;
  private pulls = 0;
  private pull?: { messages: number; bytes: number; readonly endsAt: number };
  /** Asks the server to end a pull that has had a message as soon as it finds no other. */
  private seeksEnd = false;
  private wake?: () => void;
  private end?: Error | "broken";

  private constructor(
    private readonly stream: NatsStream,
    private readonly info: ConsumerInfo,
  ) {
    this.subject = stream.subject("CONSUMER.MSG.NEXT", `.${info.name}`);
    this.pending = info.num_pending;
    this.start = info.delivered.stream_seq;
    this.channel = stream.nats.listen(this);
  }

  /** Creates a consumer, unless the stream does not exist. */
  static async open(stream: NatsStream, spec: ConsumerSpec, retry: RetryBudget): Promise<Consumer | undefined> {
    for (;;) {
      const name = `freshet-${randomBytes(9).toString("hex")}`;
      const config = {
        name,
        ...deliverPolicy(spec.from),
        filter_subject: spec.filter,
        headers_only: spec.headersOnly,
        ack_policy: "none",
        mem_storage: true,
        num_replicas: 1,
        inactive_threshold: 20 * second,
      };
      const body = { stream_name: stream.name, config };
      // A cluster may have placed the consumer on a server that has just died, so each try has a new name.
      const reply = await stream.requestOnce<ConsumerInfo>("CONSUMER.CREATE", body, retry, `.${name}.${spec.filter}`);
      if (reply === "again") continue;
      if (!reply?.error) return reply && new Consumer(stream, reply);
      // Most consumers serve one listing, and are soon gone.
      if (reply.error.code < 500 && reply.error.err_code !== errorCodes.tooManyConsumers) throw refusal(reply.error);
      await retry.wait(reply.error.description);
    }
  }

  /** Waits for messages. Returns none if the server reports that it has none. */
  async next(seeksEnd: boolean): Promise<Delivery[] | "broken"> {
    this.seeksEnd = seeksEnd;
    if (this.arrived.length === 0 && !this.end) {
      await new Promise<void>((resolve) => {
        // In a busy process, the timer may fire before the messages that have arrived are read.
        const timer = setTimeout(() => setImmediate(() => this.wake === wake && this.interrupted()), silenceMs);
        const wake = (): void => {
          this.wake = undefined;
          clearTimeout(timer);
          resolve();
        };
        this.wake = wake;
        if (!this.pull) this.startPull();
      });
    }
    if (this.arrived.length > 0 || !this.end) return this.arrived.splice(0);
    if (this.end === "broken") return this.end;
    throw this.end;
  }

  get isDrained(): boolean {
    const awaitsEnd = this.seeksEnd && !this.hasReachedEnd && this.pull !== undefined;
    return this.pending === 0 && this.arrived.length === 0 && !awaitsEnd;
  }

  get isBetweenPulls(): boolean {
    return this.pull === undefined;
  }

  close(): void {
    this.interrupted();
    this.channel.close();
    // If this request fails, the server removes the consumer once it has been idle.
    const subject = this.stream.subject("CONSUMER.DELETE", `.${this.info.name}`);
    this.stream.nats.request({ subject, data: "", deadline: Infinity }).catch(() => {});
  }

  interrupted(error?: Error): void {
    this.end ??= error ?? "broken";
    this.wake?.();
  }

  message(message: Msg): void {
    if (this.end) return;
    if (message.reply?.startsWith("$JS.ACK.")) this.deliver(message, message.reply);
    else if (message.subject.endsWith(`.${this.pulls}`)) this.onStatus(message);
  }

  private startPull(): void {
    const bytes = Math.max(pullBytes, 2 * this.stream.nats.server.max_payload);
    const batch = Math.min(pullMessages, this.info.config.max_batch || Infinity);
    this.pull = { messages: batch, bytes, endsAt: performance.now() + pullMs };
    const request = {
      batch,
      max_bytes: bytes,
      expires: pullMs * 1e6,
      idle_heartbeat: second,
      no_wait: this.seeksEnd,
    };
    this.channel.ask(JSON.stringify(request), ++this.pulls);
  }

  private deliver(message: Msg, reply: string): void {
    // $JS.ACK[.domain.account].stream.consumer.tries.sequence.count.time.pending
    const parts = reply.split(".");
    const at = parts.length === 9 ? 5 : 7;
    if (Number(parts[at + 1]) !== ++this.delivered) return void this.interrupted();
    this.arrived.push({ message, sequence: Number(parts[at]), writtenAtMs: Number(parts[at + 2]) / 1e6 });
    this.hasReachedEnd = false;
    this.setPending(Number(parts[at + 3]));
    if (this.pull) {
      this.pull.bytes -= (message as Msg & { size(): number }).size();
      if (--this.pull.messages === 0 || this.pull.bytes <= 0) this.pull = undefined;
    }
    this.wake?.();
  }

  private onStatus({ headers }: Msg): void {
    const { code, description = "" } = headers ?? {};
    const isIdle = code === 100 && Number(headers?.get("Nats-Last-Consumer")) === this.delivered;
    // Older servers also send 408 at the end of the stream.
    const hasRunOut = code === 404 || code === 408;
    this.hasReachedEnd ||= isIdle || hasRunOut;
    if (isIdle) this.setPending(0);
    else if (hasRunOut || (code === 409 && /MaxBytes|Batch Completed/i.test(description))) this.endPull();
    else this.interrupted();
    this.wake?.();
  }

  private endPull(): void {
    if (this.pending === 0) this.setPending(0);
    this.pull = undefined;
  }

  private setPending(pending: number): void {
    this.pending = pending;
    // What a frozen process reads late says nothing about the time after its pull ended.
    if (pending === 0 && this.pull) this.inSyncAt = Math.min(performance.now(), this.pull.endsAt);
  }
}
