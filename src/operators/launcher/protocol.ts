// What a worker and its launcher say to each other, over one socket.

/** The launcher's end of the socket. */
export const socketDescriptor = 3;

export interface StdinRest {
  readonly file: string;
  /** Follows the file's content. */
  readonly end: string;
}

export interface Launch {
  readonly program: string;
  readonly argv: readonly string[];
  readonly cwd: string;
  /** On top of the environment of `configure`. */
  readonly env: Readonly<Record<string, string>>;
  /** Without it, stdin is the null device. */
  readonly stdin?: string | undefined;
  /** What follows `stdin`. It is read only as far as the program reads. */
  readonly stdinRest?: StdinRest | undefined;
  /** Treat stdout as stderr. */
  readonly mergesOutput: boolean;
}

export type Exit =
  | { readonly status: number }
  | { readonly signal: string }
  | { readonly unstarted: { readonly code: string | undefined; readonly message: string } };

export type Message =
  | { readonly type: "configure"; readonly env: Readonly<Record<string, string | undefined>>; readonly folder: string }
  | { readonly type: "launch"; readonly launch: Launch }
  | { readonly type: "stop" }
  /** The answer to `stop`, which shows that the launcher is not frozen. */
  | { readonly type: "stopping" }
  /** While it is held, the program's output is not read, so it waits once its pipes are full. */
  | { readonly type: "hold" | "release" }
  /** The sessions of the worker's own children, which are to be killed with the rest. */
  | { readonly type: "guard"; readonly sessions: readonly number[] }
  /** The launcher ends, and so kills everything, unless another of these comes within `ms`. Without `ms`, it does not. */
  | { readonly type: "deadline"; readonly ms: number | undefined }
  /** `folder` is private, and goes when the launcher does. */
  | { readonly type: "ready"; readonly folder: string | undefined }
  | { readonly type: "started"; readonly pid: number }
  /** The program has ended, and all that it wrote has been sent. */
  | { readonly type: "ended"; readonly exit: Exit }
  /** Of the programs that have ended so far, these left something running. */
  | { readonly type: "lingering"; readonly sessions: readonly number[] };

export type Stream = "stdout" | "stderr";

export interface Receiver<Said> {
  message(task: number, message: Said): void;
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

export function messageFrame<Said = Message>(task: number, message: NoInfer<Said>): Buffer {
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

/** Gives a function that takes the socket's chunks, however they are cut. */
export function frameReader<Said = Message>(receiver: Receiver<Said>): (chunk: Buffer) => void {
  let unread: Buffer[] = [];
  let missingBytes = 0;
  return (chunk) => {
    // Joined once the frame is whole, or a large one would be copied again for every chunk.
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
