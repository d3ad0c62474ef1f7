// A pipe that is reused for one program after another, which saves setting up two streams for every task.
import { closeSync, constants, openSync, readSync } from "node:fs";
import { Socket, type SocketConstructorOpts } from "node:net";
import { makePipe } from "./libc.js";

const buffer = Buffer.allocUnsafe(65_536);
/** The number of reads that empties a pipe of the largest size. */
const drainReads = 17;
const idle: Pipe[] = [];

export class Pipe {
  /** The write end. It stays open between programs, so that the reader never sees the end of the stream. */
  writer: number;
  readonly socket: Socket;
  private readonly reader: number;
  private sink: ((bytes: Uint8Array) => void) | undefined;

  private constructor() {
    [this.reader, this.writer] = makePipe();
    const onread = { buffer, callback: (count: number) => this.sink?.(buffer.subarray(0, count)) };
    this.socket = new Socket({ fd: this.reader, readable: true, writable: false, onread } as SocketConstructorOpts);
    this.socket.on("error", () => {});
  }

  static take(sink: (bytes: Uint8Array) => void): Pipe {
    const pipe = idle.pop() ?? new Pipe();
    pipe.sink = sink;
    return pipe;
  }

  /** Calls `done` once every process that holds the pipe has closed it, or its socket is destroyed. */
  finish(done: () => void): void {
    closeSync(this.writer);
    if (this.socket.closed) done();
    else if (this.socket.destroyed || !this.drain())
      this.socket.on("close", done).on("end", () => this.socket.destroy());
    else {
      this.recycle();
      done();
    }
  }

  /** Reads what is in the pipe. Returns true at the end of the stream. */
  private drain(): boolean {
    try {
      for (let reads = 0; reads < drainReads; reads++) {
        const count = readSync(this.reader, buffer);
        if (count === 0) return true;
        this.sink?.(buffer.subarray(0, count));
      }
    } catch {
      // The pipe is empty, but a process still holds it.
    }
    return false;
  }

  private recycle(): void {
    this.sink = undefined;
    try {
      this.writer = openSync(`/proc/self/fd/${this.reader}`, constants.O_WRONLY);
      idle.push(this);
    } catch {
      this.socket.destroy();
    }
  }
}
