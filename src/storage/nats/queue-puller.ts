// Pulls messages from one pool of the work queue, never more than the worker can start.
import type { Msg } from "@nats-io/transport-node";
import type { Channel, InboxListener } from "./client.js";
import type { NatsStream } from "./stream.js";

const pullMs = 3000;
/** How long until a pull that the server has not ended is assumed to have died with that server. */
const lostMs = pullMs + 500;
const pauseMinMs = 10;
const pauseMaxMs = 500;

export class QueuePuller implements InboxListener {
  readonly subject: string;
  private channel?: Channel;
  private readonly arrived: Msg[] = [];
  /** How many messages the open pull may still bring. */
  private awaited = 0;
  private pulls = 0;
  /** The server's cap on the messages of a pull, which it reveals when a pull asks for more. */
  private batchMax = Infinity;
  private pauseMs = pauseMinMs;
  /** Runs while a pull is open, or while the next must wait. */
  private timer?: NodeJS.Timeout;
  private readonly waiters = new Set<() => void>();
  private readonly signals = new WeakSet<AbortSignal>();
  private failure?: Error;

  constructor(
    private readonly stream: NatsStream,
    consumer: string,
  ) {
    this.subject = stream.subject("CONSUMER.MSG.NEXT", `.${consumer}`);
  }

  async take(signal: AbortSignal, room: number): Promise<string | undefined> {
    if (!this.signals.has(signal)) signal.addEventListener("abort", () => this.leave(), { once: true });
    this.signals.add(signal);
    while (!signal.aborted) {
      if (this.failure) throw this.failure;
      const message = this.arrived.shift();
      if (message) {
        this.stream.nats.publish(message.reply as string);
        return message.string();
      }
      const woken = new Promise<void>((wake) => this.waiters.add(wake));
      if (!this.timer) this.pull(Math.min(room, this.batchMax));
      await woken;
    }
    return undefined;
  }

  message(message: Msg): void {
    if (message.reply?.startsWith("$JS.ACK.")) {
      this.arrived.push(message);
      this.pauseMs = pauseMinMs;
      if (--this.awaited === 0) this.endPull();
      else this.wake();
    } else if (message.subject.endsWith(`.${this.pulls}`)) {
      const cap = /MaxRequestBatch of (\d+)/.exec(message.headers?.description ?? "")?.[1];
      if (cap) this.batchMax = Number(cap);
      if (cap || message.headers?.code === 408) this.endPull();
      else this.interrupted();
    }
  }

  interrupted(error?: Error): void {
    this.failure ??= error;
    this.endPullAfter(error ? 0 : this.pauseMs);
    this.pauseMs = Math.min(pauseMaxMs, 2 * this.pauseMs);
  }

  private pull(batch: number): void {
    this.channel ??= this.stream.nats.listen(this);
    this.awaited = batch;
    this.endPullAfter(lostMs);
    this.channel.ask(JSON.stringify({ batch, expires: pullMs * 1e6 }), ++this.pulls);
  }

  private endPullAfter(ms: number): void {
    clearTimeout(this.timer);
    this.timer = setTimeout(this.endPull, ms);
  }

  private readonly endPull = (): void => {
    clearTimeout(this.timer);
    this.timer = undefined;
    this.wake();
  };

  private wake(): void {
    for (const wake of this.waiters) wake();
    this.waiters.clear();
  }

  /** Stops listening, which makes the server drop the pull, and returns unused messages to the other workers. */
  private leave(): void {
    this.channel?.close();
    this.channel = undefined;
    for (const { reply } of this.arrived.splice(0)) this.stream.nats.publish(reply as string, "-NAK");
    this.endPull();
  }
}
