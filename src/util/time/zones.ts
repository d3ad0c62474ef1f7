// Converts between instants and wall times. A wall time is what a zone's clocks show, encoded as if it were UTC.

import { memoize } from "../collections/memoize.js";
import { tryOr } from "../try-or.js";

export const dayMs = 86_400_000;

const formatIn = memoize(
  (timeZone: string) => new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset" }),
);

export function isZone(name: string): boolean {
  if (name === "UTC") return true;
  // Only some versions of Node accept offsets, and a stored definition must load on all.
  return !/^[+-]/.test(name) && tryOr(() => Boolean(formatIn(name)), false);
}

export function offsetMs(instant: number, zone: string): number {
  if (zone === "UTC") return 0;
  const [, sign, hours = 0, minutes = 0, seconds = 0] =
    /GMT([+−-])(\d+):(\d+)(?::(\d+))?/.exec(formatIn(zone).format(instant)) ?? [];
  return (sign === "+" ? 1000 : -1000) * (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds));
}

export function wallTime(instant: number, zone: string): number {
  return instant + offsetMs(instant, zone);
}

/** Returns the first instant at which the clocks show `wall`. If they skip it, returns the instant after the gap. */
export function firstInstant(wall: number, zone: string): number {
  const candidates = [wall - dayMs, wall + dayMs].map((near) => wall - offsetMs(near, zone));
  const exact = candidates.filter((instant) => wallTime(instant, zone) === wall);
  if (exact.length > 0) return Math.min(...exact);
  let before = Math.min(...candidates);
  let after = Math.max(...candidates);
  while (after - before > 1) {
    const middle = Math.floor((before + after) / 2);
    if (wallTime(middle, zone) < wall) before = middle;
    else after = middle;
  }
  return after;
}
