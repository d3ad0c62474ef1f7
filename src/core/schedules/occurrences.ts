// Lists the instants that a cron expression matches in a time zone.

import { dayMs, firstInstant, offsetMs } from "../../util/time/zones.js";
import type { Cron } from "./cron.js";

export interface Occurrence {
  readonly atMs: number;
  /** The wall time that the expression names. If the clocks skip it, they show a later one at `atMs`. */
  readonly wall: number;
}

/** How many days without a match end a search. A leap day that is a Monday may take 40 years to recur. */
const searchedDays = 41 * 366;

/** Returns the occurrences within one UTC day, in order. */
function occurrencesOn(cron: Cron, zone: string, day: number): Occurrence[] {
  const wallDays = [day - dayMs, day, day + dayMs].filter((wallDay) => cron.matchesDay(new Date(wallDay)));
  if (wallDays.length === 0) return [];
  // Start from the day before, since an hour that is repeated today may have first come then.
  const [early, late] = [offsetMs(day - dayMs, zone), offsetMs(day + dayMs, zone)];
  const instantsOf = (wall: number): number[] => {
    if (early === late) return [wall - early];
    if (cron.hours.length < 24) return [firstInstant(wall, zone)];
    return [early, late].flatMap((offset) => (offsetMs(wall - offset, zone) === offset ? wall - offset : []));
  };
  const [first, end] = [day + Math.min(early, late), day + dayMs + Math.max(early, late)];
  // Skipped times that land on one instant occur once, as the last of them.
  const walls = new Map<number, number>();
  for (const wallDay of wallDays) {
    for (const hour of cron.hours) {
      for (const minute of cron.minutes) {
        const wall = wallDay + (hour * 60 + minute) * 60_000;
        if (wall < first || wall >= end) continue;
        for (const atMs of instantsOf(wall)) if (atMs >= day && atMs < day + dayMs) walls.set(atMs, wall);
      }
    }
  }
  return Array.from(walls, ([atMs, wall]) => ({ atMs, wall })).sort((a, b) => a.atMs - b.atMs);
}

function* search(cron: Cron, zone: string, fromMs: number, step: 1 | -1): Generator<Occurrence> {
  for (let day = Math.floor(fromMs / dayMs) * dayMs, empty = 0; empty < searchedDays; day += step * dayMs) {
    const found = occurrencesOn(cron, zone, day);
    empty = found.length > 0 ? 0 : empty + 1;
    yield* step === 1
      ? found.filter(({ atMs }) => atMs > fromMs)
      : found.filter(({ atMs }) => atMs <= fromMs).reverse();
  }
}

/** Yields the occurrences after `ms`, earliest first. It ends only for an expression that never matches. */
export const occurrencesAfter = (cron: Cron, zone: string, ms: number): Generator<Occurrence> =>
  search(cron, zone, ms, 1);

/** Yields the occurrences at or before `ms`, latest first. */
export const occurrencesUpTo = (cron: Cron, zone: string, ms: number): Generator<Occurrence> =>
  search(cron, zone, ms, -1);
