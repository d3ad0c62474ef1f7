// The partition of a graph with keys is `TIME=KEY`.
import { limits } from "./limits.js";

export const keyShape = new RegExp(`^[\\w-]{1,${limits.keyCharacters}}$`);
export const keyHint = `a key is 1 to ${limits.keyCharacters} letters, digits, - and _`;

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

/** Sorts after every partition of that time, and before the next time. */
export const endOfTime = (time: string): string => `${time}=~`;

/** Sorts after every time, since those start with a digit, and before `none` and the names that are given by hand. */
export const afterTimes = "9~";
