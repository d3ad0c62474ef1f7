// Works on JSON as text. Outputs are never parsed into JavaScript values, so that numbers keep every digit and
// `__proto__` is an ordinary member.

/** Compact JSON whose object keys are unique and sorted by their UTF-8 bytes. */
export type Json = string & { readonly canonical: unique symbol };

export class JsonError extends Error {}
export class NestingError extends JsonError {}

export const nestingMax = 127;
export const jsonNull = "null" as Json;

const space = /[ \t\n\r]*/y;
const scalar = /-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?|true|false|null/y;
// biome-ignore lint/suspicious/noControlCharactersInRegex: JSON forbids exactly these in a string
const plainCharacters = /[^"\\\x00-\x1f]*/y;
const escapeSequence = /\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})/y;

function endOfMatch(pattern: RegExp, text: string, at: number): number | undefined {
  pattern.lastIndex = at;
  return pattern.test(text) ? pattern.lastIndex : undefined;
}

/**
 * Joins parts with commas. Short parts are joined in batches, since millions of small strings cost many times the
 * text's size. A long part is concatenated, since joining would copy it at each level of nesting.
 */
class CommaList {
  private joined = "";
  private batch: string[] = [];

  add(part: string): void {
    const isLong = part.length > 1024;
    if (isLong || this.batch.length === 4096) this.flush();
    if (isLong) this.append(part);
    else this.batch.push(part);
  }

  text(): string {
    this.flush();
    return this.joined;
  }

  private flush(): void {
    if (this.batch.length === 0) return;
    this.append(this.batch.join(","));
    this.batch = [];
  }

  private append(text: string): void {
    this.joined = this.joined === "" ? text : `${this.joined},${text}`;
  }
}

class Canonicalizer {
  private at = 0;

  constructor(private readonly text: string) {}

  document(): Json {
    const value = this.value(0);
    if (this.next() !== undefined) this.fail("more follows the first value");
    return value as Json;
  }

  private fail(problem: string): never {
    throw new JsonError(`${problem} at character ${this.at + 1}`);
  }

  private unexpected(): never {
    const found = this.text[this.at];
    this.fail(found === undefined ? "it ends early" : `unexpected ${JSON.stringify(found)}`);
  }

  private next(): string | undefined {
    if (this.text.charCodeAt(this.at) <= 32) this.at = endOfMatch(space, this.text, this.at) ?? this.at;
    return this.text[this.at];
  }

  private accept(character: string): boolean {
    if (this.next() !== character) return false;
    this.at++;
    return true;
  }

  private value(depth: number): string {
    const first = this.next();
    if (first === '"') return this.string();
    if (first === "[" || first === "{") {
      if (depth === nestingMax) throw new NestingError(`it nests deeper than the limit of ${nestingMax} levels`);
      this.at++;
      return first === "[" ? this.array(depth + 1) : this.object(depth + 1);
    }
    const start = this.at;
    this.at = endOfMatch(scalar, this.text, start) ?? this.unexpected();
    return this.text.slice(start, this.at);
  }

  private string(): string {
    const start = this.at++;
    let escaped = false;
    for (;;) {
      this.at = endOfMatch(plainCharacters, this.text, this.at) ?? this.at;
      if (this.text[this.at] === '"') break;
      this.at = endOfMatch(escapeSequence, this.text, this.at) ?? this.unexpected();
      escaped = true;
    }
    const written = this.text.slice(start, ++this.at);
    return escaped ? JSON.stringify(JSON.parse(written)) : written;
  }

  private array(depth: number): string {
    if (this.accept("]")) return "[]";
    const items = new CommaList();
    do items.add(this.value(depth));
    while (this.accept(","));
    if (!this.accept("]")) this.unexpected();
    return `[${items.text()}]`;
  }

  private object(depth: number): string {
    if (this.accept("}")) return "{}";
    const members = new Map<string, Json>();
    do {
      if (this.next() !== '"') this.unexpected();
      const key = unquoteJson(this.string() as Json);
      if (!this.accept(":")) this.unexpected();
      members.set(key, this.value(depth) as Json);
    } while (this.accept(","));
    if (!this.accept("}")) this.unexpected();
    return jsonObject(members);
  }
}

/** Converts text to canonical JSON. @throws JsonError unless it is exactly one JSON value. */
export function canonicalJson(text: string): Json {
  return new Canonicalizer(text).document();
}

export function tryCanonicalJson(text: string): Json | undefined {
  try {
    return canonicalJson(text);
  } catch (error) {
    if (error instanceof JsonError) return undefined;
    throw error;
  }
}

export function isBlank(text: string): boolean {
  return endOfMatch(space, text, 0) === text.length;
}

/** Compares by UTF-8 bytes. That is the order of code points, which differs from JavaScript's only at surrogates. */
function compareUtf8(a: string, b: string): number {
  const rank = (unit: number): number => (unit >= 0xd800 && unit <= 0xdfff ? unit + 0x10000 : unit);
  for (let i = 0; i < a.length && i < b.length; i++) {
    if (a[i] !== b[i]) return rank(a.charCodeAt(i)) - rank(b.charCodeAt(i));
  }
  return a.length - b.length;
}

export function jsonOf(value: string | number | boolean): Json {
  return JSON.stringify(value) as Json;
}

export function jsonArray(items: readonly Json[]): Json {
  return `[${items.join(",")}]` as Json;
}

export function jsonObject(members: Iterable<readonly [string, Json]>): Json {
  const sorted = [...members].sort(([a], [b]) => compareUtf8(a, b));
  const list = new CommaList();
  for (const [key, value] of sorted) list.add(`${JSON.stringify(key)}:${value}`);
  return `{${list.text()}}` as Json;
}

/** Returns a string without its quotes, and any other value as JSON. */
export function unquoteJson(value: Json): string {
  if (value[0] !== '"') return value;
  return value.includes("\\") ? (JSON.parse(value) as string) : value.slice(1, -1);
}

function endOfString(text: string, start: number): number {
  for (let end = text.indexOf('"', start + 1); end !== -1; end = text.indexOf('"', end + 1)) {
    let backslashes = 0;
    while (text[end - 1 - backslashes] === "\\") backslashes++;
    if (backslashes % 2 === 0) return end + 1;
  }
  return text.length;
}

function endOfValue(text: string, start: number): number {
  let depth = 0;
  let at = start;
  while (at < text.length) {
    const character = text[at];
    if (depth === 0 && (character === "," || character === "]" || character === "}")) break;
    if (character === "[" || character === "{") depth++;
    else if (character === "]" || character === "}") depth--;
    at = character === '"' ? endOfString(text, at) : at + 1;
  }
  return at;
}

export function* jsonItems(array: Json): Generator<Json> {
  for (let at = 1; at < array.length - 1; ) {
    const end = endOfValue(array, at);
    yield array.slice(at, end) as Json;
    at = end + 1;
  }
}

export function* jsonMembers(object: string): Generator<[string, Json]> {
  for (let at = 1; at < object.length - 1; ) {
    const colon = endOfString(object, at);
    const end = endOfValue(object, colon + 1);
    yield [unquoteJson(object.slice(at, colon) as Json), object.slice(colon + 1, end) as Json];
    at = end + 1;
  }
}

/** Indexes an object's members, for many look-ups. Any other value gives an empty map. */
export const memberMap = (value: Json): Map<string, Json> => new Map(value[0] === "{" ? jsonMembers(value) : []);

/** Returns an object's member by name, or an array's item by index. */
export function jsonChild(value: Json, part: string): Json | undefined {
  if (value[0] === "{") {
    for (const [key, member] of jsonMembers(value)) if (key === part) return member;
  } else if (value[0] === "[" && /^\+?\d+$/.test(part)) {
    let before = Number(part);
    for (const item of jsonItems(value)) if (before-- === 0) return item;
  }
  return undefined;
}

/** Writes `fields` as JSON, with one more member whose value is JSON already. */
export function stringifyWith(fields: object, key: string, value: string | undefined): string {
  const text = JSON.stringify(fields);
  if (value === undefined) return text;
  return `${text.slice(0, -1)}${text === "{}" ? "" : ","}${JSON.stringify(key)}:${value}}`;
}
