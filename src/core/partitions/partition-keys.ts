// Splits and joins the partitions of a graph with partition keys, which are `PERIOD=KEY`. `storedPartition` gives their
// form in store keys, and `safePartition` their form in file names.

import { unprintable } from "../../util/text.js";
import { limits } from "../limits.js";

/** Matches a valid partition key. No program can be given a NUL, and half a surrogate pair is not text. */
export const partitionKeyPattern = new RegExp(`^[^\\0\\p{Cs}]{1,${limits.keyCharacters}}$`, "u");
export const partitionKeyHint = `a key is text of 1 to ${limits.keyCharacters} characters, without NUL`;

/** Returns the partition's period, without its key. */
export function timeOf(partition: string): string {
  const equals = partition.indexOf("=");
  return equals === -1 ? partition : partition.slice(0, equals);
}

export function partitionKeyOf(partition: string): string | undefined {
  const equals = partition.indexOf("=");
  return equals === -1 ? undefined : partition.slice(equals + 1);
}

export const withKey = (time: string, key: string | undefined): string => (key === undefined ? time : `${time}=${key}`);

/** Formats a partition key for display: as it is, or as a JSON string if some of it would not show. */
export function shownPartitionKey(key: string): string {
  if (key.search(unprintable) === -1 && !/^["\s]|\s$/.test(key)) return key;
  const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(key).replace(unprintable, escaped);
}

/** Returns " for KEY", or nothing without a key. */
export const forKey = (key: string | undefined): string => (key === undefined ? "" : ` for ${shownPartitionKey(key)}`);

export function shownPartition(partition: string): string {
  const key = partitionKeyOf(partition);
  return key === undefined ? partition : withKey(timeOf(partition), shownPartitionKey(key));
}

/** Returns a bound that sorts between a period's partitions and the next period, since `>` follows `=`. */
export const afterTime = (time: string): string => `${time}>`;

/** A bound that sorts after every period, since those start with a digit, and before `none` and other names. */
export const afterAllTimes = "9~";

/** Checks whether a partition, or a batch's range, is of whole days rather than hours or minutes. */
export const isWholeDays = (partition: string): boolean => !timeOf(partition).includes("T");
