// Works out how a cron expression's ticks are spread over partitions.

import { dayMs } from "../../util/time/zones.js";
import { type Calendar, type Weekday, weekdays } from "../partitions/calendar.js";
import { partitionAt, type TimeKind } from "../partitions/partition.js";
import type { Cron } from "./cron.js";

type Kind = Exclude<TimeKind, "minutely">;

// Every kind of year, by length and first weekday, occurs among these 28. Both ends are Mondays.
const cycleStart = Date.UTC(2001, 0, 1);
const cycleEnd = Date.UTC(2029, 0, 1);

function tickDaysPerPartition(cron: Cron, kind: TimeKind, { weekStart }: Calendar): number[] {
  const counts = new Map<string | number, number>();
  const shiftMs = weekdays.indexOf(weekStart ?? "mon") * dayMs;
  for (let day = cycleStart + shiftMs; day < cycleEnd + shiftMs; day += dayMs) {
    const key = kind === "weekly" || kind === "monthly" ? partitionAt(day, kind, "UTC", weekStart) : day;
    counts.set(key, (counts.get(key) ?? 0) + Number(cron.matchesDay(new Date(day))));
  }
  return [...new Set(counts.values())];
}

/** Returns whether a tick runs each of the weekdays in `days`, by the rule of `partitionRunBy` in `timeline.ts`. */
function ticksPerDayOn(cron: Cron, days: readonly Weekday[], isCurrent: boolean): number[] {
  const found = new Set<number>();
  // Whether the schedule has fired since the last partition, or undefined before the first.
  let hasFired: boolean | undefined;
  for (let day = cycleStart, count = 0; day < cycleEnd; day += dayMs, count++) {
    const fires = cron.matchesDay(new Date(day));
    if (fires && hasFired === false) hasFired = true;
    if (!days.includes(weekdays[count % 7] as Weekday)) continue;
    if (isCurrent || hasFired !== undefined) found.add(Number(isCurrent ? fires : hasFired));
    hasFired = false;
  }
  return [...found];
}

/** Returns the most ticks that can fall in one partition. */
export function mostTicks(cron: Cron, kind: Kind, calendar: Calendar): number {
  if (kind === "hourly") return cron.minutes.length;
  const days = kind === "daily" ? 1 : Math.max(1, ...tickDaysPerPartition(cron, kind, calendar));
  return cron.minutes.length * cron.hours.length * days;
}

/** Returns which partitions have a tick. */
export function coverageOf(cron: Cron, kind: Kind, calendar: Calendar, isCurrent = false): "all" | "some" | "none" {
  const days = calendar.days
    ? ticksPerDayOn(cron, calendar.days, isCurrent)
    : tickDaysPerPartition(cron, kind, calendar);
  if (Math.max(...days) === 0) return "none";
  return Math.min(...days) > 0 && (kind !== "hourly" || cron.hours.length === 24) ? "all" : "some";
}

export function matchSameDays(a: Cron, b: Cron): boolean {
  for (let day = cycleStart; day < cycleEnd; day += dayMs)
    if (a.matchesDay(new Date(day)) !== b.matchesDay(new Date(day))) return false;
  return true;
}
