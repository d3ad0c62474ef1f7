import { createReadStream } from "node:fs";
import type { Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import type { StdinRest } from "./protocol.js";

/** Writes a program's stdin as fast as it reads, so one that does not read costs no more than its pipe holds. */
export function feed(stdin: Writable, start: string, { file, end }: StdinRest): void {
  async function* parts(): AsyncGenerator<string | Buffer> {
    yield start;
    yield* createReadStream(file);
    yield end;
  }
  // The program need not read it.
  pipeline(parts, stdin).catch(() => {});
}
