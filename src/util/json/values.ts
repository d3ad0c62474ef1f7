// Converts between JavaScript values and JSON, and refuses any value that the conversion would silently change.

import { randomUUID } from "node:crypto";

/** The error for a value that would not come back from JSON as it went in. */
export class NotJsonError extends Error {}

export class TooLongError extends Error {}

const isIdentifier = (key: string): boolean => /^[A-Za-z_$][\w$]*$/.test(key);

const isUnsafe = (number: number): boolean => Math.abs(number) > Number.MAX_SAFE_INTEGER;

class JsonChecker {
  hasLargeIntegers = false;
  private readonly parents: object[] = [];
  private readonly path: (string | number)[] = [];

  constructor(
    private readonly root: string,
    private readonly takesBigints: boolean,
    private readonly depthMax: number,
    /** The characters left. A small value that holds one part many times over can expand to any length. */
    private room: number,
  ) {}

  check(given: unknown): void {
    // A Buffer's toJSON returns an object that nothing turns back.
    if (given instanceof Uint8Array) this.refuse("binary data");
    const { toJSON } = (typeof given === "object" ? (given ?? {}) : {}) as { toJSON?: unknown };
    const value: unknown = typeof toJSON === "function" ? toJSON.call(given) : given;
    if (value === null && given instanceof Date) this.refuse("an invalid Date");
    this.take(typeof value === "string" ? value.length + 2 : 1);
    if (value === null || typeof value === "string" || typeof value === "boolean") return;
    if (typeof value === "object") this.checkObject(value);
    else if (typeof value === "bigint") this.checkBigint(value);
    else if (typeof value !== "number") this.refuse(value === undefined ? "undefined" : `a ${typeof value}`);
    else if (!Number.isFinite(value)) this.refuse(String(value));
    else if (isUnsafe(value)) this.hasLargeIntegers = true;
  }

  private take(characters: number): void {
    this.room -= characters;
    if (this.room < 0) throw new TooLongError();
  }

  private checkBigint(value: bigint): void {
    if (!this.takesBigints) this.refuse("a bigint", "JSON cannot hold; use Number() or String()");
    if (Number.isSafeInteger(Number(value))) this.refuse("a bigint", "would come back as a number; use Number()");
    this.hasLargeIntegers = true;
  }

  private checkObject(value: object): void {
    if (this.parents.includes(value)) this.refuse("an object that holds itself");
    if (this.parents.length === this.depthMax)
      throw new NotJsonError(`${this.root} is nested past the limit of ${this.depthMax} levels`);
    const kind = Object.prototype.toString.call(value).slice(8, -1);
    if (kind !== "Object" && kind !== "Array") this.refuse(`${/^[AEIO]/.test(kind) ? "an" : "a"} ${kind}`);
    this.parents.push(value);
    if (Array.isArray(value)) for (let at = 0; at < value.length; at++) this.checkChild(at, value[at]);
    // A member that is undefined means the same when it is left out.
    else for (const [key, member] of Object.entries(value)) if (member !== undefined) this.checkChild(key, member);
    this.parents.pop();
  }

  private checkChild(step: string | number, child: unknown): void {
    this.take(typeof step === "string" ? step.length + 4 : 1);
    this.path.push(step);
    this.check(child);
    this.path.pop();
  }

  private refuse(
    what: string,
    why = "JSON cannot hold; use plain objects, arrays, text, numbers, booleans and null",
  ): never {
    throw new NotJsonError(`${pathText(this.root, this.path)} is ${what}, which ${why}`);
  }
}

/** Formats a path as `value.rows[2]["a b"]`. */
export function pathText(root: string, path: readonly PropertyKey[]): string {
  const step = (key: PropertyKey): string =>
    typeof key !== "string" ? `[${String(key)}]` : isIdentifier(key) ? `.${key}` : `[${JSON.stringify(key)}]`;
  return root + path.map(step).join("");
}

/**
 * Writes a value as JSON. Beyond the safe integers, plain digits mean a bigint, so a number gets an exponent.
 * @throws NotJsonError with the path under `root`, or TooLongError once the text is sure to pass `lengthMax`.
 */
export function stringifyValue(
  value: unknown,
  root: string,
  { takesBigints = true, depthMax = 1000, lengthMax = Infinity } = {},
): string {
  const checker = new JsonChecker(root, takesBigints, depthMax, lengthMax);
  checker.check(value);
  if (!checker.hasLargeIntegers) return JSON.stringify(value);
  const tag = randomUUID();
  const tagged = JSON.stringify(value, (_, member) => {
    if (typeof member === "bigint") return tag + member;
    return typeof member === "number" && isUnsafe(member) ? tag + member.toExponential() : member;
  });
  return tagged.replace(new RegExp(`"${tag}([^"]+)"`, "g"), "$1");
}

const stringOrNumber = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** Parses JSON, with a bigint for each integer beyond the safe ones. @throws SyntaxError */
export function parseValue(text: string): unknown {
  const value: unknown = JSON.parse(text);
  if (!/\d{16}/.test(text)) return value;
  const tag = randomUUID();
  const isRounded = (token: string): boolean => /^-?\d{16,}$/.test(token) && isUnsafe(Number(token));
  const tagged = text.replace(stringOrNumber, (token) => (isRounded(token) ? `"${tag}${token}"` : token));
  if (tagged.length === text.length) return value;
  return JSON.parse(tagged, (_, member) =>
    typeof member === "string" && member.startsWith(tag) ? BigInt(member.slice(tag.length)) : member,
  );
}
