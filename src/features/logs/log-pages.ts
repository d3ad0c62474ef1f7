// Reads and searches one attempt's log a page at a time, so that the cost does not depend on the log's length.

import type { Node } from "../../core/graph/graph.js";
import { sleep } from "../../core/platform.js";
import { blobNames, type LogName, parseLogName, storeKeys } from "../../core/records/store-keys.js";
import { firstFailedMember, firstRerunMember, memberNamedIn } from "../../core/runs/failed-member.js";
import type { RunView } from "../../core/runs/run-view.js";
import { liveHeartbeat } from "../../engine/coordination/heartbeat.js";
import type { Blobs, LogPart } from "../../storage/store.js";
import type { AppContext } from "../context.js";
import { checkLogSelection, inTimeOrder, type LogSelection, selectAttempt } from "./logs.js";

export interface OpenLog extends LogName {
  readonly name: string;
  /** The attempt is running, and may write more. */
  readonly isOpen: boolean;
}

/** The text after position `start`, up to and including position `end`. */
export interface LogPage {
  readonly text: string;
  readonly start: number;
  readonly end: number;
  readonly has_earlier: boolean;
  readonly has_later: boolean;
}

export interface LogMatch {
  /** The position of the page in which the line begins. `line` is its number in that page, from 0. */
  readonly after: number;
  readonly line: number;
  readonly excerpt: string;
}

export interface LogSearch {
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
/** In a line longer than this, a search may miss a match that spans two parts. */
const lineCharactersMax = 65_536;

// biome-ignore lint/suspicious/noControlCharactersInRegex: colour codes begin with a control character.
const colours = /\u001b\[[0-9;]*m/g;

const textOf = (parts: readonly LogPart[]): string => Buffer.concat(parts.map(({ bytes }) => bytes)).toString();
const isFull = (parts: readonly LogPart[]): boolean =>
  parts.length >= pageParts || parts.reduce((sum, { bytes }) => sum + bytes.length, 0) >= pageBytes;

/** Lists the attempts of a node or member that wrote a log, oldest first. */
export async function loggedAttempts(
  { records }: AppContext,
  view: RunView,
  node: Node,
  member: number | undefined,
): Promise<LogName[]> {
  const names = await records.blobs.logs(blobNames.logsOfTask(view.run.id, { node: node.name, member }));
  return names.map(parseLogName).sort(inTimeOrder);
}

async function memberOfEarlierRerun(
  { records }: AppContext,
  view: RunView,
  node: Node,
  rerun: number,
): Promise<number> {
  const latest = view.recordOf(node);
  const record =
    latest?.rerun === rerun
      ? latest
      : (await records.outcomes.get(storeKeys.history(view.run.id, node.name, rerun)))?.value;
  const failed = memberNamedIn(record?.error);
  if (failed !== undefined || rerun === 0) return failed ?? 0;
  const logs = (await records.blobs.logs(blobNames.logsOf(view.run.id, node.name))).map(parseLogName);
  const members = logs.flatMap((log) => (log.rerun === rerun ? (log.member ?? []) : []));
  return members.reduce((least, member) => Math.min(least, member), members[0] ?? 0);
}

/**
 * Picks the member whose log to show: the selected one, or else the first that failed in the selected rerun, or else
 * the first that ran in it. @throws NotFoundError
 */
export async function selectMember(
  app: AppContext,
  view: RunView,
  node: Node,
  selection: LogSelection,
): Promise<number | undefined> {
  checkLogSelection(view, node, selection);
  const { member, rerun } = selection;
  if (member !== undefined || !node.each) return member;
  if (rerun !== undefined && rerun !== view.taskStateOf(node)?.value.rerun)
    return memberOfEarlierRerun(app, view, node, rerun);
  return firstFailedMember(view, node) ?? firstRerunMember(view, node) ?? 0;
}

/** Finds the log of the selected attempt, or else of the latest. */
export async function openLog(app: AppContext, view: RunView, node: Node, selection: LogSelection): Promise<OpenLog> {
  const member = await selectMember(app, view, node, selection);
  const { rerun = view.rerunCountOf(node), attempt: known } = selectAttempt(view, node, member, selection);
  const logged = known === undefined ? await loggedAttempts(app, view, node, member) : [];
  const attempt = known ?? logged.findLast((log) => log.rerun === rerun)?.attempt ?? 1;
  const taskState = view.taskStateOf(node, member)?.value;
  const isClaimed = taskState?.state === "running" && taskState.rerun === rerun && taskState.attempt === attempt;
  return {
    member,
    rerun,
    attempt,
    name: blobNames.log(view.run.id, node.name, { member, rerun, attempt }),
    isOpen: isClaimed && (await liveHeartbeat(app.records, app.platform, taskState.worker)) !== undefined,
  };
}

export async function* partsFrom(blobs: Blobs, name: string, after: number): AsyncGenerator<LogPart> {
  for (let parts = await blobs.read(name, after); parts.length > 0; ) {
    yield* parts;
    parts = await blobs.read(name, parts.at(-1)?.position ?? after);
  }
}

export async function pageAfter({ records: { blobs } }: AppContext, name: string, after: number): Promise<LogPage> {
  const parts: LogPart[] = [];
  let has_later = false;
  for await (const part of partsFrom(blobs, name, after)) {
    has_later = isFull(parts);
    if (has_later) break;
    parts.push(part);
  }
  const has_earlier = after > 0 && (await blobs.tail(name, 1, after + 1)).length > 0;
  return { text: textOf(parts), start: after, end: parts.at(-1)?.position ?? after, has_earlier, has_later };
}

/** Returns the page that ends at `upTo`, or else the log's last page. */
export async function pageUpTo({ records: { blobs } }: AppContext, name: string, upTo?: number): Promise<LogPage> {
  const parts: LogPart[] = [];
  let start: number | undefined;
  // The size of a part depends on how the task wrote, so the first read asks for only a few.
  for (let count = 3; start === undefined; count = Math.min(4 * count, 48)) {
    const earlier = await blobs.tail(name, count, parts[0]?.position ?? (upTo === undefined ? undefined : upTo + 1));
    for (const part of earlier.reverse()) {
      if (isFull(parts)) start ??= part.position;
      else parts.unshift(part);
    }
    if (earlier.length < count) start ??= 0;
  }
  const end = parts.at(-1)?.position ?? 0;
  const has_later = upTo !== undefined && (await blobs.read(name, end)).length > 0;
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
  const [before, earlier] = after > 0 ? (await records.blobs.tail(name, 2, after + 1)).reverse() : [];
  const lead = before ? textOf([before]).split("\n") : [""];
  let open = { text: lead.at(-1) ?? "", after: earlier?.position ?? 0, line: lead.length - 1 };
  let [position, resume, bytes, count] = [after, after, 0, 0];
  for await (const part of partsFrom(records.blobs, name, after)) {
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
