// Checks keys, patterns, value sizes and blobs. Every backend applies the rules of JetStream, the strictest.

import { createHash } from "node:crypto";
import { limits } from "../core/limits.js";
import { quote } from "../util/text.js";
import { DamagedError, StoreError } from "./contract/errors.js";

const name = "[-/_=a-zA-Z0-9]+";
const keyShape = new RegExp(`^${name}(?:\\.${name})*$`);
const patternShape = new RegExp(`^(?:(?:${name}|\\*)\\.)*(?:${name}|\\*|\\*\\*)$`);

export function checkKey(key: string): void {
  if (key.length <= limits.stateKeyCharacters && keyShape.test(key)) return;
  throw new StoreError(
    `${quote(key)} is not a key: use up to ${limits.stateKeyCharacters} letters, digits and - _ / =, with single dots between names`,
  );
}

export function checkWrite(key: string, value: string): void {
  checkKey(key);
  // No character takes more than three bytes for each of its UTF-16 units.
  if (value.length * 3 <= limits.stateValueBytes) return;
  const bytes = Buffer.byteLength(value);
  if (bytes > limits.stateValueBytes) throw valueTooLarge(bytes, limits.stateValueBytes);
}

export function valueTooLarge(bytes: number, limit: number, whose = "the", remark = ""): StoreError {
  return new StoreError(
    `the value is ${bytes} bytes, past ${whose} limit of ${limit} bytes${remark}; keep it elsewhere and store where it is`,
  );
}

export interface KeyPattern {
  readonly prefix: string;
  matches(key: string): boolean;
}

export function parsePattern(pattern = ""): KeyPattern {
  if (pattern === "" || pattern === "**") return { prefix: "", matches: () => true };
  if (pattern.length > limits.stateKeyCharacters || !patternShape.test(pattern)) {
    throw new StoreError(`${quote(pattern)} is not a pattern: use a key whose names may be * or, last, **`);
  }
  const parts = pattern.split(".").map((part) => (part === "**" ? ".+" : part === "*" ? "[^.]+" : part));
  const shape = new RegExp(`^${parts.join("\\.")}$`);
  const prefix = pattern.split("*", 1)[0] ?? "";
  return { prefix, matches: (key) => key.startsWith(prefix) && shape.test(key) };
}

/** Returns true if a blob has the SHA-256 that its name ends in, or undefined if the name has none. */
export function matchesHash(name: string, bytes: Uint8Array): boolean | undefined {
  const hash = /\/([0-9a-f]{64})$/.exec(name)?.[1];
  return hash === undefined ? undefined : hash === createHash("sha256").update(bytes).digest("hex");
}

export const damagedBlob = (name: string): DamagedError => new DamagedError(`the blob ${name} is damaged`);
