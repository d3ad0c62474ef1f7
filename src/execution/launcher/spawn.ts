// What the launcher's two ways of starting a program share.

import { createReadStream } from "node:fs";
import type { Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import type { Environment } from "../../core/platform.js";
import type { Exit, Launch, StdinRest, Stream } from "./protocol.js";

export interface SpawnEvents {
  /** Receives output. The bytes are valid only during the call. */
  data(stream: Stream, bytes: Uint8Array): void;
  exited(exit: Exit): void;
  /** Called after `exited`, once no process holds the program's stdout or stderr. */
  drained(): void;
}

export interface Output {
  pause(): unknown;
  resume(): unknown;
  /** Stops waiting for the processes that still hold the output. */
  destroy(): unknown;
}

export interface Spawned {
  /** The id of the program, and of its session and process group. */
  readonly pid: number | undefined;
  /** Returns the outputs that are still open. */
  outputs(): readonly Output[];
}

/** Starts a program in a session of its own. On failure it throws, or reports an `unstarted` exit. */
export type Spawn = (launch: Launch, events: SpawnEvents) => Spawned;

/** Returns a `Spawn` whose programs inherit `env`. */
export type Spawner = (env: Environment) => Spawn;

/** Streams a program's stdin, so that input which it never reads costs at most one pipeful. */
export function feedStdin(stdin: Writable, start: string, { file, end }: StdinRest): void {
  async function* parts(): AsyncGenerator<string | Buffer> {
    yield start;
    yield* createReadStream(file);
    yield end;
  }
  // The program need not read its stdin.
  pipeline(parts, stdin).catch(() => {});
}
