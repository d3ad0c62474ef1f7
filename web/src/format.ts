// Formats times, durations, numbers and partitions for display.

import { partitionKeyOf, timeOf, withKey } from "../../src/core/partitions/partition-keys.js";
import type { RunName } from "./api/types.js";

const clock = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" } as const;
const thisYear = new Intl.DateTimeFormat(undefined, clock);
const otherYear = new Intl.DateTimeFormat(undefined, { ...clock, year: "numeric" });
const exact = new Intl.DateTimeFormat(undefined, { dateStyle: "full", timeStyle: "long" });
const relative = new Intl.RelativeTimeFormat("en", { style: "short" });
const numbers = new Intl.NumberFormat(undefined, { maximumSignificantDigits: 7 });

export const viewersZone = thisYear.resolvedOptions().timeZone;

export function localTime(time: string): string {
  const date = new Date(time);
  return (date.getFullYear() === new Date().getFullYear() ? thisYear : otherYear).format(date);
}

export const exactTime = (time: string): string => exact.format(new Date(time));

export function fromNow(time: string, nowMs: number): string {
  const minutes = (Date.parse(time) - nowMs) / 60_000;
  const size = Math.abs(minutes);
  if (size < 1) return minutes > 0.1 ? "within a minute" : "just now";
  if (size < 90) return relative.format(Math.round(minutes), "minute");
  return size < 2160
    ? relative.format(Math.round(minutes / 60), "hour")
    : relative.format(Math.round(minutes / 1440), "day");
}

export function duration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)} s`;
  const [seconds, minutes] = [Math.round(ms / 1000), Math.round(ms / 60_000)];
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export const number = (value: number): string =>
  Number.isInteger(value) ? value.toLocaleString() : numbers.format(value);
export const plural = (count: number, noun: string): string => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
/** Capitalizes the UI's own text. Do not use it on server messages, which may start with a case-sensitive name. */
export const sentence = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1);

/** Joins the first five texts, quoting any that could be misread as several. */
export function listed(texts: readonly string[], total = texts.length): string {
  const shown = texts.slice(0, 5).map((text) => (/[\s,"·]/.test(text) ? JSON.stringify(text) : text));
  return shown.join(", ") + (total > shown.length ? ` and ${number(total - shown.length)} more` : "");
}

export const timeLabel = (partition: string): string =>
  timeOf(partition)
    .replace(/^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)$/, "$1-$2-$3T$4:$5")
    .replace(/^(\d{4})(\d\d)(\d\d)(T\d\d)?$/, "$1-$2-$3$4")
    .replace(/^(\d{4})(W\d\d|0[1-9]|1[0-2])$/, "$1-$2");

/** Formats a partition as the commands accept it. In a graph without times, only the partition key is shown. */
export const partitionLabel = (partition: string): string =>
  timeOf(partition) === "none"
    ? (partitionKeyOf(partition) ?? partition)
    : withKey(timeLabel(partition), partitionKeyOf(partition));

export const rangeLabel = (from: string, to: string): string =>
  from === to ? partitionLabel(from) : `${partitionLabel(from)} to ${partitionLabel(to)}`;

export const taskLabel = (rerun: number): string => (rerun === 0 ? "First run" : `Rerun ${rerun}`);

export const runLabel = ({ graph, partition }: RunName): string =>
  partition === "none" ? graph : `${graph} ${partitionLabel(partition)}`;
