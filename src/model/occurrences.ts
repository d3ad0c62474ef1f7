// The instants at which a cron schedule falls due in a time zone.
import type { Cron } from "./cron.js";
import { dayMs, firstInstant, offsetMs } from "./zone.js";

export interface Occurrence {
  readonly atMs: number;
  /** The time that the schedule names. In a gap the clocks read a later one. */
  readonly wall: number;
}

/** Any day that cron can name comes again within this many years: a leap day that is a Monday may take 40. */
const searchedDays = 41 * 366;

/** Those within one day of UTC, in order. */
function occurrencesOn(cron: Cron, zone: string, day: number): Occurrence[] {
  const wallDays = [day - dayMs, day, day + dayMs].filter((wallDay) => cron.firesOn(new Date(wallDay)));
  if (wallDays.length === 0) return [];
  // From the day before, since an hour that is repeated today may have come first then.
  const [early, late] = [offsetMs(day - dayMs, zone), offsetMs(day + dayMs, zone)];
  const instantsOf = (wall: number): number[] => {
    if (early === late) return [wall - early];
    if (cron.hours.length < 24) return [firstInstant(wall, zone)];
    return [early, late].flatMap((offset) => (offsetMs(wall - offset, zone) === offset ? wall - offset : []));
  };
  const [first, end] = [day + Math.min(early, late), day + dayMs + Math.max(early, late)];
  // Times that share an instant after a gap fire once, as the last of them.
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

/** Earliest first. It ends only for a schedule that never fires. */
export const occurrencesAfter = (cron: Cron, zone: string, ms: number): Generator<Occurrence> =>
  search(cron, zone, ms, 1);

/** At or before `ms`, latest first. */
export const occurrencesUpTo = (cron: Cron, zone: string, ms: number): Generator<Occurrence> =>
  search(cron, zone, ms, -1);
