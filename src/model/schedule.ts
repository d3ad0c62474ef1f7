import type { Cron } from "./cron.js";
import { partitionAt, type TimeKind } from "./partition.js";
import { dayMs } from "./zone.js";

/** The fewest and the most firings that any one partition holds. */
export interface FiringsPerPartition {
  readonly fewest: number;
  readonly most: number;
  readonly everFires: boolean;
}

// Every kind of year, by length and first weekday, occurs among these 28. Both ends are Mondays.
const cycleStart = Date.UTC(2001, 0, 1);
const cycleEnd = Date.UTC(2029, 0, 1);

function firingDaysPerPartition(cron: Cron, kind: TimeKind): number[] {
  const counts = new Map<string | number, number>();
  for (let day = cycleStart; day < cycleEnd; day += dayMs) {
    const key = kind === "weekly" || kind === "monthly" ? partitionAt(day, kind, "UTC") : day;
    counts.set(key, (counts.get(key) ?? 0) + Number(cron.firesOn(new Date(day))));
  }
  return [...new Set(counts.values())];
}

export function firingsPerPartition(cron: Cron, kind: Exclude<TimeKind, "minutely">): FiringsPerPartition {
  const days = firingDaysPerPartition(cron, kind);
  const everFires = Math.max(...days) > 0;
  if (kind === "hourly") {
    const firesEveryHour = cron.hours.length === 24 && Math.min(...days) > 0;
    return { fewest: firesEveryHour ? cron.minutes.length : 0, most: cron.minutes.length, everFires };
  }
  const perDay = cron.minutes.length * cron.hours.length;
  return { fewest: perDay * Math.min(...days), most: perDay * Math.max(1, ...days), everFires };
}
