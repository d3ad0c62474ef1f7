import { createReadStream } from "node:fs";
import type { Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import type { StdinRest } from "./protocol.js";

/** Streams a program's stdin, so that a program which does not read it costs no more than its pipe holds. */
export function feedStdin(stdin: Writable, start: string, { file, end }: StdinRest): void {
  async function* parts(): AsyncGenerator<string | Buffer> {
    yield start;
    yield* createReadStream(file);
    yield end;
  }
  // The program need not read its stdin.
  pipeline(parts, stdin).catch(() => {});
}
