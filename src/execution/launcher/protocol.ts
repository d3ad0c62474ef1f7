// The messages between a worker and its launcher, and their framing on the socket.

/** The launcher's end of the socket. */
export const socketDescriptor = 3;

export interface StdinRest {
  readonly file: string;
  /** The text that follows the file's content. */
  readonly end: string;
}

export interface Launch {
  readonly program: string;
  readonly argv: readonly string[];
  readonly cwd: string;
  /** Variables to add to the environment that `configure` set. */
  readonly env: Readonly<Record<string, string>>;
  /** The program's input. The default is the null device. */
  readonly stdin?: string;
  /** The input that follows `stdin`. It is read only as far as the program reads. */
  readonly stdinRest?: StdinRest;
  /** Treats stdout as stderr. */
  readonly mergesOutput: boolean;
}

export type Exit =
  | { readonly status: number }
  | { readonly signal: string }
  | { readonly unstarted: { readonly code: string | undefined; readonly message: string } };

export type LauncherMessage =
  | { readonly type: "configure"; readonly env: Readonly<Record<string, string | undefined>>; readonly folder: string }
  | { readonly type: "launch"; readonly launch: Launch }
  | { readonly type: "stop" }
  /** The answer to `stop`, which shows that the launcher is not frozen. */
  | { readonly type: "stopping" }
  /** `hold` stops reading the program's output, so that the program waits once its pipes are full. */
  | { readonly type: "hold" | "release" }
  /** Lists the sessions of the worker's own children, which the launcher kills with the rest. */
  | { readonly type: "guard"; readonly sessions: readonly number[] }
  /** Makes the launcher kill everything and exit, unless another deadline comes within `ms`. No `ms` cancels it. */
  | { readonly type: "deadline"; readonly ms: number | undefined }
  /** The launcher has started. `folder` is private, and is removed when the launcher exits. */
  | { readonly type: "ready"; readonly folder: string | undefined }
  | { readonly type: "started"; readonly pid: number }
  /** The program has ended, and all of its output has been sent. */
  | { readonly type: "ended"; readonly exit: Exit }
  /** Lists the sessions of ended programs that left something running. */
  | { readonly type: "lingering"; readonly sessions: readonly number[] };

export type Stream = "stdout" | "stderr";

interface Receiver<Payload> {
  message(task: number, message: Payload): void;
  data?(task: number, stream: Stream, bytes: Buffer): void;
}

// A frame is its payload's length, the task's number, its kind, and the payload.
const headerBytes = 9;
const kinds = ["message", "stdout", "stderr"] as const;

function frame(task: number, kind: (typeof kinds)[number], length: number): Buffer {
  const bytes = Buffer.allocUnsafe(headerBytes + length);
  bytes.writeUInt32LE(length, 0);
  bytes.writeUInt32LE(task, 4);
  bytes[8] = kinds.indexOf(kind);
  return bytes;
}

export function messageFrame<Payload = LauncherMessage>(task: number, message: NoInfer<Payload>): Buffer {
  const text = JSON.stringify(message);
  const bytes = frame(task, "message", Buffer.byteLength(text));
  bytes.write(text, headerBytes);
  return bytes;
}

export function dataFrame(task: number, stream: Stream, data: Uint8Array): Buffer {
  const bytes = frame(task, stream, data.length);
  bytes.set(data, headerBytes);
  return bytes;
}

/** Returns a function that parses frames from the socket's chunks, however they are split. */
export function frameReader<Payload = LauncherMessage>(receiver: Receiver<Payload>): (chunk: Buffer) => void {
  let unread: Buffer[] = [];
  let missingBytes = 0;
  return (chunk) => {
    // Join the chunks only once the frame is whole, or a large frame would be copied for every chunk.
    unread.push(chunk);
    missingBytes -= chunk.length;
    if (missingBytes > 0) return;
    const bytes = unread.length === 1 ? chunk : Buffer.concat(unread);
    let at = 0;
    while (at + headerBytes <= bytes.length) {
      const end = at + headerBytes + bytes.readUInt32LE(at);
      missingBytes = end - bytes.length;
      if (missingBytes > 0) break;
      const task = bytes.readUInt32LE(at + 4);
      const kind = kinds[bytes.readUInt8(at + 8)] ?? "message";
      if (kind === "message") receiver.message(task, JSON.parse(bytes.toString("utf8", at + headerBytes, end)));
      else receiver.data?.(task, kind, bytes.subarray(at + headerBytes, end));
      at = end;
    }
    unread = at < bytes.length ? [bytes.subarray(at)] : [];
  };
}
