// Turns the bytes that a task wrote into its output.
import { isUtf8 } from "node:buffer";
import { formatBytes, limits } from "../core/limits.js";
import type { Attempt, AttemptResult } from "../core/runs/task.js";
import { canonicalJson, isBlank, JsonError, jsonNull, NestingError } from "../util/json/text.js";
import { quote, shorten } from "../util/text.js";

export const permanent = (error: string): AttemptResult => ({ kind: "failed", error, cause: "permanent" });
export const transient = (error: string): AttemptResult => ({ kind: "failed", error, cause: "transient" });

export function tooLarge(what: string): AttemptResult {
  const error = `${what} is larger than the limit of ${formatBytes(limits.outputBytes)}; write the data to a file and output its path`;
  return { kind: "failed", error, cause: "final" };
}

/** Collects chunks up to the limit on outputs, and keeps nothing once past it. */
export class OutputBuffer {
  private chunks: Uint8Array[] = [];
  private length = 0;

  get overflows(): boolean {
    return this.length > limits.outputBytes;
  }

  add(chunk: Uint8Array): void {
    this.length += chunk.length;
    if (this.overflows) this.chunks = [];
    else this.chunks.push(chunk);
  }

  /** Reads a stream to its end or to the limit. */
  async addAll(stream: AsyncIterable<Uint8Array>): Promise<void> {
    for await (const chunk of stream) {
      this.add(chunk);
      if (this.overflows) return;
    }
  }

  /** Returns the last chunks that add up to at least `bytes`, or all chunks. */
  last(bytes: number): Uint8Array[] {
    let from = this.chunks.length;
    for (let length = 0; from > 0 && length < bytes; ) length += this.chunks[--from]?.length ?? 0;
    return this.chunks.slice(from);
  }

  bytes(): Buffer {
    return Buffer.concat(this.chunks.splice(0));
  }
}

/** Parses an output as JSON. For errors, `source` names where it came from and `advice` says how to fix it. */
export function parseOutput(buffer: OutputBuffer, attempt: Attempt, source: string, advice: string): AttemptResult {
  if (buffer.overflows) return tooLarge(source);
  const bytes = buffer.bytes();
  if (!isUtf8(bytes)) return permanent(`${source} is not UTF-8 text, so it cannot be JSON; ${advice}`);
  const text = bytes.toString();
  try {
    return { kind: "succeeded", output: isBlank(text) ? jsonNull : canonicalJson(text) };
  } catch (error) {
    if (!(error instanceof JsonError)) throw error;
    if (error instanceof NestingError)
      return permanent(`${source}: ${error.message}; write it to a file and output its path`);
    const problem = text.startsWith("\ufeff") ? "it starts with a byte order mark" : error.message;
    const start = quote(shorten(attempt.mask(text.slice(0, 65_536)), 120));
    return permanent(`${source} is not one JSON value (${problem}): ${start}; ${advice}`);
  }
}
