// Works out how a cron expression's ticks are spread over partitions.

import { dayMs } from "../../util/time/zones.js";
import { partitionAt, type TimeKind } from "../partitions/partition.js";
import type { Cron } from "./cron.js";

type Kind = Exclude<TimeKind, "minutely">;

// Every kind of year, by length and first weekday, occurs among these 28. Both ends are Mondays.
const cycleStart = Date.UTC(2001, 0, 1);
const cycleEnd = Date.UTC(2029, 0, 1);

function tickDaysPerPartition(cron: Cron, kind: TimeKind): number[] {
  const counts = new Map<string | number, number>();
  for (let day = cycleStart; day < cycleEnd; day += dayMs) {
    const key = kind === "weekly" || kind === "monthly" ? partitionAt(day, kind, "UTC") : day;
    counts.set(key, (counts.get(key) ?? 0) + Number(cron.matchesDay(new Date(day))));
  }
  return [...new Set(counts.values())];
}

/** Returns the most ticks that can fall in one partition. */
export function mostTicks(cron: Cron, kind: Kind): number {
  if (kind === "hourly") return cron.minutes.length;
  const days = kind === "daily" ? 1 : Math.max(1, ...tickDaysPerPartition(cron, kind));
  return cron.minutes.length * cron.hours.length * days;
}

/** Returns which partitions have a tick. */
export function coverageOf(cron: Cron, kind: Kind): "all" | "some" | "none" {
  const days = tickDaysPerPartition(cron, kind);
  if (Math.max(...days) === 0) return "none";
  return Math.min(...days) > 0 && (kind !== "hourly" || cron.hours.length === 24) ? "all" : "some";
}

export function matchSameDays(a: Cron, b: Cron): boolean {
  for (let day = cycleStart; day < cycleEnd; day += dayMs)
    if (a.matchesDay(new Date(day)) !== b.matchesDay(new Date(day))) return false;
  return true;
}
