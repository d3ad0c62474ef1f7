// Reads one stored log: as a stream, in pages, or by a search. The cost of a page does not depend on the log's length.

import { sleep } from "../../core/platform.js";
import type { LogPart, Logs } from "../../storage/contract/logs.js";
import type { AppContext } from "../context.js";

/** The text after position `start`, up to and including position `end`. */
export interface LogPage {
  readonly text: string;
  /** Pass this as `up_to` to get the previous page. */
  readonly start: number;
  /** Pass this as `after` to get the next page. */
  readonly end: number;
  readonly has_earlier: boolean;
  readonly has_later: boolean;
}

export interface LogMatch {
  /** The line begins in the page after this position. */
  readonly after: number;
  /** The line's number in that page, from 0. */
  readonly line: number;
  readonly excerpt: string;
}

interface LogSearch {
  readonly items: LogMatch[];
  /** The position where the search stopped, if the log goes on. */
  readonly next: number | undefined;
  /** Where to search from once the log has grown. An unfinished last line is then searched again. */
  readonly resume: number;
}

const pageBytes = 128 * 1024;
const pageParts = 256;
const searchBytes = 16 * 1024 * 1024;
const searchParts = 4096;
const matchesMax = 1000;
const excerptCharacters = 200;
/** The longest line that is searched whole. In a longer one, a match that spans two parts may be missed. */
const lineCharactersMax = 65_536;

// biome-ignore lint/suspicious/noControlCharactersInRegex: colour codes begin with a control character.
const colours = /\u001b\[[0-9;]*m/g;

export const textOf = (parts: readonly LogPart[]): string => Buffer.concat(parts.map(({ bytes }) => bytes)).toString();
const isFull = (parts: readonly LogPart[]): boolean =>
  parts.length >= pageParts || parts.reduce((sum, { bytes }) => sum + bytes.length, 0) >= pageBytes;

/** Yields a log's parts after a position, up to its present end. */
export async function* partsFrom(logs: Logs, name: string, after: number): AsyncGenerator<LogPart> {
  for (let parts = await logs.read(name, after); parts.length > 0; ) {
    yield* parts;
    parts = await logs.read(name, parts.at(-1)?.position ?? after);
  }
}

export async function pageAfter({ records: { logs } }: AppContext, name: string, after: number): Promise<LogPage> {
  const parts: LogPart[] = [];
  let has_later = false;
  for await (const part of partsFrom(logs, name, after)) {
    has_later = isFull(parts);
    if (has_later) break;
    parts.push(part);
  }
  const has_earlier = after > 0 && (await logs.tail(name, 1, after + 1)).length > 0;
  return { text: textOf(parts), start: after, end: parts.at(-1)?.position ?? after, has_earlier, has_later };
}

/** Returns the page that ends at `upTo`, or else the log's last page. */
export async function pageUpTo({ records: { logs } }: AppContext, name: string, upTo?: number): Promise<LogPage> {
  const parts: LogPart[] = [];
  let start: number | undefined;
  // The size of a part depends on how the task wrote, so the first read asks for only a few.
  for (let count = 3; start === undefined; count = Math.min(4 * count, 48)) {
    const earlier = await logs.tail(name, count, parts[0]?.position ?? (upTo === undefined ? undefined : upTo + 1));
    for (const part of earlier.reverse()) {
      if (isFull(parts)) start ??= part.position;
      else parts.unshift(part);
    }
    if (earlier.length < count) start ??= 0;
  }
  const end = parts.at(-1)?.position ?? 0;
  const has_later = upTo !== undefined && (await logs.read(name, end)).length > 0;
  return { text: textOf(parts), start, end, has_earlier: start > 0, has_later };
}

/** Searches a bounded part of a log for lines that contain `wanted`, ignoring case and colour codes. */
export async function searchLog(
  { records, platform }: AppContext,
  name: string,
  wanted: string,
  after: number,
): Promise<LogSearch> {
  const needle = wanted.toLowerCase();
  const items: LogMatch[] = [];
  const consider = (text: string, { after, line }: Omit<LogMatch, "excerpt">): void => {
    const plain = text.replace(colours, "");
    const found = plain.toLowerCase().indexOf(needle);
    const from = Math.max(0, found - excerptCharacters / 4);
    if (found !== -1) items.push({ after, line, excerpt: plain.slice(from, from + excerptCharacters).trimEnd() });
  };
  // Recover the line that the previous part left unfinished, and where it began.
  const [before, earlier] = after > 0 ? (await records.logs.tail(name, 2, after + 1)).reverse() : [];
  const lead = before ? textOf([before]).split("\n") : [""];
  let open = { text: lead.at(-1) ?? "", after: earlier?.position ?? 0, line: lead.length - 1 };
  let [position, resume, bytes, count] = [after, after, 0, 0];
  for await (const part of partsFrom(records.logs, name, after)) {
    const isEnough =
      (items.length >= matchesMax && resume === position) || bytes >= searchBytes || count >= searchParts;
    if (isEnough) return { items, next: position, resume };
    const text = textOf([part]);
    const lines = text.split("\n");
    const rest = lines.pop() ?? "";
    if (open.text === "") open = { text: "", after: position, line: 0 };
    if (lines.length === 0) {
      if (open.text.length > lineCharactersMax) consider(open.text, open);
      open.text = (open.text.length > lineCharactersMax ? "" : open.text) + rest;
    } else {
      if ((open.text + text).replace(colours, "").toLowerCase().includes(needle)) {
        for (const [line, each] of lines.entries())
          consider(line === 0 ? open.text + each : each, line === 0 ? open : { after: position, line });
      }
      open = { text: rest, after: position, line: lines.length };
      resume = part.position;
    }
    [position, bytes] = [part.position, bytes + part.bytes.length];
    if (++count % 32 === 0) await sleep(platform.clock, 0);
  }
  consider(open.text, open);
  return { items, next: undefined, resume };
}

/** Returns a log's last lines. Of a line that a progress bar redrew, only the last drawing is kept. */
export async function tailOf({ records }: AppContext, name: string, count: number): Promise<string[]> {
  const text = textOf(await records.logs.tail(name, count + 1)).trimEnd();
  const lines = text === "" ? [] : text.split(/\r?\n/);
  return lines.slice(-count).map((line) => line.slice(line.lastIndexOf("\r") + 1));
}
