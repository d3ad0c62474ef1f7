// Node gives a child sockets for its output, and `echo x > /dev/stderr` fails on a socket. So tasks get named
// pipes instead. Each is used by one task after another, which also saves setting up two streams for every task.
import { execFileSync } from "node:child_process";
import { closeSync, constants, mkdirSync, openSync, readSync, rmSync } from "node:fs";
import { Socket, type SocketConstructorOpts } from "node:net";
import { join } from "node:path";

const buffer = Buffer.allocUnsafe(65_536);
/** Enough to empty a pipe of the largest size. */
const drainReads = 17;
/** On macOS nothing announces that a named pipe has lost its last writer. */
const lookAgainMs = 100;

export class Pipe {
  /** Held open between tasks, so that the reader never sees an end. */
  writer: number;
  /** The bytes are only good during the call. */
  sink: ((bytes: Uint8Array) => void) | undefined;
  readonly socket: Socket;
  private readonly reader: number;

  constructor(
    private readonly path: string,
    private readonly recycle: (pipe: Pipe) => void,
  ) {
    this.reader = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    this.writer = openSync(path, constants.O_WRONLY);
    const onread = { buffer, callback: (count: number) => this.sink?.(buffer.subarray(0, count)) };
    this.socket = new Socket({ fd: this.reader, readable: true, writable: false, onread } as SocketConstructorOpts);
    this.socket.on("error", () => this.discard());
  }

  /** Calls `done` once every process that holds the pipe has closed it, or the pipe is discarded. */
  finish(done: () => void): void {
    closeSync(this.writer);
    if (!this.socket.destroyed && this.drain()) {
      this.reopen();
      done();
      return;
    }
    const timer = setInterval(() => (this.socket.destroyed || this.drain()) && end(), lookAgainMs);
    const end = (): void => {
      clearInterval(timer);
      this.socket.off("close", end);
      this.discard();
      done();
    };
    this.socket.on("close", end);
  }

  discard(): void {
    this.sink = undefined;
    this.socket.destroy();
    rmSync(this.path, { force: true });
  }

  /** True at the end of the stream. */
  private drain(): boolean {
    try {
      for (let reads = 0; reads < drainReads; reads++) {
        const count = readSync(this.reader, buffer);
        if (count === 0) return true;
        this.sink?.(buffer.subarray(0, count));
      }
    } catch {
      // Empty, but something still holds it.
    }
    return false;
  }

  private reopen(): void {
    this.sink = undefined;
    try {
      this.writer = openSync(this.path, constants.O_WRONLY);
      this.recycle(this);
    } catch {
      // A cleaner of temporary files took it.
      this.discard();
    }
  }
}

export class Pipes {
  private readonly idle: Pipe[] = [];
  private made = 0;

  constructor(private readonly folder: string) {}

  take(): Pipe {
    return this.idle.pop() ?? this.makeMore().take();
  }

  /** Several at a time, since Node cannot make one without starting a program. */
  makeMore(): this {
    mkdirSync(this.folder, { recursive: true, mode: 0o700 });
    const paths = Array.from({ length: 8 }, () => join(this.folder, `pipe-${this.made++}`));
    execFileSync("mkfifo", paths, { stdio: "ignore", env: { PATH: `/usr/bin:/bin:${process.env.PATH}` } });
    for (const path of paths) this.idle.push(new Pipe(path, (pipe) => this.idle.push(pipe)));
    return this;
  }
}
