// The partition of a graph with keys is `TIME=KEY`, with the key as it was given. `stored-partition.ts` has its form
// for the store, and `ids.ts` that for files' names.
import { limits } from "./limits.js";

/** No program can be given a NUL, and half of a surrogate pair is not text. */
export const keyShape = new RegExp(`^[^\\0\\p{Cs}]{1,${limits.keyCharacters}}$`, "u");
export const keyHint = `a key is text of 1 to ${limits.keyCharacters} characters, without NUL`;

/** All of a partition that has no key. */
export function timeOf(partition: string): string {
  const equals = partition.indexOf("=");
  return equals === -1 ? partition : partition.slice(0, equals);
}

export function keyOf(partition: string): string | undefined {
  const equals = partition.indexOf("=");
  return equals === -1 ? undefined : partition.slice(equals + 1);
}

export const withKey = (time: string, key: string | undefined): string => (key === undefined ? time : `${time}=${key}`);

/** These would break a line, command a terminal, or reorder the text around them. */
export const unprintable = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;

/** For a line of text: as it is, or as a JSON string where some of it would not show. */
export function shownBy(key: string): string {
  if (key.search(unprintable) === -1 && !/^["\s]|\s$/.test(key)) return key;
  const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(key).replace(unprintable, escaped);
}

/** For a sentence that may be about one key. */
export const forKey = (key: string | undefined): string => (key === undefined ? "" : ` for ${shownBy(key)}`);

export function shownPartition(partition: string): string {
  const key = keyOf(partition);
  return key === undefined ? partition : withKey(timeOf(partition), shownBy(key));
}

/** Sorts after every partition of that time, and before the next time, since `>` follows `=`. */
export const endOfTime = (time: string): string => `${time}>`;

/** Sorts after every time, since those start with a digit, and before `none` and the names that are given by hand. */
export const afterTimes = "9~";
