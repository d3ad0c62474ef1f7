// Decodes and masks one attempt's log, and writes it to the store in batches.
import { StringDecoder } from "node:string_decoder";
import { formatBytes, limits } from "../../core/limits.js";
import type { Cancel, Platform } from "../../core/platform.js";
import type { TaskLog } from "../../core/runs/task.js";
import { MaskedStream } from "../../core/secrets/masked-stream.js";
import type { Secrets } from "../../core/secrets/secrets.js";
import type { Logs } from "../../storage/contract/logs.js";
import { logTail } from "../../util/text.js";

const partCharacters = 65_536;
const recentCharacters = 65_536;

export class LogWriter implements TaskLog {
  private decoder?: StringDecoder;
  private readonly masking: MaskedStream;
  private unwritten = "";
  private kept = "";
  private bytes = 0;
  private storedBytes = 0;
  private droppedBytes = 0;
  private isClosing = false;
  private cancelFlush?: Cancel;
  private writing?: Promise<void>;
  private failure?: { readonly error: unknown };

  constructor(
    private readonly logs: Pick<Logs, "append">,
    private readonly name: string,
    secrets: Secrets,
    private readonly platform: Pick<Platform, "clock" | "timings">,
  ) {
    this.masking = new MaskedStream(secrets.needles);
  }

  write(data: Uint8Array | string): void {
    this.decoder ??= new StringDecoder("utf8");
    this.accept(this.masking.write(typeof data === "string" ? data : this.decoder.write(data)));
  }

  maskWith(secrets: Secrets): void {
    this.masking.needles = secrets.needles;
  }

  backlog(): Promise<void> | undefined {
    return this.bytes - this.storedBytes > limits.logWaitBytes ? this.writing : undefined;
  }

  tail(): string {
    return logTail(this.recent());
  }

  recent(): string {
    return this.kept.slice(-recentCharacters) + this.masking.rest();
  }

  /** Resolves once the whole log is stored, or is sure to be by the time the attempt's end is. */
  async close(): Promise<void> {
    this.isClosing = true;
    if (this.decoder) this.accept(this.masking.end(this.decoder.end()));
    this.flush();
    await this.writing;
    if (this.failure) throw this.failure.error;
  }

  private accept(text: string): void {
    if (text === "") return;
    this.kept += text;
    if (this.kept.length > 2 * recentCharacters) this.kept = this.kept.slice(-recentCharacters);
    if (this.bytes > limits.logBytes || this.failure) return;
    if (this.bytes - this.storedBytes > limits.logBacklogBytes) {
      this.droppedBytes += Buffer.byteLength(text);
      return;
    }
    this.bytes += Buffer.byteLength(text);
    this.unwritten += text;
    if (this.bytes > limits.logBytes) {
      this.unwritten += `\n[freshet: this log has reached its limit of ${formatBytes(limits.logBytes)}; the rest is dropped]\n`;
    }
    if (this.unwritten.length >= partCharacters) this.flush();
    else this.cancelFlush ??= this.platform.clock.after(this.platform.timings.logPeriodMs, () => this.flush());
  }

  private flush(): void {
    this.cancelFlush?.();
    this.cancelFlush = undefined;
    if (this.unwritten !== "") this.writing ??= this.drain();
  }

  private async drain(): Promise<void> {
    try {
      while (this.unwritten !== "") {
        const [text, bytes] = [this.unwritten, this.bytes];
        this.unwritten = "";
        const options = { withNextWrite: this.isClosing };
        await Promise.all(Array.from(partsOf(text), (part) => this.logs.append(this.name, Buffer.from(part), options)));
        this.storedBytes = bytes;
        if (this.droppedBytes > 0)
          this.unwritten += `\n[freshet: ${formatBytes(this.droppedBytes)} are dropped here, which came faster than the store took them]\n`;
        this.droppedBytes = 0;
      }
    } catch (error) {
      this.failure = { error };
    }
    this.writing = undefined;
  }
}

/** Splits text between whole characters, so that a reader can start at any part. */
function* partsOf(text: string): Generator<string> {
  for (let at = 0; at < text.length; ) {
    const end = at + partCharacters + (/[\ud800-\udbff]/.test(text[at + partCharacters - 1] ?? "") ? 1 : 0);
    yield text.slice(at, end);
    at = end;
  }
}
