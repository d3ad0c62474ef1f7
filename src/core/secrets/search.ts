// Finds secrets in text, whole or cut short, and works out how much of a growing text is safe to release.
import { isWords } from "./names.js";

/** One spelling of a secret. */
export interface Needle {
  readonly text: string;
  /** True if it matches only as a whole word. */
  readonly isWord: boolean;
  /** The length of a leading label such as `password=`, which is not masked. */
  readonly label?: number;
  /** Its start and its end, which identify it when a message has cut it short. */
  readonly ends?: readonly [head: string | undefined, tail: string | undefined];
}

type TextSpan = [start: number, end: number];

/** How much text before a match is needed to tell whether it is a whole word. */
export const contextLength = 12;

/** Matches an escape, a colour or mysql's `-p`. Each ends in a letter or digit that is not part of the next word. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: a colour starts with one.
const endsInEscape = /(?:\\[nrt]|\\u[\da-f]{4}|%[\dA-F]{2}|\x1b\[[\d;]*m|(?:^|[\s'"])-p)$/i;
const inWord = /[\p{L}\p{N}_]/u;

function isWholeWord(text: string, [start, end]: TextSpan): boolean {
  const [before, after] = [text.slice(Math.max(0, start - contextLength), start), text.slice(end, end + 2)];
  const [first = "", last = ""] = [text[start], text[end - 1]];
  if (inWord.test(first) && inWord.test(before.slice(-1)) && !endsInEscape.test(before)) return false;
  if (inWord.test(last) && inWord.test(after.charAt(0))) return false;
  // The digits of a decimal fraction are one word.
  return !/^\d+$/.test(text.slice(start, end)) || !(/\d\.$/.test(before) || /^\.\d/.test(after));
}

/** Returns a regular expression, in RE2's syntax, that matches a needle. */
export function patternOf({ text, isWord }: Needle): string {
  const literal = text.replace(/[\\^$.|?*+()[\]{}]/g, "\\$&");
  if (!isWord) return literal;
  // The digits of a decimal fraction are one word.
  const other = /^\d+$/.test(text) ? "[^\\pL\\pN_.]" : "[^\\pL\\pN_]";
  return `(?:^|${other})${literal}(?:$|${other})`;
}

/** Returns the shortest start and end that would not occur by chance. V8's errors quote ten characters. */
export function endsOf(text: string): Needle["ends"] {
  // Python's pprint wraps a long phrase.
  if (/^[\w -]{48,}$/.test(text) && text.includes(" ")) return [text.slice(0, 20), text.slice(-20)];
  if (!/^[\w+/=.-]{20,}$/.test(text)) return undefined;
  const distinctive = (part: (length: number) => string): string | undefined =>
    [10, 16, 24].map(part).find((each) => each.length < text.length && !isWords(each));
  return [distinctive((length) => text.slice(0, length)), distinctive((length) => text.slice(-length))];
}

function* indexesOf(part: string | undefined, text: string): Generator<number> {
  if (part) for (let at = text.indexOf(part); at !== -1; at = text.indexOf(part, at + 1)) yield at;
}

export function* wholeMatches(text: string, needle: Needle): Generator<TextSpan> {
  for (const at of indexesOf(needle.text, text)) {
    const span: TextSpan = [at + (needle.label ?? 0), at + needle.text.length];
    if (!needle.isWord || isWholeWord(text, span)) yield span;
  }
}

function* partialMatches(
  text: string,
  { text: whole, ends: [head, tail] = [undefined, undefined] }: Needle,
): Generator<TextSpan> {
  for (const start of indexesOf(head, text)) {
    let length = 0;
    while (length < whole.length && text[start + length] === whole[length]) length++;
    yield [start, start + length];
  }
  for (const at of indexesOf(tail, text)) {
    const end = at + (tail?.length ?? 0);
    let length = 0;
    while (length < whole.length && text[end - length - 1] === whole.at(-length - 1)) length++;
    yield [end - length, end];
  }
}

/** Matches a password in any URL, known or not. It skips ports, and placeholders in code. */
const passwordInUrl = /(:\/\/[^\s/:?#["']{0,200}:)(?![{$<*]|%[s(]|\d+[^\w@])([^\s/"']{1,300})(?=@)/g;
/** Matches freshet's own tokens, which a task may read from a file. */
const ownToken = /(freshet_(?:link_|session_)?[\da-f]{8}_)[\da-f]+/g;
const unfinishedUrl = /:(?:\/(?:\/[^\s/"']*)?)?$/;

const starts = new WeakMap<readonly Needle[], RegExp>();

/** Checks whether any needle may be in the text, in one pass, which is faster than a pass for each. */
function mayHold(text: string, needles: readonly Needle[]): boolean {
  if (needles.length < 8) return needles.length > 0;
  const parts = (): string[] => needles.flatMap(({ text, ends }) => [text.slice(0, 10), ends?.[1] ?? []].flat());
  const pattern =
    starts.get(needles) ??
    new RegExp([...new Set(parts())].map((part) => part.replace(/\W/g, (sign) => `\\${sign}`)).join("|"));
  starts.set(needles, pattern);
  return pattern.test(text);
}

/** Returns the spans of secrets, in order. Overlapping spans are merged, so that no part of either is left. */
export function secretSpans(text: string, needles: readonly Needle[]): TextSpan[] {
  const all: TextSpan[] = [];
  for (const needle of mayHold(text, needles) ? needles : []) {
    if (text.includes(needle.text)) for (const span of wholeMatches(text, needle)) all.push(span);
    if (needle.ends) for (const span of partialMatches(text, needle)) all.push(span);
  }
  for (const pattern of [passwordInUrl, ownToken]) {
    if (text.search(pattern) === -1) continue;
    for (const { 0: whole, 1: lead = "", index } of text.matchAll(pattern))
      all.push([index + lead.length, index + whole.length]);
  }
  const merged: TextSpan[] = [];
  for (const span of all.sort(([a], [b]) => a - b)) {
    const last = merged.at(-1);
    if (last && span[0] < last[1]) last[1] = Math.max(last[1], span[1]);
    else merged.push(span);
  }
  return merged;
}

/** Returns the position from which the end of `text` could go on to become `whole`. */
function startOfUnfinished(text: string, whole: string): number {
  const first = whole.charAt(0);
  let at = text.indexOf(first, text.length - whole.length + 1);
  while (at !== -1 && !whole.startsWith(text.slice(at))) at = text.indexOf(first, at + 1);
  return at === -1 ? text.length : at;
}

/** Returns how much of `text` is masked the same way whatever follows. */
export function safeLength(text: string, needles: readonly Needle[]): number {
  const endsLine = text.endsWith("\n");
  const url = endsLine ? undefined : unfinishedUrl.exec(text.slice(-512))?.[0];
  let length = text.length - (url?.length ?? 0);
  for (const { text: whole, isWord, ends } of needles) {
    if (endsLine && !whole.includes("\n")) continue;
    // What follows a word decides whether it is a whole one.
    length = Math.min(length, startOfUnfinished(text, isWord ? `${whole}.0` : whole));
    if (ends?.[1]) length = Math.min(length, startOfUnfinished(text, ends[1]));
  }
  return length;
}

export const maskText = "***";

/** Returns the text from `from` to `to`, with `***` for each span. */
export function maskSpans(text: string, spans: readonly TextSpan[], from = 0, to = text.length): string {
  let [result, at] = ["", from];
  for (const [start, end] of spans) {
    if (end <= from || start >= to) continue;
    result += text.slice(at, Math.max(at, start)) + maskText;
    at = end;
  }
  return result + text.slice(at, to);
}
