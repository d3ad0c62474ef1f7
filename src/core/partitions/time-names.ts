// Refuses names that a person means as a time, such as `yesterday`, which would run as partitions without bounds.
import { UsageError } from "../../util/errors.js";
import { quote } from "../../util/text.js";
import { boundsOf, examplePartition, type Partitioning } from "./partition.js";
import { timeOf } from "./partition-keys.js";

const timeWords = [
  "now|today|tonight|yesterday|yday|tomorrow|noon|midnight|morning|afternoon|evening|night|eod|eom|[ymqw]td",
  "latest|newest|oldest|earliest|recent|current|last|next|prev|previous|prior",
  "(?:minute|hour|day|weekday|weekend|week|month|quarter|year)s?",
  "mon|tues?|wed|thu|thurs?|fri|sat|sun|(?:mon|tues|wednes|thurs|fri|satur|sun)day",
  "jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec",
  "january|february|march|april|may|june|july|august|september|october|november|december",
  String.raw`q[1-4]|(?:w|wk|cw|fy|t)_?\d\d|[a-z]?(?:19|20)\d\d_?\d\d`,
].join("|");
const fillers = String.raw`[\d_]|this|the|ago|before|after|of|minus|plus|st|nd|rd|th`;
/** Matches `yesterday`, `lastWeek`, `Sep_15th` and `Q3_2026`, but not `today_test` or `marketing`. */
const timePhrase = new RegExp(`^(?:${fillers})*(?:${timeWords})(?:${timeWords}|${fillers})*$`, "i");

/** Refuses a date like `260912`, which is far likelier a day of 2026 than a month of 2609. @throws UsageError */
export function refuseShortDate(typed: string): void {
  if (/^\d{6}$/.test(typed) && typed > "210012")
    throw new UsageError(`${quote(typed)} is not a time; write the year in full, as in 2026-09-15 or 2026-09`);
}

/** Checks whether a name looks like a time, but is not one of the graph's partitions. */
export function isMistakenTime(partition: string, partitioning: Partitioning): boolean {
  const time = timeOf(partition);
  return partitioning.kind !== "none" && !boundsOf(time, partitioning) && (/^\d/.test(time) || timePhrase.test(time));
}

export function mistakenTimeError(partition: string, partitioning: Partitioning): UsageError {
  const { kind } = partitioning;
  const time = timeOf(partition);
  const respelled = time.replaceAll("_", "").toUpperCase();
  const hint = boundsOf(respelled, partitioning)
    ? `write ${respelled}`
    : `write one such as ${kind === "none" ? kind : examplePartition(kind)}, or latest for the last that has ended`;
  return new UsageError(`${quote(time)} looks like a time, but is not one of this graph's ${kind} partitions; ${hint}`);
}
