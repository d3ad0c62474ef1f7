// Reads `days`, `except` and `week_start`.

import type { Table } from "../../core/graph/table.js";
import { type Calendar, type Weekday, weekdayNames, weekdays } from "../../core/partitions/calendar.js";
import { boundsOf, type PartitionKind } from "../../core/partitions/partition.js";
import { didYouMean, quote } from "../../util/text.js";

const daysHint = 'write weekdays and ranges of them, as in "mon-fri" or "mon,wed,fri"';

function weekdayNamed(text: string): Weekday | undefined {
  const word = text.trim().toLowerCase();
  return weekdays.find((day) => word === day || word === weekdayNames[day].toLowerCase());
}

function readDays(table: Table): Calendar["days"] {
  const text = table.string("days", 'The weekdays that have a daily partition, such as "mon-fri".', daysHint);
  if (text === undefined) return undefined;
  const found = new Set<number>();
  for (const part of text.split(",")) {
    const ends = part.split("-").map((word) => weekdays.indexOf(weekdayNamed(word) as Weekday));
    const [first = -1, last = first] = ends;
    if (ends.length > 2 || ends.includes(-1))
      return table.report(["days"], `"days" has ${quote(part.trim())}, which is not a weekday or a range`, daysHint);
    // A range may pass the end of the week, as `sun-thu` does.
    for (let step = 0; step <= (last - first + 7) % 7; step++) found.add((first + step) % 7);
  }
  return found.size === 7 ? undefined : weekdays.filter((_, at) => found.has(at));
}

function readExcept(table: Table): Calendar["except"] {
  const value = table.raw("except", "The dates that have no daily partition, such as holidays.");
  const hint = 'write dates, as in ["2026-12-25", "2027-01-01"]';
  if (value === undefined) return undefined;
  if (!Array.isArray(value)) return table.mistyped(["except"], "an array of dates", value, hint);
  const days = value.flatMap((item: unknown, position) => {
    // The item may be a TOML date, or a partition's name as a number.
    if (!(item instanceof Date) && typeof item !== "string" && typeof item !== "bigint")
      return table.mistyped(["except", position], "a date", item, hint) ?? [];
    const text = item instanceof Date ? item.toISOString() : String(item);
    const day = text.replace(/^(\d{4})-(\d\d)-(\d\d)(?:T00:00:00(?:\.0+)?(?:Z|\+00:00)?)?$/, "$1$2$3");
    if (!day.includes("=") && boundsOf(day, { kind: "daily", timezone: "UTC" })) return day;
    const problem = /^[\d-]{10}T/.test(text) ? "has a time of day" : "is not a date";
    return table.report(["except", position], `"except" has ${quote(text)}, which ${problem}`, hint) ?? [];
  });
  return days.length > 0 ? new Set(days.sort()) : undefined;
}

function readWeekStart(table: Table): Calendar["weekStart"] {
  const text = table.string("week_start", 'The day on which weekly partitions start. Default: "mon".');
  const day = text === undefined ? "mon" : weekdayNamed(text);
  if (day) return day === "mon" ? undefined : day;
  const hint = (): string => didYouMean(text ?? "", weekdays) ?? 'write one such as "sun"';
  return table.report(["week_start"], `"week_start" ${quote(text ?? "")} is not a weekday`, hint);
}

/** Reads a graph's calendar. `kind` is undefined if the graph's `partition` is invalid. */
export function readCalendar(table: Table, kind: PartitionKind | undefined): Calendar {
  const [days, except, weekStart] = [readDays(table), readExcept(table), readWeekStart(table)];
  const neededKinds = { days: "daily", except: "daily", week_start: "weekly" };
  for (const [key, needed] of Object.entries(neededKinds)) {
    if (!table.has(key) || kind === undefined || kind === needed) continue;
    const hint = kind === "none" ? `add partition = "${needed}"` : `this graph's are ${kind}, so remove it`;
    table.refuse([key], `${quote(key)} needs ${needed} partitions`, hint);
  }
  return kind === "daily" ? { days, except } : kind === "weekly" ? { weekStart } : {};
}
