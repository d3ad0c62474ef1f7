// Server-sent events. All streams share one change log, and each keeps only its position in it.
import type { ServerResponse } from "node:http";
import { limits } from "../core/limits.js";
import { type Cancel, every } from "../core/platform.js";
import type { AppContext } from "../features/context.js";
import { ChangeLog } from "./change-log.js";
import { HttpError } from "./problems.js";

const flushDelayMs = 100;
const pingMs = 15_000;
/** How long the store is still watched after the last stream closes, so that a reader can resume. */
const lingerMs = 60_000;

export type Sink = Pick<ServerResponse, "write" | "writableNeedDrain" | "destroy" | "on">;

interface Stream {
  readonly sink: Sink;
  readonly isAllowed: () => Promise<boolean>;
  position: string;
}

interface ActiveWatch {
  readonly log: ChangeLog;
  readonly started: Promise<unknown>;
  stop(): void;
}

export class EventStreams {
  private readonly streams = new Set<Stream>();
  private watching: ActiveWatch | undefined;
  private isFlushDue = false;
  private cancelLinger: Cancel | undefined;

  constructor(private readonly app: AppContext) {}

  get count(): number {
    return this.streams.size;
  }

  /** Waits until no change can be missed. Returns a function that starts a stream from a last event id, or from now. */
  async open(): Promise<(sink: Sink, lastId: string | undefined, isAllowed: Stream["isAllowed"]) => void> {
    this.watching ??= this.watch();
    const { log, started } = this.watching;
    this.linger();
    await started;
    if (this.count >= limits.eventStreams)
      throw new HttpError(503, `${this.count} event streams are open, which is the limit`);
    return (sink, lastId, isAllowed) => {
      const stream = { sink, isAllowed, position: lastId ?? log.position };
      this.streams.add(stream);
      sink.write(`retry: 1000\nevent: ready\nid: ${lastId ?? log.position}\ndata: {}\n\n`);
      sink.on("drain", () => this.flushSoon());
      sink.on("close", () => {
        this.streams.delete(stream);
        this.linger();
      });
      this.flushSoon();
    };
  }

  close(): void {
    this.cancelLinger?.();
    this.watching?.stop();
    this.watching = undefined;
    for (const { sink } of this.streams) sink.destroy();
  }

  private watch(): ActiveWatch {
    const stopping = new AbortController();
    const log = new ChangeLog(this.app);
    log.onChange = () => this.flushSoon();
    const started = log.watch(stopping.signal);
    // If the watch fails, close the streams. Readers reconnect, and learn that anything may have changed.
    started.then(({ done }) => done).catch(() => this.watching?.log === log && this.close());
    const cancelPing = every(this.app.platform.clock, pingMs, () => {
      for (const { sink } of this.streams) if (!sink.writableNeedDrain) sink.write("event: ping\ndata: {}\n\n");
    });
    return {
      log,
      started,
      stop() {
        cancelPing();
        stopping.abort();
      },
    };
  }

  private linger(): void {
    this.cancelLinger?.();
    if (this.watching)
      this.cancelLinger = this.app.platform.clock.after(lingerMs, () => this.count === 0 && this.close());
  }

  private flushSoon(): void {
    if (this.isFlushDue || this.count === 0) return;
    this.isFlushDue = true;
    this.app.platform.clock.after(flushDelayMs, () => {
      this.isFlushDue = false;
      if (this.watching) for (const stream of this.streams) this.flush(stream, this.watching.log);
    });
  }

  private flush(stream: Stream, log: ChangeLog): void {
    const { sink, position, isAllowed } = stream;
    if (position === log.position || sink.writableNeedDrain) return;
    const changes = log.since(position);
    stream.position = log.position;
    sink.write(`event: change\nid: ${log.position}\ndata: ${JSON.stringify(changes)}\n\n`);
    if (changes.all || changes.lists.includes("tokens")) void isAllowed().then((is) => is || sink.destroy());
  }
}
